package transport

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
)

// sweepGap is the least time between two looks for overdue calls, and so how late a timeout may be.
const sweepGap = 10 * time.Millisecond

// calls is the requests of a connection that await replies. One timer serves them all.
type calls struct {
	pending  callTable
	sweeper  *time.Timer
	sweepAt  time.Duration // by [Transport.now]
	sweepSet bool
}

// startDial returns a connection that queues messages until dial has returned. The caller holds t.mu.
func (t *Transport) startDial(peer ring.NodeID, dial func(context.Context) (net.Conn, error)) *conn {
	c := t.newConn(peer)
	firstDial, abandon := context.WithCancel(c.ctx)
	c.redial = abandon
	if t.ctx.Err() != nil {
		c.err = ErrClosed
		return c
	}
	t.tasks.Go(func() {
		socket, err := dial(firstDial)
		if err != nil && firstDial.Err() != nil {
			socket, err = dial(c.ctx)
		}
		if err == nil {
			c.attach(socket)
			err = c.readReplies(&frameReader{from: socket, batch: &c.t.replies})
		}
		c.fail(fmt.Errorf("%w: %w", ErrUnreachable, err))
	})
	return c
}

// request queues a message, one-way if r is nil. If it returns an error, r is not called.
func (c *conn) request(m Message, timeout time.Duration, r Receiver) error {
	if err := c.queueRequest(&m, timeout, r); err != nil {
		return err
	}
	m.Batch.Wake(c.writer)
	c.t.sent[m.Verb>>laneShift].Add(1)
	return nil
}

func (c *conn) queueRequest(m *Message, timeout time.Duration, r Receiver) error {
	f := frame{kind: kindOneWay, verb: m.Verb, epoch: m.Epoch, payload: m.Payload}
	deadline := c.t.now() + timeout
	c.mu.Lock()
	defer c.mu.Unlock()
	if r == nil {
		return c.enqueue(&f)
	}
	f.kind = kindRequest
	f.id = c.pending.add(call{receiver: r, deadline: deadline, routed: m.Epoch != 0})
	if f.id == 0 {
		return ErrOverloaded
	}
	if err := c.enqueue(&f); err != nil {
		c.pending.remove(f.id)
		return err
	}
	c.sweepBy(deadline)
	return nil
}

// await makes a request, and waits for its reply.
func await(ctx context.Context, m Message, request func(Message, time.Duration, Receiver) error) ([]byte, error) {
	timeout := DefaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	var reply []byte
	done := make(chan error, 1)
	if err := request(m, timeout, ReceiverFunc(func(_ ring.NodeID, payload []byte, err error) {
		reply = bytes.Clone(payload)
		done <- err
	})); err != nil {
		return nil, err
	}
	inline.Leave(ctx)
	select {
	case err := <-done:
		return reply, err
	case <-ctx.Done():
		if ctx.Err() == context.DeadlineExceeded {
			return nil, ErrTimeout
		}
		return nil, ctx.Err()
	}
}

// sweepBy makes sure that a sweep comes no later than deadline. The caller holds c.mu.
func (c *conn) sweepBy(deadline time.Duration) {
	if c.sweepSet && c.sweepAt <= deadline {
		return
	}
	c.sweepAt = deadline
	c.sweepSet = true
	wait := max(deadline-c.t.now(), sweepGap)
	if c.sweeper == nil {
		c.sweeper = time.AfterFunc(wait, c.sweep)
	} else {
		c.sweeper.Reset(wait)
	}
}

// sweep ends the calls that are overdue.
func (c *conn) sweep() {
	var overdue []Receiver
	now := c.t.now()
	c.mu.Lock()
	c.sweepSet = false
	for call := range c.pending.all {
		if call.deadline > now {
			c.sweepBy(call.deadline)
			continue
		}
		overdue = append(overdue, call.receiver)
		c.pending.remove(call.id)
	}
	c.mu.Unlock()
	for _, r := range overdue {
		r.Receive(c.peer, nil, ErrTimeout)
	}
}

func (c *conn) readReplies(in *frameReader) error {
	defer in.endBatch()
	for {
		f, err := in.next()
		if err != nil {
			return err
		}
		c.mu.Lock()
		call, ok := c.pending.remove(f.id)
		c.mu.Unlock()
		switch {
		case !ok: // it has timed out
		case call.routed && f.epoch > c.t.cfg.Directory.Epoch():
			in.lent = true
			c.deliverLater(call.receiver, f)
		default:
			c.deliver(call.receiver, f)
		}
	}
}

// deliverLater delivers a reply from a later epoch once this node has reached it, so that a
// request which was refused as stale can be routed anew. The reply is good even if catching up fails.
func (c *conn) deliverLater(r Receiver, f frame) {
	c.t.tasks.Go(func() {
		_ = c.t.cfg.Directory.CatchUp(c.ctx, c.peer, f.epoch)
		c.deliver(r, f)
	})
}

func (c *conn) deliver(r Receiver, f frame) {
	if f.kind == kindError {
		r.Receive(c.peer, nil, RemoteError(f.payload))
	} else {
		r.Receive(c.peer, f.payload, nil)
	}
}
