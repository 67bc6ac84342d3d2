package replica

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

const (
	gapsName = "gaps"
	// gapsLock is the key that is locked while the gaps change.
	gapsLock = 1
)

// ErrIncomplete refuses a request for keys that the replica has lost. Nothing was applied.
var ErrIncomplete = errors.New("this replica has lost some of those keys to disk damage, and is copying them from the others")

// A Gap is tokens of a table in which the replica has lost data or Paxos state. It answers no read
// and casts no vote there until they have been copied from the other replicas.
type Gap struct {
	Table uuid.UUID `json:"table"`
	Span  Span      `json:"span"`
	// Emptied means that what was left there has been deleted, since a lost tombstone may have
	// covered it. Until then writes are refused too.
	Emptied bool `json:"emptied,omitempty"`
}

// Incomplete returns the replica's gaps.
func (r *Replica) Incomplete() []Gap { return *r.gaps.Load() }

type mendingKey struct{}

// Mending returns a context whose reads see into gaps, so that they can be compared with other replicas.
func Mending(ctx context.Context) context.Context { return context.WithValue(ctx, mendingKey{}, true) }

func (g *Gap) meets(table row.TableID, first, last int64) bool {
	ours := row.TableID(g.Table)
	return (table == ours || table == RoundsTable(ours)) && first <= g.Span.Last && g.Span.First <= last
}

func (r *Replica) checkWritable(m row.Mutation) error {
	for _, g := range r.Incomplete() {
		if !g.Emptied && slices.ContainsFunc(m, func(u row.Update) bool { return g.meets(u.Table, u.Key.Token(), u.Key.Token()) }) {
			return ErrIncomplete
		}
	}
	return nil
}

func (r *Replica) checkReadable(ctx context.Context, table row.TableID, key row.Key, keys row.KeyRange) error {
	gaps := r.Incomplete()
	if len(gaps) == 0 || ctx.Value(mendingKey{}) != nil {
		return nil
	}
	if key != nil {
		keys = row.KeyRange{Start: key, End: key}
	}
	tokens := spanBetween(keys.Start, keys.End)
	if slices.ContainsFunc(gaps, func(g Gap) bool { return g.meets(table, tokens.First, tokens.Last) }) {
		return ErrIncomplete
	}
	return nil
}

// spanBetween returns the tokens of two keys, of which an empty one stands for its end of the ring.
func spanBetween(from, to row.Key) Span {
	span := Span{math.MinInt64, math.MaxInt64}
	if from.Valid() {
		span.First = from.Token()
	}
	if to.Valid() {
		span.Last = to.Token()
	}
	return span
}

func (r *Replica) loadGaps(ctx context.Context) error {
	var gaps []Gap
	cell, err := r.readState(ctx, gapsName)
	if err == nil && len(cell.Value) > 0 {
		err = json.Unmarshal(cell.Value, &gaps)
	}
	r.gapsVersion = cell.Timestamp
	r.gaps.Store(&gaps)
	return err
}

// editGaps changes the gaps durably.
func (r *Replica) editGaps(ctx context.Context, edit func([]Gap) []Gap) error {
	if err := r.locks.Lock(ctx, gapsLock, lockPatience); err != nil {
		return err
	}
	defer r.locks.Unlock(gapsLock)
	gaps := edit(slices.Clone(r.Incomplete()))
	value, err := json.Marshal(gaps)
	if err != nil {
		return err
	}
	r.gapsVersion++
	if err := r.WriteSynced(ctx, r.stateMutation(gapsName, value, r.gapsVersion)); err != nil {
		return err
	}
	r.gaps.Store(&gaps)
	return nil
}

// EmptyGaps deletes the data and the Paxos state in some gaps of one table, and lets them take writes again.
func (r *Replica) EmptyGaps(ctx context.Context, gaps []Gap) error {
	var lost Spans
	for _, g := range gaps {
		lost = lost.Union(Spans{g.Span})
	}
	if err := r.Cleanup(ctx, Extent{Tables: []row.TableID{row.TableID(gaps[0].Table)}, Spans: lost.Complement()}); err != nil {
		return err
	}
	if err := r.RetireShard(ctx); err != nil {
		return err
	}
	emptied := slices.Clone(gaps)
	for i := range emptied {
		emptied[i].Emptied = true
	}
	return r.ReplaceGaps(ctx, gaps, emptied...)
}

