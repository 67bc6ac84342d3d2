package memtable

import (
	"bytes"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
)

// maxScratchBytes bounds the merge buffer that a shard keeps between writes.
const maxScratchBytes = 16 << 10

// A partition lives in its shard's arena.
type partition struct {
	key ref
	// These are guarded by the shard's lock.
	frozen ref   // nodes before it may be in a reader's snapshot
	oldest int64 // the least timestamp of a cell

	// These are written under the lock, as a write ends.
	entries, bounds atomic.Uint32 // see roots
	hasHead         atomic.Bool

	readers atomic.Int32
	entered atomic.Bool // a reader has come since frozen was set
}

// roots are the treaps of a partition.
type roots struct {
	entries ref // all entries, by clustering and path
	bounds  ref // the range-tombstone boundaries again, to find the one in force at a row
}

func (p *partition) roots() roots { return roots{ref(p.entries.Load()), ref(p.bounds.Load())} }

// A writer changes one partition.
type writer struct {
	editor
	roots
}

// merge reconciles encoded entries with a partition's.
func (s *shard) merge(p *partition, entries []byte) {
	before := p.roots()
	w := writer{editor{arena: &s.arena}, before}
	if p.readers.Load() > 0 {
		if p.entered.Swap(false) {
			p.frozen = s.trees.next
		}
		w.frozen = p.frozen
	}
	var e row.Entry
	var start []byte
	var open row.Deletion
	for len(entries) > 0 {
		entries = e.Decode(entries)
		kind := e.Kind()
		if kind == row.BoundaryEntry {
			if open.Exists() {
				w.deleteRange(start, e.Clustering, open)
				s.noteDeletion(open)
			}
			start, open = e.Clustering, row.DecodeBoundary(e.Body).After
			continue
		}
		s.noteTimestamps(p, kind, e.Body)
		if row.IsHead(e.Clustering) {
			p.hasHead.Store(true)
		}
		n := w.upsert(&w.entries, e.Clustering, e.Path)
		if n.value != 0 {
			old, _ := w.field(n.value)
			e.Body = row.MergeBodies(s.scratch[:0], kind, old, e.Body)
			if cap(e.Body) <= maxScratchBytes {
				s.scratch = e.Body
			}
		}
		w.setBody(n, e.Body)
	}
	if w.entries != before.entries {
		p.entries.Store(uint32(w.entries))
	}
	if w.bounds != before.bounds {
		p.bounds.Store(uint32(w.bounds))
	}
}

func (s *shard) noteTimestamps(p *partition, kind row.EntryKind, body []byte) {
	if kind == row.PartitionEntry {
		deletion, _ := row.CutDeletion(body)
		s.noteDeletion(deletion)
		return
	}
	header, cells := row.DecodeBody(body)
	s.noteDeletion(header.Deletion)
	for c := (row.Cell{}); cells.Next(&c); {
		p.oldest = min(p.oldest, c.Oldest())
	}
}

func (s *shard) noteDeletion(d row.Deletion) {
	if d.Exists() {
		s.oldestDeletion = min(s.oldestDeletion, d.Timestamp)
	}
}

// setBody reuses the old body's memory if it can, so that overwrites do not fill the memtable.
func (w *writer) setBody(n *node, body []byte) {
	fits := false
	if n.value != 0 && w.frozen == 0 {
		old, _ := w.field(n.value)
		fits = len(body) <= len(old)
	}
	if !fits {
		n.value = w.allocIn(&w.bodies, fieldSize(body))
	}
	putField(w.from(n.value), body)
}

func (c chunks) boundary(n *node) (b row.Boundary) {
	if n != nil {
		body, _ := c.field(n.value)
		b = row.DecodeBoundary(body)
	}
	return b
}

// deleteRange strengthens the deletion in force from start to end with d. It visits
// the boundaries in between and drops those that d makes redundant, so a queue that
// deletes an ever longer prefix keeps just two.
func (w *writer) deleteRange(start, end []byte, d row.Deletion) {
	below, _, _ := w.around(w.bounds, start)
	old := w.boundary(below).After // in force before this write
	before := old
	for bound := start; ; {
		_, at, above := w.around(w.bounds, bound)
		if at != nil {
			old = w.boundary(at).After
		}
		if bytes.Equal(bound, end) {
			w.setBoundary(bound, at, row.Boundary{Before: before, After: old})
			return
		}
		next := end
		if above != nil && w.compare(end, nil, above) > 0 {
			next, _ = w.field(above.key)
		}
		w.setBoundary(bound, at, row.Boundary{Before: before, After: old.Merge(d)})
		bound, before = next, old.Merge(d)
	}
}

// setBoundary makes b the boundary at a bound, in place of the one in node at, if any.
func (w *writer) setBoundary(bound []byte, at *node, b row.Boundary) {
	switch {
	case b.Before != b.After && b != w.boundary(at):
		var buffer [40]byte
		n := w.upsert(&w.entries, bound, nil)
		w.setBody(n, row.AppendBoundary(buffer[:0], b))
		w.upsert(&w.bounds, bound, nil).value = n.value
	case b.Before == b.After && at != nil:
		w.remove(&w.entries, bound)
		w.remove(&w.bounds, bound)
	}
}
