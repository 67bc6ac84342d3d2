package store

import (
	"context"
	"time"

	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Rebuilder is the plan.Door of DynamoDB tables. It makes a table from its items
// and the ledger alone: each intent is settled as the ledger then stood, and the
// indexes are derived afresh, since their entries may have been on their way.
type Rebuilder struct{}

// Rebuild implements plan.Door. A table that had a stream gets a new, empty one.
func (Rebuilder) Rebuild(s *schema.Snapshot, stored *schema.Table, name string) (*plan.Copy, error) {
	t := catalog.TableIn(s, stored.Keyspace, stored.Name)
	if t == nil || t.Restoring() {
		return nil, nil
	}
	t.Origin = nil
	if err := catalog.CheckName(name); err != nil {
		return nil, err
	}
	if t.Name = name; t.Streaming() {
		// Another label, so that readers do not take it for the one that they have read.
		t.Stream.Created = t.Stream.Created.Add(time.Second)
	} else {
		t.Stream = nil
	}
	return CopyOf(s, t)
}

// Publish implements plan.Door. The archive has nothing of a new table from before it is complete.
func (Rebuilder) Publish(tables []*schema.Table, complete time.Time) (published []*schema.Table, err error) {
	for _, t := range tables {
		if t, err = catalog.RestartRecovery(t, complete); err != nil {
			return nil, err
		}
		published = append(published, t)
	}
	return published, nil
}

// Filled implements plan.Door.
func (Rebuilder) Filled(t *schema.Table) bool { return catalog.Restored(t) }

// CopyOf plans a new table with a definition, and the items of the schema's table that has its ID.
func CopyOf(s *schema.Snapshot, t *catalog.Table) (c *plan.Copy, err error) {
	c = ItemsOf(s, t.ID, t)
	c.Level, c.Feature = t.Needs()
	c.Tables, c.Needs, err = catalog.LayOut(t)
	return c, err
}

// ItemsOf plans only the rows of a copy: those that give the table t the items of the schema's table source.
func ItemsOf(s *schema.Snapshot, source row.TableID, t *catalog.Table) *plan.Copy {
	return planItems(s, source, t, (*rebuild).put)
}

// VisitItems plans a copy that has no rows, but shows each item of the schema's table source to visit.
func VisitItems(s *schema.Snapshot, source row.TableID, visit func(item.Stored) error) *plan.Copy {
	return planItems(s, source, new(catalog.Table), func(_ *rebuild, _ place, it item.Stored, _ int64) error { return visit(it) })
}

// An itemSink is given each item of a rebuild, at its place in the new table.
type itemSink func(r *rebuild, p place, it item.Stored, version int64) error

func planItems(s *schema.Snapshot, source row.TableID, t *catalog.Table, sink itemSink) *plan.Copy {
	c := &plan.Copy{Sources: []*schema.Table{s.Stored(source), s.Stored(catalog.LedgerID())}}
	c.Rows = func(ctx context.Context, from *plan.Stage, emit func(row.Update) error) error {
		r := rebuild{Store: &Store{realNow: func() time.Time { return from.Time }}, from: from, table: t, emit: emit}
		return r.items(ctx, source, sink)
	}
	return c
}

// A rebuild has a Store that knows nothing but the time of its stage.
type rebuild struct {
	*Store
	from  *plan.Stage
	table *catalog.Table
	emit  func(row.Update) error
}

func (r *rebuild) items(ctx context.Context, source row.TableID, sink itemSink) error {
	it, err := r.from.Read(ctx, &row.Query{Table: source})
	if err != nil {
		return err
	}
	defer it.Close()
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		for e := it.Next(); e != nil; e = it.Next() {
			held := stateOf(e)
			settled, err := r.settle(ctx, held)
			if err == nil && len(settled) > 0 {
				err = sink(r, place{r.table.ID, key, e.Clustering}, settled, max(held.version, 1))
			}
			if err != nil {
				return err
			}
		}
	}
	return it.Err()
}

// settle returns what an item is once a transaction that had committed is finished, and any other undone.
func (r *rebuild) settle(ctx context.Context, held state) (item.Stored, error) {
	if len(held.intent) == 0 {
		return held.item, nil
	}
	i, err := decodeIntent(held.intent)
	if err != nil {
		return nil, err
	}
	p := i.place()
	it, err := r.from.Read(ctx, &row.Query{Table: p.table, Key: p.key})
	if err != nil {
		return nil, err
	}
	defer it.Close()
	found := status{clustering: p.clustering}
	if err = eachValue(it, r.now().Unix(), found.read); found.verdict == committed {
		return i.next, err
	}
	return held.item, err
}

func (r *rebuild) put(p place, stored item.Stored, version int64) error {
	if err := r.emit(p.update(r.cell(valueColumn, stored, version))); err != nil || len(r.table.Indexes) == 0 {
		return err
	}
	c, err := NewChange(r.table, Outcome{New: stored})
	for _, x := range r.table.Indexes {
		for _, u := range r.indexUpdates(c, x, version) {
			if err == nil {
				err = r.emit(u)
			}
		}
	}
	return err
}
