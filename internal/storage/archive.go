package storage

import (
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/row"
)

// maxKeptLogBytes bounds the flushed log that is kept for an archiver which has fallen behind.
const maxKeptLogBytes = 1 << 30

// KeepLog keeps the log from a position on, even once it is flushed, until the store closes.
func (s *Store) KeepLog(from Position) { s.keepLog.Store(&from) }

// discardable returns how much of the log may go, of what is flushed.
func (s *Store) discardable(flushed Position) Position {
	if from := s.keepLog.Load(); from != nil {
		return min(flushed, max(*from, flushed-min(flushed, maxKeptLogBytes)))
	}
	return flushed
}

// A Logged is a record of the commit log.
type Logged struct {
	End      Position
	Arrival  int64 // microseconds
	Mutation row.Mutation
}

// ReadLog visits, once they are durable, some of the writes between two positions
// until visit returns false. It leaves out those of node-local tables. It returns
// the stretch that it covered, which starts after from if that is no longer kept.
func (s *Store) ReadLog(ctx context.Context, from, to Position, visit func(Logged) bool) (start, end Position, err error) {
	err = s.operate(ctx, func(ctx context.Context) error {
		if err := s.Sync(ctx, to); err != nil {
			return err
		}
		var r record
		var malformed error
		tables := s.catalog.Load().tables
		start, end, err = s.log.Read(from, to, func(end Position, payload []byte) bool {
			malformed = r.decode(payload)
			if malformed != nil {
				return false
			}
			if r.mutation.Validate() != nil { // as replay skips it
				return true
			}
			m := slices.DeleteFunc(r.mutation, func(u row.Update) bool {
				t := tables.Get(u.Table)
				return t != nil && t.schema.Load().Local
			})
			return len(m) == 0 || visit(Logged{end, r.arrival, m})
		})
		return errors.Join(err, malformed)
	})
	return start, end, err
}
