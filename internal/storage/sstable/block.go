package sstable

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/schema"
)

// block is a block that has been checked, decompressed and parsed. Its contents never change.
type block struct {
	used atomic.Bool // read since the cache last considered it
	last bool        // it is the file's last data block

	data []byte
	// tokens has the first eight bytes of each child's or fragment's key, side by side so that a
	// binary search touches few cache lines.
	tokens    []uint64
	fragments []fragment // of a data block
	entries   []uint32   // of a data block: where each entry starts
	// A data block knows its number in the file, so that a cursor can find its neighbours and
	// Salvage can tell what is missing.
	number int

	slots  []atomic.Pointer[block] // of an index block: its children that are cached
	layout *layout                 // of an index block

	residence
}

func (b *block) memory() int64 {
	size := int64(unsafe.Sizeof(*b)) + memoryOf(b.data) + memoryOf(b.tokens) +
		memoryOf(b.slots) + memoryOf(b.fragments) + memoryOf(b.entries)
	if l := b.layout; l != nil {
		size += int64(unsafe.Sizeof(*l)) + memoryOf(l.offsets) + memoryOf(l.lengths) + memoryOf(l.leaves) + memoryOf(l.tails)
	}
	return size
}

func memoryOf[T any](s []T) int64 { return int64(cap(s)) * int64(unsafe.Sizeof(*new(T))) }

// scratch is the memory that reading a block passes through.
type scratch struct {
	frame, contents []byte
	unpacker        unpacker
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) release() {
	if cap(s.frame)+cap(s.contents)+cap(s.unpacker.body) <= maxPooledBytes {
		scratches.Put(s)
	}
}

// load returns a block that is not a data block, through the cache.
func (r *frameReader) load(ctx context.Context, c child, k kind) (*block, error) {
	if b := c.cached(); b != nil {
		return b, nil
	}
	b, err := r.readBlock(ctx, c.handle(), k)
	if err == nil {
		r.cache.add(c, b)
	}
	return b, err
}

// readBlock reads a block that is not a data block.
func (r *frameReader) readBlock(ctx context.Context, h handle, k kind) (_ *block, err error) {
	s := scratches.Get().(*scratch)
	defer s.release()
	s.frame, err = r.read(ctx, s.frame, h)
	if err != nil {
		return nil, err
	}
	contents, err := r.decode(s, s.frame, h, k, nil)
	if err != nil {
		return nil, err
	}
	b := new(block)
	if !b.parse(contents, k) {
		return nil, r.corrupt(h.offset, errMalformed)
	}
	return b, nil
}

// parse fills a block that is not a data block, and reports whether its contents are well formed.
func (b *block) parse(contents []byte, k kind) (ok bool) {
	if k == indexBlock {
		return b.parseIndex(contents)
	}
	b.data = slices.Clone(contents)
	switch k {
	case filterBlock:
		ok = validFilter(contents)
	case dictionaryBlock:
		ok = len(contents) == dictionaryBytes
	case tableBlock:
		ok = json.Valid(contents)
	case metadataBlock:
		_, ok = parseDirectory(contents)
	case dataBlock, indexBlock:
	}
	return ok
}

// decode checks the frame that was read at h, and returns its block's contents, in its memory or
// that of s. The dictionary is called only for a block that needs it.
func (r *frameReader) decode(s *scratch, frame []byte, h handle, want kind, dictionary func() ([]byte, error)) (_ []byte, err error) {
	if len(frame) < frameOverhead {
		return nil, r.corrupt(h.offset, errMalformed)
	}
	if !sealed(h.offset, frame) {
		return nil, r.corrupt(h.offset, errChecksum)
	}
	head, ok := parseFrameHead(h.offset, frame)
	if !ok || head.kind != want || head.handle != h {
		return nil, r.corrupt(h.offset, errMalformed)
	}
	payload := frame[frameHeadBytes : len(frame)-checksumBytes]
	if head.codec == schema.Uncompressed {
		return payload, nil
	}
	var history []byte
	if head.codec == lz4WithDictionary && dictionary != nil {
		history, err = dictionary()
		if err != nil {
			return nil, err
		}
	}
	s.contents, err = r.cache.decompress(s.contents, payload, head.codec, history)
	if err != nil {
		return nil, r.corrupt(h.offset, err)
	}
	return s.contents, nil
}
