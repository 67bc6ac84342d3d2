package cql

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/panics"
)

// worker is everything that one request needs, reused from request to request.
// It owns the request's bytes, so they stay valid after it leaves the read loop.
type worker struct {
	server *Server
	ctx    context.Context
	conn   *conn
	resume func(ready bool) // unpark, bound once
	// scanCtx is ctx for the scans of the last connection that sent any.
	scanCtx context.Context
	// looping is the loop that the running request holds, if any.
	looping atomic.Pointer[loop]

	header    protocol.Header
	body      []byte
	memory    budget.Reservation
	bodyBytes int // of memory
	params    protocol.Params
	req       statement.Request
	res       statement.Result
	trace     *trace
	parked    parked
	injection injection

	reply, spare []byte
}

func newWorker(s *Server) *worker {
	w := &worker{server: s}
	w.resume = w.unpark
	w.ctx = w.attach(s.ctx)
	return w
}

// attach returns a context through which a request can leave the read loop, and join its batch.
func (w *worker) attach(ctx context.Context) context.Context {
	return inline.With(inline.WithBatch(ctx, w.currentBatch), w.leave)
}

// currentBatch returns nil at the limit on requests in flight, where a request blocks the read
// loop, and so would wait for the end of its own batch.
func (w *worker) currentBatch() *inline.Batch {
	l := w.looping.Load()
	if l == nil || !w.server.roomInFlight() {
		return nil
	}
	return &l.batch
}

// endWithClient makes the request's context end when its client goes.
func (w *worker) endWithClient() {
	if gone := w.conn.ctx.Done(); w.scanCtx == nil || w.scanCtx.Done() != gone {
		w.scanCtx = w.attach(w.conn.ctx)
	}
	w.req.Context = w.scanCtx
	if w.trace != nil {
		w.req.Context = w.trace.Attach(w.req.Context)
	}
}

// leave passes the loop to another goroutine, if this request still has it.
func (w *worker) leave() {
	l := w.looping.Load()
	if l == nil {
		return
	}
	c := l.conn
	c.started()
	w.server.inFlight.Add(1)
	if !w.server.inFlight.Below(w.server.Limits.InFlight+1) || !w.looping.CompareAndSwap(l, nil) {
		c.finished()
		c.out.flush(false)
		return
	}
	w.server.readers.Go(l.resume)
}

// serve runs the request that was read and builds its reply. It reports whether it left the loop.
func (w *worker) serve(l *loop) (left bool) {
	w.looping.Store(l)
	if err := w.runAgainIfShort(w.dispatch()); err != nil {
		w.replyError(err)
	}
	if w.trace != nil {
		w.saveTrace()
	}
	return w.looping.Swap(nil) == nil
}

// dispatch runs the request and builds its reply. A bug that panics costs the
// request, not the node.
func (w *worker) dispatch() (err error) {
	defer panics.Catch(&err)
	if w.header.Compressed() {
		if err := w.decompress(); err != nil {
			return err
		}
	}
	r := protocol.NewReader(w.header.Version, w.body)
	if w.header.Flags&protocol.FlagPayload != 0 {
		r.SkipPayload()
	}
	who := w.conn.session.Load()
	if who == nil || w.header.Op == protocol.OpOptions {
		return w.handshake(&r)
	}
	// A request that runs again holds the read loop no more, and has been admitted. So has an offload.
	if w.looping.Load() == &w.conn.reader {
		if err := w.conn.admit(); err != nil {
			w.server.Meter.Finish(w.server.Meter.Start(), measure.Other, err)
			return err
		}
	}
	if len(w.body) > smallRequest {
		w.leave() // It may take long to parse and validate.
	}
	switch w.header.Op {
	case protocol.OpExecute:
		return w.execute(&r, who)
	case protocol.OpQuery:
		return w.query(&r, who)
	case protocol.OpPrepare:
		return w.prepare(&r, who)
	case protocol.OpBatch:
		return w.batch(&r, who)
	case protocol.OpRegister:
		return w.register(&r)
	default:
		return cqlerr.Protocol("Unexpected message %s, the connection is already initialized", w.header.Op)
	}
}

