package memtable

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// A ref addresses memory in an arena: 16 bits of chunk and 16 of word. Zero is nil.
type ref uint32

const (
	wordBytes     = 4
	wordBits      = 16
	minChunkBytes = 256
	maxChunkBytes = wordBytes << wordBits
	// A value over this size gets a chunk to itself. An arena thus holds 2 GiB at least.
	largeValueBytes = 32 << 10
)

// chunks is an arena's memory. Chunks never move and the list only grows, so a
// reader may keep a copy of it and use that without the lock.
type chunks [][]byte

func (c chunks) from(r ref) []byte { return c[r>>wordBits][int(r&(1<<wordBits-1))*wordBytes:] }

func (c chunks) node(r ref) *node { return (*node)(unsafe.Pointer(&c.from(r)[0])) }

func (c chunks) partition(r ref) *partition { return (*partition)(unsafe.Pointer(&c.from(r)[0])) }

// field returns the length-prefixed bytes at r, and what follows them.
func (c chunks) field(r ref) (field, rest []byte) { return cutField(c.from(r)) }

func cutField(b []byte) (field, rest []byte) {
	if n := int(b[0]); n < 0x80 {
		return b[1 : 1+n : 1+n], b[1+n:]
	}
	n, prefix := binary.Uvarint(b)
	end := prefix + int(n)
	return b[prefix:end:end], b[end:]
}

func fieldSize(b []byte) int { return (bits.Len(uint(len(b))|1)+6)/7 + len(b) }

func putField(dst, b []byte) (rest []byte) {
	dst = dst[binary.PutUvarint(dst, uint64(len(b))):]
	return dst[copy(dst, b):]
}

// An arena hands out zeroed memory that holds no pointers and is freed all at once.
// Bodies are kept apart from the trees, so that a search stays within few pages.
type arena struct {
	chunks
	trees, bodies region
	size          int // bytes in all chunks
}

// A region is the chunks of one kind of value.
type region struct {
	next ref // refs of small values only rise, so this also dates them
	room int // bytes left at next
	size int // bytes in its chunks
}

// alloc returns room for a node, a key or a partition.
func (a *arena) alloc(size int) ref { return a.allocIn(&a.trees, size) }

func (a *arena) allocIn(in *region, size int) ref {
	size = (size + wordBytes - 1) &^ (wordBytes - 1)
	if size > largeValueBytes {
		return a.addChunk(size)
	}
	if size >= in.room {
		// Growing by an eighth keeps small tables small and bounds the unused end.
		in.room = min(max(in.size/8, minChunkBytes, 4*size), maxChunkBytes)
		in.size += in.room
		in.next = a.addChunk(in.room) + 1 // the first word is skipped, so that no ref is zero
		in.room -= wordBytes
	}
	r := in.next
	in.next += ref(size / wordBytes)
	in.room -= size
	return r
}

func (a *arena) addChunk(size int) ref {
	if len(a.chunks) == 1<<(32-wordBits) {
		panic("memtable: arena exceeds MaxBytes")
	}
	a.chunks = append(a.chunks, make([]byte, size))
	a.size += size
	return ref(len(a.chunks)-1) << wordBits
}
