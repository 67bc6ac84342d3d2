package simulation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

// nodeMemory is each node's memory budget, unless a test sets another.
const nodeMemory = 16 << 20

// minFileBytes is so small that a test's few rows are cut into shards.
const minFileBytes = 2 << 10

// ErrStopped is the outcome of a request whose node stopped under it. It may have taken effect.
var ErrStopped = errors.New("the node stopped")

// A machine is what a node keeps from one start to the next.
type machine struct {
	config cluster.Config
	disk   *Disk
	skew   atomic.Int64
}

func (m *machine) now() time.Time { return time.Now().Add(time.Duration(m.skew.Load())) }

// Node is one run of a node, from its start to its stop. Its name is its address.
type Node struct {
	Name        string
	Cluster     *cluster.Cluster
	Replica     *replica.Replica
	Coordinator *coordinator.Coordinator
	Now         func() time.Time
	Logger      *slog.Logger
	FS          vfs.FS

	machine *machine
	detach  func()
	ctx     context.Context
	cancel  context.CancelFunc

	mu       sync.Mutex // orders new requests against cancel
	requests sync.WaitGroup
}

// Do runs a client's request. As over a real connection, a client hears nothing from a
// node that has stopped meanwhile.
func (n *Node) Do(request func(context.Context) error) error {
	n.mu.Lock()
	if n.ctx.Err() != nil {
		n.mu.Unlock()
		return ErrStopped
	}
	n.requests.Add(1)
	n.mu.Unlock()
	defer n.requests.Done()
	if err := request(n.ctx); n.ctx.Err() == nil {
		return err
	}
	return ErrStopped
}

// Skew sets how far the node's clock is ahead of the true time.
func (n *Node) Skew(by time.Duration) { n.machine.skew.Store(int64(by)) }

// Add starts a node on an empty disk. Of config it uses DC, Rack and Replace.
func (c *Cluster) Add(name string, config cluster.Config) error {
	c.mu.Lock()
	config.Join = slices.Sorted(maps.Keys(c.machines))
	c.machines[name] = &machine{config: config, disk: newDisk()}
	c.mu.Unlock()
	return c.Start(name)
}

// Start starts a node that has been stopped.
func (c *Cluster) Start(name string) (err error) {
	c.mu.Lock()
	m := c.machines[name]
	c.mu.Unlock()
	c.Note("%s starts", name)
	n := &Node{Name: name, Logger: c.logger(name), machine: m, detach: func() {}}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()

	fs := m.disk.mount()
	n.FS = fs
	config := m.config
	config.Logger, config.WallClock = n.Logger, m.now
	config.FS, config.Dir, config.Address = fs, MetadataDir, name
	config.Listener, config.Dial, config.Liveness = c.Network.Listen(name), c.Network.Dialer(name), c.Network.Detector(name)
	if n.Cluster, err = cluster.Open(ctx, config); err != nil {
		return err
	}
	n.Now = n.Cluster.Now
	n.Replica, err = coordinator.OpenReplica(ctx, n.Cluster, storage.Config{
		FS: fs, Dir: StorageDir, Sync: c.Sync, Memory: c.Memory, RecordBytes: c.RecordBytes,
		Logger: n.Logger, SyncTimeout: coordinator.DefaultWriteTimeout, MinFileBytes: minFileBytes,
	})
	if err != nil {
		return errors.Join(err, n.Cluster.Close())
	}
	settings := c.Coordinator
	settings.Logger = cmp.Or(settings.Logger, n.Logger)
	settings.Cluster, settings.Replica, settings.Rand = n.Cluster, n.Replica, c.int64N
	if c.Budget != nil {
		settings.Budget = budget.New(*c.Budget)
	}
	n.Coordinator = coordinator.New(settings)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	if c.Attach != nil {
		n.detach = c.Attach(n)
	}
	if err := n.Cluster.Start(n.Coordinator); err != nil {
		n.cancel()
		return errors.Join(err, n.close())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[name] = n
	return nil
}

func (c *Cluster) int64N(n int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rng.Int64N(n)
}

// take ends a node's requests, and returns it for closing.
func (c *Cluster) take(name string) *Node {
	c.mu.Lock()
	n := c.running[name]
	delete(c.running, name)
	c.mu.Unlock()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cancel()
	return n
}

func (n *Node) close() error {
	n.requests.Wait()
	n.detach()
	return n.Coordinator.Close()
}

// Stop shuts a node down cleanly.
func (c *Cluster) Stop(name string) {
	c.Note("%s stops", name)
	n := c.take(name)
	n.machine.disk.unmount()
	if err := n.close(); err != nil {
		c.T.Errorf("stopping %s: %v", name, err)
	}
}

// CutPower stops a node without a word to its peers. Its disk keeps what was synced, and
// a torn part of the rest.
func (c *Cluster) CutPower(name string) {
	c.Note("%s loses power", name)
	n := c.take(name)
	c.Network.Unplug(name)
	n.machine.disk.crash(c.NewRand())
	_ = n.close() // on the disk that is left behind
}

// Retire cuts a node's power for good, and throws its disk away.
func (c *Cluster) Retire(name string) {
	if c.Node(name) != nil {
		c.CutPower(name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.machines, name)
}
