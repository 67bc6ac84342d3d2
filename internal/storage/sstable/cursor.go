package sstable

import (
	"bytes"
	"context"
	"math"
	"sync"

	"github.com/anillodb/anillo/internal/row"
)

// rangeFills is how many data blocks a scan adds to the cache. Short scans are often repeated,
// while a long one would only push out what point reads need, and make garbage.
const rangeFills = 8

// Cursor returns a cursor over the partition of a query, which it keeps. It may leave out rows that the
// query does not select. It does not consult the filter: see MayContain.
func (r *Reader) Cursor(ctx context.Context, q *row.Query) row.Cursor {
	c := r.newCursor(ctx, row.KeyRange{Start: q.Key}, math.MaxInt)
	c.single, c.near = true, firstBound(q)
	return c
}

// firstBound returns where a query starts to read a partition, or nil if that is not plain.
func firstBound(q *row.Query) []byte {
	switch {
	case len(q.Slices) == 0 || len(q.Resume) > 0:
		return nil
	case q.Reverse:
		return q.Slices[len(q.Slices)-1].End
	}
	return q.Slices[0].Start
}

// RangeCursor returns a cursor over the partitions of a range.
func (r *Reader) RangeCursor(ctx context.Context, keys row.KeyRange) row.Cursor {
	return r.newCursor(ctx, keys, rangeFills)
}

// Stream is RangeCursor for background work that reads data once, as compaction does: it caches no data block.
func (r *Reader) Stream(keys row.KeyRange) row.Cursor {
	return r.newCursor(context.Background(), keys, 0)
}

var cursors = sync.Pool{New: func() any { return new(cursor) }}

func (r *Reader) newCursor(ctx context.Context, keys row.KeyRange, fills int) *cursor {
	c := cursors.Get().(*cursor)
	c.ctx, c.reader, c.keys, c.fills = ctx, r, keys, fills
	return c
}

// cursor stands in the gap before an entry of a fragment, or after its last.
type cursor struct {
	ctx     context.Context //nolint:containedctx // lives for one read
	reader  *Reader
	keys    row.KeyRange
	single  bool   // only keys.Start is wanted
	near    []byte // where in that partition to enter
	fills   int    // how many more data blocks it may add to the cache
	private *block // holds the others, one at a time
	held    *child // which one

	started  bool
	ahead    bool   // it has entered at near, but counts as before the first entry
	block    *block // nil unless the cursor is in a partition
	fragment int
	head     fragmentHead
	from, to int // the fragment's entries in the block
	at       int // the entry after the gap

	key   row.Key
	entry row.Entry
	err   error
}

func (c *cursor) NextPartition() row.Key {
	switch {
	case !c.started && c.near != nil:
		c.started, c.key = true, append(c.key[:0], c.keys.Start...)
		c.ahead = c.enterHolder(c.near)
	case !c.started:
		c.started = true
		c.enterPartition(c.keys.Start)
	case c.block == nil || c.single:
		c.block = nil
	case c.head.flags&continues != 0:
		c.key = append(c.key, 0)
		c.enterPartition(c.key)
	case c.fragment+1 < len(c.block.fragments):
		c.enterFragment(c.fragment + 1)
	case c.enterBlock(c.reader.data.leaf(c.ctx, &c.reader.frames, c.block.number+1)):
		c.enterFragment(0)
	}
	if c.block == nil || !c.keys.Reaches(c.head.key) || c.single && !bytes.Equal(c.head.key, c.keys.Start) {
		c.block, c.from, c.at, c.to = nil, 0, 0, 0
		return nil
	}
	c.key = append(c.key[:0], c.head.key...)
	return c.key
}

// enterPartition moves to the first partition whose key is not less than key.
func (c *cursor) enterPartition(key row.Key) {
	if c.enterBlock(c.reader.data.find(c.ctx, &c.reader.frames, key, nil)) {
		c.enterFragment(c.block.findFragment(key))
	}
}

