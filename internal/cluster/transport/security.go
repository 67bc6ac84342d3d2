package transport

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"net"
)

const (
	// MinSecretBytes is the length of the shortest cluster secret. Anyone who can reach the peer
	// port can test guesses at leisure, so it must be too long to guess.
	MinSecretBytes = 16

	keySalt       = "anillo peer key 1"
	keyIterations = 20_000
)

const errWrongSecret = Refusal("the cluster secrets differ: give every node the same")

// security is mutual TLS 1.3 in which every node has the same key pair, derived from the cluster
// secret. To present that public key and sign with it is to prove knowledge of the secret; session
// keys are ephemeral, so recorded traffic stays private even if the secret leaks later.
type security struct{ config *tls.Config }

// newSecurity returns nil for an empty secret.
func newSecurity(secret string) (*security, error) {
	if secret == "" {
		return nil, nil
	}
	if len(secret) < MinSecretBytes {
		return nil, fmt.Errorf("the cluster secret must have at least %d characters: make one with `openssl rand -hex 32`", MinSecretBytes)
	}
	seed, err := pbkdf2.Key(sha256.New, secret, []byte(keySalt), keyIterations, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := ed25519.PublicKey(private[ed25519.SeedSize:])
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &security{&tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert,
		// There is no authority and no host name to verify: the key itself is checked, below.
		InsecureSkipVerify: true, //nolint:gosec
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}, nil
}

func (s *security) secure(raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	secured := side(raw, s.config)
	err := secured.Handshake()
	// The caller checks first, so the listener learns of a wrong secret from the caller's alert.
	if alert := new(net.OpError); errors.As(err, &alert) && alert.Op == "remote error" {
		err = errWrongSecret
	}
	return secured, err
}
