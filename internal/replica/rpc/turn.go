package rpc

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica"
)

const (
	// TurnPatience is how long a proposer queues before it goes ahead regardless.
	TurnPatience = 2 * time.Second
	// turnLease is how long a turn lasts if its holder never ends it, give or take turnSweep.
	turnLease = time.Second
	turnSweep = 50 * time.Millisecond
)

func (e *Endpoint) handleTurns() {
	e.Handle(VerbTakeTurn, e.IfServing(e.serveTakeTurn))
	e.Handle(VerbEndTurn, e.serveEndTurn)
}

// EncodeTakeTurn returns the payload of VerbTakeTurn. Its sender never uses an id twice.
func EncodeTakeTurn(id int64, s *replica.Subject) []byte {
	return binary.BigEndian.AppendUint64(binary.AppendVarint(nil, id), s.Hash())
}

func (e *Endpoint) serveTakeTurn(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	t := ticket{request.From, r.Varint()}
	lock := r.Uint64()
	if r.Err() != nil {
		return Reply{}, r.Err()
	}
	_, err := e.turns.take(ctx, t, lock)
	return Reply{Body: body}, err
}

// EncodeEndTurn returns the payload of VerbEndTurn.
func EncodeEndTurn(id int64) []byte { return binary.AppendVarint(nil, id) }

func (e *Endpoint) serveEndTurn(_ context.Context, request transport.Request, body []byte) (Reply, error) {
	e.turns.end(ticket{request.From, codec.NewReader(request.Payload).Varint()})
	return Reply{Body: body}, nil
}

// turns is where proposers queue, at a subject's first live replica, so that they do not
// outbid each other. It is an economy only: Paxos is safe with no turn, or with two at once.
type turns struct {
	mu      sync.Mutex
	queues  map[uint64][]*turnWaiter // an entry for each lock that is held
	leases  map[ticket]lease
	sweeper *time.Timer // runs while there are leases
	closed  bool
}

// A ticket names one proposer's turn.
type ticket struct {
	holder ring.NodeID
	id     int64
}

type lease struct {
	lock   uint64
	expiry time.Time
}

type turnWaiter struct {
	ticket  ticket
	granted chan struct{}
}

// tryTake takes a turn that is free. Otherwise it reports whether others are waiting for it.
func (ts *turns) tryTake(t ticket, lock uint64) (taken, queued bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.takeIfFree(t, lock), len(ts.queues[lock]) > 0
}

func (ts *turns) takeIfFree(t ticket, lock uint64) bool {
	if _, held := ts.queues[lock]; held || ts.closed {
		return false
	}
	if ts.queues == nil {
		ts.queues = map[uint64][]*turnWaiter{}
		ts.leases = map[ticket]lease{}
	}
	ts.queues[lock] = nil
	ts.grant(t, lock)
	return true
}

func (ts *turns) grant(t ticket, lock uint64) {
	ts.leases[t] = lease{lock, time.Now().Add(turnLease)}
	if ts.sweeper == nil {
		ts.sweeper = time.AfterFunc(turnSweep, ts.sweep)
	}
}

// take waits for a turn, and reports whether it had to.
func (ts *turns) take(ctx context.Context, t ticket, lock uint64) (waited bool, err error) {
	w, err := ts.enqueue(t, lock)
	if w == nil {
		return false, err
	}
	inline.Leave(ctx)
	patience := time.NewTimer(TurnPatience)
	defer patience.Stop()
	select {
	case <-w.granted:
		return true, nil
	case <-patience.C:
		err = replica.ErrBusy
	case <-ctx.Done():
		err = ctx.Err()
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if i := slices.Index(ts.queues[lock], w); i >= 0 {
		ts.queues[lock] = slices.Delete(ts.queues[lock], i, i+1)
		return true, err
	}
	return true, nil
}

// enqueue returns nil if the turn was free.
func (ts *turns) enqueue(t ticket, lock uint64) (*turnWaiter, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	_, holding := ts.leases[t]
	switch {
	case ts.closed:
		return nil, transport.ErrClosed
	case holding || ts.takeIfFree(t, lock):
		return nil, nil
	}
	w := &turnWaiter{t, make(chan struct{})}
	ts.queues[lock] = append(ts.queues[lock], w)
	return w, nil
}

// end passes a turn on, if the ticket still holds it.
func (ts *turns) end(t ticket) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.endLocked(t)
}

func (ts *turns) endLocked(t ticket) {
	l, held := ts.leases[t]
	if !held {
		return
	}
	delete(ts.leases, t)
	queue := ts.queues[l.lock]
	if len(queue) == 0 {
		delete(ts.queues, l.lock)
		return
	}
	ts.queues[l.lock] = queue[1:]
	ts.grant(queue[0].ticket, l.lock)
	close(queue[0].granted)
}

func (ts *turns) sweep() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	now := time.Now()
	for t, l := range ts.leases {
		if !l.expiry.After(now) {
			ts.endLocked(t)
		}
	}
	if len(ts.leases) == 0 || ts.closed {
		ts.sweeper = nil
	} else {
		ts.sweeper.Reset(turnSweep)
	}
}

// close lets all who wait go ahead.
func (ts *turns) close() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.closed = true
	for len(ts.leases) > 0 {
		for t := range ts.leases {
			ts.endLocked(t)
		}
	}
	if ts.sweeper != nil {
		ts.sweeper.Stop()
	}
}
