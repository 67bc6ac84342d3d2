package storage

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
)

// A record is what the commit log holds for a mutation. The arrival time and the
// epoch let a restore stop at a moment, and find the schema of that moment.
type record struct {
	arrival  int64 // microseconds
	epoch    uint64
	mutation row.Mutation
}

const (
	recordVersion        = 1
	maxPooledRecordBytes = 64 << 10
)

var recordBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (r *record) append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, recordVersion), uint64(r.arrival))
	return row.AppendMutation(binary.AppendUvarint(dst, r.epoch), r.mutation)
}

func (r *record) decode(payload []byte) error {
	in := codec.NewReader(payload)
	if v := in.Byte(); v != recordVersion {
		return fmt.Errorf("a record has format version %d; this release reads version %d", v, recordVersion)
	}
	r.arrival, r.epoch = int64(in.Uint64()), in.Uvarint()
	r.mutation = row.ReadMutation(r.mutation[:0], in)
	return in.Err()
}

// Apply logs a mutation and makes it visible, all at once. It keeps no reference
// to m. The write may be acknowledged after [Store.Wait] for the returned position.
// A malformed mutation is refused, since the log would bring it back at every start.
// If memory or compaction is behind, Apply first waits for a short while.
func (s *Store) Apply(ctx context.Context, m row.Mutation) (Position, error) {
	if len(m) == 0 {
		return s.Tail(), nil
	}
	if err := m.Validate(); err != nil {
		return 0, err
	}
	c, tables := s.catalog.Load(), make([]*table, 0, 4)
	var backlog float64
	for i := range m {
		t := c.tables.Get(m[i].Table)
		if t == nil {
			return 0, s.gone()
		}
		tables, backlog = append(tables, t), max(backlog, t.loadBacklog())
	}
	if err := s.admit(ctx, m, backlog); err != nil {
		return 0, err
	}
	buffer := recordBuffers.Get().(*[]byte)
	r := record{arrival: s.cfg.Now().UnixMicro(), epoch: c.epoch, mutation: m}
	*buffer = r.append((*buffer)[:0])
	end, err := s.write(tables, m, *buffer)
	if cap(*buffer) <= maxPooledRecordBytes {
		recordBuffers.Put(buffer)
	}
	return end, err
}

// write puts a mutation in the log and then in its tables' memtables.
func (s *Store) write(tables []*table, m row.Mutation, payload []byte) (Position, error) {
	s.gate.Enter()
	defer s.gate.Exit()
	if s.ctx.Err() != nil {
		return 0, ErrClosed
	}
	buffers := make([]*buffer, 0, 4)
	for _, t := range tables {
		if t.dropped.Load() {
			return 0, ErrNoTable
		}
		buffers = append(buffers, s.activeBuffer(t))
	}
	end, err := s.log.Append(payload)
	if err != nil {
		s.wakeFlusher.Wake()
		return 0, s.classify(err)
	}

	grown := s.insert(buffers, m)
	step := Position(s.budget.segment / 4)
	if grown != 0 && s.charge(grown) > s.budget.flushAt || end%step < Position(len(payload)) {
		s.wakeFlusher.Wake()
	}
	return end, nil
}

// insert puts each update in its memtable, and returns by how much those grew.
func (s *Store) insert(buffers []*buffer, m row.Mutation) (grown int64) {
	held := s.shards.For(m[0].Key)
	held.Lock()
	defer func() { held.Unlock() }()
	for i := range m {
		lock := s.shards.For(m[i].Key)
		if lock != held { // only node-local tables mix tokens
			held.Unlock()
			held = lock
			held.Lock()
		}
		grown += buffers[i].Apply(m[i].Key, m[i].Entries)
	}
	return grown
}

// activeBuffer returns the memtable that takes a table's writes, starting one if need be.
func (s *Store) activeBuffer(t *table) *buffer {
	if b := t.active.Load(); b.hasRoom() {
		return b
	}
	s.mu.Lock()
	if b := t.active.Load(); b.hasRoom() {
		s.mu.Unlock()
		return b
	}
	b, old := s.addBuffer(t)
	s.mu.Unlock()
	s.retireView(old)
	return b
}

// Tail returns the end of the log: every write that is visible lies before it.
func (s *Store) Tail() Position {
	if s.log == nil {
		return s.replayed
	}
	return s.log.End()
}

func (s *Store) logSynced() Position {
	if s.log == nil {
		return s.replayed
	}
	return s.log.Synced()
}

// Wait returns once the writes up to a position are as durable as the sync mode promises.
func (s *Store) Wait(ctx context.Context, upTo Position) error {
	if s.Durable(upTo) {
		return nil
	}
	return s.Await(ctx, upTo)
}

// Await is [Store.Sync] for a client's request: it gives up with commitlog.ErrStalled after the SyncTimeout.
func (s *Store) Await(ctx context.Context, upTo Position) error {
	if s.logSynced() >= upTo {
		return nil
	}
	inline.Leave(ctx)
	return s.log.Await(upTo)
}

// Recovered returns where the log ended when the store was opened.
func (s *Store) Recovered() Position { return s.replayed }

// Synced returns the position up to which the log would survive a power cut.
func (s *Store) Synced() Position { return s.logSynced() }

// SlowToSync reports whether the disk has lately been far slower than a healthy one.
func (s *Store) SlowToSync() bool { return s.log != nil && s.log.Slow() }

// Durable reports whether [Store.Wait] would return at once.
func (s *Store) Durable(upTo Position) bool {
	return s.cfg.Sync == SyncPeriodic || s.logSynced() >= upTo
}

// Notify is [Store.Await] without the wait. It calls f
// once, on any goroutine, so f must not block. If f is passed false, Await gives the reason.
// The fsync is put off until the batch ends, which may be nil.
func (s *Store) Notify(batch *inline.Batch, upTo Position, f func(synced bool)) {
	s.log.Notify(batch, upTo, f)
}

// Sync returns once the writes up to a position would survive a power cut.
func (s *Store) Sync(ctx context.Context, upTo Position) error {
	if s.logSynced() >= upTo {
		return nil
	}
	inline.Leave(ctx)
	return s.log.Sync(upTo)
}
