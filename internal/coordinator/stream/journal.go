package stream

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// allSources stands in a note for the one source that a range needed. No other is asked for
// that range, should the first go down.
const allSources ring.NodeID = 0

// A note says that tokens of some tables have been taken in from a source.
type note struct {
	source  ring.NodeID
	bytes   int64
	extents []replica.Extent
}

func (n note) encode() []byte {
	encoded := binary.AppendUvarint(nil, uint64(n.source))
	encoded = binary.AppendUvarint(encoded, uint64(n.bytes))
	return replica.AppendExtents(encoded, n.extents...)
}

func decodeNote(encoded []byte) (n note, err error) {
	in := codec.NewReader(encoded)
	n.source = ring.NodeID(in.Uvarint())
	n.bytes = int64(in.Uvarint())
	n.extents, err = replica.ReadExtents(in)
	return n, err
}

// A journal is what a copy has taken in so far. It is safe for concurrent use.
type journal struct {
	// save, if set, makes notes outlast a restart.
	save func(context.Context, [][]byte) error

	mu    sync.Mutex
	taken map[row.TableID]map[ring.NodeID]replica.Spans
	bytes int64
}

func newJournal() *journal {
	return &journal{taken: map[row.TableID]map[ring.NodeID]replica.Spans{}}
}

// openJournal returns the journal of the move whose copying began at an epoch. What cannot be read of it is copied again.
func (s *Streamer) openJournal(ctx context.Context, epoch uint64) *journal {
	j := newJournal()
	j.save = func(ctx context.Context, notes [][]byte) error { return s.replica.NoteMoved(ctx, epoch, notes) }
	notes, err := s.replica.Moved(ctx, epoch)
	if err != nil {
		s.logger.Warn("cannot read how far the move had come", "error", err)
	}
	for _, encoded := range notes {
		if n, err := decodeNote(encoded); err == nil {
			j.add(n)
		}
	}
	return j
}

// record must follow all that its notes describe.
func (j *journal) record(ctx context.Context, notes ...note) error {
	if j.save != nil {
		encoded := make([][]byte, len(notes))
		for i, n := range notes {
			encoded[i] = n.encode()
		}
		if err := j.save(ctx, encoded); err != nil {
			return err
		}
	}
	for _, n := range notes {
		j.add(n)
	}
	return nil
}

func (j *journal) add(n note) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.bytes += n.bytes
	for _, extent := range n.extents {
		for _, table := range extent.Tables {
			if j.taken[table] == nil {
				j.taken[table] = map[ring.NodeID]replica.Spans{}
			}
			j.taken[table][n.source] = j.taken[table][n.source].Union(extent.Spans)
		}
	}
}

func (j *journal) takenBytes() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.bytes
}

// lacking returns those of some tokens of a table that have yet to come from a source.
func (j *journal) lacking(table row.TableID, source ring.NodeID, tokens replica.Spans) replica.Spans {
	j.mu.Lock()
	defer j.mu.Unlock()
	return tokens.Without(j.taken[table][source]).Without(j.taken[table][allSources])
}

// untouched returns those of some tokens of a table that have come from no source.
func (j *journal) untouched(table row.TableID, tokens replica.Spans) replica.Spans {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, taken := range j.taken[table] {
		tokens = tokens.Without(taken)
	}
	return tokens
}
