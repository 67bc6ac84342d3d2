package sstable

import (
	"context"
	"sync"
	"sync/atomic"
	"unsafe"

	json "github.com/go-json-experiment/json/v1"
	"github.com/klauspost/compress/zstd"

	"github.com/anillodb/anillo/internal/wait"
)

// block is a block that has been checked, decompressed and parsed. Its contents never change.
type block struct {
	data []byte
	// tokens has the first eight bytes of each child's or fragment's key, side by side so that a
	// binary search touches few cache lines.
	tokens    []uint64
	children  []child    // of an index block
	fragments []fragment // of a data block
	entries   []uint32   // of a data block: where each entry starts
	// A data block knows its number in the file and whether it is the last, so that a cursor can
	// find its neighbours and Salvage can tell what is missing.
	number int
	last   bool

	used atomic.Bool            // read since the cache last considered it
	slot *atomic.Pointer[block] // where readers find it
	next *block                 // in the cache's queue
}

func (b *block) memory() int64 {
	return int64(unsafe.Sizeof(*b)) + memoryOf(b.data) + memoryOf(b.tokens) +
		memoryOf(b.children) + memoryOf(b.fragments) + memoryOf(b.entries)
}

func memoryOf[T any](s []T) int64 { return int64(cap(s)) * int64(unsafe.Sizeof(*new(T))) }

// Cache bounds the memory that the blocks of a node's SSTables take: data, index and filter alike.
//
// It has no table to search. A cached block hangs from its entry in the index block above it, so a
// hit is one atomic load and takes no lock. Eviction is by second chance: it unhooks a block that
// has not been read since its last turn, and cursors that still use the block keep it alive. Blocks
// of closed files are never read, and leave the same way.
type Cache struct {
	zstd      func() (*zstd.Decoder, error)
	diskReads wait.Semaphore

	full atomic.Bool // the next block is likely to displace another

	mu             sync.Mutex
	capacity       int64
	oldest, newest *block
	stats          CacheStats
}

// CacheStats describes a cache.
type CacheStats struct {
	Bytes  int64 // held now
	Blocks int64 // held now
	Loads  int64 // blocks read from files for it, ever
}

// NewCache returns a cache that holds up to capacity bytes.
func NewCache(capacity int64) *Cache {
	return &Cache{capacity: capacity, zstd: sync.OnceValues(newZstdDecoder), diskReads: wait.NewSemaphore(MaxDiskReads)}
}

// Stats returns the cache's present figures.
func (c *Cache) Stats() CacheStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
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

// missesToEnter is how often a data block must be missed before it may displace another.
// A block that is read into a cursor's own memory costs no allocation and leaves no garbage.
const missesToEnter = 8

// admits counts a miss of a data block, and reports whether the block should be added.
func (c *Cache) admits(leaf *child) bool {
	return !c.full.Load() || leaf.misses.Add(1)%missesToEnter == 0
}

// maxShare is the largest part of the cache, as a divisor, that one block may displace.
const maxShare = 8

// add hangs b from slot, unless another reader was quicker or b is too large.
func (c *Cache) add(slot *atomic.Pointer[block], b *block) {
	size := b.memory()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.Loads++
	if size > c.capacity/maxShare || slot.Load() != nil {
		return
	}
	c.full.Store(c.stats.Bytes+2*size > c.capacity)
	c.makeRoom(size)
	b.slot = slot
	c.push(b)
	slot.Store(b)
}

func (c *Cache) makeRoom(size int64) {
	// Readers can set the marks again as fast as they are cleared, so chances are counted.
	for chances := c.stats.Blocks; c.stats.Bytes+size > c.capacity; chances-- {
		old := c.pop()
		if old.used.Swap(false) && chances > 0 {
			c.push(old)
		} else {
			old.slot.Store(nil)
		}
	}
}

func (c *Cache) push(b *block) {
	if c.oldest == nil {
		c.oldest = b
	} else {
		c.newest.next = b
	}
	c.newest = b
	c.stats.Bytes += b.memory()
	c.stats.Blocks++
}

func (c *Cache) pop() *block {
	b := c.oldest
	c.oldest, b.next = b.next, nil
	c.stats.Bytes -= b.memory()
	c.stats.Blocks--
	return b
}

// cached returns the child's block if the cache holds it.
func (c *child) cached() *block {
	b := c.slot.Load()
	// The test spares hot blocks a write that cores would fight over.
	if b != nil && !b.used.Load() {
		b.used.Store(true)
	}
	return b
}

// load returns a child's block, through the cache.
func (r *frameReader) load(ctx context.Context, c *child, k kind) (*block, error) {
	if b := c.cached(); b != nil {
		return b, nil
	}
	b := new(block)
	if err := r.parse(ctx, b, c.handle(), k); err != nil {
		return nil, err
	}
	r.cache.add(&c.slot, b)
	return b, nil
}

// parse reads the block at h into b, whose memory it reuses.
func (r *frameReader) parse(ctx context.Context, b *block, h handle, k kind) error {
	s := scratches.Get().(*scratch)
	defer s.release()
	contents, err := r.block(ctx, s, h, k)
	if err != nil {
		return err
	}
	if k != dataBlock {
		b.data = append(b.data[:0], contents...)
	}
	var ok bool
	switch k {
	case dataBlock:
		ok = s.unpacker.unpack(b, contents)
	case indexBlock:
		ok = b.parseIndex()
	case filterBlock:
		ok = validFilter(b.data)
	case tableBlock:
		ok = json.Valid(b.data)
	case metadataBlock:
		_, ok = parseDirectory(b.data)
	}
	if !ok {
		return r.corrupt(h.offset, errMalformed)
	}
	return nil
}
