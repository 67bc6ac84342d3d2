package rpc

import (
	"context"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
)

const (
	// TurnPatience is how long a proposer queues before it goes ahead regardless.
	TurnPatience = 2 * time.Second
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

func (e *Endpoint) serveTakeTurn(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	t, lock := ticket{request.From, r.Varint()}, r.Uint64()
	if r.Err() != nil {
		return Reply{}, r.Err()
	}
	return Reply{Body: body}, e.turns.take(ctx, t, lock)
}

func (e *Endpoint) serveEndTurn(_ context.Context, request transport.Request, body []byte) (Reply, error) {
	e.turns.end(ticket{request.From, codec.NewReader(request.Payload).Varint()})
	return Reply{Body: body}, nil
}

func (ts *turns) take(ctx context.Context, t ticket, lock uint64) error {
	if err := ts.locks.Lock(ctx, lock, TurnPatience); err != nil {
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
