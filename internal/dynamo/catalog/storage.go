package catalog

import (
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Storage returns what the table that stored defines, if it does, is kept in: the table with its
// local indexes, and its global indexes. An index that is being filled is left out.
func Storage(s *schema.Snapshot, stored *schema.Table) (local, global []row.TableID) {
	t := definitionOf(stored)
	if t == nil {
		return nil, nil
	}
	local = []row.TableID{stored.Storage}
	for _, x := range t.Indexes {
		id := s.Table(stored.Keyspace, stored.Name+indexInfix+x.Name).Storage
		if x.Local {
			local = append(local, id)
		} else if !x.Backfilling {
			global = append(global, id)
		}
	}
	return local, global
}
