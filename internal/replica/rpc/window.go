package rpc

import (
	"context"
	"errors"
	"sync"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/wait"
)

var errTaken = errors.New("the chunk has been taken")

// A window cuts what one goroutine writes into numbered chunks, and keeps each until it is known
// to have arrived. The writer waits while it has windowChunks of them.
type window struct {
	ctx        context.Context //nolint:containedctx // the export's lifetime
	chunkBytes int
	filling    []byte        // the writer's alone; a reply to VerbChunk
	room       inline.Signal // woken when chunks are dropped
	// sending lets one chunk at a time wait on the connection, so that other replies pass between them.
	sending wait.Semaphore

	mu     sync.Mutex
	chunks map[uint64]*chunk // those that are made or asked for
	taken  uint64            // all before it have arrived
	made   uint64
	spare  [][]byte      // the memory of dropped chunks
	ended  chan struct{} // closed after the last chunk is made
	err    error         // why that was the last
}

type chunk struct {
	reply []byte // nil again once it is dropped
	made  chan struct{}
}

func newWindow(ctx context.Context, chunkBytes int) *window {
	return &window{
		ctx: ctx, chunkBytes: chunkBytes, room: inline.NewSignal(), sending: wait.NewSemaphore(1),
		chunks: map[uint64]*chunk{}, ended: make(chan struct{}),
	}
}

func (w *window) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if w.filling == nil {
			w.filling = append(w.buffer(), statusOK)
		}
		n := min(len(rest), cap(w.filling)-len(w.filling))
		w.filling = append(w.filling, rest[:n]...)
		rest = rest[n:]
		if len(w.filling) < cap(w.filling) {
			continue
		}
		if err := w.publish(); err != nil {
			return len(p) - len(rest), err
		}
	}
	return len(p), nil
}

func (w *window) buffer() []byte {
	const statusBytes = 1
	w.mu.Lock()
	defer w.mu.Unlock()
	last := len(w.spare) - 1
	if last < 0 {
		return make([]byte, 0, statusBytes+w.chunkBytes)
	}
	buffer := w.spare[last]
	w.spare = w.spare[:last]
	return buffer[:0]
}

// publish makes a chunk of what has been written, once there is room for it.
func (w *window) publish() error {
	for w.ctx.Err() == nil {
		if w.tryPublish() {
			return nil
		}
		select {
		case <-w.room:
		case <-w.ctx.Done():
		}
	}
	return errNoExport
}

func (w *window) tryPublish() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.made >= w.taken+windowChunks {
		return false
	}
	c := w.chunk(w.made)
	c.reply = w.filling
	close(c.made)
	w.filling = nil
	w.made++
	return true
}

// finish ends the bytes. Whoever asks for more gets err, or an empty chunk if that is nil.
func (w *window) finish(err error) {
	if w.filling != nil {
		err = errors.Join(w.publish(), err)
	}
	w.err = err
	close(w.ended)
}

// chunk must be called under mu.
func (w *window) chunk(number uint64) *chunk {
	if w.chunks[number] == nil {
		w.chunks[number] = &chunk{made: make(chan struct{})}
	}
	return w.chunks[number]
}

// claim drops the chunks before taken, and returns another.
func (w *window) claim(taken, number uint64) (*chunk, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if taken > w.made || number >= taken+windowChunks {
		return nil, codec.ErrMalformed
	}
	for ; w.taken < taken; w.taken++ {
		dropped := w.chunks[w.taken]
		w.spare = append(w.spare, dropped.reply)
		dropped.reply = nil
		delete(w.chunks, w.taken)
		w.room.Wake()
	}
	if number < w.taken {
		return nil, errTaken
	}
	return w.chunk(number), nil
}

// answer sends a chunk once it has been made. With an error it has sent nothing.
func (w *window) answer(ctx context.Context, to transport.Responder, taken, number uint64) error {
	c, err := w.claim(taken, number)
	if err != nil {
		return err
	}
	if !closed(c.made) {
		inline.Leave(ctx)
	}
	select {
	case <-c.made:
	case <-w.ended:
	case <-ctx.Done():
		return ctx.Err()
	}
	if closed(c.made) {
		return w.send(ctx, to, c)
	}
	if w.err == nil {
		to.Answer([]byte{statusOK}, nil)
	}
	return w.err
}

func (w *window) send(ctx context.Context, to transport.Responder, c *chunk) error {
	if err := w.sending.Acquire(ctx); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if c.reply == nil {
		w.sending.Release()
		return errTaken
	}
	to.AnswerLong(c.reply, w.sending.Release)
	return nil
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
