package memtable

import (
	"bytes"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
)

const (
	minIndexSlots = 2
	slotBytes     = 8
	// maxProbes is how far from its home slot a partition may lie. Only keys with skewed tokens need more.
	maxProbes = 64
)

// An index finds a shard's partitions without its lock. It is a hash table with open addressing, at
// most half full. Only the holder of the lock adds to it, and nothing is ever removed.
type index struct {
	// A slot has the low half of a token, and then a partition's ref. It is zero while free.
	slots []atomic.Uint64
	// partial is set once a partition has found no slot.
	partial atomic.Bool
}

func tagOf(key row.Key) uint32 { return uint32(position(key)) }

func (x *index) slot(tag uint32, probe int) *atomic.Uint64 {
	return &x.slots[(int(tag>>1)+probe)&(len(x.slots)-1)]
}

func (x *index) put(entry uint64) {
	for probe := range maxProbes {
		slot := x.slot(uint32(entry>>32), probe)
		if slot.Load() == 0 {
			slot.Store(entry)
			return
		}
	}
	x.partial.Store(true)
}

// doubled returns a copy with twice the slots.
func (x *index) doubled() *index {
	larger := &index{slots: make([]atomic.Uint64, 2*len(x.slots))}
	larger.partial.Store(x.partial.Load())
	for i := range x.slots {
		if entry := x.slots[i].Load(); entry != 0 {
			larger.put(entry)
		}
	}
	return larger
}

// lookUp returns a key's partition, or nil. If it is not sure of that nil, only the buckets can tell.
// It needs no lock, and the shard may be nil.
func (s *shard) lookUp(key row.Key) (p *partition, sure bool) {
	if s == nil {
		return nil, true
	}
	x, tag := s.index.Load(), tagOf(key)
	for probe := range maxProbes {
		entry := x.slot(tag, probe).Load()
		if entry == 0 {
			break
		}
		if uint32(entry>>32) != tag {
			continue
		}
		memory := *s.published.Load()
		p = memory.partition(ref(entry))
		if stored, _ := memory.field(p.key); bytes.Equal(stored, key) {
			return p, true
		}
	}
	return nil, !x.partial.Load()
}

// addToIndex lets readers find a new partition. The caller holds the shard's lock.
func (s *shard) addToIndex(key row.Key, partition ref) {
	s.publishChunks()
	x := s.index.Load()
	if 2*s.partitions > len(x.slots) {
		x = x.doubled()
		s.index.Store(x)
	}
	x.put(uint64(tagOf(key))<<32 | uint64(partition))
}

// publishChunks lets readers reach all that has been allocated. The caller holds the shard's lock.
func (s *shard) publishChunks() {
	if len(*s.published.Load()) < len(s.chunks) {
		s.published.Store(new(s.chunks))
	}
}
