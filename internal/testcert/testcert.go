// Package testcert makes a throw-away TLS identity for a test.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// Identity is one self-signed certificate for 127.0.0.1, which serves as its own
// authority and is good for both ends of a connection.
type Identity struct {
	CertPEM, KeyPEM []byte
	// Server demands the certificate of its clients, and Client presents it.
	Server, Client *tls.Config
}

// New returns a new identity.
func New(t testing.TB) Identity {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(err)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	check(err)

	id := Identity{
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}),
	}
	own, trusted := []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: key}}, x509.NewCertPool()
	trusted.AppendCertsFromPEM(id.CertPEM)
	id.Server = &tls.Config{Certificates: own, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}
	id.Client = &tls.Config{Certificates: own, RootCAs: trusted}
	return id
}
