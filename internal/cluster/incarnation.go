package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/wait"
)

// A node that has lost what it acknowledged cannot tell from its own disk, so others are its
// witnesses. Each start is an incarnation. The metadata log beside the store, and every peer,
// remember the latest that they know of, and how far it had come in both logs. A node whose
// own history does not include that has gone back in time.

const (
	// keptIncarnations is how many starts a node remembers. A witness of an earlier one proves nothing.
	keptIncarnations = 64
	// witnessInterval is how often what has been witnessed is saved, if it has changed.
	witnessInterval = 2 * time.Second
)

// ErrForgotten means that a node lacks data that it once had, and so must not serve.
var ErrForgotten = errors.New("this node has lost data that it had acknowledged")

// Store is what the cluster must know of the node's data.
type Store interface {
	// LogPositions returns where the commit log ended when it was opened, and up to where it is durable now.
	LogPositions() (opened, synced uint64)
	// StoreHealth returns why the store takes no writes, or nil. It does not block.
	StoreHealth() error
	// SlowToSync reports whether the store's disk has lately been slow. It does not block.
	SlowToSync() bool
	// Gaps counts the token ranges that the store has lost and must copy from other replicas, and says what holds that up.
	Gaps() (count int, trouble error)
	// AcceptLoss readies the store to go on from whatever it holds.
	AcceptLoss(ctx context.Context) error
}

// incarnation returns how far this run has come. Until it has been recorded, it returns where the run before ended.
func (c *Cluster) incarnation() metalog.Incarnation {
	recorded := c.recorded.Load()
	history := c.log.Local().Incarnations
	if len(history) == 0 {
		return metalog.Incarnation{}
	}
	id := history[len(history)-1].ID
	opened, synced := c.data.LogPositions()
	if !recorded {
		return metalog.Incarnation{ID: id, Synced: opened, Epoch: c.openedEpoch}
	}
	return metalog.Incarnation{ID: id, Synced: synced, Epoch: c.State().Epoch}
}

// checkStore makes sure that the store has all that the metadata log remembers it to have had.
func (c *Cluster) checkStore(ctx context.Context) error {
	if c.cfg.AcceptLoss {
		c.cfg.Logger.Warn("--accept-data-loss is set, so this node serves whatever it holds: run `anillo repair`, and drop the flag before the next start")
		if err := c.data.AcceptLoss(ctx); err != nil || !c.State().Speaks(metadata.Level2) {
			return err
		}
		return c.disown(ctx, 0)
	}
	local := c.log.Local()
	if local.Forgotten != "" {
		return c.errForgotten(local.Forgotten)
	}
	opened, _ := c.data.LogPositions()
	if last := len(local.Incarnations) - 1; last >= 0 && opened < local.Incarnations[last].Synced {
		return c.errForgotten(fmt.Sprintf("its commit log ends at position %d, and had been synced up to %d", opened, local.Incarnations[last].Synced))
	}
	return nil
}

func (c *Cluster) errForgotten(evidence string) error {
	remedy := fmt.Sprintf("To rebuild it from its peers, empty its data folder and start it with --join and --replace %s", c.Node().HostID)
	if len(c.State().Nodes) == 1 {
		remedy = "Restore it from a backup"
	}
	return fmt.Errorf("%w: %s. Its data folder is an old copy, or part of it is missing or not mounted. %s. "+
		"If there is no better copy, start it once with --accept-data-loss", ErrForgotten, evidence, remedy)
}

// incarnate records this run, unless that has been done.
func (c *Cluster) incarnate(ctx context.Context) error {
	if c.recorded.Load() {
		return nil
	}
	err := c.log.EditLocal(ctx, func(local *metalog.Local) {
		previous := c.incarnation()
		if last := len(local.Incarnations) - 1; last >= 0 {
			local.Incarnations[last] = previous
		}
		if len(local.Incarnations) == keptIncarnations {
			local.Incarnations = local.Incarnations[1:]
			local.Disowned = local.Incarnations[0].ID
		}
		local.Incarnations = append(local.Incarnations, c.incarnationAfter(previous.ID))
	})
	if err == nil {
		c.recorded.Store(true)
	}
	return err
}

// disown begins a new history, after every incarnation up to the given one.
func (c *Cluster) disown(ctx context.Context, witnessed uint64) error {
	err := c.log.EditLocal(ctx, func(local *metalog.Local) {
		next := c.incarnationAfter(max(witnessed, c.incarnation().ID))
		local.Incarnations = []metalog.Incarnation{next}
		local.Disowned = next.ID
		local.Forgotten = ""
	})
	if err == nil {
		c.recorded.Store(true)
	}
	return err
}

// incarnationAfter returns a new incarnation, with an id above previous. The time only makes it likely
// that a history which begins with disown lies above all that absent peers have witnessed.
func (c *Cluster) incarnationAfter(previous uint64) metalog.Incarnation {
	const randomBits = 20
	_, synced := c.data.LogPositions()
	id := max(previous, uint64(c.Now().UnixMicro())) + 1 + c.random()%(1<<randomBits)
	return metalog.Incarnation{ID: id, Synced: synced, Epoch: c.State().Epoch}
}

// remembers reports whether this node's history includes what a peer has witnessed of it.
func (c *Cluster) remembers(witnessed metalog.Incarnation) bool {
	if current := c.incarnation(); witnessed.ID == current.ID {
		return current.Reaches(witnessed)
	}
	local := c.log.Local()
	return witnessed.ID == 0 || witnessed.ID < local.Disowned || slices.ContainsFunc(local.Incarnations, func(past metalog.Incarnation) bool {
		return past.ID == witnessed.ID && past.Reaches(witnessed)
	})
}

// hearWitness checks what a peer has witnessed of this node, and takes the node out for good if it has forgotten that.
func (c *Cluster) hearWitness(ctx context.Context, peer ring.NodeID, witnessed metalog.Incarnation) error {
	switch {
	case c.Err() != nil || c.remembers(witnessed):
		return c.Err()
	case c.cfg.AcceptLoss:
		return c.disown(ctx, witnessed.ID)
	}
	evidence := fmt.Sprintf("node %d has seen it hold more than it does now", peer)
	c.fail(c.errForgotten(evidence))
	c.checkHealth()
	c.cfg.Logger.Error(c.Err().Error())
	// The next start may find that peer down.
	if err := c.log.EditLocal(ctx, func(local *metalog.Local) { local.Forgotten = evidence }); err != nil {
		c.cfg.Logger.Error("could not record that this node has lost data", "error", err)
	}
	return c.Err()
}

// keepWitnessing saves what this node has witnessed, of its own store and of its peers.
func (c *Cluster) keepWitnessing() {
	if _, err := c.Await(c.ctx, func(s *metadata.State) bool { return s.Speaks(metadata.Level2) }); err != nil {
		return
	}
	for running := true; running; running = wait.Sleep(c.ctx, witnessInterval) == nil {
		// Failures show in the node's health, and the next round tries again.
		if c.incarnate(c.ctx) == nil {
			_ = c.saveWitnessed(c.ctx)
		}
	}
}

func (c *Cluster) saveWitnessed(ctx context.Context) error {
	local, current, witnessed := c.log.Local(), c.incarnation(), c.witnessedPeers()
	last := len(local.Incarnations) - 1
	if last < 0 || !c.recorded.Load() || c.Err() != nil || local.Incarnations[last] == current && maps.Equal(local.Witnessed, witnessed) {
		return nil
	}
	return c.log.EditLocal(ctx, func(local *metalog.Local) {
		local.Incarnations[len(local.Incarnations)-1] = c.incarnation()
		local.Witnessed = witnessed
	})
}
