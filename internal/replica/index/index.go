// Package index keeps a node's secondary indexes, plain and storage-attached alike.
//
// An index is a node-local table of postings, each of which says that a row may have a term.
// Writers add postings without reading, in the same log record as the rows, so whatever writes
// to a replica (clients, hints, repair, replay) indexes it too. Rows that come as files are posted
// afterwards, by [Set.Cover]. Nothing removes a posting when its row changes.
// Instead a lookup checks each one against the table and deletes
// those that are stale, and a sweep does the same for postings that nobody looks up.
//
// A derived index has no column of its own: a front door's function turns a cell into a number, and
// the door reads the postings in that order through a [Queue].
//
// Invariants:
//   - Once an index is built, every term of every live row has a live posting. Until then a
//     lookup scans the table, so it is slow but never wrong.
//   - Postings are stamped by this node, not by clients. A deletion takes the stamp of the posting
//     that was checked, and only if every write with a stamp so low had ended before the check.
//     So it covers no later posting, even of the same data brought back by a range move.
package index

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/persistent"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

// Set is the indexes of one store. It is safe for concurrent use.
type Set struct {
	store   *storage.Store
	logger  *slog.Logger
	clock   clock
	catalog atomic.Pointer[catalog]

	changing wait.Mutex // held while the catalog is replaced, and guards the next two
	schema   *schema.Snapshot
	classes  map[string]Class

	workers *wait.Tasks
	turn    wait.Mutex // held by the one build or sweep that runs
}

// catalog is the indexes of one schema version.
type catalog struct {
	byID    persistent.Map[row.TableID, *index]
	byTable persistent.Map[row.TableID, *[]*index]
}

// of returns a table's indexes.
func (c *catalog) of(table row.TableID) []*index {
	if indexes := c.byTable.Get(table); indexes != nil {
		return *indexes
	}
	return nil
}

// index is one version of an index's definition, and the state that all versions share.
type index struct {
	*schema.Index
	table  *schema.Table
	column *schema.Column
	derive Deriver // only of a derived index that is not dormant
	*state
}

// New returns a set with no indexes.
func New(store *storage.Store, now func() time.Time, logger *slog.Logger) *Set {
	s := &Set{store: store, logger: logger, clock: clock{now: now}, schema: new(schema.Snapshot), classes: map[string]Class{}}
	s.workers = wait.NewTasks()
	s.catalog.Store(new(catalog))
	return s
}

// SetSchema adopts a schema's indexes, whose tables the store must already have, and starts to
// build the new ones.
func (s *Set) SetSchema(snapshot *schema.Snapshot) {
	s.changing.Lock()
	defer s.changing.Unlock()
	before := s.schema
	s.schema = snapshot
	s.updateCatalog(before)
}

// updateCatalog looks anew at the tables that are not as they were in an earlier schema.
func (s *Set) updateCatalog(since *schema.Snapshot) {
	old := s.catalog.Load()
	next := *old
	var changed []*index
	for was, is := range s.schema.StoredSince(since) {
		table := cmp.Or(was, is).Storage
		for _, x := range old.of(table) {
			next.byID = next.byID.Without(x.Storage)
		}
		next.byTable = next.byTable.Without(table)
		if is == nil || len(is.AllIndexes()) == 0 {
			continue
		}
		var indexes []*index
		for _, def := range is.AllIndexes() {
			x := s.newIndex(is, def, old.byID.Get(def.Storage))
			next.byID = next.byID.With(def.Storage, x)
			indexes = append(indexes, x)
		}
		next.byTable = next.byTable.With(table, &indexes)
		changed = append(changed, indexes...)
	}
	s.catalog.Store(&next)
	for _, x := range changed {
		s.tend(x)
	}
}

// newIndex returns the version of an index that follows before, which may be nil.
func (s *Set) newIndex(t *schema.Table, def *schema.Index, before *index) *index {
	x := &index{Index: def, table: t, column: t.ColumnByID(def.Column)}
	if def == t.Derived {
		s.bind(x)
	}
	if before != nil && before.dormant() == x.dormant() {
		x.state = before.state
	} else {
		x.state = s.loadState(x)
	}
	return x
}

