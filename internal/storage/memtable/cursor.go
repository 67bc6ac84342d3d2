package memtable

import (
	"sync"

	"github.com/anillodb/anillo/internal/row"
)

// Cursor returns a cursor over one partition, or nil if the memtable does not have it.
func (m *Memtable) Cursor(key row.Key) row.Cursor {
	i := position(key) >> (64 - shardBits)
	m.locks[i].Lock()
	defer m.locks[i].Unlock()
	n := m.shards[i].find(key)
	if n == nil {
		return nil
	}
	c := cursors.Get().(*cursor)
	c.enter(m.shards[i], n)
	c.early = true
	return c
}

// RangeCursor returns a cursor over the partitions in a range.
func (m *Memtable) RangeCursor(keys row.KeyRange) row.Cursor {
	c := cursors.Get().(*cursor)
	c.memtable, c.keys = m, keys
	return c
}

var cursors = sync.Pool{New: func() any { return new(cursor) }}

type cursor struct {
	memtable *Memtable // nil if no further partition is wanted
	keys     row.KeyRange
	early    bool // the partition was entered before NextPartition asked for it

	// The current partition, as it was when entered.
	chunks
	partition       *partition
	key             row.Key
	entries, bounds ref
	hasHead         bool

	// The nodes on the path to the gap that have yet to be visited on each side, nearest last.
	pending [2][]*node
	placed  bool
	entry   row.Entry
}

// enter takes a snapshot of a partition. The caller holds the shard's lock.
func (c *cursor) enter(s *shard, n *node) {
	p := s.partition(n.value)
	p.readers.Add(1)
	p.frozen = s.trees.next
	c.chunks, c.partition, c.entries, c.bounds, c.hasHead = s.chunks, p, p.entries, p.bounds, p.hasHead
	c.key, _ = s.field(n.key)
}

func (c *cursor) leave() {
	if c.partition != nil {
		c.partition.readers.Add(-1)
	}
	c.partition, c.entries, c.bounds, c.placed = nil, 0, 0, false
}

func (c *cursor) NextPartition() row.Key {
	if c.early {
		c.early = false
		return c.key
	}
	c.leave()
	if c.memtable != nil && c.advance() && c.keys.Reaches(c.key) {
		return c.key
	}
	c.leave()
	c.memtable = nil
	return nil
}

// advance enters the next partition, if there is one.
func (c *cursor) advance() bool {
	m, from, excluded := c.memtable, c.key, true
	if from == nil {
		from, excluded = c.keys.Start, false
	}
	for i := position(from) >> (64 - shardBits); i < shardCount; i++ {
		m.locks[i].Lock()
		n := m.shards[i].seek(from, excluded)
		if n != nil {
			c.enter(m.shards[i], n)
		}
		m.locks[i].Unlock()
		if n != nil {
			return true
		}
		from, excluded = nil, false
	}
	return false
}

func (c *cursor) HasHead() bool { return c.hasHead }

// SkipElements skips none, since a step reads no value.
func (c *cursor) SkipElements(_, _ []byte) {}

func (c *cursor) Seek(clustering []byte) row.Deletion {
	c.pending[left], c.pending[right], c.placed = c.pending[left][:0], c.pending[right][:0], true
	for r := c.entries; r != 0; {
		n, side := c.node(r), right
		if len(clustering) > 0 && c.compare(clustering, nil, n) > 0 {
			side = left
		}
		c.pending[side] = append(c.pending[side], n)
		r = n.child[1-side]
	}
	if c.bounds == 0 {
		return row.Deletion{}
	}
	below, _, _ := c.around(c.bounds, clustering)
	return c.boundary(below).After
}

func (c *cursor) Next() *row.Entry {
	if !c.placed {
		c.Seek(nil)
	}
	return c.step(right)
}

func (c *cursor) Prev() *row.Entry { return c.step(left) }

func (c *cursor) step(side int) *row.Entry {
	pending := c.pending[side]
	if len(pending) == 0 {
		return nil
	}
	n := pending[len(pending)-1]
	pending = pending[:len(pending)-1]
	for r := n.child[side]; r != 0; {
		nearer := c.node(r)
		pending, r = append(pending, nearer), nearer.child[1-side]
	}
	c.pending[side] = pending

	var rest []byte
	c.entry.Clustering, rest = c.field(n.key)
	c.entry.Path, _ = cutField(rest)
	c.entry.Body, _ = c.field(n.value)
	return &c.entry
}

func (c *cursor) Err() error { return nil }

func (c *cursor) Close() {
	c.leave()
	*c = cursor{pending: c.pending}
	cursors.Put(c)
}
