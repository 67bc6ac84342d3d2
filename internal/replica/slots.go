package replica

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// maxSlots is how many commits may be pending on one replica.
const maxSlots = 1 << 16

// A slot is a row of a local table that names the subject of a pending commit, so that a restart
// finds those without reading all Paxos state. It is never deleted, only used again.
type slot struct {
	key     row.Key
	version int64 // the timestamp of its cell
}

// A slotKind is what a restart must make of a slot's commit.
type slotKind byte

const (
	slotAccepted slotKind = iota
	slotInDoubt
	// slotChosen is applied at once, since others may have counted on that without waiting for an fsync.
	slotChosen
)

// takeSlot returns a slot for a commit of this key, or ErrBusy if none is left.
func (p *pendingCommits) takeSlot(key row.Key) (*slot, error) {
	own := uint64(key.Token()) % lockShards
	if free := p.shards[own].takeSlot(); free != nil {
		return free, nil
	}
	for last := p.lastSlot.Load(); last < maxSlots; last = p.lastSlot.Load() {
		if p.lastSlot.CompareAndSwap(last, last+1) {
			return &slot{key: row.AppendKey(nil, binary.BigEndian.AppendUint32(nil, last+1))}, nil
		}
	}
	for i := range p.shards {
		if free := p.shards[i].takeSlot(); free != nil {
			return free, nil
		}
	}
	return nil, ErrBusy
}

func (s *pendingShard) takeSlot() *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.freeSlots) - 1
	if last < 0 {
		return nil
	}
	free := s.freeSlots[last]
	s.freeSlots = s.freeSlots[:last]
	return free
}

// returnSlot frees a slot for the commits of a key's shard.
func (p *pendingCommits) returnSlot(key row.Key, s *slot) {
	shard := p.lock(key)
	defer shard.mu.Unlock()
	shard.freeSlots = append(shard.freeSlots, s)
}

// addSlot adds the write of a commit's slot to a record.
func (r *Replica) addSlot(rec *record, c *pendingCommit, kind slotKind) {
	var room [96]byte
	value := AppendSubject(append(room[:0], byte(kind)), &c.subject)
	value = binary.AppendVarint(value, int64(c.ballot))
	// Ballots rise with time, so this also wins over a row that could not be read.
	c.slot.version = max(c.slot.version+1, int64(c.ballot))
	rec.addCell(r.slots.Storage, c.slot.key, row.Static, row.Cell{Column: 1, Timestamp: c.slot.version, Value: value})
}

// recoverCommits finds the commits that were pending when the node stopped. If the slots are
// damaged, it takes every open round for one.
func (r *Replica) recoverCommits(ctx context.Context) {
	if r.loadSlots(ctx) == nil {
		return
	}
	for _, table := range r.catalog.Load().schema.Tables() {
		// Where the rounds are damaged too, the replica fails reads and votes until it is scrubbed.
		open, _ := r.OpenRounds(ctx, &row.Query{Table: table.Storage}, Position{}, maxSlots)
		for i := range open {
			c := newPendingCommit(&open[i], 0, nil, accepted)
			if free, err := r.pending.takeSlot(c.subject.Key); err == nil {
				c.slot = free
				r.pending.add(c)
			}
		}
	}
}

func (r *Replica) loadSlots(ctx context.Context) error {
	it, err := r.store.Read(ctx, &row.Query{Table: r.slots.Storage})
	if err != nil {
		return err
	}
	defer it.Close()
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		e := it.Next()
		if e == nil {
			continue
		}
		var cell row.Cell
		_, cells := row.DecodeBody(e.Body)
		cells.Next(&cell)
		s := &slot{key: append(row.Key(nil), key...), version: cell.Timestamp}
		r.pending.lastSlot.Store(max(r.pending.lastSlot.Load(), binary.BigEndian.Uint32(key.Raw())))
		c, err := r.recoverCommit(ctx, cell.Value)
		switch {
		case err != nil:
			return err
		case c == nil:
			r.pending.returnSlot(s.key, s)
		default:
			c.slot = s
			r.pending.add(c)
		}
	}
	return it.Err()
}

// recoverCommit returns the commit that a slot's value stands for, or nil if that has ended.
func (r *Replica) recoverCommit(ctx context.Context, value []byte) (*pendingCommit, error) {
	in := codec.NewReader(value)
	kind := slotKind(in.Byte())
	subject := ReadSubject(in)
	ballot := Ballot(in.Varint())
	if in.Err() != nil {
		return nil, in.Err()
	}
	round, err := r.readRound(Mending(ctx), &subject)
	switch {
	case errors.Is(err, storage.ErrNoTable):
		return nil, nil
	case kind == slotInDoubt:
		return newPendingCommit(&subject, ballot, nil, inDoubt), nil
	case err != nil: // its file is damaged, which must not keep the node from starting
		return newPendingCommit(&subject, ballot, nil, accepted), nil
	case !round.Open():
		return nil, nil
	}
	state := accepted
	if kind == slotChosen && ballot == round.Proposed {
		// On a full disk it stays as accepted, and is finished when it is overdue.
		if _, err := r.applyChosen(ctx, round.Proposal); err == nil {
			state = applied
		}
	}
	if r.pending.of(&subject) != nil {
		return nil, nil // a slot that was no longer used has named the same subject
	}
	return newPendingCommit(&subject, round.Proposed, round.Proposal, state), nil
}
