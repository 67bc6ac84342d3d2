package storage

import (
	"bytes"
	"context"
	"math"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// checkpointFlushShare sets the size from which [Store.Checkpoint] flushes a table, as a share of
// the memory budget. To read a smaller table again is cheaper than to give it another file.
const checkpointFlushShare = 1024

// Checkpoint returns a position before which every write is visible. It first flushes the
// large ones among some tables, since [Store.OldestSince] is only as fine as the flushes.
func (s *Store) Checkpoint(ctx context.Context, ids []row.TableID) (at Position) {
	var large []row.TableID
	for _, id := range ids {
		if s.worthFlushing(id) {
			large = append(large, id)
		}
	}
	if len(large) > 0 {
		_ = s.Flush(ctx, large...) // if it fails, the next sweep only reads more
	}
	s.gate.Pause(func() { at = s.Tail() })
	return at
}

// currentView returns a table's view, whose files may be described but not read, or nil if the table is gone.
func (s *Store) currentView(id row.TableID) *view {
	t, err := s.table(id)
	if err != nil {
		return nil
	}
	return t.view.Load()
}

func (s *Store) worthFlushing(id row.TableID) bool {
	v := s.currentView(id)
	return v != nil && len(v.buffers) > 0 && sizeOf(v.buffers)+bytesOf(v.files) > s.cfg.Memory/checkpointFlushShare
}

// Newest returns a timestamp at or above that of everything which a table has in a range.
// It reports false if the table has nothing there.
func (s *Store) Newest(id row.TableID, keys row.KeyRange) (newest int64, found bool) {
	v := s.currentView(id)
	if v == nil {
		return math.MinInt64, false
	}
	if len(v.buffers) > 0 {
		return math.MaxInt64, true
	}
	newest = math.MinInt64
	for _, run := range v.runs {
		for _, f := range run.within(keys) {
			newest = max(newest, f.meta.MaxTimestamp)
			found = true
		}
	}
	return newest, found
}

// purgeBeforeIn returns purgeBefore for each partition of a table that repair has covered only in part, and otherwise nil.
func (s *Store) purgeBeforeIn(def *schema.Table) func(row.Key) int64 {
	if s.cfg.PurgeBeforeByToken == nil {
		return nil
	}
	repaired := s.cfg.PurgeBeforeByToken(def)
	if repaired == nil {
		return nil
	}
	graceOver := s.ExpiryTime() - def.Options.GCGraceSeconds
	return func(key row.Key) int64 { return min(graceOver, repaired(key.Token())) }
}

// A Sweep is a read of a range for background work. It adds no data block to the cache.
type Sweep struct {
	row.Iterator
	store *Store
	view  *view

	read, limit int64
	token       int64 // of the last partition
	rest        row.Key
}

// Sweep reads a range forwards, without the SSTables that are wholly older than the timestamp since.
// Once it has read limit bytes it ends before the next token. It keeps q and must be closed.
func (s *Store) Sweep(q *row.Query, since, limit int64) (*Sweep, error) {
	v, err := s.viewOf(q.Table)
	if err != nil {
		return nil, err
	}
	w := &Sweep{store: s, view: v, limit: limit}
	var sources []row.Iterator
	add := func(c row.Cursor) { sources = append(sources, metered{row.Scan(c, q), &w.read}) }
	for _, b := range v.buffers {
		add(b.RangeCursor(q.Range))
	}
	for _, run := range v.runs {
		var parts []func() row.Cursor
		for _, f := range run.within(q.Range) {
			if f.meta.MaxTimestamp >= since {
				parts = append(parts, func() row.Cursor { return f.Stream(q.Range) })
			}
		}
		if len(parts) > 0 {
			add(newChain(parts))
		}
	}
	w.Iterator = row.Merge(false, sources...)
	return w, nil
}

// NextPartition implements row.Iterator.
func (w *Sweep) NextPartition() row.Key {
	if w.rest != nil {
		return nil
	}
	spent := w.read > 0 && w.read >= w.limit
	key := w.Iterator.NextPartition()
	if key == nil {
		return nil
	}
	if spent && key.Token() != w.token {
		w.rest = bytes.Clone(key)
		return nil
	}
	w.token = key.Token()
	return key
}

// Rest returns the key before which the sweep has ended at its limit, or nil.
func (w *Sweep) Rest() row.Key { return w.rest }

// BytesRead returns the size of all that the sweep has taken from memtables and SSTables, uncompressed and unmerged.
func (w *Sweep) BytesRead() int64 { return w.read }

// Close implements row.Iterator.
func (w *Sweep) Close() {
	w.Iterator.Close()
	w.store.releaseView(w.view)
}

// A metered source adds up the bytes that it yields.
type metered struct {
	row.Iterator
	bytes *int64
}

func (m metered) NextPartition() row.Key {
	key := m.Iterator.NextPartition()
	*m.bytes += int64(len(key))
	return key
}

func (m metered) Next() *row.Entry {
	e := m.Iterator.Next()
	if e != nil {
		*m.bytes += int64(len(e.Clustering) + len(e.Path) + len(e.Body))
	}
	return e
}