// enterBlock loads the result of a search of the index, and reports whether there is a block.
func (c *cursor) enterBlock(leaf *child, err error) bool {
	c.block, c.from, c.at, c.to = nil, 0, 0, 0
	if leaf == nil {
		c.err = err
		return false
	}
	b, err := c.load(leaf)
	if c.err = err; err == nil {
		c.block = b
	}
	return err == nil
}

func (c *cursor) load(leaf *child) (*block, error) {
	if b := leaf.cached(); b != nil {
		return b, nil
	}
	if leaf == c.held {
		return c.private, nil
	}
	if c.fills > 0 && c.reader.frames.cache.admits(leaf) {
		c.fills--
		return c.reader.frames.load(c.ctx, leaf, dataBlock)
	}
	if c.private == nil {
		c.private = new(block)
	}
	err := c.reader.frames.parse(c.ctx, c.private, leaf.handle(), dataBlock)
	if c.held = leaf; err != nil {
		c.held = nil
	}
	return c.private, err
}

func (c *cursor) enterFragment(i int) {
	c.block.head(i, &c.head)
	c.fragment, c.from = i, int(c.block.fragments[i].first)
	c.at, c.to = c.from, c.from+c.head.entries
}

// enterEnd moves to the end of a block's last fragment.
func (c *cursor) enterEnd(number int) bool {
	if !c.enterBlock(c.reader.data.leaf(c.ctx, &c.reader.frames, number)) {
		return false
	}
	c.enterFragment(len(c.block.fragments) - 1)
	c.at = c.to
	return true
}

func (c *cursor) HasHead() bool { return c.head.flags&hasHead != 0 }

func (c *cursor) Next() *row.Entry {
	if c.ahead {
		c.Seek(nil)
	}
	if c.at == c.to {
		if c.block == nil || c.head.flags&continues == 0 ||
			!c.enterBlock(c.reader.data.leaf(c.ctx, &c.reader.frames, c.block.number+1)) {
			return nil
		}
		c.enterFragment(0)
	}
	c.at++
	return c.block.decode(c.at-1, &c.entry)
}

func (c *cursor) Prev() *row.Entry {
	if c.ahead || c.at == c.from && (c.block == nil || c.head.flags&continued == 0 || !c.enterEnd(c.block.number-1)) {
		return nil
	}
	c.at--
	return c.block.decode(c.at, &c.entry)
}

func (c *cursor) Seek(clustering []byte) row.Deletion {
	if c.ahead = false; c.block == nil || !c.holds(clustering) && !c.enterHolder(clustering) {
		return row.Deletion{}
	}
	c.at = c.block.findEntry(c.from, c.to, clustering)
	if c.head.flags&hasBoundaries != 0 {
		for i := c.at - 1; i >= c.from; i-- {
			if row.IsBound(c.block.clustering(i)) {
				return row.DecodeBoundary(c.block.decode(i, &c.entry).Body).After
			}
		}
	}
	return c.head.open
}

// holds reports whether the gap before a clustering is sure to be in the current fragment.
func (c *cursor) holds(clustering []byte) bool {
	return (c.head.flags&continued == 0 || bytes.Compare(c.block.clustering(c.from), clustering) < 0) &&
		(c.head.flags&continues == 0 || bytes.Compare(clustering, c.block.clustering(c.to-1)) <= 0)
}

// enterHolder moves to the fragment of this partition that has the gap before a clustering.
func (c *cursor) enterHolder(clustering []byte) bool {
	leaf, err := c.reader.data.find(c.ctx, &c.reader.frames, c.key, clustering)
	if leaf == nil && err == nil {
		return c.enterEnd(c.reader.data.leaves() - 1)
	}
	if !c.enterBlock(leaf, err) {
		return false
	}
	c.block.prefetch()
	c.enterFragment(c.block.findFragment(c.key))
	// The gap may be past the last entry of a partition that ended with the block before.
	return bytes.Equal(c.head.key, c.key) || c.enterEnd(c.block.number-1)
}

func (c *cursor) Err() error { return c.err }

func (c *cursor) Close() {
	if c.private != nil && c.private.memory() > maxPooledBytes {
		c.private = nil
	}
	*c = cursor{key: c.key, private: c.private}
	cursors.Put(c)
}
