package admin

import (
	"context"
	"errors"
	"net/http"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// Tables selects one table, a keyspace's tables, or, when empty, all.
type Tables struct {
	Keyspace string `json:"keyspace,omitempty"`
	Table    string `json:"table,omitempty"`
}

// find returns the selected tables, in order of name.
func (sel Tables) find(s *schema.Snapshot) ([]*schema.Table, error) {
	k := s.Keyspace(sel.Keyspace)
	switch {
	case sel == Tables{}:
		return s.Tables(), nil
	case k == nil:
		return nil, refuse(http.StatusNotFound, "there is no keyspace %q with stored tables", sel.Keyspace)
	case sel.Table == "":
		return k.SortedTables(), nil
	case k.Tables.Get(sel.Table) == nil:
		return nil, refuse(http.StatusNotFound, "keyspace %q has no table %q", sel.Keyspace, sel.Table)
	}
	return []*schema.Table{k.Tables.Get(sel.Table)}, nil
}

// Maintained lists the tables that were flushed or compacted.
type Maintained struct {
	Tables []string `json:"tables"`
}

func (s *Server) flush(r *http.Request) (any, error) {
	return s.maintain(r, func(ctx context.Context, id row.TableID) error { return s.Store.Flush(ctx, id) })
}

func (s *Server) compact(r *http.Request) (any, error) { return s.maintain(r, s.Store.Compact) }

// maintain runs work on each selected table and its indexes. A table that is
// dropped or truncated meanwhile needs none.
func (s *Server) maintain(r *http.Request, work func(context.Context, row.TableID) error) (any, error) {
	selected, err := decode[Tables](r)
	if err != nil {
		return nil, err
	}
	tables, err := selected.find(s.Cluster.State().Schema)
	if err != nil {
		return nil, err
	}
	done := Maintained{Tables: []string{}}
	for _, t := range tables {
		for _, id := range storageOf(t) {
			if err := work(r.Context(), id); err != nil && !errors.Is(err, storage.ErrNoTable) {
				return nil, err
			}
		}
		done.Tables = append(done.Tables, t.String())
	}
	return done, nil
}
