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
	return s.maintain(r, s.Store.Flush)
}

func (s *Server) compact(r *http.Request) (any, error) {
	return s.maintain(r, func(ctx context.Context, ids ...row.TableID) error {
		for _, id := range ids {
			// A table that is dropped or truncated meanwhile needs nothing.
			if err := s.Store.Compact(ctx, id); err != nil && !errors.Is(err, storage.ErrNoTable) {
				return err
			}
		}
		return nil
	})
}

// maintain runs work on the selected tables and their indexes.
func (s *Server) maintain(r *http.Request, work func(context.Context, ...row.TableID) error) (any, error) {
	selected, err := decode[Tables](r)
	if err != nil {
		return nil, err
	}
	tables, err := selected.find(s.Cluster.State().Schema)
	if err != nil {
		return nil, err
	}
	done := Maintained{Tables: []string{}}
	var ids []row.TableID
	for _, t := range tables {
		ids = append(ids, storageOf(t)...)
		done.Tables = append(done.Tables, t.String())
	}
	if len(ids) == 0 {
		return done, nil
	}
	return done, work(r.Context(), ids...)
}
