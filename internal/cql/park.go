package cql

import (
	"errors"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/storage"
)

// A plain write, or the read of one partition, spends most of its time waiting for the disk and
// the replicas. Its worker is parked meanwhile, with no goroutine, and the request is answered by
// whichever goroutine brings the last thing that it waits for.
//
// Limits.InFlight bounds the parked requests. A connection whose client is behind parks no more,
// and a reply that finds it so waits on a goroutine.

// parked is what it takes to count and answer a request that is parked, or waits for memory.
type parked struct {
	plan     *plan
	start    measure.Start
	metadata protocol.Metadata
}

// mayPark reports whether the request in hand may return before its result is whole.
func (w *worker) mayPark() bool {
	return w.trace == nil && w.looping.Load() != nil && w.server.roomInFlight()
}

// park gives up the worker until its result need wait no more.
func (w *worker) park() {
	w.conn.out.keepPace()
	w.conn.started()
	w.server.inFlight.Add(1)
	w.res.Notify(w.resume)
}

// unpark does not block.
func (w *worker) unpark(ready bool) {
	if !ready {
		w.server.readers.Go(w.seeThrough)
		return
	}
	c := w.conn
	err := w.finish(true)
	if err != nil || len(w.res.Rows) > flushSize || c.out.behind() {
		w.server.readers.Go(func() { w.conclude(err) })
		return
	}
	w.replyParked(nil)
	c.out.post(w.takeReply())
	w.retire()
	c.finished()
}

// finish completes the result. Unless that is ready, it may block.
func (w *worker) finish(ready bool) (err error) {
	defer panics.Catch(&err)
	return w.res.Finish(w.ctx, ready)
}

// seeThrough answers a parked request that has met trouble, or has more to read. Its reply may be
// long, so the request stays in flight until the client has made room for it.
func (w *worker) seeThrough() { w.conclude(w.finish(false)) }

func (w *worker) conclude(err error) {
	if errors.Is(err, storage.ErrNoTable) || errors.Is(err, budget.ErrShort) {
		w.runAgain(err)
	} else {
		w.replyParked(err)
	}
	c := w.conn
	w.send()
	w.retire()
	c.out.flush(true)
	c.finished()
}

// runAgain is for a request whose table's storage has gone, and with it whatever was written,
// or for one that was short of memory.
func (w *worker) runAgain(err error) {
	if errors.Is(err, storage.ErrNoTable) {
		w.clearStatement()
		err = w.dispatch()
	}
	if err := w.runAgainIfShort(err); err != nil {
		w.replyError(err)
	}
}

func (w *worker) replyParked(err error) {
	w.count(w.parked.start, w.parked.plan, err)
	if err != nil {
		w.replyError(err)
	} else {
		w.replyResult(&w.parked.metadata)
	}
}
