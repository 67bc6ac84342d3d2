// Package plan is what a front door tells a restore about the tables that it owns.
// It is all that the door's storage code needs to know of backups.
package plan

import (
	"context"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// A Door owns the internal keyspaces. Its rows refer to each other across nodes,
// so its tables are not restored as they are stored but rebuilt.
type Door interface {
	// Rebuild plans a copy, under a new name, of one of the schema's tables. It
	// returns nil for one that is not a table to the door's users.
	Rebuild(s *schema.Snapshot, t *schema.Table, name string) (*Copy, error)
	// Publish returns the tables of a restore, its own and others, as they are to be once complete.
	Publish(tables []*schema.Table, complete time.Time) ([]*schema.Table, error)
	// Filled reports whether a table is one that the door has made and filled by itself, and has completed.
	Filled(t *schema.Table) bool
}

// A Copy is the plan for restoring one table as a new one.
type Copy struct {
	// Needs is what the new tables depend on. What of it is missing is created.
	Needs schema.Change `json:"needs"`
	// Tables are the new table and its parts, with fresh ids.
	Tables []*schema.Table `json:"tables"`
	// Feature, if not empty, names what the tables have that needs a feature Level.
	Feature string         `json:"-"`
	Level   metadata.Level `json:"-"`
	// Sources are the tables that Rows reads.
	Sources []*schema.Table `json:"-"`
	// Rows emits the content of the new tables. An update is valid only during the call.
	Rows func(ctx context.Context, from *Stage, emit func(row.Update) error) error `json:"-"`
}

// A Stage holds the sources of copies as they were at a time, with the replicas of all nodes merged.
type Stage struct {
	Time  time.Time
	Store *storage.Store
}

// Read returns the entries that a query selects, tombstones included.
func (s *Stage) Read(ctx context.Context, q *row.Query) (row.Iterator, error) {
	q.Now = s.Time.Unix()
	return s.Store.Read(ctx, q)
}