// ReplaceGaps puts other gaps, such as their parts, in place of some gaps or parts of gaps. The
// replica serves again what is left over.
func (r *Replica) ReplaceGaps(ctx context.Context, old []Gap, others ...Gap) error {
	replace := func(all []Gap) []Gap {
		for _, hole := range old {
			all = without(all, hole)
		}
		return joined(slices.Concat(all, others))
	}
	if current := r.Incomplete(); slices.Equal(replace(current), current) {
		return nil
	}
	return r.editGaps(ctx, replace)
}

// compareKind orders gaps by all but their spans.
func compareKind(a, b Gap) int {
	switch {
	case a.Table != b.Table:
		return bytes.Compare(a.Table[:], b.Table[:])
	case a.Emptied == b.Emptied:
		return 0
	case a.Emptied:
		return 1
	}
	return -1
}

// without cuts a hole in the gaps of its kind. A loss that comes while a gap is filled is of the other kind, and stays.
func without(gaps []Gap, hole Gap) (left []Gap) {
	for _, g := range gaps {
		if compareKind(g, hole) != 0 {
			left = append(left, g)
			continue
		}
		if g.Span.First < hole.Span.First {
			before := g
			before.Span.Last = min(g.Span.Last, hole.Span.First-1)
			left = append(left, before)
		}
		if g.Span.Last > hole.Span.Last {
			after := g
			after.Span.First = max(g.Span.First, hole.Span.Last+1)
			left = append(left, after)
		}
	}
	return left
}

// joined sorts gaps, and makes one of those of a kind that touch. Every request looks through them all.
func joined(gaps []Gap) (fewer []Gap) {
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Or(compareKind(a, b), cmp.Compare(a.Span.First, b.Span.First)) })
	for _, g := range gaps {
		last := len(fewer) - 1
		if last >= 0 && compareKind(fewer[last], g) == 0 && touches(fewer[last].Span, g.Span) {
			fewer[last].Span.Last = max(fewer[last].Span.Last, g.Span.Last)
		} else {
			fewer = append(fewer, g)
		}
	}
	return fewer
}

// touches reports whether a span leaves no token between itself and one that begins no earlier.
func touches(s, next Span) bool { return next.First <= s.Last || next.First-1 == s.Last }

// Scrub replaces the damaged SSTables of anything that the node stores with what can be read of
// them, and makes sure that the replica does not go on as if it still had the rest.
func (r *Replica) Scrub(ctx context.Context, id row.TableID) (storage.Inspection, error) {
	return r.store.Scrub(ctx, id, func(losses []sstable.Loss) error {
		if err := r.noteLosses(ctx, id, losses); err != nil {
			return fmt.Errorf("recording what is lost: %w", err)
		}
		return nil
	})
}

func (r *Replica) noteLosses(ctx context.Context, id row.TableID, losses []sstable.Loss) error {
	current := r.catalog.Load().schema
	table := cmp.Or(current.Stored(id), current.Stored(RoundsTable(id)))
	switch {
	case id == r.state.Storage:
		return r.rewriteState(ctx)
	case table == nil || table.Local || !r.Replicated(table):
		return nil
	}
	err := r.editGaps(ctx, func(gaps []Gap) []Gap {
		for _, loss := range losses {
			gaps = append(gaps, Gap{Table: uuid.UUID(table.Storage), Span: spanBetween(loss.From, loss.To)})
		}
		return joined(gaps)
	})
	if err != nil {
		return err
	}
	return errors.Join(r.RetireShard(ctx), r.VoidCheckpoints(ctx))
}

// rewriteState writes the node's own state again, from memory.
func (r *Replica) rewriteState(ctx context.Context) error {
	return errors.Join(
		r.WriteSynced(ctx, r.stateMutation(floorName, nil, r.floor.logged.Load())),
		r.editGaps(ctx, func(gaps []Gap) []Gap { return gaps }),
		r.RetireShard(ctx),
		r.VoidCheckpoints(ctx),
	)
}
