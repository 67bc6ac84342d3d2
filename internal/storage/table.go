package storage

import (
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/memtable"
)

// A catalog is the tables of one schema epoch. It never changes.
type catalog struct {
	epoch  uint64
	tables map[row.TableID]*table
}

func (c *catalog) list() []*table { return slices.Collect(maps.Values(c.tables)) }

// A table is the data under one storage id. Until it is written to, it has no memtable and no file.
type table struct {
	id      row.TableID
	since   uint64 // an epoch at which the table existed
	schema  atomic.Pointer[schema.Table]
	view    atomic.Pointer[view]   // written under Store.mu; nil once the table is gone
	active  atomic.Pointer[buffer] // the memtable that takes writes, if there is one
	backlog atomic.Uint64          // the bits of compaction.Backlog
	dropped atomic.Bool
	counts  counts

	flushed Position // writes up to here are in SSTables; guarded by Store.commitMu

	// Guarded by Store.mu.
	listedIn *catalog // the latest one whose schema has the table
	jobs     int      // background compactions running
	reserved bool     // an operator's command has the table's files to itself
	retry    backoff
}

// A buffer is a memtable and its place in the log.
type buffer struct {
	*memtable.Memtable
	start Position // none of its writes is before this
}

func newTable(def *schema.Table, since uint64) *table {
	t := &table{id: def.Storage, since: since}
	t.schema.Store(def)
	t.view.Store(newView(nil, nil))
	return t
}

// SetTables creates, alters and drops tables, by storage id, so that the store has
// those of a schema epoch. It does no I/O. A table first seen at a later epoch is
// kept: after a crash the caller's schema may be older than the data.
func (s *Store) SetTables(epoch uint64, defs []*schema.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	next := &catalog{epoch, maps.Clone(s.catalog.Load().tables)}
	for _, def := range defs {
		t := next.tables[def.Storage]
		if t == nil {
			t = newTable(def, epoch)
			next.tables[t.id] = t
		} else if t.schema.Load() != def {
			t.schema.Store(def)
			t.updateBacklog()
			s.wakeCompactor.Wake()
		}
		t.listedIn = next
	}
	for id, t := range next.tables {
		if t.listedIn != next && t.since <= epoch {
			delete(next.tables, id)
			t.dropped.Store(true)
			s.dropped = append(s.dropped, t)
			s.wakeFlusher.Wake()
		}
	}
	s.catalog.Store(next)
}

// table looks a table up.
func (s *Store) table(id row.TableID) (*table, error) {
	if t := s.catalog.Load().tables[id]; t != nil {
		return t, nil
	}
	return nil, s.gone()
}

// gone returns the reason why a table is not there.
func (s *Store) gone() error {
	if s.ctx.Err() != nil {
		return ErrClosed
	}
	return ErrNoTable
}

// recoverTable returns the table that data on disk belongs to, or nil if it has been
// dropped. A table newer than the schema is kept untouched until the schema arrives.
func (s *Store) recoverTable(id row.TableID, epoch uint64) *table {
	c := s.catalog.Load()
	if c.tables[id] == nil && epoch > c.epoch {
		def := schema.NewTable(id, "unknown", id.String())
		def.Options.GCGraceSeconds = math.MaxInt32
		def.Options.Compaction.Disabled = true
		c.tables[id] = newTable(def, epoch) // the catalog is not shared before Open returns
	}
	return c.tables[id]
}

// retireDropped frees the memory and the files of dropped tables. The caller holds flushMu.
func (s *Store) retireDropped() error {
	s.mu.Lock()
	tables := slices.Clone(s.dropped)
	s.mu.Unlock()
	if len(tables) == 0 {
		return nil
	}
	s.gate.Pause(func() {}) // writes that found these tables have now ended
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if slices.ContainsFunc(tables, func(t *table) bool { return len(t.view.Load().files) > 0 }) {
		if err := s.writeManifest(s.describe(nil)); err != nil {
			return err
		}
	}
	var views []*view
	s.change(func() {
		s.dropped = slices.Delete(s.dropped, 0, len(tables))
		for _, t := range tables {
			views = append(views, t.view.Swap(nil))
		}
	})
	for _, v := range views {
		s.charge(-sizeOf(v.buffers))
		for _, f := range v.files {
			f.obsolete.Store(true)
		}
		s.releaseView(v)
	}
	s.change(func() {}) // writers may be waiting for the memory
	return nil
}

func sizeOf(buffers []*buffer) (bytes int64) {
	for _, b := range buffers {
		bytes += b.Size()
	}
	return bytes
}
