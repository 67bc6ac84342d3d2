package row

import (
	"bytes"
	"math"
	"slices"
)

// OldestLacking returns a timestamp at or below that of every write and deletion that a merged
// partition has and one version of it lacks. Both are encoded, canonical, and run in one direction.
func OldestLacking(merged, held []byte, reverse bool) int64 {
	if len(held) == 0 {
		return math.MinInt64
	}
	want, have := newWalk(merged, reverse), newWalk(held, reverse)
	oldest := int64(math.MaxInt64)
	for !want.ended {
		order := -1
		if !have.ended {
			order = Compare(&want.entry, &have.entry, reverse)
		}
		switch {
		case order < 0:
			oldest = min(oldest, oldestLackingIn(&want.entry, nil))
			want.step()
		case order > 0:
			have.step()
		default:
			oldest = min(oldest, oldestLackingIn(&want.entry, have.entry.Body))
			want.step()
			have.step()
		}
		oldest = min(oldest, lackingDeletion(want.open, have.open))
	}
	return oldest
}

// A walk stands before an entry of an encoded partition.
type walk struct {
	entry          Entry
	rest           []byte
	open           Deletion // the range tombstone in force
	reverse, ended bool
}

func newWalk(entries []byte, reverse bool) walk {
	w := walk{rest: entries, reverse: reverse}
	w.step()
	return w
}

func (w *walk) step() {
	if w.entry.Kind() == BoundaryEntry {
		w.open = DecodeBoundary(w.entry.Body).Beyond(w.reverse)
	}
	w.ended = len(w.rest) == 0
	if !w.ended {
		w.rest = w.entry.Decode(w.rest)
	}
}

func lackingDeletion(want, have Deletion) int64 {
	if want.Exists() && want != have {
		return want.Timestamp
	}
	return math.MaxInt64
}

// oldestLackingIn compares an entry with another body at its position, which is nil if there is none.
func oldestLackingIn(e *Entry, held []byte) int64 {
	switch {
	case e.Kind() == BoundaryEntry, bytes.Equal(e.Body, held):
		return math.MaxInt64
	case e.Kind() == PartitionEntry:
		d, _ := CutDeletion(e.Body)
		return d.Timestamp
	}
	var heldHeader Header
	var heldCells Cells
	header, cells := DecodeBody(e.Body)
	if held != nil {
		heldHeader, heldCells = DecodeBody(held)
		if !bytes.Equal(header.Spelling, heldHeader.Spelling) {
			return math.MinInt64 // a spelling has no timestamp
		}
	}
	oldest := lackingDeletion(header.Deletion, heldHeader.Deletion)
	var want, have Cell
	more := heldCells.Next(&have)
	for cells.Next(&want) {
		for more && have.Column < want.Column {
			more = heldCells.Next(&have)
		}
		if more && have.Column == want.Column {
			oldest = min(oldest, lackingCell(&want, &have))
		} else {
			oldest = min(oldest, lackingCell(&want, nil))
		}
	}
	return oldest
}

func lackingCell(want, have *Cell) int64 {
	if want.Kind == Counter {
		return lackingShards(want, have)
	}
	if have != nil && want.Kind == have.Kind && want.Timestamp == have.Timestamp &&
		want.TTL == have.TTL && want.Expiry == have.Expiry && bytes.Equal(want.Value, have.Value) {
		return math.MaxInt64
	}
	return want.Timestamp
}

func lackingShards(want, have *Cell) int64 {
	if have == nil || have.Kind != Counter {
		have = &Cell{}
	}
	held := slices.Collect(Shards(have.Value))
	oldest := int64(math.MaxInt64)
	for shard := range Shards(want.Value) {
		if !slices.Contains(held, shard) {
			oldest = min(oldest, shard.Clock)
		}
	}
	return oldest
}
