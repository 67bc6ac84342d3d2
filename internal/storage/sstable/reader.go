package sstable

import (
	"bytes"
	"context"
	"errors"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

// tailBytes is how much of a file's end Open reads. It usually has all the metadata.
const tailBytes = 2 << 10

// The children of a file's top.
const (
	dataRootChild = iota
	filterRootChild
	dictionaryChild
	topChildren
)

// Reader is an open SSTable.
type Reader struct {
	frames   frameReader
	metadata *Metadata
	// top is an index block that is in memory only. All that is cached of the file hangs from it.
	top          *block
	data, filter tree
	table        handle
}

// Open opens an SSTable. It reads a few kilobytes, whatever the file's size.
func Open(fs vfs.FS, path string, cache *Cache) (*Reader, error) {
	frames, err := openFrames(fs, path, cache)
	if err != nil {
		return nil, err
	}
	d, err := frames.readDirectory(context.Background())
	if err != nil {
		return nil, errors.Join(err, frames.file.Close())
	}
	r := &Reader{frames: frames, metadata: d.metadata, table: d.table, top: new(block)}
	r.top.resident = true
	r.top.newIndex(topChildren)
	for i, h := range [...]handle{dataRootChild: d.data.handle, filterRootChild: d.filter.handle, dictionaryChild: d.dictionary} {
		r.top.layout.offsets[i] = h.offset
		r.top.layout.lengths[i] = h.length
	}
	r.data = tree{frames: &r.frames, root: child{r.top, dataRootChild}, height: d.data.height}
	r.filter = tree{frames: &r.frames, root: child{r.top, filterRootChild}, height: d.filter.height}
	return r, nil
}

func (r *frameReader) readDirectory(ctx context.Context) (directory, error) {
	s := scratches.Get().(*scratch)
	defer s.release()
	w := window{buf: s.frame[:0]}
	defer func() { s.frame = w.buf }()
	version, err := r.readHeader(ctx, &w, tailBytes)
	if err != nil {
		return directory{}, err
	}
	tail := min(r.size, tailBytes)
	if _, err := w.get(ctx, r, handle{r.size - tail, uint32(tail)}, 0); err != nil {
		return directory{}, err
	}
	h, err := r.readFooter(ctx, &w)
	if err != nil {
		return directory{}, err
	}
	frame, err := w.get(ctx, r, h, 0)
	if err != nil {
		return directory{}, err
	}
	contents, err := r.decode(s, frame, h, metadataBlock, nil)
	if err != nil {
		return directory{}, err
	}
	d, ok := parseDirectory(slices.Clone(contents))
	if !ok {
		return directory{}, r.corrupt(h.offset, errMalformed)
	}
	d.metadata.Size = r.size
	d.metadata.NewFormat = version >= version2
	return d, nil
}

// Metadata returns the file's description, which must not be changed.
func (r *Reader) Metadata() *Metadata { return r.metadata }

// Table reads the definition that the table had when the file was written. It is nil if the
// writer was given none.
func (r *Reader) Table() (t *schema.Table, err error) {
	definition, err := r.frames.readBlock(context.Background(), r.table, tableBlock)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(definition.data, &t)
	return t, err
}

// MayContain reports whether the file may have a partition, judging by its key bounds and Bloom
// filter. A filter that cannot be read says yes, which costs time and nothing else.
func (r *Reader) MayContain(ctx context.Context, key row.Key) bool {
	if bytes.Compare(key, r.metadata.First) < 0 || bytes.Compare(key, r.metadata.Last) > 0 {
		return false
	}
	if r.filter.height == 0 {
		return true
	}
	leaf, _ := r.filter.find(ctx, key, nil)
	if !leaf.exists() {
		return true
	}
	b, err := r.frames.load(ctx, leaf, filterBlock)
	return err != nil || filterMayContain(b.data, key)
}

// Close closes the file, and takes its blocks out of the cache. Its cursors must be closed first.
func (r *Reader) Close() error {
	r.frames.cache.forget(r.top)
	return r.frames.file.Close()
}
