package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/storage/commitlog"
)

// A class of request says how long one may take.
type class struct {
	name  string
	bound time.Duration
}

var (
	// A simple request is one write, compare-and-set or read of a row.
	simple = class{"simple", 20 * time.Second}
	// A compound request is several of those in turn, each with its own timeout.
	compound = class{"compound", time.Minute}
	ddl      = class{"DDL", 15 * time.Second}
	// A bulk request covers the ring.
	bulk = class{"bulk", 4 * time.Minute}
)

// hangUpAfter is beyond every bound.
const hangUpAfter = 5 * time.Minute

// A request is what a client asked of a node, and how that ended.
type request struct {
	class class
	what  string
	// local is set if it needs only its node's datacenter.
	local     bool
	node, dc  string
	call, ret time.Duration
	err       error
}

func (r request) String() string {
	return fmt.Sprintf("%9.3fs-%.3fs  %s %.160s: %v", r.call.Seconds(), r.ret.Seconds(), r.node, r.what, r.err)
}

// refused reports whether the error promises that nothing was or will be applied.
func (r request) refused() bool {
	_, unavailable := errors.AsType[*coordinator.Unavailable](r.err)
	return unavailable || r.overloaded() || r.conflicted() || cqlerr.Is(r.err, cqlerr.CodeUnavailable) || fault.Is(r.err, fault.ServiceUnavailable)
}

func (r request) overloaded() bool {
	return cqlerr.Is(r.err, cqlerr.CodeOverloaded) || fault.Is(r.err, fault.Throttling)
}

// conflicted reports whether the request lost to a transaction, as it may in a healthy cluster.
func (r request) conflicted() bool {
	return fault.Is(r.err, fault.TransactionCanceled) || fault.Is(r.err, fault.TransactionConflict)
}

func (r request) served() bool { return r.err == nil || r.conflicted() }

// A record is all that clients asked, and all that the nemesis did meanwhile.
type record struct {
	requests     history[request]
	disturbances history[*disturbance]
	powerCuts    history[powerCut]
}

// A history is a list that several goroutines add to.
type history[T any] struct {
	mu     sync.Mutex
	events []T
}

func (h *history[T]) add(event T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, event)
}

func (h *history[T]) all() []T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.events)
}

func countOf[T any](events []T, counts func(T) bool) (n int) {
	for _, e := range events {
		if counts(e) {
			n++
		}
	}
	return n
}

// tell returns events a line each.
func tell[T any](events []T) (lines string) {
	for _, e := range events {
		lines += fmt.Sprint("\n", e)
	}
	return lines
}

// do makes a request through a node, and records it.
func (s *storm) do(n *simulation.Node, r request, send func(context.Context) error) request {
	r.node = n.Name
	r.dc = dcOf(n)
	r.call = s.now()
	r.err = n.Do(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, hangUpAfter)
		defer cancel()
		return send(ctx)
	})
	r.ret = s.now()
	s.record.requests.add(r)
	return r
}

// A powerCut takes what its node had been sent since some moment, if the node syncs periodically.
type powerCut struct{ since, at time.Duration }

// cutPower also records how far back the node's log may be unsynced: a bad disk stretches that.
func (s *storm) cutPower(name string) {
	const unsynced = commitlog.SyncInterval + 100*time.Millisecond
	at := s.now()
	since := at - unsynced
	for _, d := range slices.Backward(s.record.disturbances.all()) {
		if d.badDisk == name && d.overlaps(since, at) {
			since = min(since, d.from-unsynced)
		}
	}
	s.record.powerCuts.add(powerCut{since, at})
	if s.plan.periodicSync {
		s.hintsLost.Store(true)
	}
	s.CutPower(name)
}

// exposed reports whether a power cut may have taken a plain write, as periodic sync allows.
func (s *storm) exposed(write request) bool {
	took := func(cut powerCut) bool { return write.call <= cut.at+time.Millisecond && write.ret >= cut.since }
	return s.plan.periodicSync && slices.ContainsFunc(s.record.powerCuts.all(), took)
}

// durable reports whether a plain write was acknowledged and must last.
func (s *storm) durable(write request) bool { return write.err == nil && !s.exposed(write) }

// tally returns how many of some writes a read must see, and how many it may.
func tally(writes []request, read request, lasts func(request) bool) (least, most int64) {
	for _, w := range writes {
		if w.ret < read.call && lasts(w) {
			least++
		}
		if w.call < read.ret && !w.refused() {
			most++
		}
	}
	return least, most
}

func acknowledged(write request) bool { return write.err == nil }
