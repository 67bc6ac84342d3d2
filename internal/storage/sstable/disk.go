package sstable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/anillodb/anillo/internal/inline"
)

// MaxDiskReads is how many reads of a cache's files may wait for the disk at once. Each may hold a
// thread. It is above the depth at which a local SSD stops gaining.
const MaxDiskReads = 256

// read returns the bytes at h, in buf if that is large enough.
func (r *frameReader) read(ctx context.Context, buf []byte, h handle) ([]byte, error) {
	if h.offset < 0 || h.end() > r.size {
		return nil, r.corrupt(max(0, h.offset), errTruncated)
	}
	buf = slices.Grow(buf[:0], int(h.length))[:h.length]
	if r.file.TryReadAt(buf, h.offset) {
		return buf, nil
	}
	return buf, r.readFromDisk(ctx, buf, h.offset)
}

// readFromDisk is the only place where a read of an SSTable blocks.
func (r *frameReader) readFromDisk(ctx context.Context, buf []byte, offset int64) error {
	inline.Leave(ctx)
	if err := r.cache.diskReads.Acquire(ctx); err != nil {
		return err
	}
	defer r.cache.diskReads.Release()
	n, err := r.file.ReadAt(buf, offset)
	switch {
	case n == len(buf):
		return nil
	case errors.Is(err, io.EOF):
		return r.corrupt(offset, errTruncated)
	}
	return fmt.Errorf("reading SSTable %s: %w", r.path, err)
}

// The kernel reads no SSTable ahead, since that would multiply the cost of a point read. Sequential
// readers take up to maxWindowBytes at once, and have the disk fetch the next two pieces of prefetchBytes meanwhile.
const (
	maxWindowBytes = 64 << 10
	prefetchBytes  = 256 << 10
)

// A window holds a stretch of a file, so that one read serves several frames.
type window struct {
	buf        []byte
	offset     int64
	prefetched int64 // the offset up to which the disk has been asked
}

func (w *window) holds(h handle) bool {
	return h.offset >= w.offset && h.end() <= w.offset+int64(len(w.buf))
}

// bytes returns a stretch that the window holds.
func (w *window) bytes(h handle) []byte { return w.buf[h.offset-w.offset:][:h.length] }

func (w *window) fill(ctx context.Context, r *frameReader, h handle) error {
	buf, err := r.read(ctx, w.buf, h)
	if err != nil {
		w.buf = w.buf[:0]
		return err
	}
	w.buf = buf
	w.offset = h.offset
	return nil
}

// get returns the bytes at h. If they must be read, it reads on from there for up to ahead bytes.
func (w *window) get(ctx context.Context, r *frameReader, h handle, ahead int64) ([]byte, error) {
	if !w.holds(h) {
		length := max(int64(h.length), min(ahead, r.size-h.offset))
		if err := w.fill(ctx, r, handle{h.offset, uint32(length)}); err != nil {
			return nil, err
		}
	}
	return w.bytes(h), nil
}

// prefetch keeps the disk ahead of a reader that is at offset, and stops at limit.
func (w *window) prefetch(r *frameReader, offset, limit int64) {
	w.prefetched = max(w.prefetched, offset)
	for w.prefetched < min(limit, offset+prefetchBytes+maxWindowBytes) {
		length := min(prefetchBytes, limit-w.prefetched)
		r.file.Prefetch(w.prefetched, length)
		w.prefetched += length
	}
}
