package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/tools/client"
)

// The ports that serve listens on, and clients dial, by default.
const (
	defaultCQLPort    = 9042
	defaultDynamoPort = 8000
	defaultAdminPort  = 7080
	defaultPeerPort   = 7070
)

const connectTimeout = 10 * time.Second

// remote is the flags by which a client command reaches a node.
type remote struct {
	host               string
	user, passwordFile string
	tls                bool
	ca, cert, key      string
}

// addRemote gives cmd the flags that say how to reach a node.
func addRemote(cmd *cobra.Command) *remote {
	r, flags := &remote{}, cmd.Flags()
	flags.StringVar(&r.host, "host", defaults.Listen, "the node, as `HOST[:PORT]`")
	flags.StringVarP(&r.user, "user", "u", "", "log in as `ROLE`, with the password in ANILLO_PASSWORD")
	flags.StringVar(&r.passwordFile, "password-file", "", "read the password from `FILE` instead")
	flags.BoolVar(&r.tls, "tls", false, "connect with TLS")
	flags.StringVar(&r.ca, "tls-ca", "", "connect with TLS, trusting the certificates in `FILE`")
	flags.StringVar(&r.cert, "client-cert", "", "connect with TLS, presenting the certificate in `FILE`")
	flags.StringVar(&r.key, "client-key", "", "the private key of --client-cert, in `FILE`")
	return r
}

// withPort adds the default port to a host that has none.
func withPort(host string, port int) string {
	if _, _, err := net.SplitHostPort(host); err == nil {
		return host
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port))
}

func (r *remote) credentials() (config *tls.Config, password string, err error) {
	if password, err = kit.Secret(r.passwordFile, "ANILLO_PASSWORD"); err != nil {
		return nil, "", err
	}
	if r.user != "" && password == "" {
		return nil, "", errors.New("--user needs a password: set ANILLO_PASSWORD or give --password-file")
	}
	if r.tls || r.ca != "" || r.cert != "" || r.key != "" {
		config, err = clientTLS(r.ca, r.cert, r.key)
	}
	return config, password, err
}

// admin returns a client of the node's admin port.
func (r *remote) admin() (*admin.Client, error) {
	config, password, err := r.credentials()
	if err != nil {
		return nil, err
	}
	api := admin.NewClient(withPort(r.host, defaultAdminPort), config)
	api.User, api.Password = r.user, password
	return api, nil
}

// cql connects to the node's CQL port.
func (r *remote) cql(ctx context.Context) (*client.Conn, error) {
	config, password, err := r.credentials()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	address := withPort(r.host, defaultCQLPort)
	conn, err := client.Dial(ctx, address, client.Options{User: r.user, Password: password, TLS: config})
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return nil, fmt.Errorf("cannot reach %s (%w); start a node with 'anillo serve', or name one with --host", address, op.Err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s did not answer within %v: is it the CQL port of a node that is ready?", address, connectTimeout)
	}
	if errors.Is(err, client.ErrLoginNeeded) {
		return nil, fmt.Errorf("%w: give --user, and set ANILLO_PASSWORD", err)
	}
	if config == nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
		return nil, fmt.Errorf("%w; if the node uses TLS, give --tls or --tls-ca", err)
	}
	return conn, err
}
