package sstable

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

// Options say how a file is written. Readers need none of them.
type Options struct {
	Codec schema.Codec
	// BlockSize is the size that data blocks aim for, before compression.
	BlockSize int
	// FalsePositiveChance is that of the Bloom filter. At 1 there is no filter.
	FalsePositiveChance float64
	// Now is recorded as Metadata.Created.
	Now int64
	// Table, if set, is stored so that tools can name columns and decode values without a node.
	Table *schema.Table
	// NewFormat writes version 2, which is smaller, and which releases before feature level 5 cannot read.
	NewFormat bool
}

// defaultBlockSize is a quarter of Cassandra's chunk, because a point read that misses the cache
// pays for a whole block.
const defaultBlockSize = 4 << 10

// OptionsFor returns the options that a table asks for.
func OptionsFor(t *schema.Table) Options {
	o := &t.Options
	return Options{
		Codec:               o.Compression.Codec,
		BlockSize:           cmp.Or(o.Compression.BlockBytes, defaultBlockSize),
		FalsePositiveChance: o.BloomFPChance,
		Table:               t,
	}
}

// Write writes a forward iterator's partitions to a new file and syncs it; syncing the directory
// is left to the caller. With nothing to write it returns nil, and like a failure that leaves no file.
func Write(fs vfs.FS, path string, it row.Iterator, o Options) (*Metadata, error) {
	w, err := newWriter(fs, path, o)
	if err != nil {
		return nil, err
	}
	for w.out.err == nil {
		key := it.NextPartition()
		if key == nil {
			break
		}
		w.startPartition(key)
		for e := it.Next(); e != nil && w.out.err == nil; e = it.Next() {
			w.add(e)
		}
		w.endPartition()
	}
	return w.finish(it.Err())
}

// writer builds a file. Its first error sticks in out.err.
type writer struct {
	Options
	out        frameWriter
	compressor compressor
	stats      collector

	sample     []byte // what will be the dictionary
	dictionary handle
	matcher    *matcher // nil until the dictionary is written

	block       packer
	dataIndex   treeBuilder
	filter      *filterBuilder // nil if there is none
	filterIndex treeBuilder

	fragment      fragmentHead
	fragmentBytes int
	open          row.Deletion // the range tombstone in force after the last entry
	last          row.Entry    // the position of the last entry added, in any partition
}

func newWriter(fs vfs.FS, path string, o Options) (*writer, error) {
	c, err := newCompressor(o.Codec)
	if err != nil {
		return nil, err
	}
	w := &writer{Options: o, out: frameWriter{fs: fs, path: path}, compressor: c, stats: newCollector(o.Now)}
	w.dataIndex = treeBuilder{out: &w.out, compressor: c}
	w.filterIndex = w.dataIndex
	if o.FalsePositiveChance < 1 {
		w.filter = newFilterBuilder(o.FalsePositiveChance)
	}
	w.stats.NewFormat = o.NewFormat
	if o.NewFormat {
		w.out.header(version2)
	} else {
		w.out.header(version1)
	}
	return w, nil
}

var errOrder = errors.New("entries are out of order")

func (w *writer) startPartition(key row.Key) {
	if w.stats.Partitions > 0 && bytes.Compare(key, w.stats.Last) <= 0 {
		w.out.fail(errOrder)
	}
	w.fragment, w.open = fragmentHead{key: append(w.fragment.key[:0], key...)}, row.Deletion{}
}

func (w *writer) add(e *row.Entry) {
	first := w.fragment.entries == 0
	if !first && row.Compare(&w.last, e, false) >= 0 {
		w.out.fail(errOrder)
	}
	size := entrySize(e)
	if w.mustCut(size) {
		w.cut(false)
	}
	if w.fragment.entries == 0 {
		w.block.startFragment(w.fragment.key)
	}
	w.block.add(e)
	w.fragment.entries++
	w.fragmentBytes += size
	w.stats.addEntry(e, size, first || !bytes.Equal(e.Clustering, w.last.Clustering))
	w.last.CopyFrom(&row.Entry{Clustering: e.Clustering, Path: e.Path})
	if row.IsHead(e.Clustering) {
		w.fragment.flags |= hasHead
	} else if e.Kind() == row.BoundaryEntry {
		w.fragment.flags |= hasBoundaries
		w.open = row.DecodeBoundary(e.Body).After
	}
}

