package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
)

const (
	// maxHandlers is how many handlers of one connection may be blocked before it is read no more.
	maxHandlers = 4096
	// maxHandshakes is how many connections may be unauthenticated at once.
	maxHandshakes = 256
	// complaintInterval is the least time between two log lines about refused peers, which keep trying.
	complaintInterval = 10 * time.Second
	// acceptDelay is the pause after a failure to accept, such as for want of file descriptors.
	acceptDelay = 50 * time.Millisecond
)

// Admit is the only verb open to a node that has not joined.
const Admit = Control

// Serve answers peers that connect to l, in the background, until Close closes l.
func (t *Transport) Serve(l net.Listener) {
	t.tasks.Go(func() {
		<-t.ctx.Done()
		_ = l.Close() // nothing is lost with a listener
	})
	t.tasks.Go(func() {
		handshakes := make(chan struct{}, maxHandshakes)
		for t.ctx.Err() == nil {
			socket, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(acceptDelay)
				continue
			}
			handshakes <- struct{}{}
			t.tasks.Go(func() { t.accept(socket, handshakes) })
		}
	})
}

func (t *Transport) accept(raw net.Conn, handshakes <-chan struct{}) {
	socket, peer, err := t.handshake(t.ctx, raw, t.answer)
	<-handshakes
	if refusal := new(Refusal); errors.As(err, refusal) {
		t.complaints.Do(func() {
			t.cfg.Logger.Warn("refused a peer", "from", raw.RemoteAddr().String(), "reason", string(*refusal))
		})
	}
	switch {
	case err != nil:
	case peer.Stream:
		select {
		case t.streams <- socket:
		case <-t.ctx.Done():
			closeNow(socket)
		}
	default:
		c := t.newConn(peer.Node)
		c.attach(socket)
		s := &server{conn: c, in: frameReader{from: socket, beforeRead: c.flush, batch: new(inline.Batch)}, blocked: make(chan struct{}, maxHandlers)}
		s.serve()
	}
}

// server is the answering end of a connection.
type server struct {
	*conn
	in      frameReader
	blocked chan struct{}
}

// serve reads requests and runs their handlers, until one of them leaves: that starts another serve.
func (s *server) serve() {
	left := false
	ctx := inline.WithBatch(s.ctx, func() *inline.Batch { return s.in.batch })
	ctx = inline.With(ctx, func() {
		if left {
			return
		}
		left = true
		s.in.lent = true
		s.blocked <- struct{}{}
		s.t.tasks.Add(1)
		s.t.readers.Go(func() {
			defer s.t.tasks.Done()
			s.serve()
		})
	})
	var reply []byte
	for !left {
		f, err := s.in.next()
		if err != nil {
			s.in.endBatch()
			s.fail(err)
			return
		}
		reply, err = s.handle(ctx, &f, reply[:0])
		panics.Log(s.t.cfg.Logger, err)
		if f.kind == kindRequest && !errors.Is(err, ErrAnswerLater) && s.queueReply(f.id, reply, err) {
			s.flush()
		}
		if cap(reply) > maxBuffer {
			reply = nil
		}
	}
	<-s.blocked
	s.writer.Wake()
}

func (s *server) handle(ctx context.Context, f *frame, reply []byte) (_ []byte, err error) {
	defer panics.Catch(&err)
	handler := s.t.handlers[f.verb]
	switch {
	case handler == nil:
		return nil, fmt.Errorf("the node does not know message type %d: is it an older version?", f.verb)
	case s.peer == 0 && f.verb != Admit:
		return nil, errors.New("only members of the cluster may send this message")
	case f.epoch > s.t.cfg.Directory.Epoch():
		inline.Leave(ctx)
		if err := s.t.cfg.Directory.CatchUp(ctx, s.peer, f.epoch); err != nil {
			return nil, fmt.Errorf("the node could not catch up with epoch %d: %w", f.epoch, err)
		}
	}
	request := Request{From: s.peer, Epoch: f.epoch, Payload: f.payload}
	if f.kind == kindRequest {
		request.Responder = Responder{s, f.id}
	}
	return handler(ctx, request, reply)
}

// ErrAnswerLater is what a handler returns once it has passed the request's Responder on.
var ErrAnswerLater = errors.New("the reply follows")

// A Responder answers a request whose handler has returned, so that waiting takes no goroutine.
type Responder struct {
	server *server // nil if no reply is wanted
	id     uint64
}

// Answer sends the reply. It must be called once, and does not block.
func (r Responder) Answer(reply []byte, err error) {
	if r.server != nil {
		r.server.queueReply(r.id, reply, err)
		r.server.writer.Wake()
	}
}

// AnswerLong is Answer for a reply that the caller accounts for, and that no limit on the queue
// therefore drops. It calls sent, which must not block, once the reply has been written or lost.
func (r Responder) AnswerLong(reply []byte, sent func()) {
	if r.server == nil || len(reply) > MaxPayload {
		r.Answer(reply, nil)
		sent()
		return
	}
	s := r.server
	f := frame{kind: kindReply, id: r.id, epoch: s.t.cfg.Directory.Epoch(), payload: reply}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		sent()
		return
	}
	s.queue = f.appendTo(s.queue)
	s.onSent = append(s.onSent, sent)
	s.writer.Wake()
}

// Drop ends the connection, and loses the replies that wait for it. It does not block.
func (r Responder) Drop() {
	if r.server != nil {
		r.server.cancel()
	}
}

// Flush writes the replies that are queued, unless another goroutine is doing so.
func (r Responder) Flush() {
	if r.server != nil {
		r.server.flush()
	}
}

// queueReply reports whether the batch is full.
func (s *server) queueReply(id uint64, payload []byte, err error) (full bool) {
	if err == nil && len(payload) > MaxPayload {
		err = fmt.Errorf("a reply of %d bytes is over the limit of %d", len(payload), MaxPayload)
	}
	f := frame{kind: kindReply, id: id, epoch: s.t.cfg.Directory.Epoch(), payload: payload}
	if err != nil {
		f.kind, f.payload = kindError, []byte(err.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.enqueue(&f) // a peer that does not read its replies finds that its calls time out
	return len(s.queue) >= maxBuffer
}
