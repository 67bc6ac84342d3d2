package storage

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/stripe"
)

// A view is the memtables and SSTables of a table at one moment. It never changes.
type view struct {
	buffers []*buffer // oldest first
	*version
	readers stripe.Holders // barred once the table has another view
	freed   atomic.Bool
}

func newView(buffers []*buffer, files *version) *view {
	v := &view{buffers: buffers, version: files}
	files.views.Add(1)
	return v
}

// A version is a set of SSTables, which it keeps open. Views share it, so a new memtable costs nothing for each file.
type version struct {
	files []*file
	runs  []run
	bytes int64
	views atomic.Int32
}

func newVersion(files []*file) *version {
	retainFiles(files)
	return &version{files: files, runs: arrange(files), bytes: bytesOf(files)}
}

// acquireView returns the table's current view, to be released, or nil if the table is gone.
func (t *table) acquireView() *view {
	for {
		v := t.view.Load()
		if v == nil {
			return nil
		}
		if v.readers.Join() {
			return v
		}
		t.store.freeIfUnused(v)
	}
}

// releaseView undoes acquireView.
func (s *Store) releaseView(v *view) {
	if v.readers.Leave() {
		s.freeIfUnused(v)
	}
}

// retireView is for a view that its table has no more.
func (s *Store) retireView(v *view) {
	v.readers.Bar()
	s.freeIfUnused(v)
}

func (s *Store) freeIfUnused(retired *view) {
	if !retired.readers.Empty() || retired.freed.Swap(true) {
		return
	}
	if retired.views.Add(-1) == 0 {
		s.releaseFiles(retired.files)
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

// stream returns sources that read the files' parts in ascending ranges, past the cache.
func stream(files []*file, ranges ...row.KeyRange) (sources []row.Iterator) {
	for _, r := range arrange(files) {
		var parts []func() row.Cursor
		for _, keys := range ranges {
			for _, f := range r.within(keys) {
				parts = append(parts, func() row.Cursor { return f.Stream(keys) })
			}
		}
		sources = append(sources, newChain(parts))
	}
	return sources
}
