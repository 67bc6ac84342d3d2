// Package memtable holds a table's recent writes, sorted and reconciled.
//
// A memtable is cut into shards by token, so that cores rarely meet. Each shard
// lives in an arena without pointers, which the garbage collector need not scan.
// Tokens are hashes, so a shard finds a partition in a hash table whose buckets
// are in token order. A partition's entries form a treap. An index beside the
// buckets lets the read of one partition take no lock, unless it meets a writer of its shard.
//
// Invariants:
//   - A cursor sees each partition as it was when the cursor reached it, and holds
//     no lock meanwhile: while a partition has readers, writers copy what they change.
//   - A partition's range tombstones are disjoint, and each boundary changes the deletion in force.
package memtable

import (
	"encoding/binary"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/anillodb/anillo/internal/row"
)

// MaxBytes is the size up to which a memtable may be filled.
const MaxBytes = 1 << 30

// position returns the first eight bytes of a key, which are its token.
func position(key row.Key) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// Memtable is the writes to one table since a flush. It is safe for concurrent use.
type Memtable struct {
	locks  *Locks
	shards []atomic.Pointer[shard] // each is nil until written to
	size   atomic.Int64
}

// New returns an empty memtable.
func New(locks *Locks) *Memtable {
	return &Memtable{locks: locks, shards: make([]atomic.Pointer[shard], 1<<shardBits)}
}

// Size returns the bytes of memory held.
func (m *Memtable) Size() int64 { return m.size.Load() }

// Apply merges encoded entries into a partition and returns by how many bytes the
// memtable grew. The caller holds the key's lock.
func (m *Memtable) Apply(key row.Key, entries []byte) (grown int64) {
	if len(entries) == 0 {
		return 0
	}
	i := shardOf(key)
	s, before := m.shards[i].Load(), 0
	if s == nil {
		s = newShard(i)
		m.shards[i].Store(s)
	} else {
		before = s.memory()
	}
	p := s.add(key)
	s.merge(p, entries)
	s.publishChunks()
	s.oldest = min(s.oldest, p.oldest)
	grown = int64(s.memory() - before)
	if grown != 0 {
		m.size.Add(grown)
	}
	return grown
}

// Oldest returns the least timestamp of any cell, or math.MaxInt64 if there is none.
func (m *Memtable) Oldest() int64 { return m.least(func(s *shard) int64 { return s.oldest }) }

// OldestWrite is Oldest for deletions too.
func (m *Memtable) OldestWrite() int64 {
	return m.least(func(s *shard) int64 { return min(s.oldest, s.oldestDeletion) })
}

func (m *Memtable) least(of func(*shard) int64) int64 {
	least := int64(math.MaxInt64)
	for i := range m.shards {
		m.locks[i].mu.Lock()
		if s := m.shards[i].Load(); s != nil {
			least = min(least, of(s))
		}
		m.locks[i].mu.Unlock()
	}
	return least
}

// OldestIn is Oldest for one partition.
func (m *Memtable) OldestIn(key row.Key) int64 {
	i := shardOf(key)
	s := m.shards[i].Load()
	if p, sure := s.lookUp(key); p == nil && sure {
		return math.MaxInt64
	}
	m.locks[i].mu.Lock()
	defer m.locks[i].mu.Unlock()
	if p := s.find(key); p != nil {
		return p.oldest
	}
	return math.MaxInt64
}

// A shard holds the partitions whose tokens start with its number.
type shard struct {
	arena
	number uint64
	// buckets are treaps of partitions, picked by the token's next bucketBits
	// bits. Skewed tokens only make the treaps deeper.
	buckets        []ref
	bucketBits     uint
	partitions     int
	oldest         int64 // the least timestamp of a cell
	oldestDeletion int64 // and of a deleted row, range or partition
	scratch        []byte

	// These are for readers without the lock.
	index     atomic.Pointer[index]
	published atomic.Pointer[chunks]
}

func newShard(number uint64) *shard {
	s := &shard{number: number, buckets: make([]ref, 1), oldest: math.MaxInt64, oldestDeletion: math.MaxInt64}
	s.index.Store(&index{slots: make([]atomic.Uint64, minIndexSlots)})
	s.published.Store(new(chunks))
	return s
}

func (s *shard) memory() int {
	return int(unsafe.Sizeof(*s)) + s.size + len(s.buckets)*int(unsafe.Sizeof(ref(0))) + len(s.index.Load().slots)*slotBytes + cap(s.scratch)
}

func (s *shard) bucket(key row.Key) uint64 { return position(key) << shardBits >> (64 - s.bucketBits) }

// find returns a key's partition, or nil. The caller holds the shard's lock.
func (s *shard) find(key row.Key) *partition {
	if p, sure := s.lookUp(key); sure {
		return p
	}
	if _, at, _ := s.around(s.buckets[s.bucket(key)], key); at != nil {
		return s.partition(at.value)
	}
	return nil
}

// seek returns the node of the first partition from key on, or after it if the
// key is excluded. A nil key is the shard's start.
func (s *shard) seek(key row.Key, excluded bool) *node {
	i := s.bucket(key)
	_, at, n := s.around(s.buckets[i], key)
	if at != nil && !excluded {
		return at
	}
	for i++; n == nil && i < uint64(len(s.buckets)); i++ {
		n = s.extreme(s.buckets[i], left, nil)
	}
	return n
}

// add returns a key's partition, which it creates if need be.
func (s *shard) add(key row.Key) *partition {
	if p := s.find(key); p != nil {
		return p
	}
	n := editor{arena: &s.arena}.upsert(&s.buckets[s.bucket(key)], key, nil)
	n.value = s.alloc(int(unsafe.Sizeof(partition{})))
	p := s.partition(n.value)
	p.key = n.key
	p.oldest = math.MaxInt64
	s.partitions++
	s.addToIndex(key, n.value)
	if s.partitions > len(s.buckets) {
		s.grow()
	}
	return p
}

// grow doubles the buckets by splitting each at its middle token.
func (s *shard) grow() {
	s.bucketBits++
	buckets := make([]ref, 2*len(s.buckets))
	var middle [8]byte
	for i, root := range s.buckets {
		binary.BigEndian.PutUint64(middle[:], (s.number<<s.bucketBits|uint64(2*i+1))<<(64-shardBits-s.bucketBits))
		editor{arena: &s.arena}.split(root, middle[:], &buckets[2*i], &buckets[2*i+1])
	}
	s.buckets = buckets
}
