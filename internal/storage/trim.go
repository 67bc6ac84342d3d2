package storage

import (
	"context"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/compaction"
)

// trimmed reads only some ranges of an SSTable.
type trimmed struct {
	reader
	keep row.KeyRanges
}

func (t trimmed) MayContain(ctx context.Context, key row.Key) bool {
	return t.keep.Contains(key) && t.reader.MayContain(ctx, key)
}

func (t trimmed) Cursor(ctx context.Context, q *row.Query) row.Cursor {
	if !t.keep.Contains(q.Key) {
		return row.Partitions(nil)
	}
	return t.reader.Cursor(ctx, q)
}

func (t trimmed) RangeCursor(ctx context.Context, keys row.KeyRange) row.Cursor {
	return t.chain(keys, func(part row.KeyRange) row.Cursor { return t.reader.RangeCursor(ctx, part) })
}

func (t trimmed) Stream(keys row.KeyRange) row.Cursor { return t.chain(keys, t.reader.Stream) }

func (t trimmed) chain(keys row.KeyRange, open func(row.KeyRange) row.Cursor) row.Cursor {
	return chainOver(t.keep.Intersect(row.KeyRanges{keys}), open)
}

// keeping returns the file with only some ranges, all of which it keeps now. It takes no reference.
func (f *file) keeping(keep row.KeyRanges, live int64) *file {
	whole := f.reader
	if t, ok := whole.(trimmed); ok {
		whole = t.reader
	}
	return &file{reader: trimmed{whole, keep}, handle: f.handle, depth: f.depth, keep: keep, live: live}
}

// trim returns the file as it is without some ranges: itself if it has nothing there, and nil if it has nothing else.
func (f *file) trim(ctx context.Context, drop row.KeyRanges) *file {
	_, lostWidth := f.occupied(ctx, drop)
	if lostWidth == 0 {
		return f
	}
	kept, keptWidth := f.occupied(ctx, drop.Complement())
	if keptWidth == 0 {
		return nil
	}
	// Tokens are hashes, so a range's share of the bytes is about its share of the tokens.
	share := keptWidth / (keptWidth + lostWidth)
	return f.keeping(kept, max(int64(share*float64(f.live)), 1))
}

// occupied returns the parts of some ranges in which the file has a key that counts, or cannot
// show that it has none. It also says how many tokens of them lie between its first key and its last.
func (f *file) occupied(ctx context.Context, ranges row.KeyRanges) (parts row.KeyRanges, tokens float64) {
	if f.keep != nil {
		ranges = ranges.Intersect(f.keep)
	}
	bounds := row.KeyRange{Start: f.meta.First, End: f.meta.Last.Next()}
	for _, keys := range ranges {
		inside := keys.Intersect(bounds)
		if inside.Empty() {
			continue
		}
		if keys.Contains(f.meta.First) || keys.Contains(f.meta.Last) || hasKey(f.RangeCursor(ctx, keys)) {
			parts = append(parts, keys)
			tokens += 1 + float64(compaction.Position(inside.End)-compaction.Position(inside.Start))
		}
	}
	return parts, tokens
}

// hasKey closes a cursor, and reports whether it has a partition or has failed.
func hasKey(c row.Cursor) bool {
	defer c.Close()
	return c.NextPartition() != nil || c.Err() != nil
}
