package sstable

import (
	"bytes"
	"context"
	"errors"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

// Reader is an open SSTable.
type Reader struct {
	frames       frameReader
	metadata     *Metadata
	data, filter tree
	table        handle
}

// Open opens an SSTable. It reads a few kilobytes, whatever the file's size.
func Open(fs vfs.FS, path string, cache *Cache) (*Reader, error) {
	frames, err := openFrames(fs, path, cache)
	if err != nil {
		return nil, err
	}
	r := &Reader{frames: frames}
	if err := r.readDirectory(context.Background()); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Reader) readDirectory(ctx context.Context) error {
	if err := r.frames.checkHeader(ctx); err != nil {
		return err
	}
	h, err := r.frames.readFooter(ctx)
	if err != nil {
		return err
	}
	data, err := r.frames.block(ctx, new(scratch), h, metadataBlock)
	if err != nil {
		return err
	}
	d, ok := parseDirectory(data)
	if !ok {
		return r.frames.corrupt(h.offset, errMalformed)
	}
	r.metadata, r.table, d.metadata.Size = d.metadata, d.table, r.frames.size
	if r.data, err = r.readTree(ctx, d.data); err != nil || d.filter.height == 0 {
		return err
	}
	r.filter, err = r.readTree(ctx, d.filter)
	return err
}

func (r *Reader) readTree(ctx context.Context, root treeRoot) (tree, error) {
	t := tree{root: new(block), height: root.height}
	return t, r.frames.parse(ctx, t.root, root.handle, indexBlock)
}

// Metadata returns the file's description, which must not be changed.
func (r *Reader) Metadata() *Metadata { return r.metadata }

// Table reads the definition that the table had when the file was written. It is nil if the
// writer was given none.
func (r *Reader) Table() (t *schema.Table, err error) {
	definition, err := r.frames.block(context.Background(), new(scratch), r.table, tableBlock)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(definition, &t)
	return t, err
}

// MayContain reports whether the file may have a partition, judging by its key bounds and Bloom
// filter. A filter that cannot be read says yes, which costs time and nothing else.
func (r *Reader) MayContain(ctx context.Context, key row.Key) bool {
	if bytes.Compare(key, r.metadata.First) < 0 || bytes.Compare(key, r.metadata.Last) > 0 {
		return false
	}
	if r.filter.root == nil {
		return true
	}
	leaf, _ := r.filter.find(ctx, &r.frames, key, nil)
	if leaf == nil {
		return true
	}
	b, err := r.frames.load(ctx, leaf, filterBlock)
	return err != nil || filterMayContain(b.data, key)
}

// Close closes the file. Its cursors must be closed first.
func (r *Reader) Close() error { return r.frames.file.Close() }
