package cql

import (
	"errors"

	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/storage"
)

// A plain write's reply is known before the write is acknowledged. Its worker is therefore
// parked with the reply in hand, and needs no goroutine while the disk and the replicas work.

// parked is what it takes to count a parked request.
type parked struct {
	plan  *plan
	start measure.Start
}

// mayPark reports whether the request in hand may leave its write pending.
func (w *worker) mayPark() bool {
	return w.trace == nil && w.looping.Load() != nil && w.server.inFlight.Load() < w.server.Limits.InFlight
}

// park gives up the worker until its pending write ends.
func (w *worker) park() {
	w.conn.out.keepPace()
	w.conn.started()
	w.server.inFlight.Add(1)
	w.res.Pending.Notify(w.resume)
}

// unpark answers a parked request. It does not block.
func (w *worker) unpark(succeeded bool) {
	if !succeeded {
		w.server.readers.Go(w.seeThrough)
		return
	}
	w.count(w.parked.start, w.parked.plan, nil)
	w.answerParked()
}

func (w *worker) answerParked() {
	c := w.conn
	c.out.post(w.takeReply())
	w.retire()
	c.finished()
}

// seeThrough answers a parked request whose write has met trouble.
func (w *worker) seeThrough() {
	err := panics.Run(func() error { return w.res.Pending.Wait(w.ctx) })
	if errors.Is(err, storage.ErrNoTable) {
		// What was written went with the table's storage, so the request may run again.
		w.clearStatement()
		err = w.dispatch()
	} else {
		w.count(w.parked.start, w.parked.plan, err)
	}
	if err != nil {
		w.replyError(err)
	}
	w.answerParked()
}
