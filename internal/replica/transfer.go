package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	// journalName is the partition of the node's own state that says what a move has taken in.
	journalName = "move"
	// noteMarker begins the one component of a note's clustering.
	noteMarker = 0x40
	// observedChunkBytes bounds the updates in which an observer is shown adopted data.
	observedChunkBytes = 1 << 20
)

// Export calls send with each part of a selection. It fails if the replica has lost any of those keys.
func (r *Replica) Export(ctx context.Context, keys storage.Selection, send func(*storage.Part) error) error {
	gaps := r.gaps.Load()
	for _, wanted := range keys.Wanted {
		if err := r.checkReadable(ctx, keys.Table, nil, wanted); err != nil {
			return err
		}
	}
	exporter, err := r.store.NewExporter(keys)
	if err != nil {
		return err
	}
	sendNext := func() error {
		part, err := exporter.Next(ctx)
		if err != nil {
			return err
		}
		defer part.Close()
		// A scrub notes its gap before it replaces a file, so a part that lacks anything shows here.
		if r.gaps.Load() != gaps {
			return ErrIncomplete
		}
		return send(part)
	}
	for !exporter.Done() {
		if err := sendNext(); err != nil {
			return err
		}
	}
	return nil
}

// Adopt takes in files from other nodes, in one step, and then does for the tokens that they cover
// what Apply does for a write. If it fails, they must be copied again before they are served.
func (r *Replica) Adopt(ctx context.Context, files map[row.TableID][]storage.Orphan, covered map[row.TableID]Spans) error {
	if len(files) > 0 {
		if err := r.store.Adopt(ctx, files); err != nil {
			return err
		}
	}
	// Even without files: an attempt that a crash cut short may have adopted another node's.
	for table, tokens := range covered {
		keys := tokens.Keys()
		err := errors.Join(r.indexes.Cover(ctx, table, keys), r.showObserver(ctx, table, keys))
		if err != nil && !errors.Is(err, storage.ErrNoTable) {
			return err
		}
	}
	return nil
}

func (r *Replica) showObserver(ctx context.Context, table row.TableID, ranges []row.KeyRange) error {
	o := r.observer.Load()
	if o == nil || o.table != table {
		return nil
	}
	show := func(keys row.KeyRange) error {
		it, err := r.store.Read(ctx, &row.Query{Table: table, Range: keys})
		if err != nil {
			return err
		}
		it = row.Purge(it, row.PurgeOptions{})
		defer it.Close()
		for u := range row.Chunks(it, table, observedChunkBytes) {
			o.applied(&u)
		}
		return it.Err()
	}
	for _, keys := range ranges {
		if err := show(keys); err != nil {
			return err
		}
	}
	return nil
}

// NoteMoved durably adds notes to the journal of the move whose copying began at an epoch.
func (r *Replica) NoteMoved(ctx context.Context, epoch uint64, notes [][]byte) error {
	for _, note := range notes {
		clustering := binary.BigEndian.AppendUint64([]byte{noteMarker}, xxhash.Sum64(note))
		var b row.Builder
		b.Row(append(clustering, row.At))
		b.Cell(row.Cell{Column: 1, Timestamp: int64(epoch), Value: note})
		if _, err := r.store.Apply(ctx, r.journalMutation(&b)); err != nil {
			return err
		}
	}
	return r.store.Sync(ctx, r.store.Tail())
}

// Moved returns the notes of the move whose copying began at an epoch, in no order.
func (r *Replica) Moved(ctx context.Context, epoch uint64) (notes [][]byte, err error) {
	it, err := r.store.Read(ctx, &row.Query{Table: r.state.Storage, Key: row.AppendKey(nil, []byte(journalName))})
	if err != nil {
		return nil, err
	}
	defer it.Close()
	if it.NextPartition() == nil {
		return nil, it.Err()
	}
	for e := it.Next(); e != nil; e = it.Next() {
		if e.Kind() != row.RowEntry {
			continue
		}
		var cell row.Cell
		_, cells := row.DecodeBody(e.Body)
		if cells.Next(&cell) && cell.Timestamp == int64(epoch) {
			notes = append(notes, bytes.Clone(cell.Value))
		}
	}
	return notes, it.Err()
}

// ForgetMoves deletes the journals of the moves up to an epoch.
func (r *Replica) ForgetMoves(ctx context.Context, epoch uint64) error {
	var b row.Builder
	b.DeletePartition(row.Deletion{Timestamp: int64(epoch), DeletedAt: r.now().Unix()})
	_, err := r.store.Apply(ctx, r.journalMutation(&b))
	return err
}

func (r *Replica) journalMutation(b *row.Builder) row.Mutation {
	return row.Mutation{{Table: r.state.Storage, Key: row.AppendKey(nil, []byte(journalName)), Entries: b.Entries()}}
}
