package replica

import (
	"context"
	"sync"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// maxPooledRecordBytes keeps one large proposal from leaving its buffers in the pool.
const maxPooledRecordBytes = 64 << 10

// A record is the memory in which the acceptor builds one mutation.
type record struct {
	updates row.Mutation
	entries []byte
	body    []byte
}

var records = sync.Pool{New: func() any { return new(record) }}

func newRecord() *record { return records.Get().(*record) }

// addCell adds the write of one cell.
func (rec *record) addCell(table row.TableID, key row.Key, clustering []byte, cell row.Cell) {
	body := row.NewBody(rec.body[:0], row.Header{})
	body.Add(&cell)
	rec.body = body.Body
	start := len(rec.entries)
	rec.entries = row.AppendEntry(rec.entries, &row.Entry{Clustering: clustering, Body: rec.body})
	rec.updates = append(rec.updates, row.Update{Table: table, Key: key, Entries: rec.entries[start:]})
}

// addToRound adds the write of a cell of a subject's round.
func (rec *record) addToRound(s *Subject, cell row.Cell) {
	rec.addCell(RoundsTable(s.Table), s.Key, s.clustering(), cell)
}

// chosenRecord returns a record that has what is still stored of a chosen value, which may be empty.
func (r *Replica) chosenRecord(value []byte) *record {
	rec := newRecord()
	if len(value) > 0 {
		rec.updates = r.catalog.Load().schema.StoredUpdates(row.ReadMutation(rec.updates, codec.NewReader(value)))
	}
	return rec
}

// applyRecord applies a record, which must not be used again.
func (r *Replica) applyRecord(ctx context.Context, rec *record) (storage.Position, error) {
	position, err := r.Apply(ctx, rec.updates)
	if cap(rec.entries) <= maxPooledRecordBytes {
		clear(rec.updates)
		*rec = record{updates: rec.updates[:0], entries: rec.entries[:0], body: rec.body}
		records.Put(rec)
	}
	return position, err
}

func (r *Replica) applyChosen(ctx context.Context, value []byte) (storage.Position, error) {
	return r.applyRecord(ctx, r.chosenRecord(value))
}

func (r *Replica) writeRound(ctx context.Context, s *Subject, cell row.Cell) (storage.Position, error) {
	rec := newRecord()
	rec.addToRound(s, cell)
	return r.applyRecord(ctx, rec)
}
