package main

import (
	"archive/zip"
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/uuid"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/testcert"
)

// astraStandIn plays Astra's part: a metadata service, and a node that demands
// the bundle's certificate, a host id as the server name, and the token.
func astraStandIn(t *testing.T) settings {
	identity := testcert.New(t)
	node := anillotest.New(t,
		anillotest.CQL(`CREATE KEYSPACE shortener WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}`),
		anillotest.Configure(func(c *anillo.Config) {
			c.Auth, c.Superuser, c.SuperuserPassword, c.TLS = true, "token", "AstraCS:secret", identity.Server.Clone()
			c.TLS.VerifyConnection = func(state tls.ConnectionState) error { return uuid.Validate(state.ServerName) }
		}))
	service := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"contact_info": {"sni_proxy_address": %q, "contact_points": [%q]}}`, node.CQLAddr(), uuid.NewString())
	}))
	service.TLS = identity.Server
	service.StartTLS()
	t.Cleanup(service.Close)

	var bundle bytes.Buffer
	archive := zip.NewWriter(&bundle)
	config := fmt.Appendf(nil, `{"host": "127.0.0.1", "port": %d}`, service.Listener.Addr().(*net.TCPAddr).Port)
	for name, content := range map[string][]byte{"config.json": config, "ca.crt": identity.CertPEM, "cert": identity.CertPEM, "key": identity.KeyPEM} {
		w, _ := archive.Create(name) // a buffer does not fail
		_, _ = w.Write(content)
	}
	_ = archive.Close()
	return settings{"ASTRA_BUNDLE_BASE64": base64.StdEncoding.EncodeToString(bundle.Bytes()), "ASTRA_TOKEN": "AstraCS:secret"}
}
