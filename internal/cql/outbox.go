package cql

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/inline"
)

const (
	// flushSize is how many bytes of replies are gathered before they are sent,
	// even though more requests are waiting to be run. A longer reply is sent from its own buffer.
	flushSize = 64 << 10
	// maxUnsent is how far replies may run ahead of a client that reads slowly.
	maxUnsent = 2 * flushSize
	// maxUnsentEvents is how far they may have run ahead when an event comes.
	maxUnsentEvents = 1 << 20
	// maxKept is the largest buffer that is kept for reuse.
	maxKept = 256 << 10
)

// outbox gathers a connection's outgoing frames. It has no goroutine: whoever
// finds it idle writes, for everyone, until it is empty.
type outbox struct {
	conn        *conn
	drain       func()        // writeDetached, bound once
	peerReplies *inline.Batch // nil on a node without a peer port

	mu      sync.Mutex
	changed sync.Cond
	unsent  []byte
	// lent has the long replies, whose requests wait until they are written.
	lent      [][]byte
	lentBytes int
	returned  uint64             // how many have left lent
	watch     *budget.StallWatch // nil unless requests are waiting for the client
	writing   bool
	closed    bool

	// These belong to the goroutine that is writing.
	spare, segments []byte
	segmented       bool
	compression     protocol.Compression
}

func (o *outbox) init(c *conn) {
	o.conn = c
	o.changed.L = &o.mu
	o.drain = o.writeDetached
	if peers := c.server.Env.Cluster.Transport(); peers != nil {
		o.peerReplies = peers.Replies()
	}
}

// add queues a reply, first waiting for a slow client to catch up.
func (o *outbox) add(frame []byte) {
	o.mu.Lock()
	o.awaitRoom()
	if !o.closed {
		o.unsent = append(o.unsent, frame...)
	}
	full := len(o.unsent) >= flushSize
	o.mu.Unlock()
	if full {
		o.flush(false)
	}
}

func (o *outbox) awaitRoom() {
	for o.writing && len(o.unsent) > maxUnsent {
		o.awaitClient()
	}
}

// awaitClient waits for the writer to get on. The caller holds mu, and perhaps memory that others need.
func (o *outbox) awaitClient() {
	if o.watch == nil {
		o.watch = o.conn.watchStall()
	}
	o.changed.Wait()
}

// lend sends a long reply without copying it, and returns once it has been written or dropped.
func (o *outbox) lend(frame []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	o.lent = append(o.lent, frame)
	o.lentBytes += len(frame)
	if !o.writing {
		o.writing = true
		o.Wake()
	}
	for turn := o.returned + uint64(len(o.lent)); o.returned < turn; {
		o.awaitClient()
	}
}

func (o *outbox) lentAtMost(bytes int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lentBytes <= bytes
}

func (o *outbox) awaitLentAtMost(bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.lentBytes > bytes {
		o.changed.Wait()
	}
}

// behind reports whether another reply would have to wait for the client.
func (o *outbox) behind() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.unsent) > maxUnsent
}

// keepPace waits for a slow client to catch up, before a request whose reply will be posted.
func (o *outbox) keepPace() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.awaitRoom()
}

// post sends a reply without waiting. Those that one batch of replies from a peer brings go together.
func (o *outbox) post(frame []byte) {
	o.mu.Lock()
	start := !o.closed && o.queueDetached(frame)
	o.mu.Unlock()
	if start {
		o.peerReplies.Wake(o)
	}
}

// push sends an event without waiting. A client too slow to take it is cut off:
// on reconnecting, it reads the state afresh.
func (o *outbox) push(frame []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || len(o.unsent) > maxUnsentEvents {
		_ = o.conn.socket.Close()
		return
	}
	if o.queueDetached(frame) {
		o.Wake()
	}
}

// queueDetached queues a frame, and reports whether the caller must see to Wake. The caller holds mu.
func (o *outbox) queueDetached(frame []byte) (wake bool) {
	o.unsent = append(o.unsent, frame...)
	wake = !o.writing
	o.writing = true
	return wake
}

// Wake starts the goroutine that queueDetached has left the writing to.
func (o *outbox) Wake() { o.conn.server.readers.Go(o.drain) }

func (o *outbox) writeDetached() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writeAll()
}

// flush sends what is queued, unless another goroutine is doing so. With gather,
// it first lets other requests that woke at the same moment, as all those that
// shared an fsync do, add their replies.
func (o *outbox) flush(gather bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writing || len(o.unsent) == 0 {
		return
	}
	o.writing = true
	if gather && o.conn.unanswered.Load() > 1 {
		o.mu.Unlock()
		runtime.Gosched()
		o.mu.Lock()
	}
	o.writeAll()
}

// writeAll is called with mu held and writing set. It unlocks around each write.
func (o *outbox) writeAll() {
	for len(o.unsent) > 0 || len(o.lent) > 0 {
		if len(o.unsent) > 0 {
			frames := o.unsent
			o.unsent = o.spare
			o.changed.Broadcast()
			o.write(frames)
			o.spare = reuse(frames)
		}
		if len(o.lent) > 0 {
			o.write(o.lent[0])
			o.lentBytes -= len(o.lent[0])
			o.lent = slices.Delete(o.lent, 0, 1)
			o.returned++
			o.changed.Broadcast()
		}
	}
	o.segments = reuseSmall(o.segments)
	if o.watch != nil {
		o.watch.Stop()
		o.watch = nil
	}
	o.writing = false
	o.changed.Broadcast()
}

// write sends whole frames a piece at a time, so that a client which reads is told from one that does not.
func (o *outbox) write(frames []byte) {
	deadline := time.Now().Add(o.conn.server.Limits.StallTimeout)
	for piece, whole := range protocol.Payloads(frames) {
		o.mu.Unlock()
		err := o.writePiece(piece, whole, deadline)
		o.mu.Lock()
		if err != nil {
			o.closed, o.unsent = true, nil
			_ = o.conn.socket.Close()
			return
		}
		if o.watch != nil {
			o.watch.Progress()
		}
	}
}

func (o *outbox) writePiece(piece []byte, wholeFrames bool, deadline time.Time) error {
	if o.segmented {
		piece = protocol.AppendSegment(o.segments, piece, wholeFrames, o.compression)
		o.segments = reuse(piece)
	}
	if err := o.conn.socket.SetWriteDeadline(deadline); err != nil {
		return err
	}
	_, err := o.conn.stream.Write(piece)
	return err
}

// useSegments sends what is queued as bare frames, and all that follows in segments.
func (o *outbox) useSegments(c protocol.Compression) {
	o.flush(false)
	o.segmented, o.compression = true, c
}

// close waits for the write in progress, and drops whatever is queued later.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writing {
		o.changed.Wait()
	}
	o.closed = true
}

// reuse empties a buffer, or lets it go if one large message has grown it.
func reuse(b []byte) []byte {
	if cap(b) > maxKept {
		return nil
	}
	return b[:0]
}