func (w *worker) decompress() error {
	n, err := w.conn.compression.DecompressedLen(w.body)
	if err != nil {
		return err
	}
	if err := w.reserve(len(w.body), n); err != nil {
		return err
	}
	w.header.Flags &^= protocol.FlagCompressed
	w.body, w.spare = slices.Grow(w.spare[:0], n)[:n], w.body
	err = w.conn.compression.Decompress(w.body, w.spare)
	w.spare = reuseSmall(w.spare)
	return err
}

// release makes the worker ready for its next request.
func (w *worker) release() {
	w.body, w.reply, w.spare = reuseSmall(w.body), reuseSmall(w.reply), reuseSmall(w.spare)
	w.trace, w.parked = nil, parked{}
	if w.injection.drawn {
		w.injection = injection{}
	}
	w.clearStatement()
	if w.bodyBytes > 0 {
		w.bodyBytes = 0
		w.params = protocol.Params{}
	}
	w.memory.End()
}

func (w *worker) clearStatement() {
	w.req = statement.Request{Scratch: reuseSmall(w.req.Scratch), Inputs: w.req.Inputs[:0]}
	w.res = statement.Result{Rows: reuseSmall(w.res.Rows)}
}

// reuseSmall is reuse for a worker, of which each idle connection has one.
func reuseSmall(b []byte) []byte {
	if cap(b) > flushSize {
		return nil
	}
	return b[:0]
}

// retire releases the worker and gives it back to the server.
func (w *worker) retire() {
	w.release()
	w.conn = nil
	w.server.workers.Put(w)
}

// begin starts the reply, discarding any that was begun.
func (w *worker) begin(op protocol.Opcode) {
	h := protocol.Header{Version: w.header.Version, Response: true, Stream: w.header.Stream, Op: op}
	warn := len(w.req.Warnings) > 0 && h.Version >= protocol.V4
	if w.trace != nil {
		h.Flags |= protocol.FlagTracing
	}
	if warn {
		h.Flags |= protocol.FlagWarnings
	}
	w.reply = protocol.AppendHeader(w.reply[:0], h)
	if w.trace != nil {
		w.reply = append(w.reply, w.trace.id[:]...)
	}
	if warn {
		w.reply = protocol.AppendStrings(w.reply, w.req.Warnings[:min(len(w.req.Warnings), maxWarnings)])
	}
}

// maxWarnings bounds the warnings in one reply.
const maxWarnings = 64

func (w *worker) replyError(err error) {
	shown := clientError(err)
	if shown.Code == cqlerr.CodeServer && !panics.Log(w.server.Logger, err) && !errors.Is(err, context.Canceled) && w.server.Meter.MayLogFailure() {
		w.server.Logger.Error("a CQL request failed", "client", w.conn.remote, "error", err)
	}
	w.begin(protocol.OpError)
	w.reply = protocol.AppendError(w.reply, w.header.Version, shown)
}

// send queues the reply, unless it has been sent.
func (w *worker) send() {
	if len(w.reply) == 0 {
		return
	}
	frame := w.takeReply()
	if len(frame) <= flushSize {
		w.conn.out.add(frame)
		return
	}
	// The client may be slow, so only the frame is kept meanwhile.
	w.body, w.reply, w.spare = reuseSmall(w.body), nil, nil
	w.params = protocol.Params{}
	w.clearStatement()
	w.memory.Keep(len(frame))
	w.conn.out.lend(frame)
}

// takeReply returns the finished frame, which is valid until the next reply is begun.
func (w *worker) takeReply() []byte {
	frame := w.reply
	protocol.SetLength(frame)
	if compressed, ok := w.conn.compression.Compress(w.spare[:0], frame); ok {
		frame, w.spare = compressed, compressed
	}
	w.reply = w.reply[:0]
	return frame
}
