package cluster

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
)

const (
	// The pause between attempts at a node's part of a phase doubles from the first of these to the second.
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = 5 * time.Second
	// stepPoll is how long a node holds the driver's question while its part is not done.
	stepPoll = time.Second
)

// Transfer is a range of a keyspace that a node must copy from each of some others.
type Transfer = metadata.Transfer

// Mover does the work on data that a move needs of this node. Its methods are called one at a
// time, are called again after an error or a restart, and return soon after their context ends.
type Mover interface {
	// Drain returns once no work is under way here that was begun before epoch, and that being
	// refused and routed again would not put right.
	Drain(ctx context.Context, epoch uint64) error
	// Stream copies a range, with its Paxos state, from every node named, and makes it durable.
	Stream(ctx context.Context, t Transfer) error
	// Handover passes on the hints and batches that this node holds. It is leaving.
	Handover(ctx context.Context) error
	// Cleanup deletes the ranges that this node is sent no writes for under s.
	Cleanup(ctx context.Context, s *metadata.State) error
}

// progress is how far this node is with its part of the phase that began at epoch since.
type progress struct {
	since    uint64
	done     bool
	streamed float64 // the share of what there is to stream
	trouble  error
}

// takePart does this node's part of each phase of each move.
func (c *Cluster) takePart(mover Mover) {
	for {
		s, err := c.Await(c.ctx, func(s *metadata.State) bool {
			return s.Node(c.Self()) != nil && (s.Settled > c.log.Local().Cleaned || s.Move != nil && s.Move.Since != c.progress.Load().since)
		})
		if err != nil || c.ctx.Err() != nil {
			return
		}
		if s.Settled > c.log.Local().Cleaned {
			// This comes first on a node that was down when a move ended, or it could be given a
			// range back while it still holds stale rows of it.
			c.persist(c.ctx, func() error { return c.cleanUp(mover, s) })
			continue
		}
		c.setProgress(func(p *progress) { *p = progress{since: s.Move.Since} })
		ctx, cancel := context.WithCancel(c.ctx)
		c.tasks.Go(func() {
			defer cancel()
			_, _ = c.Await(ctx, func(now *metadata.State) bool { return now.Move == nil || now.Move.Since != s.Move.Since })
		})
		p := part{Cluster: c, mover: mover, move: s.Move, streamed: map[string]bool{}}
		if c.persist(ctx, func() error { return p.do(ctx) }) {
			c.setProgress(func(p *progress) { p.done = true })
		}
		cancel()
	}
}

func (c *Cluster) setProgress(edit func(*progress)) {
	p := *c.progress.Load()
	edit(&p)
	c.progress.Store(&p)
	c.changes.fire()
}

// persist repeats attempt until it succeeds, and reports false if ctx ended first.
func (c *Cluster) persist(ctx context.Context, attempt func() error) bool {
	for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		err := panics.Survive(c.cfg.Logger, attempt)
		if ctx.Err() != nil {
			return false
		}
		c.setProgress(func(p *progress) { p.trouble = err })
		if err == nil {
			return true
		}
		if delay < maxRetryDelay && 2*delay >= maxRetryDelay {
			c.cfg.Logger.Warn("a move is held up here, and will keep trying", "reason", err)
		}
		if !pause(ctx, delay, nil) {
			return false
		}
	}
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
	// streamed holds the transfers that an earlier attempt finished.
	streamed map[string]bool
}

func (p *part) do(ctx context.Context) error {
	switch phase := p.move.Phase; {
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
	var total, done float64
	for _, t := range transfers {
		total += t.Range.Share()
	}
	for _, t := range transfers {
		if key := fmt.Sprint(t.Keyspace, t.Range); !p.streamed[key] {
			if err := p.mover.Stream(ctx, t); err != nil {
				return fmt.Errorf("stream range %s of keyspace %s: %w", t.Range, t.Keyspace, err)
			}
			p.streamed[key] = true
		}
		done += t.Range.Share()
		p.setProgress(func(p *progress) { p.streamed, p.trouble = done/total, nil })
	}
	return nil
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
	inline.Leave(ctx)
	if since, _ := binary.Uvarint(req.Payload); c.awaitPart(ctx, since) {
		reply = append(reply, 1)
	}
	return reply, nil
}
