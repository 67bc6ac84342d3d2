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

// Cursor returns a cursor over the partition of a query, for a [row.Scan] of that query: it may
// leave out rows that are not selected. It does not consult the filter: see MayContain.
func (r *Reader) Cursor(ctx context.Context, q *row.Query) row.Cursor {
	c := r.newCursor(ctx, row.KeyRange{Start: q.Key}, math.MaxInt)
	c.only = selectionOf(q)
	c.charges = newCharges(q.Memory)
	switch {
	case !row.IsHead(q.Resume):
		c.near = q.Resume
	case q.Reverse:
		c.near = c.only.end()
	default:
		c.near = c.only.from
	}
	return c
}

// RangeCursor returns a cursor over the partitions of a range.
func (r *Reader) RangeCursor(ctx context.Context, keys row.KeyRange) row.Cursor {
	c := r.newCursor(ctx, keys, rangeFills)
	c.charges = newCharges(memoryIn(ctx))
	return c
}

// Stream is RangeCursor for background work that reads data once, as compaction does. It adds next
// to nothing to the cache, and takes no data block from it.
func (r *Reader) Stream(keys row.KeyRange) row.Cursor {
	return r.newCursor(context.Background(), keys, 0)
}

var cursors = sync.Pool{New: func() any { return new(cursor) }}

func (r *Reader) newCursor(ctx context.Context, keys row.KeyRange, fills int) *cursor {
	c := cursors.Get().(*cursor)
	c.ctx = ctx
	c.reader = r
	c.keys = keys
	c.fills = fills
	c.index = r.data
	c.index.streaming = fills == 0
	c.fromDisk = fills == 0
	return c
}

// cursor stands in the gap before an entry of a fragment, or after its last.
type cursor struct {
	fetcher
	near []byte // where a read of one partition enters it, which spares it the block at the start

	started  bool
	rewound  bool   // it counts as before the partition's first entry, wherever it stands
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
	first, single := !c.started, c.only.key != nil
	c.started = true
	c.rewound = false
	var found bool
	switch {
	case first && single:
		c.key = append(c.key[:0], c.only.key...)
		found = c.enterHolder(c.near)
		c.rewound = found && c.near != nil
	case first:
		found = c.enterPartition(c.keys.Start)
	case single || c.block == nil:
	case c.head.flags&continues != 0:
		c.key = append(c.key, 0)
		found = c.enterPartition(c.key)
	default:
		found = c.enterFrom(c.fragment + 1)
	}
	if !found || !c.keys.Reaches(c.head.key) {
		c.leaveBlock()
		return nil
	}
	c.key = append(c.key[:0], c.head.key...)
	return c.key
}

// enterPartition moves to the first partition whose key is not less than key.
func (c *cursor) enterPartition(key row.Key) bool {
	return c.enterBlock(c.find(key, nil)) && c.enterFrom(c.block.findFragment(key))
}

// enterFrom moves to a fragment, or to the next block if this one has no more.
func (c *cursor) enterFrom(fragment int) bool {
	if fragment == len(c.block.fragments) {
		return c.enterStart(c.block.number + 1)
	}
	c.enterFragment(fragment)
	return true
}

func (c *cursor) leaveBlock() {
	c.block = nil
	c.from, c.at, c.to = 0, 0, 0
}

// enterBlock fetches the result of a search of the index, and reports whether there is a block with anything in it.
func (c *cursor) enterBlock(leaf child, err error) bool {
	c.leaveBlock()
	c.err = err
	if !leaf.exists() {
		return false
	}
	b, err := c.fetch(leaf)
	c.err = err
	if err != nil || len(b.fragments) == 0 {
		return false
	}
	c.block = b
	return true
}

func (c *cursor) enterFragment(i int) {
	c.block.head(i, &c.head)
	c.fragment = i
	c.from = int(c.block.fragments[i].first)
	c.to = c.from + c.head.entries
	c.at = c.from
}

// enterStart moves to the start of a block's first fragment.
func (c *cursor) enterStart(number int) bool {
	if !c.enterBlock(c.leaf(number)) {
		return false
	}
	c.enterFragment(0)
	return true
}

// enterEnd moves to the end of a block's last fragment.
func (c *cursor) enterEnd(leaf child, err error) bool {
	if !c.enterBlock(leaf, err) {
		return false
	}
	c.enterFragment(len(c.block.fragments) - 1)
	c.at = c.to
	return true
}

func (c *cursor) HasHead() bool { return c.head.flags&hasHead != 0 }

func (c *cursor) Next() *row.Entry {
	if c.rewound {
		c.moveTo(nil)
	}
	if c.at == c.to && (c.block == nil || c.head.flags&continues == 0 || !c.enterStart(c.block.number+1)) {
		return nil
	}
	c.at++
	return c.block.decode(c.at-1, &c.entry)
}

func (c *cursor) Prev() *row.Entry {
	if c.rewound {
		return nil
	}
	if c.at == c.from && (c.block == nil || c.head.flags&continued == 0 || !c.enterEnd(c.leaf(c.block.number-1))) {
		return nil
	}
	c.at--
	return c.block.decode(c.at, &c.entry)
}

func (c *cursor) Seek(clustering []byte) row.Deletion {
	// The next move is often another seek, so the partition's first block is not fetched yet.
	if len(clustering) == 0 {
		c.rewound = true
		return row.Deletion{}
	}
	if !c.moveTo(clustering) {
		return row.Deletion{}
	}
	if c.head.flags&hasBoundaries != 0 {
		for i := c.at - 1; i >= c.from; i-- {
			if row.IsBound(c.block.clustering(i)) {
				return row.DecodeBoundary(c.block.decode(i, &c.entry).Body).After
			}
		}
	}
	return c.head.open
}

// moveTo moves to the gap before a clustering.
func (c *cursor) moveTo(clustering []byte) bool {
	c.rewound = false
	if c.block == nil || !c.holds(clustering) && !c.enterHolder(clustering) {
		return false
	}
	c.at = c.block.findEntry(c.from, c.to, clustering)
	return true
}

// holds reports whether the gap before a clustering is sure to be in the current fragment.
func (c *cursor) holds(clustering []byte) bool {
	return (c.head.flags&continued == 0 || bytes.Compare(c.block.clustering(c.from), clustering) < 0) &&
		(c.head.flags&continues == 0 || bytes.Compare(clustering, c.block.clustering(c.to-1)) <= 0)
}

// enterHolder moves to the fragment of this partition that has the gap before a clustering. It
// reports whether the file has the partition.
func (c *cursor) enterHolder(clustering []byte) bool {
	leaf, err := c.find(c.key, clustering)
	if c.enterBlock(leaf, err) {
		c.block.prefetch()
		if i := c.block.findFragment(c.key); i < len(c.block.fragments) && bytes.Equal(c.block.key(i), c.key) {
			c.enterFragment(i)
			return true
		}
	}
	c.leaveBlock()
	if c.err != nil {
		return false
	}
	// The gap may be past the last entry of a partition that ended with the block before.
	// Then the index has the partition start in an earlier block.
	start, err := c.find(c.key, nil)
	switch {
	case !start.exists() || leaf.exists() && start.lastLeaf() == leaf.lastLeaf():
		c.err = err
		return false
	case leaf.exists():
		return c.enterEnd(c.leaf(leaf.lastLeaf() - 1))
	}
	return c.enterEnd(c.index.last(c.ctx))
}

func (c *cursor) Err() error { return c.err }

func (c *cursor) Close() {
	c.reset()
	*c = cursor{fetcher: c.fetcher, key: c.key}
	cursors.Put(c)
}
