package sstable

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"sort"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// The flags of a fragment.
const (
	hasHead       = 1 << iota // the partition has a tombstone or static entries
	continued                 // the partition began in an earlier block
	continues                 // the partition goes on in the next block
	hasBoundaries             // some of the fragment's entries are range-tombstone boundaries
	startsDeleted             // a range tombstone is in force before the first entry

	flagBits = iota
)

// fragment is the part of one partition that lies in one data block. It has at least one entry,
// and all that a reader needs to start there.
type fragment struct {
	offset uint32 // in the block's data
	first  uint32 // the number of its first entry in the block
}

// fragmentHead is what precedes a fragment's entries in an unpacked block.
type fragmentHead struct {
	key     row.Key
	flags   uint8
	entries int
	open    row.Deletion
}

// appendCounts appends all but the key.
func (f *fragmentHead) appendCounts(dst []byte) []byte {
	flags := f.flags
	if f.open.Exists() {
		flags |= startsDeleted
	}
	dst = binary.AppendUvarint(dst, uint64(f.entries)<<flagBits|uint64(flags))
	if f.open.Exists() {
		dst = row.AppendDeletion(dst, f.open)
	}
	return dst
}

func (f *fragmentHead) readCounts(r *codec.Reader) {
	n := r.Uvarint()
	f.entries, f.flags, f.open = int(n>>flagBits), uint8(n&(1<<flagBits-1)), row.Deletion{}
	if f.flags&startsDeleted != 0 {
		f.open = row.Deletion{DeletedAt: int64(r.Uvarint()), Timestamp: int64(r.Uint64())}
	}
}

// field returns the length-prefixed field at an offset of an unpacked block.
func (b *block) field(at uint32) []byte {
	length, n := binary.Uvarint(b.data[at:])
	return b.data[int(at)+n:][:length]
}

func (b *block) key(fragment int) row.Key    { return b.field(b.fragments[fragment].offset) }
func (b *block) clustering(entry int) []byte { return b.field(b.entries[entry]) }

func (b *block) decode(entry int, e *row.Entry) *row.Entry {
	e.Decode(b.data[b.entries[entry]:])
	return e
}

func (b *block) head(fragment int, f *fragmentHead) {
	r := codec.NewReader(b.data[b.fragments[fragment].offset:])
	f.key = r.Bytes()
	f.readCounts(r)
}

// maxPrefetched is how many entries cost less to touch than a search of them saves.
const maxPrefetched = 32

// prefetch touches the entries of a block that has few. The processor fetches them side by side,
// where a binary search would wait for memory at each step.
func (b *block) prefetch() {
	var touched byte
	if len(b.entries) <= maxPrefetched {
		for _, at := range b.entries {
			touched |= b.data[at]
		}
	}
	runtime.KeepAlive(touched)
}

// findFragment returns the first fragment whose key is not less than key.
func (b *block) findFragment(key row.Key) int {
	return search(b.tokens, tokenOf(key), func(i int) bool { return bytes.Compare(b.key(i), key) >= 0 })
}

// findEntry returns the first entry in [from, to) whose clustering is not less than the given one.
func (b *block) findEntry(from, to int, clustering []byte) int {
	return from + sort.Search(to-from, func(i int) bool { return bytes.Compare(b.clustering(from+i), clustering) >= 0 })
}
