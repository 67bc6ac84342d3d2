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
	// TurnLease is how long a turn lasts if its holder never ends it, give or take turnSweep.
	TurnLease = time.Second
	turnSweep = 50 * time.Millisecond
	// turnShards is a prime, since ids from a coarse clock end alike.
	turnShards = 31
)

func (e *Endpoint) handleTurns() {
	e.turns.init()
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
	_, err := e.turns.of(lock).take(ctx, t, lock)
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
	shards  [turnShards]turnShard // by lock
	holders turnHolders
}

func (ts *turns) init() {
	for i := range ts.shards {
		ts.shards[i].holders = &ts.holders
	}
}

func (ts *turns) of(lock uint64) *turnShard { return &ts.shards[lock%turnShards] }

// end passes a turn on, if the ticket still holds it.
func (ts *turns) end(t ticket) {
	if lock, held := ts.holders.find(t); held {
		ts.of(lock).end(t)
	}
}

// close lets all who wait go ahead.
func (ts *turns) close() {
	for i := range ts.shards {
		ts.shards[i].close()
	}
}

// turnHolders finds the lock that a ticket holds, which the message that ends a turn does not name.
type turnHolders [turnShards]struct {
	mu    sync.Mutex
	locks map[ticket]uint64
}

func (h *turnHolders) find(t ticket) (lock uint64, held bool) {
	s := &h[uint64(t.id)%turnShards]
	s.mu.Lock()
	defer s.mu.Unlock()
	lock, held = s.locks[t]
	return lock, held
}

func (h *turnHolders) add(t ticket, lock uint64) {
	s := &h[uint64(t.id)%turnShards]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.locks == nil {
		s.locks = map[ticket]uint64{}
	}
	s.locks[t] = lock
}

func (h *turnHolders) remove(t ticket) {
	s := &h[uint64(t.id)%turnShards]
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.locks, t)
}

// A turnShard has the turns of some locks.
type turnShard struct {
	holders *turnHolders

	mu      sync.Mutex
	queues  map[uint64]turnQueue // an entry for each lock that is held
	leases  map[ticket]lease
	sweeper *time.Timer // runs while there are leases
	closed  bool
}

// A ticket names one proposer's turn.
type ticket struct {
	node ring.NodeID
	id   int64
}

type lease struct {
	lock   uint64
	expiry time.Time
}

type turnQueue struct {
	holder  ticket
	waiters []*turnWaiter
}

type turnWaiter struct {
	ticket  ticket
	granted chan struct{}
}

// tryTake takes a turn that is free. Otherwise it reports whether others are waiting for it.
func (ts *turnShard) tryTake(t ticket, lock uint64) (taken, queued bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	queue := ts.queues[lock]
	if len(queue.waiters) > 0 {
		return false, true
	}
	// A node runs one round at a time for a subject, and its next may overtake the last one's commit.
	if queue.holder.node == t.node && queue.holder.id < t.id {
		ts.endLocked(queue.holder)
	}
	return ts.takeIfFree(t, lock), false
}

func (ts *turnShard) takeIfFree(t ticket, lock uint64) bool {
	if _, held := ts.queues[lock]; held || ts.closed {
		return false
	}
	if ts.queues == nil {
		ts.queues = map[uint64]turnQueue{}
		ts.leases = map[ticket]lease{}
	}
	ts.grant(t, lock, nil)
	return true
}

func (ts *turnShard) grant(t ticket, lock uint64, waiters []*turnWaiter) {
	ts.queues[lock] = turnQueue{t, waiters}
	ts.holders.add(t, lock)
	ts.leases[t] = lease{lock, time.Now().Add(TurnLease)}
	if ts.sweeper == nil {
		ts.sweeper = time.AfterFunc(turnSweep, ts.sweep)
	}
}

// take waits for a turn, and reports whether it had to.
func (ts *turnShard) take(ctx context.Context, t ticket, lock uint64) (waited bool, err error) {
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
	queue := ts.queues[lock]
	i := slices.Index(queue.waiters, w)
	if i < 0 {
		return true, nil
	}
	queue.waiters = slices.Delete(queue.waiters, i, i+1)
	ts.queues[lock] = queue
	return true, err
}

// enqueue returns nil if the turn was free.
func (ts *turnShard) enqueue(t ticket, lock uint64) (*turnWaiter, error) {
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
	queue := ts.queues[lock]
	queue.waiters = append(queue.waiters, w)
	ts.queues[lock] = queue
	return w, nil
}

func (ts *turnShard) end(t ticket) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.endLocked(t)
}

func (ts *turnShard) endLocked(t ticket) {
	l, held := ts.leases[t]
	if !held {
		return
	}
	delete(ts.leases, t)
	ts.holders.remove(t)
	waiters := ts.queues[l.lock].waiters
	if len(waiters) == 0 {
		delete(ts.queues, l.lock)
		return
	}
	ts.grant(waiters[0].ticket, l.lock, waiters[1:])
	close(waiters[0].granted)
}

func (ts *turnShard) sweep() {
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

func (ts *turnShard) close() {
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
