package cluster_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/gossip"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// This is the one test here on sockets, real time, TLS and gossip.
func TestRealSocketsAndGossip(t *testing.T) {
	w := &world{t: t}
	start := func(cfg cluster.Config) *cluster.Cluster {
		cfg.Dir, cfg.Secret, cfg.Listener = "metadata", "correct horse battery staple", listen(t)
		c, err := cluster.Open(w.context(), cfg)
		w.must(err)
		w.must(c.Start(new(mover)))
		w.must(c.Ready(w.context()))
		return c
	}
	began := time.Now()
	a := start(cluster.Config{FS: vfs.NewMem(), Found: true})
	defer a.Close()
	join, disk := []string{a.Node().Address}, vfs.NewMem()
	b := start(cluster.Config{FS: vfs.NewMem(), Join: join})
	defer b.Close()
	c := start(cluster.Config{FS: disk, Join: join})
	t.Logf("three nodes were ready after %v", time.Since(began))
	sees := func(up bool) {
		for _, peer := range []*cluster.Cluster{a, b} {
			_, err := peer.Await(w.context(), func(*metadata.State) bool { return peer.Alive(c.Self()) == up })
			w.must(err)
		}
	}

	began = time.Now()
	w.must(c.Close())
	sees(false)
	t.Logf("a clean stop was noticed after %v", time.Since(began))
	c = start(cluster.Config{FS: disk})
	if !c.Alive(a.Self()) || !c.Alive(b.Self()) {
		t.Error("a node that has started does not know that its peers are up")
	}
	sees(true)
	c.Transport().Close() // it falls silent, with no farewell
	sees(false)
	w.must(c.Close())

	_, err := cluster.Open(w.context(), cluster.Config{
		FS: vfs.NewMem(), Dir: "metadata", Listener: listen(t), Join: join, Secret: strings.Repeat("wrong", 4),
	})
	wantError(t, err, "the cluster secrets differ")
}

// offLoopback is a loopback listener that claims to be on a network.
type offLoopback struct{ net.Listener }

func (offLoopback) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 7070} }

func TestPeerPortOffLoopbackNeedsASecret(t *testing.T) {
	_, err := cluster.Open(t.Context(), cluster.Config{FS: vfs.NewMem(), Dir: "metadata", Listener: offLoopback{listen(t)}})
	wantError(t, err, "only with a cluster secret")
}

// fickle is gossip on a link whose round trip outlasts its probes: it keeps losing every peer.
type fickle struct{}

func (fickle) Start(view gossip.View) (func(), error) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for up := true; ctx.Err() == nil; up = !up {
			for _, n := range view.State().Nodes {
				view.Report(n.ID, up)
			}
			_ = wait.Sleep(ctx, 3*time.Second)
		}
	}()
	return stop, nil
}

func TestAPeerOnASlowLinkStaysUpWhateverGossipSays(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.network.SetFaults(simnet.Faults{MinDelay: 350 * time.Millisecond, MaxDelay: 350 * time.Millisecond})
		for _, name := range []string{"a", "b"} {
			w.start(name, func(cfg *cluster.Config) { cfg.Liveness = fickle{} })
		}
		w.settle()
		for range 200 {
			if time.Sleep(100 * time.Millisecond); !w.nodes["a"].Alive(w.nodes["b"].Self()) {
				t.Fatal("a peer that answers is taken for down")
			}
		}
	})
}
