package sstable

import (
	"bytes"
	"encoding/binary"
	"slices"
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

// fragmentHead is what precedes a fragment's entries.
type fragmentHead struct {
	key     row.Key
	flags   uint8
	entries int
	open    row.Deletion
}

func (f *fragmentHead) append(dst []byte) []byte {
	flags := f.flags
	if f.open.Exists() {
		flags |= startsDeleted
	}
	dst = binary.AppendUvarint(codec.AppendBytes(dst, f.key), uint64(f.entries)<<flagBits|uint64(flags))
	if f.open.Exists() {
		dst = row.AppendDeletion(dst, f.open)
	}
	return dst
}

func (f *fragmentHead) read(r *codec.Reader) {
	f.key = r.Bytes()
	n := r.Uvarint()
	f.entries, f.flags, f.open = int(n>>flagBits), uint8(n&(1<<flagBits-1)), row.Deletion{}
	if f.flags&startsDeleted != 0 {
		f.open = row.Deletion{DeletedAt: int64(r.Uvarint()), Timestamp: int64(r.Uint64())}
	}
}

// parseData notes where fragments and entries start. Files do not store that, because it is
// cheaper to find again than to read, and with it both seeking and stepping back are cheap.
func (b *block) parseData() bool {
	r := codec.NewReader(b.data)
	r.Uvarint() // the block's place
	fragments, entries := r.Count(), r.Count()
	b.tokens = slices.Grow(b.tokens[:0], fragments)
	b.fragments = slices.Grow(b.fragments[:0], fragments)
	b.entries = slices.Grow(b.entries[:0], entries)
	var f fragmentHead
	for range fragments {
		b.fragments = append(b.fragments, fragment{uint32(len(b.data) - r.Len()), uint32(len(b.entries))})
		if f.read(r); f.entries == 0 || f.entries > entries-len(b.entries) {
			return false
		}
		b.tokens = append(b.tokens, tokenOf(f.key))
		start := len(b.data) - r.Len()
		at := start
		for range f.entries {
			b.entries = append(b.entries, uint32(at))
			at = skipField(b.data, skipField(b.data, skipField(b.data, at)))
		}
		r.Fixed(at - start)
	}
	return fragments > 0 && r.Err() == nil && r.Len() == 0
}

// place returns a data block's number in the file, and whether it is the last. By these, Salvage
// knows what is missing without an index.
func (b *block) place() (number int, last bool) {
	n, _ := binary.Uvarint(b.data)
	return int(n >> 1), n&1 != 0
}

// skipField returns the end of the length-prefixed field at an offset, which for a malformed one
// is past the end of the data.
func skipField(data []byte, at int) int {
	if at >= len(data) {
		return len(data) + 1
	}
	if data[at] < 0x80 {
		return at + 1 + int(data[at])
	}
	length, n := binary.Uvarint(data[at:])
	if n <= 0 || length > uint64(len(data)) {
		return len(data) + 1
	}
	return at + n + int(length)
}

// field returns the length-prefixed field at an offset of a parsed block.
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
	f.read(codec.NewReader(b.data[b.fragments[fragment].offset:]))
}

// findFragment returns the first fragment whose key is not less than key.
func (b *block) findFragment(key row.Key) int {
	return search(b.tokens, tokenOf(key), func(i int) bool { return bytes.Compare(b.key(i), key) >= 0 })
}

// findEntry returns the first entry in [from, to) whose clustering is not less than the given one.
func (b *block) findEntry(from, to int, clustering []byte) int {
	return from + sort.Search(to-from, func(i int) bool { return bytes.Compare(b.clustering(from+i), clustering) >= 0 })
}

// dataBuilder is a data block in the making.
type dataBuilder struct {
	number, fragments, entries int
	data, buf                  []byte
}

func (d *dataBuilder) add(f *fragmentHead, entries []byte) {
	d.data = append(f.append(d.data), entries...)
	d.fragments++
	d.entries += f.entries
}

// finish returns the block, valid until the next call, and starts another.
func (d *dataBuilder) finish(last bool) []byte {
	place := uint64(d.number) << 1
	if d.number++; last {
		place |= 1
	}
	d.buf = binary.AppendUvarint(d.buf[:0], place)
	d.buf = binary.AppendUvarint(binary.AppendUvarint(d.buf, uint64(d.fragments)), uint64(d.entries))
	d.buf = append(d.buf, d.data...)
	d.fragments, d.entries, d.data = 0, 0, d.data[:0]
	return d.buf
}
