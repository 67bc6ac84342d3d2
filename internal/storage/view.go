package storage

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// A file is an open SSTable. It is closed when the last view or job lets go of
// it, and deleted then if the manifest no longer names it.
type file struct {
	reader
	meta     *sstable.Metadata
	id       uint64
	name     string
	refs     atomic.Int32
	obsolete atomic.Bool

	// Guarded by Store.mu; level is written with the commit turn too.
	level   int
	busy    bool // an input of a running compaction
	damaged bool // compaction could not read it, and leaves it alone until it is scrubbed
}

func (s *Store) openFile(id uint64, name string) (*file, error) {
	r, err := sstable.Open(s.cfg.FS, s.path(tablesDir, name), s.cache)
	if err != nil {
		return nil, err
	}
	return newFile(r, id, name), nil
}

func newFile(r reader, id uint64, name string) *file {
	f := &file{reader: r, meta: r.Metadata(), id: id, name: name}
	f.refs.Store(1)
	return f
}

func retainFiles(files []*file) {
	for _, f := range files {
		f.refs.Add(1)
	}
}

func (s *Store) releaseFiles(files []*file) {
	for _, f := range files {
		if f.refs.Add(-1) > 0 {
			continue
		}
		_ = f.Close() // it was only read
		if f.obsolete.Load() {
			// Deleting a large file takes long, and the last to let go may be a client's read.
			s.mu.Lock()
			s.trash = append(s.trash, f.name)
			s.mu.Unlock()
			s.wakeCompactor.Wake()
		}
	}
}

// discardFiles releases new files that no manifest has named.
func (s *Store) discardFiles(files []*file) {
	for _, f := range files {
		f.obsolete.Store(true)
	}
	s.releaseFiles(files)
	s.emptyTrash()
}

func (s *Store) emptyTrash() {
	s.mu.Lock()
	names := s.trash
	s.trash = nil
	s.mu.Unlock()
	for _, name := range names {
		if err := s.cfg.FS.Remove(s.path(tablesDir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.cfg.Logger.Warn("could not delete an obsolete SSTable; the next start will", "error", err)
		}
	}
}

// A view is the memtables and SSTables of a table at one moment. It never changes.
type view struct {
	buffers []*buffer // oldest first
	files   []*file
	runs    []run
	refs    atomic.Int64
}

func newView(buffers []*buffer, files []*file) *view {
	v := &view{buffers: buffers, files: files, runs: arrange(files)}
	v.refs.Store(1)
	retainFiles(files)
	return v
}

// acquireView returns the table's current view, to be released, or nil if the table is gone.
func (t *table) acquireView() *view {
	for {
		v := t.view.Load()
		if v == nil {
			return nil
		}
		if refs := v.refs.Load(); refs > 0 && v.refs.CompareAndSwap(refs, refs+1) {
			return v
		}
	}
}

func (s *Store) releaseView(v *view) {
	if v.refs.Add(-1) == 0 {
		s.releaseFiles(v.files)
	}
}

// A run is files whose keys do not overlap, in order. A read needs one file of it at a time.
type run []*file

// arrange deals files into as few runs as can be, whatever strategy made them.
func arrange(files []*file) []run {
	var runs []run
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b *file) int {
		return cmp.Or(bytes.Compare(a.meta.First, b.meta.First), cmp.Compare(a.id, b.id))
	}) {
		i := slices.IndexFunc(runs, func(r run) bool { return bytes.Compare(r[len(r)-1].meta.Last, f.meta.First) < 0 })
		if i < 0 {
			i = len(runs)
			runs = append(runs, nil)
		}
		runs[i] = append(runs[i], f)
	}
	return runs
}

// from returns the files that have keys from key on.
func (r run) from(key row.Key) run {
	return r[sort.Search(len(r), func(i int) bool { return bytes.Compare(r[i].meta.Last, key) >= 0 }):]
}

// candidate returns the one file that can hold key, or nil.
func (r run) candidate(key row.Key) *file {
	r = r.from(key)
	if len(r) > 0 && bytes.Compare(r[0].meta.First, key) <= 0 {
		return r[0]
	}
	return nil
}

// within returns the files that overlap a range.
func (r run) within(keys row.KeyRange) run {
	r = r.from(keys.Start)
	return r[:sort.Search(len(r), func(i int) bool { return !keys.Reaches(r[i].meta.First) })]
}

// A chain reads cursors over ascending ranges one after another, and has one open at a time.
type chain struct {
	row.Cursor
	rest []func() row.Cursor
}

func newChain(parts []func() row.Cursor) *chain { return &chain{row.Partitions(nil), parts} }

func (c *chain) NextPartition() row.Key {
	for {
		if key := c.Cursor.NextPartition(); key != nil || c.Err() != nil || len(c.rest) == 0 {
			return key
		}
		c.Cursor.Close()
		c.Cursor = c.rest[0]()
		c.rest = c.rest[1:]
	}
}
