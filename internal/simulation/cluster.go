// Package simulation runs whole clusters in one process, on the time of testing/synctest:
// real coordinators, replicas, stores and metadata logs, over a simulated network and disks
// that forget what was not synced.
//
// Test gives a test a cluster to script. This package's own test, the storm, plays workloads
// against one while a seeded nemesis breaks things, and judges their histories. A seed
// fixes the faults but not the order of goroutines, so a failing run prints what happened.
package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// patience is how much simulated time anything is given.
const patience = 10 * time.Minute

// Cluster is a simulated cluster. Its methods are safe for concurrent use, but only one
// goroutine at a time may start or stop a given node.
type Cluster struct {
	T       *testing.T
	Network *simnet.Network

	// These apply to the nodes that start after they are set.
	Sync        storage.SyncMode
	Memory      int64
	RecordBytes int
	Coordinator coordinator.Config
	// Budget, if set, gives each node its own in place of the default.
	Budget *budget.Limits
	// LogLevel, if set, has the nodes' logs from that level up told in the story.
	LogLevel slog.Leveler
	// Attach, if set, starts what a front door needs on a node that is about to serve,
	// and returns how to stop it.
	Attach func(*Node) (detach func())

	began time.Time

	mu       sync.Mutex
	rng      *rand.Rand
	machines map[string]*machine
	running  map[string]*Node
	events   []string
}

// Test runs f with an empty cluster, and then stops every node.
func Test(t *testing.T, seed uint64, f func(*Cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, seed)
		defer func() {
			c.stopAll()
			if t.Failed() {
				t.Logf("seed %d:\n%s", seed, strings.Join(c.events, "\n"))
			}
		}()
		f(c)
	})
}

func newCluster(t *testing.T, seed uint64) *Cluster {
	return &Cluster{
		T: t, Network: simnet.New(seed), Memory: nodeMemory, began: time.Now(), rng: rand.New(rand.NewPCG(seed, 0)),
		machines: map[string]*machine{}, running: map[string]*Node{},
	}
}

// Another returns an empty cluster on a network of its own, whose nodes stop when the test ends.
func (c *Cluster) Another() *Cluster {
	other := newCluster(c.T, c.NewRand().Uint64())
	c.T.Cleanup(other.stopAll)
	return other
}

func (c *Cluster) stopAll() {
	for _, n := range c.Nodes() {
		c.Stop(n.Name)
	}
}

// Note adds a line to the story that is printed if the test fails.
func (c *Cluster) Note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, fmt.Sprintf("%9.3fs  %s", c.Elapsed().Seconds(), fmt.Sprintf(format, args...)))
}

// logger returns the log of a node.
func (c *Cluster) logger(name string) *slog.Logger {
	if c.LogLevel == nil {
		return slog.New(slog.DiscardHandler)
	}
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(narrator{c, name}, &slog.HandlerOptions{Level: c.LogLevel, ReplaceAttr: withoutTime}))
}

// A narrator adds a node's log lines to the story.
type narrator struct {
	cluster *Cluster
	node    string
}

func (n narrator) Write(line []byte) (int, error) {
	n.cluster.Note("    %s: %s", n.node, strings.TrimSpace(string(line)))
	return len(line), nil
}

// Elapsed returns the simulated time since the test began.
func (c *Cluster) Elapsed() time.Duration { return time.Since(c.began) }

// Must ends the test on an error.
func (c *Cluster) Must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// NewRand returns a source of randomness that follows from the seed.
func (c *Cluster) NewRand() *rand.Rand {
	c.mu.Lock()
	defer c.mu.Unlock()
	return rand.New(rand.NewPCG(c.rng.Uint64(), 0))
}

// Node returns the running node with a name, or nil.
func (c *Cluster) Node(name string) *Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.running[name]
}

// Nodes returns the running nodes, in order of name.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.running), func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
}

// State returns the latest metadata that any running node has, or nil if none runs.
func (c *Cluster) State() (latest *metadata.State) {
	for _, n := range c.Nodes() {
		if s := n.Cluster.State(); latest == nil || s.Epoch > latest.Epoch {
			latest = s
		}
	}
	return latest
}

// Grow starts nodes in a datacenter, and waits until they have joined. The first node
// of all founds the cluster.
func (c *Cluster) Grow(dc string, names ...string) {
	c.T.Helper()
	for _, name := range names {
		c.Must(c.Add(name, cluster.Config{DC: dc}))
	}
	c.Settle()
}

// Await waits, in simulated time, until done reports true.
func (c *Cluster) Await(what string, done func() bool) {
	c.T.Helper()
	for start := time.Now(); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > patience {
			for _, n := range c.Nodes() {
				s := n.Cluster.State()
				c.Note("%s is at epoch %d, move %+v, reports %+v", n.Name, s.Epoch, s.Move, n.Cluster.Reports(n.ctx))
			}
			c.T.Fatalf("waited in vain until %s", what)
		}
	}
}

// Settle waits until no move is left to make, and the running members agree on that, see each
// other as they are, and relay through no stopped node. It stops the nodes that are no longer members.
func (c *Cluster) Settle() {
	c.T.Helper()
	c.Await("the cluster is steady", func() bool {
		latest, steady := c.State(), true
		for _, n := range c.Nodes() {
			if latest.Node(n.Cluster.Self()) == nil {
				c.Retire(n.Name)
				continue
			}
			steady = steady && n.Cluster.State().Epoch == latest.Epoch
			for _, peer := range latest.Nodes {
				running := c.Node(peer.Address) != nil
				steady = steady && n.Cluster.Alive(peer.ID) == running
				if running {
					// Late news of a peer's last stop has it refused until the next heartbeat.
					steady = steady && n.Cluster.Vetted(peer.ID)
				}
				if relay := latest.Node(n.Cluster.Transport().Relay(peer.ID)); relay != nil {
					steady = steady && c.Node(relay.Address) != nil
				}
			}
		}
		return steady && latest.Steady()
	})
}

// Alter applies a schema change through any node.
func (c *Cluster) Alter(change schema.Change) error {
	err := errors.New("no node is running")
	for _, n := range c.Nodes() {
		err = n.Do(func(ctx context.Context) error {
			return n.Cluster.Update(ctx, func(*metadata.State) (metadata.Change, error) {
				return metadata.Change{Schema: []schema.Change{change}}, nil
			})
		})
		if err == nil {
			break
		}
	}
	return err
}

// Keyspace is where Replicate and CreateTable work.
const Keyspace = "simulated"

// Replicate creates Keyspace, or changes its replication.
func (c *Cluster) Replicate(r schema.Replication) error {
	return c.Alter(schema.Change{Keyspaces: []*schema.Keyspace{{Name: Keyspace, Replication: r}}})
}

// CreateTable creates a table in Keyspace. The layers under the front doors do not look at columns.
func (c *Cluster) CreateTable(name string, grace time.Duration) *schema.Table {
	c.T.Helper()
	table := schema.NewTable(schema.FixedID(Keyspace, name), Keyspace, name,
		schema.Column{Name: "value", Type: schema.Blob, Kind: schema.RegularColumn},
		schema.Column{Name: "key", Type: schema.Blob, Kind: schema.PartitionKeyColumn})
	table.Options.GCGraceSeconds = int64(grace / time.Second)
	table.Options.Compression.Codec = schema.Uncompressed // its buffers would outweigh the data
	c.Must(c.Alter(schema.Change{Tables: []*schema.Table{table}}))
	return table
}
