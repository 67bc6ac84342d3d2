package cluster_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

// patience is how much simulated time anything is given.
const patience = 10 * time.Minute

// world is a simulated cluster without data.
type world struct {
	t       *testing.T
	network *simnet.Network
	nodes   map[string]*node // those that run
	disks   map[string]*vfs.Mem
}

type node struct {
	*cluster.Cluster
	mover *mover
}

func simulate(t *testing.T, seed uint64, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t, simnet.New(seed), map[string]*node{}, map[string]*vfs.Mem{}}
		defer func() {
			for name := range w.nodes {
				w.stop(name)
			}
		}()
		test(w)
	})
}

// open starts the node with this name, on its old disk if it has one. Any but "a" joins.
func (w *world) open(name string, options ...func(*cluster.Config)) (*node, error) {
	if w.disks[name] == nil {
		w.disks[name] = vfs.NewMem()
	}
	cfg := cluster.Config{FS: w.disks[name], Dir: "metadata", Address: name}
	if name != "a" {
		cfg.Join = slices.Sorted(maps.Keys(w.disks))
	}
	for _, option := range options {
		option(&cfg)
	}
	cfg.Listener, cfg.Dial = w.network.Listen(cfg.Address), w.network.Dialer(cfg.Address)
	cfg.Liveness = cmp.Or(cfg.Liveness, w.network.Detector(cfg.Address))
	c, err := cluster.Open(w.context(), cfg)
	if err != nil {
		return nil, err
	}
	n := &node{c, new(mover)}
	w.nodes[name] = n
	return n, nil
}

func (w *world) start(name string, options ...func(*cluster.Config)) *node {
	w.t.Helper()
	n, err := w.open(name, options...)
	w.must(err)
	w.must(n.Start(n.mover))
	return n
}

// grow starts nodes, and waits until they have joined.
func (w *world) grow(names ...string) {
	w.t.Helper()
	for _, name := range names {
		w.start(name)
	}
	w.settle()
	// Voters are added a moment later.
	time.Sleep(time.Second)
}

func (w *world) stop(name string) {
	w.t.Helper()
	w.must(w.nodes[name].Close())
	delete(w.nodes, name)
}

// cutPower stops a node without a word to its peers, and loses what it had not synced.
func (w *world) cutPower(name string) {
	w.network.Unplug(name)
	w.disks[name] = w.disks[name].Crash(nil)
	_ = w.nodes[name].Close()
	delete(w.nodes, name)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) context() context.Context {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	w.t.Cleanup(cancel)
	return ctx
}

func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	for start := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > patience {
			for name, n := range w.nodes {
				s := n.State()
				w.t.Logf("%s: epoch %d, roles %+v, move %+v, members %v", name, s.Epoch, n.Roles(), s.Move, members(s))
			}
			w.t.Fatalf("waited in vain until %s", what)
		}
	}
}

// settle waits until the running members agree on a steady state, and returns it.
func (w *world) settle() (s *metadata.State) {
	w.t.Helper()
	w.await("the cluster is steady", func() bool {
		s = nil
		for _, n := range w.nodes {
			if mine := n.State(); mine.Node(n.Self()) == nil {
				continue
			} else if s != nil && s.Epoch != mine.Epoch || !mine.Steady() {
				return false
			} else {
				s = mine
			}
		}
		return true
	})
	return s
}

func (w *world) awaitVoters(through string, count int) {
	w.t.Helper()
	w.await(fmt.Sprint("there are ", count, " voters"), func() bool {
		roles := w.nodes[through].Roles()
		return len(roles.Voters) == count && len(roles.Outgoing) == 0
	})
}

func (w *world) awaitDown(through string, peer *node) {
	w.t.Helper()
	w.await("a node is seen to be down", func() bool { return !w.nodes[through].Alive(peer.Self()) })
}

func (w *world) put(through, name, value string) error {
	return w.nodes[through].Update(w.context(), func(*metadata.State) (metadata.Change, error) {
		return metadata.Change{Records: []metadata.Record{{Kind: "test", Name: name, Value: []byte(value)}}}, nil
	})
}

func (w *world) replicate(through string, copies int) error {
	return w.nodes[through].Update(w.context(), func(*metadata.State) (metadata.Change, error) {
		keyspace := &schema.Keyspace{Name: "ks", Replication: schema.Replication{Factor: copies}}
		return metadata.Change{Schema: []schema.Change{{Keyspaces: []*schema.Keyspace{keyspace}}}}, nil
	})
}

func members(s *metadata.State) (described []string) {
	for _, n := range s.Nodes {
		described = append(described, n.Address+" "+string(n.Status))
	}
	return described
}

// mover notes what it is asked to do.
type mover struct {
	mu        sync.Mutex
	streamed  float64
	cleanups  []*metadata.State
	handovers int
	// stall, if set, makes streaming last until the phase ends.
	stall bool
}

func (*mover) Drain(context.Context, uint64) error { return nil }

func (m *mover) Stream(ctx context.Context, _ *metadata.State, transfers []cluster.Transfer, _ func(cluster.Streamed)) error {
	if m.stall {
		<-ctx.Done()
		return ctx.Err()
	}
	return m.note(func() {
		for _, t := range transfers {
			m.streamed += t.Range.Share()
		}
	})
}

func (m *mover) Handover(context.Context) error { return m.note(func() { m.handovers++ }) }

func (m *mover) Cleanup(_ context.Context, s *metadata.State) error {
	return m.note(func() { m.cleanups = append(m.cleanups, s) })
}

func (m *mover) note(f func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
	return nil
}

func (*mover) LogPositions() (opened, synced uint64) { return 0, 0 }
func (*mover) SlowToSync() bool                      { return false }
func (*mover) StoreHealth() error                    { return nil }
func (*mover) AcceptLoss(context.Context) error      { return nil }
func (*mover) Gaps() (int, error)                    { return 0, nil }
