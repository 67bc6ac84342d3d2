package metalog

import (
	"context"
	"errors"
	"slices"

	"go.etcd.io/raft/v3"

	"github.com/anillodb/anillo/internal/cluster/metadata"
)

// keptProposals is how many epochs behind a peer may be and still be sent proposals, not the whole state.
const keptProposals = 64

// apply publishes the state that a committed proposal leads to, if it is for this epoch.
func (l *Log) apply(encoded []byte) error {
	p, err := metadata.DecodeProposal(encoded)
	if err != nil {
		return err
	}
	v := l.published.Load()
	next, err := v.state.Apply(p)
	if errors.Is(err, metadata.ErrSuperseded) {
		return nil
	} else if err != nil {
		// Its proposer applied it to the same state, so the two nodes disagree on what it means.
		return err
	}
	l.publish(&version{next, append(slices.Clip(v.history[max(0, len(v.history)-keptProposals+1):]), encoded)})
	return nil
}

func (l *Log) publish(v *version) {
	if l.running {
		l.cfg.Publishing(l.State(), v.state)
	}
	l.published.Store(v)
	l.cfg.Changed()
}

// Since returns what a peer at epoch must give to [Log.Learn] to be as far as this node.
func (l *Log) Since(epoch uint64) ([]byte, error) {
	v := l.published.Load()
	if epoch >= v.state.Epoch {
		return nil, nil
	}
	var r record
	if behind := v.state.Epoch - epoch; behind <= uint64(len(v.history)) {
		for _, proposal := range v.history[len(v.history)-int(behind):] {
			r = r.with(sectionProposal, proposal)
		}
		return r, nil
	}
	state, err := v.state.Encode()
	return r.with(sectionState, state), err
}

// Learn saves and publishes what a peer's [Log.Since] returned. It keeps news.
func (l *Log) Learn(ctx context.Context, news []byte) error {
	if len(news) == 0 {
		return nil
	}
	c := contents{raft: raft.NewMemoryStorage()}
	if err := c.read(news); err != nil {
		return err
	}
	return l.do(ctx, func() error {
		if c.state != nil {
			return l.adopt(c.state, false)
		}
		err := l.journal.append(news)
		for i := 0; err == nil && i < len(c.learned); i++ {
			err = l.apply(c.learned[i])
		}
		return err
	})
}

// Recover starts the next generation of the log from this node's state, with this node as its only
// voter. The others follow as they hear of it. Whatever only lost voters knew is given up.
func (l *Log) Recover(ctx context.Context) error {
	return l.do(ctx, func() error { return l.adopt(l.State().Recovered(), true) })
}

// adopt jumps to a later state. If that is of a later generation, the Raft log starts afresh.
func (l *Log) adopt(s *metadata.State, voter bool) error {
	var err error
	current := l.State()
	switch {
	case s.Epoch <= current.Epoch:
		return nil
	case s.Generation() == current.Generation():
		err = l.journal.checkpoint(s, l.journal.raft)
	default:
		err = l.journal.restart(s, voter)
		if err == nil {
			err = l.startRaft()
		}
	}
	if err == nil {
		l.publish(&version{state: s})
	}
	return err
}
