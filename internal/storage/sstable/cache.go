package sstable

import (
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/anillodb/anillo/internal/wait"
)

const (
	// missesToEnter is how many misses of data blocks a full cache takes for each that it adds.
	// A block that is read into a cursor's own memory costs no allocation and leaves no garbage.
	missesToEnter = 8
	// maxShare is the largest part of the cache, as a divisor, that one block may displace.
	maxShare = 8
	// dataShare is the part of the cache, as a divisor, that data keeps however large the indexes are.
	dataShare = 8
	// evictionsPerIndexTurn is how many data blocks are evicted for each look at an index block.
	// So the indexes of a table that is no longer read do leave in the end.
	evictionsPerIndexTurn = 64
)

// Cache bounds the memory that the blocks of a node's SSTables take, and their reads of the disk.
//
// It has no table to search. A cached block hangs from its slot in the index block above it, so a
// hit is one atomic load and takes no lock. Eviction is by second chance: it unhooks a block that
// has not been read since its last turn, and cursors that still use the block keep it alive.
//
// Index, filter and dictionary blocks each serve hundreds of data blocks. They have a queue of their
// own, and data gives way to them.
type Cache struct {
	zstd      func() (*zstd.Decoder, error)
	diskReads wait.Semaphore

	full   atomic.Bool   // the next block is likely to displace another
	misses atomic.Uint32 // of data blocks, while it is full

	mu               sync.Mutex
	capacity         int64
	data, index      queue
	loads, evictions int64
}

// residence is a block's place in the cache. It is guarded by Cache.mu.
type residence struct {
	place          child // the zero child for a file's top, which is in no queue
	older, newer   *block
	cachedChildren int32
	resident       bool // readers can reach it from the top of its file
}

// CacheStats describes a cache.
type CacheStats struct {
	Bytes      int64 // held now
	IndexBytes int64 // of those, in blocks other than data blocks
	Blocks     int64 // held now
	Loads      int64 // blocks read from files for it, ever
}

// NewCache returns a cache that holds up to capacity bytes.
func NewCache(capacity int64) *Cache {
	return &Cache{capacity: capacity, zstd: sync.OnceValues(newZstdDecoder), diskReads: wait.NewSemaphore(MaxDiskReads)}
}

// Stats returns the cache's present figures.
func (c *Cache) Stats() CacheStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return CacheStats{Bytes: c.bytes(), IndexBytes: c.index.bytes, Blocks: c.data.blocks + c.index.blocks, Loads: c.loads}
}

// Resize changes the capacity, and evicts what no longer fits.
func (c *Cache) Resize(capacity int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if capacity > c.capacity {
		c.full.Store(false)
	}
	c.capacity = capacity
	c.makeRoom(0)
}

func (c *Cache) bytes() int64 { return c.data.bytes + c.index.bytes }

// admits counts a miss of a data block, and reports whether the block should be added.
func (c *Cache) admits() bool { return !c.full.Load() || c.misses.Add(1)%missesToEnter == 0 }

// add hangs b from its place, unless b is too large, another reader was quicker, or the parent has left.
func (c *Cache) add(place child, b *block) {
	size := b.memory()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loads++
	if size > c.capacity/maxShare || !place.parent.resident || place.slot().Load() != nil {
		return
	}
	c.full.Store(c.bytes()+2*size > c.capacity)
	c.makeRoom(size)
	if !place.parent.resident {
		return
	}
	b.residence = residence{place: place, resident: true}
	place.parent.cachedChildren++
	c.queueOf(b).push(b)
	place.slot().Store(b)
}

func (c *Cache) queueOf(b *block) *queue {
	if b.fragments != nil {
		return &c.data
	}
	return &c.index
}

func (c *Cache) makeRoom(size int64) {
	for c.bytes() > 0 && c.bytes()+size > c.capacity {
		indexesOverflow := c.index.bytes > c.capacity-c.capacity/dataShare
		if (indexesOverflow || c.data.blocks == 0) && c.evictFrom(&c.index) {
			continue
		}
		c.evictFrom(&c.data)
		c.evictions++
		if c.evictions%evictionsPerIndexTurn == 0 && c.index.blocks > 0 {
			c.takeTurn(&c.index, true)
		}
	}
}

// evictFrom evicts one block, unless all have children in the cache.
func (c *Cache) evictFrom(q *queue) bool {
	// Readers can set the marks again as fast as they are cleared, so they count for one pass only.
	for turn := range 2 * q.blocks {
		if c.takeTurn(q, turn < q.blocks) {
			return true
		}
	}
	return false
}

// takeTurn evicts a queue's oldest block or sends it to the back, and reports whether it evicted it.
func (c *Cache) takeTurn(q *queue, spareUsed bool) bool {
	b := q.oldest
	used := b.used.Swap(false)
	if b.cachedChildren > 0 || used && spareUsed {
		q.remove(b)
		q.push(b)
		return false
	}
	c.evict(b)
	return true
}

// evict removes a block, and all below it.
func (c *Cache) evict(b *block) {
	c.evictChildren(b)
	c.queueOf(b).remove(b)
	b.place.slot().Store(nil)
	b.place.parent.cachedChildren--
	b.residence = residence{}
}

func (c *Cache) evictChildren(b *block) {
	for i := 0; b.cachedChildren > 0; i++ {
		if cached := b.slots[i].Load(); cached != nil {
			c.evict(cached)
		}
	}
}

// forget evicts the blocks of a file.
func (c *Cache) forget(top *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if top.cachedChildren > 0 {
		c.full.Store(false)
	}
	c.evictChildren(top)
	top.resident = false
}

// A queue lists cached blocks in the order of their turns.
type queue struct {
	oldest, newest *block
	bytes, blocks  int64
}

func (q *queue) push(b *block) {
	b.older = q.newest
	b.newer = nil
	if q.newest == nil {
		q.oldest = b
	} else {
		q.newest.newer = b
	}
	q.newest = b
	q.bytes += b.memory()
	q.blocks++
}

func (q *queue) remove(b *block) {
	if b.older == nil {
		q.oldest = b.newer
	} else {
		b.older.newer = b.newer
	}
	if b.newer == nil {
		q.newest = b.older
	} else {
		b.newer.older = b.older
	}
	q.bytes -= b.memory()
	q.blocks--
}
