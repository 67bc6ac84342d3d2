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
)

// A node that has lost what it acknowledged cannot tell from its own disk, so others are its
// witnesses. Each start is an incarnation. The metadata log beside the store, and every peer,
// remember the latest that they know of, and how far it had synced its commit log. A node whose
// own history does not include that has gone back in time.

const (
	// keptIncarnations is how many starts a node remembers. A witness of an earlier one proves nothing.
	keptIncarnations = 64
	// witnessInterval is how often what has been witnessed is saved, if it has changed.
	witnessInterval = 5 * time.Second
)

// ErrForgotten means that a node lacks data that it once had, and so must not serve.
var ErrForgotten = errors.New("this node has lost data that it had acknowledged")

// Store is what the cluster must know of the node's data.
type Store interface {
	// LogPositions returns where the commit log ended when it was opened, and up to where it is durable now.
	LogPositions() (opened, synced uint64)
	// StoreHealth returns why the store takes no writes, or nil. It does not block.
	StoreHealth() error
	// Gaps counts the token ranges that the store has lost, and must copy from other replicas.
	Gaps() int
	// AcceptLoss readies the store to go on from whatever it holds.
	AcceptLoss(ctx context.Context) error
}

// incarnation returns this run, or zero if it has not been recorded.
func (c *Cluster) incarnation() (current metalog.Incarnation) {
	if history := c.log.Local().Incarnations; len(history) > 0 {
		current.ID = history[len(history)-1].ID
		_, current.Synced = c.data.LogPositions()
	}
	return current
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

// incarnate records this run. Until that succeeds the run counts as part of the one before, which is as true.
func (c *Cluster) incarnate(ctx context.Context) error {
	opened, synced := c.data.LogPositions()
	return c.log.EditLocal(ctx, func(local *metalog.Local) {
		var previous uint64
		if last := len(local.Incarnations) - 1; last >= 0 {
			local.Incarnations[last].Synced = max(opened, synced)
			previous = local.Incarnations[last].ID
		}
		kept := local.Incarnations[max(0, len(local.Incarnations)-keptIncarnations+1):]
		local.Incarnations = append(kept, metalog.Incarnation{ID: c.incarnationAfter(previous), Synced: synced})
	})
}

// disown begins a new history, after every incarnation up to the given one.
func (c *Cluster) disown(ctx context.Context, witnessed uint64) error {
	_, synced := c.data.LogPositions()
	return c.log.EditLocal(ctx, func(local *metalog.Local) {
		for _, past := range local.Incarnations {
			witnessed = max(witnessed, past.ID)
		}
		local.Incarnations = []metalog.Incarnation{{ID: c.incarnationAfter(witnessed), Synced: synced}}
		local.Forgotten = ""
	})
}

// incarnationAfter returns an id above previous. The time only makes it likely that a history which
// begins with disown lies above all that absent peers have witnessed.
func (c *Cluster) incarnationAfter(previous uint64) uint64 {
	const randomBits = 20
	return max(previous, uint64(c.Now().UnixMicro())) + 1 + c.random()%(1<<randomBits)
}

// remembers reports whether this node's history includes what a peer has witnessed of it.
func (c *Cluster) remembers(witnessed metalog.Incarnation) bool {
	history := c.log.Local().Incarnations
	i := slices.IndexFunc(history, func(past metalog.Incarnation) bool { return past.ID == witnessed.ID })
	switch {
	case witnessed.ID == 0 || len(history) > 0 && witnessed.ID < history[0].ID:
		return true
	case i < 0:
		return false
	case i == len(history)-1:
		return witnessed.Synced <= c.incarnation().Synced
	}
	return witnessed.Synced <= history[i].Synced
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
func (c *Cluster) keepWitnessing(incarnated bool) {
	if _, err := c.Await(c.ctx, func(s *metadata.State) bool { return s.Speaks(metadata.Level2) }); err != nil {
		return
	}
	for running := true; running; running = pause(c.ctx, witnessInterval, nil) {
		// Failures show in the node's health, and the next round tries again.
		incarnated = incarnated || c.incarnate(c.ctx) == nil
		_ = c.saveWitnessed(c.ctx)
	}
}

func (c *Cluster) saveWitnessed(ctx context.Context) error {
	local, current, witnessed := c.log.Local(), c.incarnation(), c.witnessedPeers()
	last := len(local.Incarnations) - 1
	if last < 0 || c.Err() != nil || local.Incarnations[last] == current && maps.Equal(local.Witnessed, witnessed) {
		return nil
	}
	return c.log.EditLocal(ctx, func(local *metalog.Local) {
		local.Incarnations[len(local.Incarnations)-1].Synced = current.Synced
		local.Witnessed = witnessed
	})
}
