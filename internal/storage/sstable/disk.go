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
