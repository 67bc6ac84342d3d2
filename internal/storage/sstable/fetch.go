package sstable

import (
	"context"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// A fetcher that goes from block to block reads this much at its second miss, and then four
	// times as much each time, up to maxWindowBytes.
	minWindowBytes = 16 << 10
	windowGrowth   = 4
	// maxGathered is the most blocks that a query may span, and have them all read at its first miss.
	maxGathered = 4
)

// A fetcher gets one cursor's data blocks, from the cache or the file.
type fetcher struct {
	ctx    context.Context //nolint:containedctx // lives for one read
	reader *Reader
	index  tree
	keys   row.KeyRange
	only   selection // of a read of one partition
	fills  int       // how many more data blocks it may add to the cache
	// fromDisk passes over cached data blocks, which would hide damage to the file.
	fromDisk bool

	latest     child  // the leaf that was last fetched
	private    *block // holds the blocks that are not cached, one at a time
	held       child  // which one
	dictionary []byte
	charges    charges

	window     window
	missed     child // the leaf that was last taken from the window
	aheadBytes int64 // how much the window may take at its next fill
}

// find is tree.find.
func (f *fetcher) find(key row.Key, clustering []byte) (child, error) {
	// Between two of its children, the index block in hand is as good as the root.
	if b := f.latest.parent; b != nil {
		if i := b.findChild(key, clustering); i > 0 && i < len(b.slots) {
			return child{b, i}, nil
		}
	}
	return f.index.find(f.ctx, key, clustering)
}

// leaf is tree.leaf, once a block has been fetched.
func (f *fetcher) leaf(number int) (child, error) {
	near := f.latest
	near.i += number - near.lastLeaf()
	if near.i >= 0 && near.i < len(near.parent.slots) {
		return near, nil
	}
	return f.index.leaf(f.ctx, number)
}

// fetch returns a leaf's block, which is valid until the next call. One that is not in the cache has
// only the selection.
func (f *fetcher) fetch(leaf child) (*block, error) {
	f.latest = leaf
	if b := leaf.cached(); b != nil && !f.fromDisk {
		return b, nil
	}
	if leaf == f.held {
		return f.private, nil
	}
	cache := f.reader.frames.cache
	if f.fills > 0 && cache.admits() {
		f.fills--
		f.index.streaming = f.fills == 0
		b := new(block)
		if err := f.unpack(b, leaf, selection{}); err != nil {
			return nil, err
		}
		cache.add(leaf, b)
		return b, nil
	}
	if f.private == nil {
		f.private = new(block)
	}
	f.held = child{}
	if err := f.unpack(f.private, leaf, f.only); err != nil {
		return nil, err
	}
	f.held = leaf
	return f.private, nil
}

func (f *fetcher) unpack(b *block, leaf child, only selection) error {
	frames, h := &f.reader.frames, leaf.handle()
	if !f.window.holds(h) {
		stretch := f.stretch(leaf)
		if err := f.charges.coverWindow(stretch); err != nil {
			return err
		}
		if err := f.window.fill(f.ctx, frames, stretch); err != nil {
			return err
		}
	}
	f.missed = leaf
	if !f.window.holds(h) {
		return frames.corrupt(h.offset, errMalformed) // the index lists its children out of order
	}
	if err := f.charges.coverBlock(f.window.bytes(h), h.offset); err != nil {
		return err
	}
	defer f.dropScratch()
	s := scratches.Get().(*scratch)
	defer s.release()
	contents, err := frames.decode(s, f.window.bytes(h), h, dataBlock, f.loadDictionary)
	if err == nil && !s.unpacker.unpack(b, contents, only) {
		return frames.corrupt(h.offset, errMalformed)
	}
	return err
}

// dropScratch lets go of what a large block has passed through.
func (f *fetcher) dropScratch() {
	f.charges.scratch.Release()
	if cap(f.window.buf) > 2*maxWindowBytes {
		f.window = window{}
		f.charges.window.Release()
	}
}

func (f *fetcher) loadDictionary() ([]byte, error) {
	if f.dictionary == nil {
		b, err := f.reader.frames.load(f.ctx, child{f.reader.top, dictionaryChild}, dictionaryBlock)
		if err != nil {
			return nil, err
		}
		f.dictionary = b.data
	}
	return f.dictionary, nil
}

// stretch returns what to read for a leaf: that block, and as many of its siblings as look wanted.
func (f *fetcher) stretch(leaf child) handle {
	first, last := f.wanted(leaf)
	step := 0
	if f.missed.exists() {
		step = leaf.lastLeaf() - f.missed.lastLeaf()
	}
	f.aheadBytes = min(max(f.aheadBytes*windowGrowth, minWindowBytes), maxWindowBytes)
	switch step {
	case 1:
		h := span(leaf, last, f.aheadBytes)
		if f.aheadBytes == maxWindowBytes {
			f.window.prefetch(&f.reader.frames, h.end(), f.horizon(child{leaf.parent, last}))
		}
		return h
	case -1:
		return span(leaf, first, f.aheadBytes)
	}
	f.aheadBytes = 0
	if f.only.key == nil || last-first >= maxGathered {
		return leaf.handle()
	}
	if leaf.i == last {
		return span(leaf, first, maxWindowBytes)
	}
	return span(leaf, last, maxWindowBytes)
}

// wanted returns the first and the last of a leaf's siblings that the cursor may come to.
func (f *fetcher) wanted(leaf child) (first, last int) {
	b := leaf.parent
	first, last = 0, len(b.slots)-1
	switch {
	case f.only.key != nil:
		first = b.findChild(f.only.key, f.only.from)
		last = min(last, b.findChild(f.only.key, f.only.end()))
	case len(f.keys.End) > 0:
		last = min(last, b.findChild(f.keys.End, nil))
	}
	if leaf.i < first || leaf.i > last {
		return leaf.i, leaf.i
	}
	return first, last
}

// horizon returns the offset from which nothing is wanted, given the last wanted child of an index block.
func (f *fetcher) horizon(last child) int64 {
	if last.i == len(last.parent.slots)-1 {
		return f.reader.frames.size
	}
	return last.handle().end()
}

// span covers a leaf, and its siblings on one side up to number to, as far as fits in limit bytes.
func span(leaf child, to int, limit int64) handle {
	h := leaf.handle()
	for leaf.i != to {
		if leaf.i < to {
			leaf.i++
		} else {
			leaf.i--
		}
		next := leaf.handle()
		start, end := min(h.offset, next.offset), max(h.end(), next.end())
		if end-start > limit {
			break
		}
		h = handle{start, uint32(end - start)}
	}
	return h
}

// reset lets go of all but the memory that the next cursor can use.
func (f *fetcher) reset() {
	private, buf := f.private, f.window.buf
	f.charges.release()
	*f = fetcher{}
	if private != nil && private.memory() <= maxPooledBytes {
		f.private = private
	}
	if cap(buf) <= maxPooledBytes {
		f.window.buf = buf[:0]
	}
}
