package storage

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/tracing"
)

// Read returns the merged entries that a query selects, tombstones included. Each
// partition is seen as of one moment. The iterator keeps q and must be closed.
func (s *Store) Read(ctx context.Context, q *row.Query) (row.Iterator, error) {
	t, err := s.table(q.Table)
	if err != nil {
		return nil, err
	}
	v := t.acquireView()
	if v == nil {
		return nil, s.gone()
	}
	r := readings.Get().(*reading)
	r.store, r.table, r.view, r.query = s, t, v, q
	r.trace = tracing.From(ctx)
	if q.Key != nil {
		r.sampled = t.counts.noteRead(r.openPartition(ctx))
	} else {
		if len(v.files) > 0 {
			inline.Leave(ctx)
		}
		t.counts.scans.Add(1)
		r.openRange(ctx)
		if r.trace != nil {
			r.trace.Add("Scanning this node's memtables (%d) and SSTables (%d)", len(v.buffers), len(v.files))
		}
	}
	r.Iterator = row.Merge(q.Reverse, r.sources...)
	return r, nil
}

// Empty reports whether a table exists and has neither a memtable nor a file.
func (s *Store) Empty(id row.TableID) bool {
	t, err := s.table(id)
	if err != nil {
		return false
	}
	v := t.view.Load()
	return v != nil && len(v.buffers) == 0 && len(v.files) == 0
}

var readings = sync.Pool{New: func() any { return new(reading) }}

// A reading is a read in progress. It keeps its view's files open.
type reading struct {
	row.Iterator
	store *Store
	table *table
	view  *view
	query *row.Query
	trace *tracing.Trace // usually nil

	sources []row.Iterator
	files   []*file
	entered []entered

	sampled    bool // whether this read's tombstones are counted
	tombstones int64
}

// An entered cursor is one that has been moved to its partition ahead of the scan.
type entered struct {
	row.Cursor
	key row.Key
}

func (e *entered) NextPartition() (key row.Key) {
	key, e.key = e.key, nil
	return key
}

// openPartition opens the sources of one partition, and returns how many files it read.
// It goes from new to old, and stops once what it has seen hides all that is older.
func (r *reading) openPartition(ctx context.Context) (filesRead int) {
	q := r.query
	for _, run := range r.view.runs {
		if f := run.candidate(q.Key); f != nil && f.meta.Intersects(q.Slices) {
			r.files = append(r.files, f)
		}
	}
	slices.SortFunc(r.files, func(a, b *file) int { return cmp.Compare(b.meta.MaxTimestamp, a.meta.MaxTimestamp) })
	r.entered = slices.Grow(r.entered, len(r.view.buffers)+len(r.files)) // the scans point into it

	h := horizon{overwritten: math.MinInt64}
	for _, b := range r.view.buffers {
		if c := b.Cursor(q.Key); c != nil {
			r.enter(c, &h, len(r.files) > 0)
		}
	}
	if r.trace != nil {
		r.trace.Add("On this node, %d of %d memtables have the partition, and the bounds of %d of %d SSTables include it",
			len(r.sources), len(r.view.buffers), len(r.files), len(r.view.files))
	}
	for i, f := range r.files {
		switch {
		case h.hides(f):
			r.traceFile(f, "skipped: newer writes hide all of it")
		case !f.MayContain(ctx, q.Key):
			r.traceFile(f, "skipped: its Bloom filter rules the key out")
		case r.enter(f.Cursor(ctx, q), &h, i+1 < len(r.files)):
			filesRead++
			r.traceFile(f, "read: its Bloom filter passes, and it has the partition")
		default:
			filesRead++
			r.table.counts.falsePositives.Add(1)
			r.traceFile(f, "read in vain: its Bloom filter passes, but it lacks the partition")
		}
	}
	return filesRead
}

func (r *reading) traceFile(f *file, outcome string) {
	if r.trace != nil {
		r.trace.Add("SSTable %s %s", f.name, outcome)
	}
}

// enter adds a cursor to the sources, and reports whether it has the partition.
func (r *reading) enter(c row.Cursor, h *horizon, filesFollow bool) (found bool) {
	key := c.NextPartition()
	if key == nil && c.Err() == nil {
		c.Close()
		return false
	}
	if key != nil && filesFollow {
		h.raise(c, r.table.schema.Load(), r.query)
	}
	r.entered = append(r.entered, entered{c, key})
	r.sources = append(r.sources, row.Scan(&r.entered[len(r.entered)-1], r.query))
	return true
}

