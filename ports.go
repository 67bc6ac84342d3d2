package anillo

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/anillodb/anillo/internal/admission"
	"github.com/anillodb/anillo/internal/vfs"
)

func (n *Node) bindPorts(ctx context.Context) (err error) {
	c := &n.config
	n.files = admission.NewFiles(vfs.DescriptorLimit(), vfs.OpenDescriptors, c.Logger)
	if n.cqlPort, err = n.reserve(ctx, "--cql-port", c.CQLPort); err != nil {
		return err
	}
	if n.dynamoPort, err = n.reserve(ctx, "--dynamo-port", c.DynamoPort); err != nil {
		return err
	}
	if n.adminPort, err = n.bind(ctx, "--admin-port", c.AdminPort); err != nil {
		return err
	}
	if c.takesPeers() {
		n.peerPort, err = n.bind(ctx, "--peer-port", c.PeerPort)
	}
	return err
}

// bind opens the port that flag sets.
func (n *Node) bind(ctx context.Context, flag string, port int) (net.Listener, error) {
	address := net.JoinHostPort(n.config.Listen, strconv.Itoa(port))
	network := "tcp"
	if net.ParseIP(n.config.Listen).To4() != nil {
		network = "tcp4" // or 0.0.0.0 would mean every IPv6 address too
	}
	l, err := new(net.ListenConfig).Listen(ctx, network, address)
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen on %s (%w); choose another %s or --listen", address, e.Err, flag)
	} else if err != nil {
		return nil, err
	}
	n.onClose(func() error {
		_ = l.Close() // Its server has closed it, if opening got that far.
		return nil
	})
	return l, nil
}

// A clientPort refuses connections until the node is ready, so that drivers and load
// balancers go on to another node. A listener would leave them waiting in its backlog.
type clientPort struct {
	address net.Addr
	open    func(context.Context) (net.Listener, error)
}

// reserve checks that the port that flag sets is free.
func (n *Node) reserve(ctx context.Context, flag string, port int) (clientPort, error) {
	l, err := n.bind(ctx, flag, port)
	if err != nil {
		return clientPort{}, err
	}
	if port == 0 { // Another process could be given it next, and no client knows it yet.
		return clientPort{l.Addr(), func(context.Context) (net.Listener, error) { return l, nil }}, nil
	}
	return clientPort{l.Addr(), func(ctx context.Context) (net.Listener, error) { return n.bind(ctx, flag, port) }}, l.Close()
}

// advertised returns the host and port by which others reach a local address.
func (n *Node) advertised(address net.Addr) string {
	host, port, _ := net.SplitHostPort(address.String())
	return net.JoinHostPort(cmp.Or(n.config.Advertise, host), port)
}

// hostNames returns the names by which HTTP clients may address the node.
func (n *Node) hostNames() []string {
	hostname, _ := os.Hostname() // Without one, there is one name fewer.
	return append([]string{hostname, n.config.Advertise}, n.config.AllowHosts...)
}

const (
	stallTimeout   = 30 * time.Second
	drainTimeout   = 10 * time.Second
	maxHeaderBytes = 64 << 10
)

// serveHTTP serves handler on l with the node's limits, and with TLS unless
// config is nil. It returns the function that drains and stops the server.
func (n *Node) serveHTTP(l net.Listener, guard func(net.Listener) net.Listener, config *tls.Config, handler http.Handler) (stop func() error) {
	server := &http.Server{
		Handler:        handler,
		ConnContext:    admission.NoteRefusal,
		ReadTimeout:    stallTimeout,
		IdleTimeout:    n.config.IdleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(n.config.Logger.Handler(), slog.LevelDebug),
	}
	l = guard(netutil.LimitListener(l, n.config.MaxConnections))
	if config != nil {
		l = tls.NewListener(l, config)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			n.config.Logger.Error("an HTTP port has stopped", "address", l.Addr(), "error", err)
		}
	})
	return sync.OnceValue(func() error {
		defer serving.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
}
