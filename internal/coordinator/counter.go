package coordinator

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// Increment applies an update whose counter cells come from row.Builder.Increment. One
// replica, the leader, turns the changes into its own new totals, and those are replicated
// as any write is. It keeps no reference to u.
func (c *Coordinator) Increment(ctx context.Context, level Consistency, u row.Update) error {
	switch {
	case level == Any:
		return &Invalid{"Consistency level ANY is not yet supported for counter tables"}
	case level.IsSerial():
		return &Invalid{"Counter operations are inherently non-serializable"}
	case !level.Valid():
		return checkWriteLevel(level)
	}
	if err := c.admit(level, u.Table); err != nil {
		return err
	}
	c.traceRoute(ctx, "Increment", level, u.Table, u.Key)
	var totals row.Mutation
	err := rerouting(level, WriteCounter, func() (err error) {
		totals, err = c.lead(ctx, level, u)
		return err
	})
	if err != nil || totals == nil {
		return err
	}
	return unknownOutcome(c.writeAll(ctx, level, WriteCounter, totals), level, WriteCounter)
}

// lead has the nearest replica that will do so apply the changes. It returns the totals that
// remain to be replicated, if any do.
func (c *Coordinator) lead(ctx context.Context, level Consistency, u row.Update) (row.Mutation, error) {
	r, err := c.route(u.Table, u.Key.Token())
	if err != nil {
		return nil, err
	}
	if r.sole(level) {
		totals, err := c.replica.Increment(ctx, u)
		if err != nil || c.stands(&r) {
			return nil, soleOutcome(err, level, WriteCounter)
		}
		return row.Mutation{totals}, nil
	}
	q := r.writeQuorum(level)
	if err := c.available(level, q); err != nil {
		return nil, err
	}
	p := c.newPoll(r.state, level, q, c.cfg.WriteTimeout)
	payload := row.AppendMutation(binary.AppendVarint(nil, c.nextID()), row.Mutation{u})
	for _, leader := range c.nearest(nil, &r, u.Key.Token()) {
		p.ask(ctx, leader, verbIncrement, payload)
		a, err := p.next(ctx, nil)
		if err != nil {
			return nil, err
		}
		if a.err == nil {
			return row.ReadMutation(nil, codec.NewReader(a.body)), row.ValidateEncoded(a.body)
		}
		if !refused(a.err) {
			break
		}
	}
	return nil, p.shortfall(WriteCounter, false)
}

// serveIncrement checks the epoch only beforehand: a refusal invites a retry, which must
// not count twice. The totals are fenced when they are replicated.
func (c *Coordinator) serveIncrement(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
	r := codec.NewReader(request.Payload)
	id, m := r.Varint(), row.ReadMutation(nil, r)
	switch {
	case r.Err() != nil || len(m) != 1:
		return nil, codec.ErrMalformed
	case m.Validate() != nil:
		return nil, m.Validate()
	case request.From != c.self && !c.increments.add(incrementID{request.From, id}):
		return nil, errors.New("the increment was delivered twice")
	case !c.cluster.State().Admits(request.Epoch):
		return nil, errStale
	}
	// Only now, or a repeat of a message that was refused could be applied beside the next leader's.
	if err := c.checkServing(request.From); err != nil {
		return nil, err
	}
	totals, err := c.replica.Increment(ctx, m[0])
	if err != nil {
		return nil, err
	}
	return row.AppendMutation(reply, row.Mutation{totals}), nil
}

// maxSeenIncrements is how many increments at least are remembered.
const maxSeenIncrements = 4096

type incrementID struct {
	from ring.NodeID
	id   int64
}

// seenIncrements remembers the latest increments that peers sent. It is the one message
// that does harm if the network repeats it.
type seenIncrements struct {
	mu             sync.Mutex
	current, older map[incrementID]bool
}

// add reports whether the increment is new.
func (s *seenIncrements) add(id incrementID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current[id] || s.older[id] {
		return false
	}
	if s.current == nil || len(s.current) == maxSeenIncrements {
		s.current, s.older = map[incrementID]bool{}, s.current
	}
	s.current[id] = true
	return true
}
