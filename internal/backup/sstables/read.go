// Package sstables reads SSTables outside a store: those of a snapshot, or of a backup.
package sstables

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

// cacheBytes is for the index blocks of one read.
const cacheBytes = 1 << 20

// A Part is some keys of an SSTable.
type Part struct {
	Path string
	Keys row.KeyRanges
}

// Read merges parts, until ctx ends. Of parts that do not overlap, it has only one open at a time.
func Read(ctx context.Context, fs vfs.FS, parts []Part) row.Iterator {
	parts = slices.DeleteFunc(slices.Clone(parts), func(p Part) bool { return len(p.Keys) == 0 })
	slices.SortFunc(parts, func(a, b Part) int { return bytes.Compare(a.Keys[0].Start, b.Keys[0].Start) })
	cache := sstable.NewCache(cacheBytes)
	var runs []*run
	for _, p := range parts {
		i := slices.IndexFunc(runs, func(r *run) bool { return r.endsBy(p.Keys[0].Start) })
		if i < 0 {
			i = len(runs)
			runs = append(runs, &run{ctx: ctx, fs: fs, cache: cache})
		}
		runs[i].parts = append(runs[i].parts, p)
	}
	sources := make([]row.Iterator, len(runs))
	for i, r := range runs {
		sources[i] = r
	}
	return row.Merge(false, sources...)
}

// A run is parts in order that do not overlap.
type run struct {
	ctx   context.Context //nolint:containedctx // lives for one read
	fs    vfs.FS
	cache *sstable.Cache
	parts []Part // what is left to open

	file   *sstable.Reader // of the first part, or nil
	stream row.Iterator    // of one of its ranges, or nil
	err    error
}

func (r *run) endsBy(key row.Key) bool {
	keys := r.parts[len(r.parts)-1].Keys
	return !keys[len(keys)-1].Reaches(key)
}

func (r *run) NextPartition() row.Key {
	for r.err == nil && len(r.parts) > 0 {
		r.err = r.ctx.Err()
		if r.err != nil {
			break
		}
		if r.stream != nil {
			if key := r.stream.NextPartition(); key != nil {
				return key
			}
		}
		r.closeStream()
		r.advance()
	}
	return nil
}

// advance takes one step toward the next range.
func (r *run) advance() {
	part := &r.parts[0]
	switch {
	case r.err != nil:
	case r.file == nil:
		r.file, r.err = sstable.Open(r.fs, part.Path, r.cache)
	case len(part.Keys) > 0:
		r.stream = r.file.Stream(part.Keys[0])
		part.Keys = part.Keys[1:]
	default:
		r.closeFile()
		r.parts = r.parts[1:]
	}
}

func (r *run) Next() *row.Entry {
	if r.stream == nil {
		return nil
	}
	return r.stream.Next()
}

func (r *run) Err() error {
	if r.stream == nil {
		return r.err
	}
	return errors.Join(r.err, r.stream.Err())
}

func (r *run) closeStream() {
	if r.stream != nil {
		r.err = r.Err()
		r.stream.Close()
		r.stream = nil
	}
}

func (r *run) closeFile() {
	if r.file != nil {
		_ = r.file.Close() // nothing was written
		r.file = nil
	}
}

func (r *run) Close() {
	r.closeStream()
	r.closeFile()
}