// mustCut reports whether the block should end before an entry of this size. A block may grow by
// a quarter so that a small partition stays whole, and is read in one go.
func (w *writer) mustCut(size int) bool {
	limit := w.BlockSize
	if w.fragment.entries > 0 && w.fragmentBytes < limit/4 {
		limit += limit / 4
	}
	return w.block.size > 0 && w.block.size+len(w.fragment.key)+size+blockSlack > limit
}

// blockSlack allows for a fragment's counts, so that a block usually fits the memory allocator's
// size class of the same size.
const blockSlack = 8

// cut ends the block, and with it the fragment.
func (w *writer) cut(last bool) {
	key, clustering := w.blockEnd(last)
	if w.fragment.entries > 0 {
		w.fragment.flags |= continues
		w.endFragment()
		w.fragment.flags, w.fragment.open = w.fragment.flags&hasHead|continued, w.open
	}
	w.stats.RawSize += int64(w.block.size)
	contents := w.block.finish(last)
	w.dataIndex.addLeaf(w.out.block(dataBlock, w.compressorFor(contents), contents), key, clustering)
}

// blockEnd returns what the index is to have for the block that is being cut.
func (w *writer) blockEnd(last bool) (key, clustering []byte) {
	if w.fragment.entries > 0 {
		return w.fragment.key, w.last.Clustering
	}
	if w.NewFormat && !last {
		if short := separator(w.stats.Last, w.fragment.key); short != nil {
			return short, nil
		}
	}
	return w.stats.Last, w.last.Clustering
}

// compressorFor returns the compressor of the next data block. It writes the dictionary ahead of
// the first that is to use it.
func (w *writer) compressorFor(contents []byte) compressor {
	if !w.NewFormat || w.Codec != schema.LZ4 {
		return w.compressor
	}
	ready := len(w.sample) == dictionaryBytes && w.stats.RawSize > dictionaryAfterBytes
	w.sample = extendDictionary(w.sample, contents)
	if !ready || len(contents) > maxMatchedBytes {
		return w.compressor
	}
	if w.matcher == nil {
		w.dictionary = w.out.block(dictionaryBlock, w.compressor, w.sample)
		w.matcher = newMatcher(w.sample)
	}
	return compressor{codec: lz4WithDictionary, matcher: w.matcher}
}

func (w *writer) endFragment() {
	w.block.endFragment(&w.fragment)
	w.fragment.entries, w.fragmentBytes = 0, 0
}

func (w *writer) endPartition() {
	if w.fragment.entries == 0 {
		return
	}
	w.endFragment()
	w.stats.endPartition(w.fragment.key)
	if w.filter != nil {
		if w.filter.add(w.fragment.key); len(w.filter.hashes) == filterKeys {
			w.writeFilter()
		}
	}
}

func (w *writer) writeFilter() {
	filter := w.filter.finish()
	w.stats.FilterSize += int64(len(filter))
	w.filterIndex.addLeaf(w.out.block(filterBlock, compressor{}, filter), w.stats.Last, nil)
}

func (w *writer) writeTable() handle {
	definition, err := json.Marshal(w.Table)
	w.out.fail(err)
	return w.out.block(tableBlock, w.compressor, definition)
}

// finish completes the file, or removes it if the source or the writer has failed.
func (w *writer) finish(sourceErr error) (*Metadata, error) {
	if sourceErr != nil || w.stats.Partitions == 0 && w.out.err == nil {
		w.out.discard()
		return nil, sourceErr
	}
	w.cut(true)
	if w.filter != nil && len(w.filter.hashes) > 0 {
		w.writeFilter()
	}
	d := directory{w.stats.finish(), w.dataIndex.finish(), w.filterIndex.finish(), w.writeTable(), w.dictionary}
	w.out.footer(w.out.block(metadataBlock, w.compressor, d.encode()))
	if err := w.out.commit(); err != nil {
		return nil, fmt.Errorf("writing SSTable %s: %w", w.out.path, err)
	}
	d.metadata.Size = w.out.size()
	return d.metadata, nil
}
