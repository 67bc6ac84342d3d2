package cluster

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// rollBackAfter is how long a node may be down before the move that is for it is given up.
	rollBackAfter = time.Minute
	// driveDelay is the pause after a round in which a move could not go on.
	driveDelay = 100 * time.Millisecond
)

// driver takes moves through their phases, on the node that leads the metadata log. What it keeps
// only saves asking twice, so a new leader picks up where the old one stopped.
type driver struct {
	*Cluster
	since       uint64 // of the phase that the rest is about
	done        map[ring.NodeID]bool
	subjectSeen time.Time
}

func (c *Cluster) drive() {
	d := driver{Cluster: c}
	for {
		s, err := c.Await(c.ctx, func(s *metadata.State) bool {
			return c.log.Roles().Leader == c.Self() && (s.Move != nil || s.NextMove(c.Alive) != nil)
		})
		if err != nil || c.ctx.Err() != nil {
			return
		}
		changed := c.changes.Next()
		step := d.nextStep(s)
		if step == (metadata.Topology{}) || !d.commitStep(s, step) {
			_ = wait.SleepOrWake(c.ctx, driveDelay, changed) // the loop notices Close
		}
	}
}

// nextStep returns what is to be done after s, or nothing if the move must wait.
func (d *driver) nextStep(s *metadata.State) metadata.Topology {
	if s.Move == nil {
		return metadata.Topology{Begin: withTokens(s, s.NextMove(d.Alive))}
	}
	if s.Move.Since != d.since {
		d.since = s.Move.Since
		d.done = map[ring.NodeID]bool{}
		d.subjectSeen = time.Now()
	}
	if d.subjectDown(s) && s.Move.Reversible() {
		return metadata.Topology{RollBack: time.Since(d.subjectSeen) >= rollBackAfter}
	}
	d.subjectSeen = time.Now()
	allDone := d.poll(s)
	// A voter that left now could take the log's majority with it.
	stillVotes := s.Move.Phase == metadata.Cleanup && d.log.Roles().Votes(s.Move.Leaving)
	return metadata.Topology{Advance: allDone && !stillVotes && s.Covered(func(id ring.NodeID) bool { return d.done[id] })}
}

func withTokens(s *metadata.State, plan *metadata.Plan) *metadata.Plan {
	switch {
	case plan == nil || plan.Joining == 0:
	case plan.Leaving != 0:
		plan.Tokens = s.Node(plan.Leaving).Tokens
	default:
		plan.Tokens = s.Ring.Allocate(s.Node(plan.Joining).Member())
	}
	return plan
}

// subjectDown reports whether the node that joins or leaves is down, and expected back.
func (d *driver) subjectDown(s *metadata.State) bool {
	return slices.ContainsFunc([]ring.NodeID{s.Move.Joining, s.Move.Leaving}, func(id ring.NodeID) bool {
		return id != 0 && !s.Node(id).Lost() && !d.Alive(id)
	})
}

// poll asks each live node whether it has done its part, and reports whether all have.
func (d *driver) poll(s *metadata.State) bool {
	ctx, cancel := context.WithTimeout(d.ctx, 2*stepPoll)
	defer cancel()
	asked := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *metadata.Node) bool { return d.done[n.ID] || n.Lost() || !d.Alive(n.ID) })
	answers := make([]bool, len(asked))
	var calls sync.WaitGroup
	for i, n := range asked {
		calls.Go(func() {
			if n.ID == d.Self() {
				answers[i] = d.awaitPart(ctx, d.since)
				return
			}
			question := transport.Message{To: n.ID, Verb: verbStep, Epoch: s.Epoch, Payload: binary.AppendUvarint(nil, d.since)}
			reply, err := d.transport.Call(ctx, question)
			answers[i] = err == nil && len(reply) > 0
		})
	}
	calls.Wait()
	for i, n := range asked {
		d.done[n.ID] = answers[i]
	}
	return !slices.Contains(answers, false)
}

// commitStep commits a step that was decided on s, unless the ring has changed since. Changes of schema
// do not stop it, or a stream of them would hold every move up.
func (d *driver) commitStep(s *metadata.State, step metadata.Topology) bool {
	before, _ := d.commit(d.ctx, func(now *metadata.State) (metadata.Change, error) {
		if phaseOf(now) != phaseOf(s) || !slices.Equal(now.Nodes, s.Nodes) {
			return metadata.Change{}, nil
		}
		return metadata.Change{Topology: step}, nil
	})
	if before != nil && s.Move != nil && s.Move.Phase == metadata.Cleanup && d.peerAlive(s.Move.Leaving) {
		// Raft tells nothing to a node that is no longer a member.
		_ = d.transport.Send(transport.Message{To: s.Move.Leaving, Verb: verbPing, Epoch: d.State().Epoch})
	}
	return before != nil
}

// phaseOf returns the epoch at which the phase under way began, or 0.
func phaseOf(s *metadata.State) uint64 {
	if s.Move == nil {
		return 0
	}
	return s.Move.Since
}

func (c *Cluster) logTopology(old, next *metadata.State) {
	if old.LastNode == next.LastNode && slices.Equal(old.Nodes, next.Nodes) {
		return
	}
	for _, n := range next.Nodes {
		if was := old.Node(n.ID); was == nil || was.Status != n.Status {
			c.cfg.Logger.Info("node is "+string(n.Status), "node", n.Address)
		}
	}
	for _, n := range old.Nodes {
		if next.Node(n.ID) == nil {
			c.cfg.Logger.Info("node has left the cluster", "node", n.Address)
		}
	}
}
