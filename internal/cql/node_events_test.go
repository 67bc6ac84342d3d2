package cql_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/hooks"
	"github.com/anillodb/anillo/internal/tools/client"
)

// resolver gives every name one address, or none. It counts the look-ups.
type resolver struct {
	mu      sync.Mutex
	ip      netip.Addr
	lookUps int
}

func (r *resolver) set(ip netip.Addr) (lookUps int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ip = ip
	return r.lookUps
}

func (r *resolver) resolve(context.Context, string) ([]netip.Addr, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lookUps++
	if !r.ip.IsValid() {
		return nil, errors.New("no such host")
	}
	return []netip.Addr{r.ip}, nil
}

func TestNodeKeepsItsAddressWhileItsNameDoesNotResolve(t *testing.T) {
	t.Parallel()
	was, is := netip.MustParseAddr("127.0.0.8"), netip.MustParseAddr("127.0.0.9")
	names := &resolver{ip: was}
	first, err := anillo.OpenContext(hooks.With(t.Context(), hooks.Hooks{Resolve: names.resolve}), anillo.Config{InMemory: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = first.Close() })
	w, conn := started(t, first), dial(t, first, client.Options{})
	w.send(frame(1, protocol.OpRegister, protocol.AppendStrings(nil, []string{"TOPOLOGY_CHANGE", "STATUS_CHANGE"})))
	w.expect(protocol.OpReady)
	second := anillotest.New(t, anillotest.Configure(func(c *anillo.Config) {
		c.Advertise, c.Found, c.Join = "localhost", false, []string{first.PeerAddr()}
	}))
	port := netip.MustParseAddrPort(second.CQLAddr()).Port()
	await := func(change string, ip netip.Addr) {
		t.Helper()
		address := protocol.AppendInet(nil, netip.AddrPortFrom(ip, port))
		for found := false; !found; {
			_, r := w.expect(protocol.OpEvent)
			r.Text()
			found = r.Text() == change && bytes.Equal(r.Fixed(len(address)), address)
		}
		if peers := query(t, conn, "SELECT rpc_address FROM system.peers").Rows; len(peers) != 1 || !net.IP(peers[0][0]).Equal(ip.AsSlice()) {
			t.Errorf("after %s the peers are %v, want %s", change, peers, ip)
		}
	}
	await("NEW_NODE", was)
	await("UP", was)

	before := names.set(netip.Addr{})
	anillotest.Stop(t, second)
	const queries = 50
	for range queries {
		query(t, conn, "SELECT * FROM system.peers_v2")
	}
	await("DOWN", was)
	if lookUps := names.set(is) - before; lookUps >= queries {
		t.Errorf("%d queries took %d look-ups", queries, lookUps)
	}
	anillotest.Restart(t, second)
	await("NEW_NODE", is)
	await("UP", is)
}

func TestNodeIsUpOnlyOnceItTakesClients(t *testing.T) {
	t.Parallel()
	first := anillotest.New(t)
	w := started(t, first)
	w.send(frame(1, protocol.OpRegister, protocol.AppendStrings(nil, []string{"TOPOLOGY_CHANGE", "STATUS_CHANGE"})))
	w.expect(protocol.OpReady)
	expectEvent := func(want string) {
		t.Helper()
		_, r := w.expect(protocol.OpEvent)
		if kind, change := r.Text(), r.Text(); change != want {
			t.Fatalf("got %s %s, want %s", kind, change, want)
		}
	}
	// The node is a member, and its ports are still closed, as while it waits for a slow backup repository.
	beforePortsOpen := func(*cluster.Cluster) {
		expectEvent("NEW_NODE")
		time.Sleep(100 * time.Millisecond)
		w.send(frame(2, protocol.OpOptions, nil))
		w.expect(protocol.OpSupported)
	}
	config := anillo.Config{InMemory: true, Join: []string{first.PeerAddr()}}
	second, err := anillo.OpenContext(hooks.With(t.Context(), hooks.Hooks{Joined: beforePortsOpen}), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = second.Close() })
	expectEvent("UP")
}
