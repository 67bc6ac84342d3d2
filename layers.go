package anillo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

func (n *Node) path(name string) string { return filepath.Join(n.config.Dir, name) }

// openFolder picks the file system, and keeps other processes out of the folder.
func (n *Node) openFolder(context.Context) error {
	if n.config.InMemory {
		files := cmp.Or(n.hooks.Files, vfs.NewMem())
		files.SetCapacity(n.config.Memory - n.storageMemory())
		n.fs = files
		return nil
	}
	n.fs = vfs.OS
	if err := n.fs.MkdirAll(n.config.Dir); err != nil {
		return fmt.Errorf("cannot create the data folder: %w", err)
	}
	lock, err := n.fs.Lock(n.path(defaults.LockFile))
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("the data folder %s is in use by another node; stop that one, or choose another --data", n.config.Dir)
	} else if err != nil {
		return fmt.Errorf("cannot use the data folder: %w", err)
	}
	n.onClose(lock.Close)
	return nil
}

// storageMemory is the part of the budget that in-memory files leave.
func (n *Node) storageMemory() int64 {
	if n.config.InMemory {
		return n.config.Memory / 4
	}
	return n.config.Memory
}

// openLayers opens everything below the front doors.
func (n *Node) openLayers(ctx context.Context) (err error) {
	c := &n.config
	listener, dial := n.peerPort, transport.Dialer(nil)
	if n.hooks.Peers != nil && listener != nil {
		listener, dial = n.hooks.Peers(listener)
	}
	n.cluster, err = cluster.Open(ctx, cluster.Config{
		FS: n.fs, Dir: n.path(defaults.MetadataDir),
		Listener: listener, Dial: dial, Address: n.PeerAddr(), CQLAddress: n.advertised(n.cqlPort.address), DC: c.DC, Rack: c.Rack,
		Name: c.ClusterName, Join: c.Join, Secret: c.ClusterSecret, Found: c.Found, Replace: c.Replace,
		HoldLevel: metadata.Level(c.HoldLevel), AcceptLoss: c.AcceptDataLoss,
		Load: n.load, Logger: c.Logger,
	})
	if err != nil {
		return err
	}
	store := storage.Config{FS: n.fs, Dir: n.path(defaults.StorageDir), InMemory: c.InMemory, Memory: n.storageMemory(), Logger: c.Logger}
	if c.PeriodicSync {
		store.Sync = storage.SyncPeriodic
	}
	if !c.InMemory {
		store.SyncTimeout = c.WriteTimeout
	}
	n.replica, err = coordinator.OpenReplica(ctx, n.cluster, store)
	if err != nil {
		return errors.Join(err, n.cluster.Close())
	}
	n.coordinator = coordinator.New(coordinator.Config{
		Cluster: n.cluster, Replica: n.replica, Budget: budget.New(budget.Divide(c.Memory)), Logger: c.Logger,
		ReadTimeout: c.ReadTimeout, WriteTimeout: c.WriteTimeout,
		HintWindow: c.HintWindow, RepairInterval: c.RepairInterval, RepairRate: int(c.RepairRate),
	})
	n.onClose(n.coordinator.Close)
	n.tracker = insight.NewTracker(time.Now, rand.Uint32)
	n.survey = insight.NewSurvey(n.cluster, n.tracker, n.replica.Store())
	if c.Auth {
		n.auth = auth.New(auth.Config{Cluster: n.cluster, Now: time.Now})
	}
	return nil
}

// start lets peers in, and waits until this node has its share of the data.
// Whatever watches the cluster or handles peers' messages is opened before it.
func (n *Node) start(ctx context.Context) error {
	if err := n.cluster.Start(n.backups.WithHandover(n.coordinator)); err != nil {
		return err
	}
	if n.hooks.Joined != nil {
		n.hooks.Joined(n.cluster)
	}
	n.attachAdmin()
	return n.cluster.Ready(ctx)
}

// now is the cluster's time, as far ahead as the test controls have moved it.
func (n *Node) now() time.Time { return n.cluster.Now().Add(n.hooks.Controls.Ahead("")) }

// load returns the bytes in the node's SSTables.
func (n *Node) load() (bytes int64) {
	for _, t := range n.cluster.State().Schema.StoredTables() {
		bytes += n.tableSize(t).DiskBytes
	}
	return bytes
}
