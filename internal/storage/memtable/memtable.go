// Package memtable holds a table's recent writes, sorted and reconciled.
//
// A memtable is cut into shards by token, so that cores rarely meet. Each shard
// lives in an arena without pointers, which the garbage collector need not scan.
// Tokens are hashes, so a shard finds a partition in a hash table whose buckets
// are in token order. A partition's entries form a treap.
//
// Invariants:
//   - A cursor sees each partition as it was when the cursor reached it, and holds
//     no lock meanwhile: while a partition has readers, writers copy what they change.
//   - A partition's range tombstones are disjoint, and each boundary changes the deletion in force.
package memtable

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/anillodb/anillo/internal/row"
)

// MaxBytes is the size up to which a memtable may be filled.
const MaxBytes = 1 << 30

const (
	shardBits  = 5
	shardCount = 1 << shardBits
)

// Locks guard the shards. The memtables of all tables share one set, so that a
// single lock makes a mutation of several tables visible at once.
type Locks [shardCount]struct {
	sync.Mutex
	_ [56]byte // a cache line each
}

// For returns the lock of a key's shard.
func (l *Locks) For(key row.Key) *sync.Mutex { return &l[position(key)>>(64-shardBits)].Mutex }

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
	shards [shardCount]*shard // nil until written to
	size   atomic.Int64
}

// New returns an empty memtable.
func New(locks *Locks) *Memtable { return &Memtable{locks: locks} }

// Size returns the bytes of memory held.
func (m *Memtable) Size() int64 { return m.size.Load() }

// Apply merges encoded entries into a partition and returns by how many bytes the
// memtable grew. The caller holds the key's lock.
func (m *Memtable) Apply(key row.Key, entries []byte) (grown int64) {
	if len(entries) == 0 {
		return 0
	}
	i := position(key) >> (64 - shardBits)
	s, before := m.shards[i], 0
	if s == nil {
		s = &shard{number: i, buckets: make([]ref, 1), oldest: math.MaxInt64, oldestDeletion: math.MaxInt64}
		m.shards[i] = s
	} else {
		before = s.memory()
	}
	p := s.add(key)
	s.merge(p, entries)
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
		m.locks[i].Lock()
		if s := m.shards[i]; s != nil {
			least = min(least, of(s))
		}
		m.locks[i].Unlock()
	}
	return least
}

// OldestIn is Oldest for one partition.
func (m *Memtable) OldestIn(key row.Key) int64 {
	i := position(key) >> (64 - shardBits)
	m.locks[i].Lock()
	defer m.locks[i].Unlock()
	if n := m.shards[i].find(key); n != nil {
		return m.shards[i].partition(n.value).oldest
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
}

func (s *shard) memory() int {
	return int(unsafe.Sizeof(*s)) + s.size + len(s.buckets)*int(unsafe.Sizeof(ref(0))) + cap(s.scratch)
}

func (s *shard) bucket(key row.Key) uint64 { return position(key) << shardBits >> (64 - s.bucketBits) }

// find returns a partition's node, or nil. The shard may be nil.
func (s *shard) find(key row.Key) *node {
	if s == nil {
		return nil
	}
	for r := s.buckets[s.bucket(key)]; r != 0; {
		n := s.node(r)
		order := s.compare(key, nil, n)
		switch {
		case order < 0:
			r = n.child[left]
		case order > 0:
			r = n.child[right]
		default:
			return n
		}
	}
	return nil
}

// seek returns the node of the first partition from key on, or after it if the
// key is excluded. A nil key is the shard's start. The shard may be nil.
func (s *shard) seek(key row.Key, excluded bool) *node {
	if s == nil {
		return nil
	}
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
	n := editor{arena: &s.arena}.upsert(&s.buckets[s.bucket(key)], key, nil)
	if n.value == 0 {
		n.value = s.alloc(int(unsafe.Sizeof(partition{})))
		s.partition(n.value).oldest = math.MaxInt64
		if s.partitions++; s.partitions > len(s.buckets) {
			s.grow()
		}
	}
	return s.partition(n.value)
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
