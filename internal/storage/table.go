package storage

import (
	"container/list"
	"math"
	"slices"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/persistent"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/memtable"
	"github.com/anillodb/anillo/internal/wait"
)

// A catalog is the tables of one schema epoch. It never changes.
type catalog struct {
	epoch  uint64
	tables persistent.Map[row.TableID, *table]
}

func (c *catalog) list() []*table { return slices.Collect(c.tables.Values()) }

// A table is the data under one storage id. Until it is written to, it has no memtable and no file.
type table struct {
	store   *Store
	id      row.TableID
	since   uint64 // an epoch at which the table existed
	schema  atomic.Pointer[schema.Table]
	view    atomic.Pointer[view]   // written under Store.mu; nil once the table is gone
	active  atomic.Pointer[buffer] // the memtable that takes writes, if there is one
	backlog atomic.Uint64          // the bits of compaction.Backlog
	dropped atomic.Bool
	counts  counts

	maintaining wait.Mutex // held by an operator's command

	// Written under both Store.commitMu and Store.mu.
	flushed  Position // writes up to here are in SSTables
	arrivals arrivals // of what is in SSTables

	// Guarded by Store.mu.
	jobs         int  // background compactions running
	queued       bool // in the compactor's queue
	waiting      bool // time or free space may give it a job
	paused       bool // an operator's command waits for its jobs to end
	retry        backoff
	lastFlush    int64 // in seconds; an adoption counts too
	reclaimAfter int64 // it is not merged for space until it has flushed so many bytes
}

// A buffer is a memtable and its place in the log.
type buffer struct {
	*memtable.Memtable
	table *table
	start Position      // none of its writes is before this
	place *list.Element // in Store.buffers
}

// addBuffer starts a memtable, and returns the view that the table had before. The caller holds mu.
func (s *Store) addBuffer(t *table) (b *buffer, old *view) {
	b = &buffer{Memtable: memtable.New(&s.shards), table: t, start: s.Tail()}
	b.place = s.buffers.PushBack(b)
	old = t.view.Load()
	t.view.Store(newView(append(slices.Clip(old.buffers), b), old.version))
	t.active.Store(b)
	return b, old
}

// hasRoom reports whether b is a memtable that may take more writes.
func (b *buffer) hasRoom() bool { return b != nil && b.Size() < memtable.MaxBytes }

// forgetBuffers frees memtables that no table has any more. The caller holds mu.
func (s *Store) forgetBuffers(buffers []*buffer) {
	for _, b := range buffers {
		s.buffers.Remove(b.place)
	}
	s.charge(-sizeOf(buffers))
}

// eachBuffer yields every memtable, by its start in the log. The caller holds mu.
func (s *Store) eachBuffer(yield func(*buffer) bool) {
	for place := s.buffers.Front(); place != nil && yield(place.Value.(*buffer)); {
		place = place.Next()
	}
}

func (s *Store) newTable(def *schema.Table, since uint64) *table {
	t := &table{store: s, id: def.Storage, since: since}
	t.schema.Store(def)
	t.view.Store(newView(nil, newVersion(nil)))
	return t
}

// SetTables is [Store.ChangeTables] to exactly these tables.
func (s *Store) SetTables(epoch uint64, defs []*schema.Table) {
	s.ChangeTables(epoch, s.Tables(), defs)
}

// ChangeTables takes some tables off the store's list and then puts others on it, by storage id, so that it
// has those of a schema epoch. What is not listed is dropped, unless it was first seen at a later epoch:
// after a crash the caller's schema may be older than the data. It does no I/O, and its cost follows the change.
func (s *Store) ChangeTables(epoch uint64, remove []row.TableID, put []*schema.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	tables := s.catalog.Load().tables
	for _, id := range remove {
		if t := tables.Get(id); t != nil {
			s.unlisted = s.unlisted.With(id, t)
		}
	}
	for _, def := range put {
		s.unlisted = s.unlisted.Without(def.Storage)
		t := tables.Get(def.Storage)
		if t == nil {
			tables = tables.With(def.Storage, s.newTable(def, epoch))
		} else if t.schema.Load() != def {
			t.schema.Store(def)
			s.updateBacklog(t)
			s.consider(t)
		}
	}
	for id, t := range s.unlisted.All() {
		if t.since <= epoch {
			tables = tables.Without(id)
			s.unlisted = s.unlisted.Without(id)
			t.dropped.Store(true)
			s.dropped = append(s.dropped, t)
			s.wakeFlusher.Wake()
		}
	}
	s.catalog.Store(&catalog{epoch, tables})
}

// table looks a table up.
func (s *Store) table(id row.TableID) (*table, error) {
	if t := s.catalog.Load().tables.Get(id); t != nil {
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
	if c.tables.Get(id) == nil && epoch > c.epoch {
		t := s.newTable(awaitedTable(id), epoch)
		c.tables = c.tables.With(id, t) // the catalog is not shared before Open returns
		s.unlisted = s.unlisted.With(id, t)
	}
	return c.tables.Get(id)
}

// awaitedTable stands in for a definition that has yet to arrive, and keeps the data as it is.
func awaitedTable(id row.TableID) *schema.Table {
	def := schema.NewTable(id, "unknown", id.String())
	def.Options.GCGraceSeconds = math.MaxInt32
	def.Options.Compaction.Disabled = true
	return def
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
		if _, err := s.save(manifestChange{dropped: tables}); err != nil {
			return err
		}
	}
	var views []*view
	s.change(func() {
		s.dropped = slices.Delete(s.dropped, 0, len(tables))
		for _, t := range tables {
			v := t.view.Swap(nil)
			views = append(views, v)
			s.forgetBuffers(v.buffers)
			s.fileBytes.Add(-v.bytes)
		}
	})
	for _, v := range views {
		for _, f := range v.files {
			f.obsolete.Store(true)
		}
		s.retireView(v)
	}
	return nil
}

func sizeOf(buffers []*buffer) (bytes int64) {
	for _, b := range buffers {
		bytes += b.Size()
	}
	return bytes
}
