package cluster

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/wait"
)

// stepPoll is how long a node holds the driver's question while its part is not done.
const stepPoll = time.Second

// moveBackoff spaces the attempts at a node's part of a phase.
var moveBackoff = wait.Backoff{Delay: 50 * time.Millisecond, MaxDelay: 5 * time.Second}

// Transfer is a range of a keyspace that a node must copy from each of some others.
type Transfer = metadata.Transfer

// Mover does the work on data that a move needs of this node. Its methods are called one at a
// time, are called again after an error or a restart, and return soon after their context ends.
type Mover interface {
	// Drain returns once no work is under way here that was begun before epoch, and that being
	// refused and routed again would not put right.
	Drain(ctx context.Context, epoch uint64) error
	// Stream copies the ranges that the move in s gives this node, with their Paxos state, from every
	// node named, and makes them durable. It reports its progress, from one goroutine at a time.
	Stream(ctx context.Context, s *metadata.State, transfers []Transfer, report func(Streamed)) error
	// Handover passes on the hints and batches that this node holds. It is leaving.
	Handover(ctx context.Context) error
	// Cleanup deletes the ranges that this node is sent no writes for under s.
	Cleanup(ctx context.Context, s *metadata.State) error
}

// Streamed is how far a node has come with copying its ranges.
type Streamed struct {
	// Share is from 0 to 1.
	Share float64
	// Bytes is what has come as files, of about Expected. Both are zero below feature level 5.
	Bytes, Expected int64
}

// progress is how far this node is with its part of the phase that began at epoch since.
type progress struct {
	since    uint64
	done     bool
	streamed Streamed
	trouble  error
}

// takePart does this node's part of each phase of each move.
func (c *Cluster) takePart(mover Mover) {
	for {
		s, err := c.Await(c.ctx, func(s *metadata.State) bool {
			return s.Node(c.Self()) != nil && (c.owesCleanup(s) || c.phaseIsNew(s))
		})
		if err != nil || c.ctx.Err() != nil {
			return
		}
		// Cleanup comes first on a node that was down when a move ended, or it could be given a
		// range back while it still holds stale rows of it.
		if c.owesCleanup(s) {
			c.retryStep(c.ctx, func() error { return c.cleanUp(mover, s) })
		} else {
			c.runPhase(mover, s.Move)
		}
	}
}

func (c *Cluster) owesCleanup(s *metadata.State) bool { return s.Settled > c.log.Local().Cleaned }

func (c *Cluster) phaseIsNew(s *metadata.State) bool {
	return s.Move != nil && s.Move.Since != c.progress.Load().since
}

// runPhase returns once this node has done its part of a phase, or the phase has ended without it.
func (c *Cluster) runPhase(mover Mover, move *metadata.Move) {
	c.setProgress(func(p *progress) { *p = progress{since: move.Since} })
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	c.tasks.Go(func() {
		defer cancel()
		_, _ = c.Await(ctx, func(now *metadata.State) bool { return phaseOf(now) != move.Since })
	})
	p := part{Cluster: c, mover: mover, move: move}
	if c.retryStep(ctx, func() error { return p.do(ctx) }) {
		c.setProgress(func(p *progress) { p.done = true })
	}
}

func (c *Cluster) setProgress(edit func(*progress)) {
	p := *c.progress.Load()
	edit(&p)
	c.progress.Store(&p)
	c.changes.Notify()
}

// retryStep repeats step until it succeeds, and reports false if ctx ended first.
// The node's progress shows the latest failure.
func (c *Cluster) retryStep(ctx context.Context, step func() error) bool {
	attempt := func() error {
		err := panics.Survive(c.cfg.Logger, step)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		c.setProgress(func(p *progress) { p.trouble = err })
		return err
	}
	warn := func(err error) { c.cfg.Logger.Warn("a move is held up here, and will keep trying", "reason", err) }
	return moveBackoff.RetryAndWarn(ctx, attempt, warn) == nil
}

func (c *Cluster) cleanUp(mover Mover, s *metadata.State) error {
	if s.Move == nil || s.Move.Leaving != c.Self() {
		// What a new move gives the node is deleted too: it is stale, and streaming is still to come.
		if err := mover.Cleanup(c.ctx, s.BeforeMove()); err != nil {
			return err
		}
	}
	return c.log.EditLocal(c.ctx, func(local *metalog.Local) { local.Cleaned = s.Settled })
}

// part is this node's share of one phase.
type part struct {
	*Cluster
	mover Mover
	move  *metadata.Move
}

func (p *part) do(ctx context.Context) error {
	phase := p.move.Phase
	switch {
	case phase == metadata.Stream:
		return p.stream(ctx)
	case phase == metadata.Cleanup && p.move.Leaving == p.Self():
		return p.mover.Handover(ctx)
	case phase == metadata.Cleanup:
		return nil // takePart has done it
	default:
		return p.mover.Drain(ctx, p.move.Since)
	}
}

func (p *part) stream(ctx context.Context) error {
	s := p.State()
	if s.Move == nil || s.Move.Since != p.move.Since {
		return nil // rolled back
	}
	transfers, err := s.Transfers(p.Self(), p.Alive)
	if err != nil {
		return err
	}
	return p.mover.Stream(ctx, s, transfers, func(streamed Streamed) {
		p.setProgress(func(p *progress) {
			p.streamed = streamed
			p.trouble = nil
		})
	})
}

// awaitPart reports whether this node does its part of a phase within stepPoll.
func (c *Cluster) awaitPart(ctx context.Context, since uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, stepPoll)
	defer cancel()
	_, err := c.Await(ctx, func(*metadata.State) bool {
		p := c.progress.Load()
		return p.since == since && p.done
	})
	return err == nil
}

func (c *Cluster) handleStep(ctx context.Context, req transport.Request, reply []byte) ([]byte, error) {
	since, _ := binary.Uvarint(req.Payload)
	if c.awaitPart(ctx, since) {
		reply = append(reply, 1)
	}
	return reply, nil
}
