package coordinator

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
)

const (
	// turnPatience is how long a proposer queues before it goes ahead regardless.
	turnPatience = 2 * time.Second
	// turnLease is how long a turn lasts if its holder never ends it.
	turnLease = time.Second
)

// turns is where proposers queue, at a subject's first live replica, so that they do not
// outbid each other. It is an economy only: Paxos is safe with no turn, or with two at once.
type turns struct {
	locks replica.Locks

	mu     sync.Mutex
	leases map[ticket]lease
	closed bool
}

// A ticket names one proposer's turn.
type ticket struct {
	holder ring.NodeID
	id     int64
}

type lease struct {
	lock   uint64
	expiry *time.Timer
}

// A turn is what a proposer needs to give its ticket back.
type turn struct {
	keeper ring.NodeID // zero if there is nothing to end
	id     int64
}

func (c *Coordinator) takeTurn(ctx context.Context, r *route, level Consistency, subject *replica.Subject) turn {
	if r.placement == nil {
		return turn{}
	}
	for _, keeper := range r.Read {
		if !c.alive(keeper) || level != Serial && r.dcOf(keeper) != r.self.DC {
			continue
		}
		t := turn{keeper: keeper, id: c.nextID()}
		payload := binary.BigEndian.AppendUint64(binary.AppendVarint(nil, t.id), subject.Hash())
		asked := time.Now()
		_, err := c.call(ctx, transport.Message{To: keeper, Verb: verbTakeTurn, Payload: payload}, turnPatience)
		// A keeper that stops sends its whole queue away at once. They queue at the next, or they would outbid each other.
		if err == nil || time.Since(asked) >= turnPatience/2 {
			return t // it is ended even after a failure: only the reply may have been lost
		}
	}
	return turn{}
}

func (c *Coordinator) endTurn(ctx context.Context, t turn) {
	if t.keeper != 0 {
		c.tell(ctx, []ring.NodeID{t.keeper}, transport.Message{Verb: verbEndTurn, Payload: binary.AppendVarint(nil, t.id)})
	}
}

func (c *Coordinator) serveTakeTurn(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
	r := codec.NewReader(request.Payload)
	t, lock := ticket{request.From, r.Varint()}, r.Uint64()
	if r.Err() != nil {
		return nil, r.Err()
	}
	return reply, c.turns.take(ctx, t, lock)
}

func (c *Coordinator) serveEndTurn(_ context.Context, request transport.Request, reply []byte) ([]byte, error) {
	c.turns.end(ticket{request.From, codec.NewReader(request.Payload).Varint()})
	return reply, nil
}

func (ts *turns) take(ctx context.Context, t ticket, lock uint64) error {
	if err := ts.locks.Lock(ctx, lock, turnPatience); err != nil {
		return err
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.closed {
		ts.locks.Unlock(lock)
		return transport.ErrClosed
	}
	if ts.leases == nil {
		ts.leases = map[ticket]lease{}
	}
	ts.leases[t] = lease{lock, time.AfterFunc(turnLease, func() { ts.end(t) })}
	return nil
}

func (ts *turns) end(t ticket) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.endLocked(t)
}

func (ts *turns) endLocked(t ticket) {
	if l, held := ts.leases[t]; held {
		delete(ts.leases, t)
		l.expiry.Stop()
		ts.locks.Unlock(l.lock)
	}
}

func (ts *turns) close() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.closed = true
	for t := range ts.leases {
		ts.endLocked(t)
	}
}
