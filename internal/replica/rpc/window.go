package rpc

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
)

var errTaken = errors.New("the chunk has been taken")

// A window cuts what one goroutine writes into numbered chunks, and keeps each until it is known
// to have arrived. The writer waits while it has windowChunks of them.
type window struct {
	ctx        context.Context //nolint:containedctx // the export's lifetime
	chunkBytes int
	filling    []byte        // the writer's alone; a reply to VerbChunk
	room       inline.Signal // woken when chunks are dropped

	mu     sync.Mutex
	chunks map[uint64]*chunk // those that are made or asked for
	taken  uint64            // all before it have arrived
	made   uint64
	ended  chan struct{} // closed after the last chunk is made
	err    error         // why that was the last
}

type chunk struct {
	reply []byte
	made  chan struct{}
}

func newWindow(ctx context.Context, chunkBytes int) *window {
	return &window{ctx: ctx, chunkBytes: chunkBytes, room: inline.NewSignal(), chunks: map[uint64]*chunk{}, ended: make(chan struct{})}
}

func (w *window) Write(p []byte) (int, error) {
	const statusBytes = 1
	for rest := p; len(rest) > 0; {
		if w.filling == nil {
			w.filling = append(make([]byte, 0, statusBytes+w.chunkBytes), statusOK)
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
		delete(w.chunks, w.taken)
		w.room.Wake()
	}
	if number < w.taken {
		return nil, errTaken
	}
	return w.chunk(number), nil
}

// await returns the reply that carries a chunk, which must not be changed.
func (w *window) await(ctx context.Context, taken, number uint64) ([]byte, error) {
	c, err := w.claim(taken, number)
	if err != nil {
		return nil, err
	}
	if !closed(c.made) {
		inline.Leave(ctx)
	}
	select {
	case <-c.made:
	case <-w.ended:
	case <-ctx.Done():
		return nil, io.ErrClosedPipe
	}
	if closed(c.made) {
		return c.reply, nil
	}
	return []byte{statusOK}, w.err
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
