package memtable

import (
	"sync"

	"github.com/anillodb/anillo/internal/row"
)

// Cursor returns a cursor over one partition, or nil if the memtable does not have it.
func (m *Memtable) Cursor(key row.Key) row.Cursor {
	i := shardOf(key)
	s, lock := m.shards[i].Load(), &m.locks[i]
	p, sure := s.lookUp(key)
	if p == nil && sure {
		return nil
	}
	c := cursors.Get().(*cursor)
	c.early = true
	if p != nil && c.tryEnter(s, p, lock) {
		return c
	}
	lock.mu.Lock()
	defer lock.mu.Unlock()
	p = s.find(key)
	if p == nil {
		c.Close()
		return nil
	}
	c.enter(s, p)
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
	partition *partition
	key       row.Key
	roots
	hasHead bool

	// The nodes on the path to the gap that have yet to be visited on each side, nearest last.
	pending [2][]*node
	placed  bool
	entry   row.Entry
}

// enter takes a snapshot of a partition. It is sound only if no writer holds the shard's lock meanwhile.
func (c *cursor) enter(s *shard, p *partition) {
	p.readers.Add(1)
	if !p.entered.Load() {
		p.entered.Store(true)
	}
	c.partition, c.roots, c.hasHead = p, p.roots(), p.hasHead.Load()
	c.chunks = *s.published.Load()
	c.key, _ = c.field(p.key)
}

// tryEnter is enter without the lock. It reports false if it has met a writer.
func (c *cursor) tryEnter(s *shard, p *partition, lock *Lock) bool {
	version := lock.version.Load()
	if version%2 == 1 {
		return false
	}
	c.enter(s, p)
	if lock.version.Load() != version {
		c.leave()
		return false
	}
	return true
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
	for i := shardOf(from); i < uint64(len(m.shards)); i++ {
		if c.advanceIn(i, from, excluded) {
			return true
		}
		from, excluded = nil, false
	}
	return false
}

// advanceIn enters a shard's first partition from a key on. All tables share the locks,
// so it takes none for a shard that is empty.
func (c *cursor) advanceIn(i uint64, from row.Key, excluded bool) bool {
	m := c.memtable
	s := m.shards[i].Load()
	if s == nil {
		return false
	}
	m.locks[i].mu.Lock()
	defer m.locks[i].mu.Unlock()
	n := s.seek(from, excluded)
	if n != nil {
		c.enter(s, s.partition(n.value))
	}
	return n != nil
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
