package main

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// anyNode stands for whichever node answers first. It is never dialled.
const anyNode = "0.0.0.1"

// An astraDialer reaches Astra's nodes through its proxy, which picks one by the
// host id that the client gives as its TLS server name.
type astraDialer struct {
	tls         *tls.Config
	ContactInfo struct {
		Proxy string   `json:"sni_proxy_address"`
		Nodes []string `json:"contact_points"`
	} `json:"contact_info"`
}

func astraCluster(ctx context.Context, env func(string) string) (*gocql.ClusterConfig, error) {
	bundle, err := base64.StdEncoding.DecodeString(env("ASTRA_BUNDLE_BASE64"))
	if path := env("ASTRA_BUNDLE"); path != "" {
		if env("ASTRA_BUNDLE_BASE64") != "" {
			return nil, errors.New("give ASTRA_BUNDLE or ASTRA_BUNDLE_BASE64, not both")
		}
		bundle, err = os.ReadFile(path)
	}
	if err != nil || len(bundle) == 0 || env("ASTRA_TOKEN") == "" {
		return nil, errors.Join(errors.New("it needs ASTRA_TOKEN, and a secure connect bundle in ASTRA_BUNDLE or ASTRA_BUNDLE_BASE64"), err)
	}
	d := &astraDialer{}
	service, err := d.openBundle(bundle)
	if err != nil {
		return nil, fmt.Errorf("the secure connect bundle: %w", err)
	}
	if err := d.discover(ctx, service); err != nil {
		return nil, fmt.Errorf("the metadata service: %w", err)
	}
	config := gocql.NewCluster(anyNode)
	config.HostDialer, config.ProtoVersion = d, 4
	config.Authenticator = gocql.PasswordAuthenticator{Username: "token", Password: env("ASTRA_TOKEN")}
	return config, nil
}

// openBundle takes the certificates, in memory, and returns the metadata service's address.
func (d *astraDialer) openBundle(bundle []byte) (string, error) {
	archive, err := zip.NewReader(bytes.NewReader(bundle), int64(len(bundle)))
	if err != nil {
		return "", err
	}
	files := map[string][]byte{}
	for _, name := range []string{"config.json", "ca.crt", "cert", "key"} {
		if files[name], err = fs.ReadFile(archive, name); err != nil {
			return "", err
		}
	}
	var service struct {
		Host string
		Port int
	}
	identity, err := tls.X509KeyPair(files["cert"], files["key"])
	err = errors.Join(err, json.Unmarshal(files["config.json"], &service))
	d.tls = &tls.Config{Certificates: []tls.Certificate{identity}, RootCAs: x509.NewCertPool(), ServerName: service.Host}
	d.tls.RootCAs.AppendCertsFromPEM(files["ca.crt"])
	return net.JoinHostPort(service.Host, strconv.Itoa(service.Port)), err
}

func (d *astraDialer) discover(ctx context.Context, service string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+service+"/metadata", nil)
	if err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: d.tls, DisableKeepAlives: true}, Timeout: 30 * time.Second}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(d); err != nil || len(d.ContactInfo.Nodes) == 0 {
		return errors.Join(fmt.Errorf("it answered %s and named no node", response.Status), err)
	}
	return nil
}

// DialHost implements gocql.HostDialer.
func (d *astraDialer) DialHost(ctx context.Context, host *gocql.HostInfo) (*gocql.DialedHost, error) {
	config := d.tls.Clone()
	if config.ServerName = host.HostID(); config.ServerName == "" {
		config.ServerName = d.ContactInfo.Nodes[rand.IntN(len(d.ContactInfo.Nodes))]
	}
	// The certificate names the bundle's host, not the node, so it is verified here.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: d.tls.RootCAs, DNSName: d.tls.ServerName, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
	dialer := tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: 10 * time.Second}}
	conn, err := dialer.DialContext(ctx, "tcp", d.ContactInfo.Proxy)
	return &gocql.DialedHost{Conn: conn, DisableCoalesce: true}, err
}
