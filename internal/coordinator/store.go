package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// OpenReplica opens a member's data. It fills in what config needs of the cluster: the schema, the
// clock, the owner's name, and how far tombstones have spread.
func OpenReplica(ctx context.Context, member *cluster.Cluster, config storage.Config) (*replica.Replica, error) {
	state := member.State()
	config.Epoch = state.Epoch
	config.Now = member.Now
	config.ClockChecked = func() bool { return member.Clock().Checked }
	config.PurgeBefore = func(t *schema.Table) int64 {
		return repair.RepairedBefore(member.State(), t, repair.WholeRing, member.Now().Unix())
	}
	config.PurgeBeforeByToken = func(t *schema.Table) func(int64) int64 {
		return repair.RepairedBeforeByToken(member.State(), t, member.Now().Unix())
	}
	config.NewFormats = func() bool { return member.State().Speaks(metadata.Level5) }
	if state.Speaks(metadata.Level2) {
		config.Owner = fmt.Sprintf("host %s of cluster %s", member.Node().HostID, state.ClusterID)
	}
	r, err := replica.Open(ctx, config, state.Schema)
	if err != nil {
		return nil, err
	}
	r.Replicated = func(t *schema.Table) bool { return repair.Replicated(member.State(), t) }
	return r, nil
}

// LogPositions implements cluster.Store.
func (c *Coordinator) LogPositions() (opened, synced uint64) {
	store := c.replica.Store()
	return uint64(store.Recovered()), uint64(store.Synced())
}

// StoreHealth implements cluster.Store.
func (c *Coordinator) StoreHealth() error { return c.replica.Store().Health() }

// SlowToSync implements cluster.Store.
func (c *Coordinator) SlowToSync() bool { return c.replica.Store().SlowToSync() }

// Gaps implements cluster.Store.
func (c *Coordinator) Gaps() (count int, trouble error) {
	return len(c.replica.Incomplete()), c.streamer.MendError()
}

// AcceptLoss implements cluster.Store.
func (c *Coordinator) AcceptLoss(ctx context.Context) error {
	return errors.Join(c.replica.RetireShard(ctx), c.replica.VoidCheckpoints(ctx), c.replica.ReplaceGaps(ctx, c.replica.Incomplete()))
}