// A horizon is the time before which nothing more can change a read's result.
type horizon struct {
	deletion    row.Deletion // of the partition
	overwritten int64        // every column of the one row wanted was written at or after this
}

// hides reports whether a file can be skipped. An overwritten row does not hide
// tombstones, which replicas compare.
func (h *horizon) hides(f *file) bool {
	return h.deletion.Covers(f.meta.MaxTimestamp) || f.meta.MaxTimestamp < h.overwritten && f.meta.Tombstones == 0
}

// raise takes in what a cursor has, and leaves it at the start of its partition.
func (h *horizon) raise(c row.Cursor, def *schema.Table, q *row.Query) {
	clustering, oneRow := onlyRow(def, q)
	if !oneRow && !c.HasHead() {
		return
	}
	if c.HasHead() {
		if e := c.Next(); e != nil && e.Kind() == row.PartitionEntry {
			d, _ := row.CutDeletion(e.Body)
			h.deletion = h.deletion.Merge(d)
		}
	}
	if oneRow {
		if clustering != nil {
			c.Seek(q.Slices[0].Start)
		}
		if e := c.Next(); e != nil && e.Kind() == row.RowEntry && bytes.Equal(e.Clustering[:len(e.Clustering)-1], clustering) {
			h.overwritten = max(h.overwritten, overwrittenAt(def, e.Body))
		}
	}
	c.Seek(nil)
}

// onlyRow reports whether a query can select at most one row, and one that a
// single write can replace. It returns the row's clustering without the terminator.
func onlyRow(def *schema.Table, q *row.Query) (clustering []byte, ok bool) {
	if len(def.Regular) == 0 || len(def.Static) > 0 || def.IsCounter() {
		return nil, false
	}
	if len(def.Clustering) == 0 {
		return nil, true
	}
	if len(q.Slices) != 1 {
		return nil, false
	}
	// If a row has exactly the components that both bounds share, no other row extends them.
	start, end := q.Slices[0].Start, q.Slices[0].End
	return start[:len(start)-1], len(start) > 1 && bytes.Equal(start[:len(start)-1], end[:len(end)-1])
}

// overwrittenAt returns the least timestamp in a row that has its marker and every
// column, none of them a collection of elements. Otherwise it returns math.MinInt64.
func overwrittenAt(def *schema.Table, body []byte) int64 {
	oldest, missing := int64(math.MaxInt64), 1+len(def.Regular)
	_, cells := row.DecodeBody(body)
	for c := (row.Cell{}); cells.Next(&c); {
		if column := def.ColumnByID(c.Column); c.Column == row.Marker || column != nil && column.Kind == schema.RegularColumn && !column.Type.MultiCell() {
			oldest, missing = min(oldest, c.Timestamp), missing-1
		}
	}
	if missing > 0 {
		return math.MinInt64
	}
	return oldest
}

func (r *reading) openRange(ctx context.Context) {
	q := r.query
	ctx = sstable.WithMemory(ctx, q.Memory)
	for _, b := range r.view.buffers {
		r.sources = append(r.sources, row.Scan(b.RangeCursor(q.Range), q))
	}
	for _, run := range r.view.runs {
		var parts []func() row.Cursor
		for _, f := range run.within(q.Range) {
			if f.meta.Intersects(q.Slices) {
				parts = append(parts, func() row.Cursor { return f.RangeCursor(ctx, q.Range) })
			}
		}
		if len(parts) > 0 {
			r.sources = append(r.sources, row.Scan(newChain(parts), q))
		}
	}
}

func (r *reading) Next() *row.Entry {
	e := r.Iterator.Next()
	if r.sampled && e != nil {
		r.tombstones += countTombstones(e, r.query.Now)
	}
	return e
}

func (r *reading) Close() {
	if r.sampled {
		r.table.counts.noteTombstones(r.tombstones)
	}
	r.Iterator.Close()
	r.store.releaseView(r.view)
	clear(r.sources)
	clear(r.files)
	clear(r.entered)
	*r = reading{sources: r.sources[:0], files: r.files[:0], entered: r.entered[:0]}
	readings.Put(r)
}
