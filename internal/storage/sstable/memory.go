package sstable

import (
	"context"
	"encoding/binary"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/schema"
)

// uncountedBytes is the longest read, and the largest block, that a request does not account for.
const uncountedBytes = 64 << 10

type memoryKey struct{}

// WithMemory returns a context whose range cursors count their large buffers, as a Cursor does those of its query.
func WithMemory(ctx context.Context, memory *budget.Reservation) context.Context {
	if memory == nil {
		return ctx
	}
	return context.WithValue(ctx, memoryKey{}, memory)
}

func memoryIn(ctx context.Context) *budget.Reservation {
	memory, _ := ctx.Value(memoryKey{}).(*budget.Reservation)
	return memory
}

// charges are what a fetcher's request holds for it.
type charges struct{ window, block, scratch budget.Claim }

func newCharges(memory *budget.Reservation) charges {
	return charges{memory.Claim(), memory.Claim(), memory.Claim()}
}

func (c *charges) coverWindow(h handle) error {
	if h.length <= uncountedBytes {
		return nil
	}
	return c.window.Cover(int(h.length))
}

// coverBlock counts what decoding and unpacking a frame will take. The frame has not been checked yet.
func (c *charges) coverBlock(frame []byte, offset int64) error {
	if len(frame) < frameOverhead {
		return nil
	}
	size := uint64(len(frame))
	if schema.Codec(frame[tagOffset]&0x0F) != schema.Uncompressed {
		size, _ = binary.Uvarint(frame[frameHeadBytes:])
	}
	if size <= uncountedBytes || size > maxBlockBytes || !sealed(offset, frame) {
		return nil
	}
	if err := c.block.Cover(int(size)); err != nil {
		return err
	}
	// The contents, and then each entry as it is put together. The window stands for part of that.
	return c.scratch.Cover(2*int(size) - len(frame))
}

func (c *charges) release() {
	c.window.Release()
	c.block.Release()
	c.scratch.Release()
}