// Apply is the store's Apply, with the mutation's postings added.
func (s *Set) Apply(ctx context.Context, m row.Mutation) (storage.Position, error) {
	c := s.catalog.Load()
	position, err := s.apply(ctx, c, m)
	// The build of an index that appeared meanwhile may have passed these rows already.
	if now := s.catalog.Load(); err == nil && now != c && now.indexes(m) {
		return s.apply(context.WithoutCancel(ctx), now, m)
	}
	return position, err
}

// indexes reports whether any of a mutation's tables has an index.
func (c *catalog) indexes(m row.Mutation) bool {
	return c.byTable.Len() > 0 && slices.ContainsFunc(m, func(u row.Update) bool { return c.of(u.Table) != nil })
}

func (s *Set) apply(ctx context.Context, c *catalog, m row.Mutation) (storage.Position, error) {
	if !c.indexes(m) {
		return s.store.Apply(ctx, m)
	}
	if err := m.Validate(); err != nil { // postings are made before the store checks it
		return 0, err
	}
	p := s.newPoster()
	defer p.release()
	p.mutation = append(p.mutation, m...)
	for _, u := range m {
		for _, x := range c.of(u.Table) {
			if x.dormant() {
				p.invalidate(x)
				continue
			}
			var e row.Entry
			for rest := u.Entries; len(rest) > 0; {
				rest = e.Decode(rest)
				p.add(x, u.Key, &e)
			}
			x.unswept.Add(p.seal(x))
			s.tend(x)
		}
	}
	defer p.announce()
	position, err := s.store.Apply(ctx, p.mutation)
	if !errors.Is(err, storage.ErrNoTable) {
		return position, err
	}
	// An index that has just been dropped must not fail the write. Postings go first, since
	// they do no harm alone.
	for i := len(m); i < len(p.mutation); i++ {
		if _, err := s.store.Apply(ctx, p.mutation[i:i+1]); err != nil && !errors.Is(err, storage.ErrNoTable) {
			return 0, err
		}
	}
	return s.store.Apply(ctx, m)
}

// Read is the store's Read, which for a query with a Lookup leaves out what does not match here.
func (s *Set) Read(ctx context.Context, q *row.Query) (row.Iterator, error) {
	if q.Lookup != nil && !q.Reverse {
		if x := s.catalog.Load().byID.Get(q.Lookup.Index); x != nil && x.table.Storage == q.Table && !x.derived() && x.built.Load() {
			return s.newLookup(ctx, x, q), nil
		}
	}
	return s.store.Read(ctx, q)
}

// Built reports whether the index with this storage id covers all the data of its table.
func (s *Set) Built(id row.TableID) bool {
	x := s.catalog.Load().byID.Get(id)
	return x != nil && x.built.Load()
}

// maxProbe is how many postings an estimate may read.
const maxProbe = 1024

// Estimate guesses how many postings a lookup would meet on this node. For an index that cannot
// be used it returns math.MaxInt.
func (s *Set) Estimate(ctx context.Context, l row.Lookup) int {
	x, n := s.catalog.Load().byID.Get(l.Index), 0
	if x == nil || !x.built.Load() {
		return math.MaxInt
	}
	for bucket := range buckets {
		if s.scan(ctx, x, bucket, l.Terms, func(posting) bool { n++; return n < maxProbe }) != nil {
			return math.MaxInt
		}
		if n == maxProbe {
			return n * buckets / (bucket + 1)
		}
	}
	return n
}

// Sweep starts to remove the stale postings of a table, as after it has lost a range.
func (s *Set) Sweep(table row.TableID) {
	for _, x := range s.catalog.Load().of(table) {
		x.unswept.Add(x.sweepAt.Load())
		s.tend(x)
	}
}

// Close stops builds and sweeps. A build resumes when the store is next opened.
func (s *Set) Close() { s.workers.Close() }
