package index

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
)

// state is how far an index has got on this node.
type state struct {
	built   atomic.Bool
	unswept atomic.Int64 // postings written since the last sweep began
	sweepAt atomic.Int64 // how many of them make the next one due
	tended  atomic.Bool  // a worker is running

	queues queueList // of a derived index

	// builtTo is the partition at which a build resumes. It is guarded by the set's turn.
	builtTo row.Key
}

// What must survive a restart is the static row of one more partition of the index's table.
const (
	horizonColumn  row.ColumnID = iota + 1 // its timestamp is above that of every deleted posting
	progressColumn                         // the key at which the build resumes
	sizeColumn                             // the live postings at the last count; set once built
)

var stateKey = row.Key("\x00\x00\x00\x00\x00\x00\x00\x00s")

func (x *index) stateUpdate(column row.ColumnID, value []byte, stamp int64) row.Update {
	var b row.Builder
	b.Row(row.Static)
	b.Cell(row.Cell{Column: column, Timestamp: stamp, Value: value})
	return row.Update{Table: x.Storage, Key: stateKey, Entries: b.Entries()}
}

// save writes a column of the state. It needs no sync: the log is replayed in order, so the state
// never gets ahead of the postings.
func (s *Set) save(ctx context.Context, x *index, column row.ColumnID, value []byte) error {
	stamp := s.clock.begin()
	defer s.clock.end(stamp)
	_, err := s.store.Apply(ctx, row.Mutation{x.stateUpdate(column, value, stamp)})
	return err
}

// minSweepPostings spares small indexes their sweeps.
const minSweepPostings = 100_000

// setSize makes a sweep due once the index may have tripled, so that on average a write pays for
// fewer than two checks.
func (st *state) setSize(postings int64) { st.sweepAt.Store(max(2*postings, minSweepPostings)) }

// saveSize records that the index is built, and how many postings it has.
func (s *Set) saveSize(ctx context.Context, x *index, postings int64) error {
	x.setSize(postings)
	return s.save(ctx, x, sizeColumn, binary.BigEndian.AppendUint64(nil, uint64(postings)))
}

// loadState reads an index's state. If that fails, the index is built again.
func (s *Set) loadState(x *index) *state {
	st := new(state)
	st.setSize(0)
	it, err := s.store.Read(s.workers.Context(), &row.Query{Table: x.Storage, Key: stateKey})
	if err == nil {
		defer it.Close()
		var r row.Reader
		if r.Reset(it, row.ReadOptions{}); r.NextPartition() != nil && r.Static() != nil && r.Err() == nil {
			s.restore(st, r.Static().Cells)
		}
		err = r.Err()
	}
	if err != nil {
		s.logger.Error("cannot read the state of an index", "table", x.table.String(), "index", x.Name, "error", err)
	}
	return st
}

func (s *Set) restore(st *state, cells []row.Cell) {
	for _, c := range cells {
		s.clock.pass(c.Timestamp)
		switch {
		case len(c.Value) == 0:
		case c.Column == progressColumn:
			st.builtTo = bytes.Clone(c.Value)
		case c.Column == sizeColumn:
			st.setSize(int64(binary.BigEndian.Uint64(c.Value)))
			st.built.Store(true)
		}
	}
}

// Rebuild builds the index with this storage id again, as when a scrub has lost some of its
// postings. Until that is done, lookups scan the table. Other ids are ignored.
func (s *Set) Rebuild(ctx context.Context, id row.TableID) error {
	x := s.catalog.Load().byID.Get(id)
	if x == nil {
		return nil
	}
	defer s.tend(x)
	return s.inTurn(ctx, func() error {
		x.built.Store(false)
		x.builtTo = nil
		return s.markUnbuilt(ctx, x)
	})
}

// markUnbuilt durably records that an index must be built from its start.
func (s *Set) markUnbuilt(ctx context.Context, x *index) error {
	return errors.Join(s.save(ctx, x, progressColumn, nil), s.save(ctx, x, sizeColumn, nil), s.store.Sync(ctx, s.store.Tail()))
}
