// Package patch works out what some replicas have that another, the base, lacks. A backup stores the
// base's files and that difference, and so restores to what all the copies would.
//
// Invariants:
//   - Merged with the base, [Subtract] of other replicas is as good as all of them.
package patch

import (
	"bytes"
	"errors"

	"github.com/anillodb/anillo/internal/row"
)

// Subtract returns the entries of from that would change base if they were merged with it, and closes both when
// it is closed. It reads base only as far as from goes. Both must run forward.
func Subtract(from, base row.Iterator) row.Iterator {
	return &difference{from: side{Iterator: from}, base: side{Iterator: base}}
}

// A side is one of the two iterators, and where it stands in a partition.
type side struct {
	row.Iterator
	entry *row.Entry
	used  bool         // entry has been dealt with
	open  row.Deletion // the range tombstone in force
}

func (s *side) enter(present bool) { *s = side{Iterator: s.Iterator, used: present} }

func (s *side) peek() *row.Entry {
	if s.used {
		s.entry = s.Next()
		s.used = false
	}
	return s.entry
}

func (s *side) take() {
	s.used = true
	if s.entry.Kind() == row.BoundaryEntry {
		s.open = row.DecodeBoundary(s.entry.Body).After
	}
}

type difference struct {
	from, base side
	baseKey    row.Key
	baseEnded  bool

	first    *row.Entry   // of the partition, until Next has given it
	open     row.Deletion // the range tombstone in force in the output
	boundary row.Entry
	merged   []byte
}

func (d *difference) NextPartition() row.Key {
	for {
		key := d.from.NextPartition()
		if key == nil {
			return nil
		}
		for !d.baseEnded && bytes.Compare(d.baseKey, key) < 0 {
			d.baseKey = d.base.NextPartition()
			d.baseEnded = d.baseKey == nil
		}
		if d.baseEnded && d.base.Err() != nil {
			return nil
		}
		d.from.enter(true)
		d.base.enter(bytes.Equal(d.baseKey, key))
		d.open = row.Deletion{}
		d.first = d.nextLacking()
		if d.first != nil {
			return key
		}
	}
}

func (d *difference) Next() *row.Entry {
	e := d.first
	if e == nil {
		return d.nextLacking()
	}
	d.first = nil
	return e
}

func (d *difference) nextLacking() *row.Entry {
	for d.from.peek() != nil {
		at, order := d.from.entry, -1
		if d.base.peek() != nil {
			order = row.Compare(d.from.entry, d.base.entry, false)
		}
		if order <= 0 {
			d.from.take()
		}
		if order >= 0 {
			d.base.take()
			at = d.base.entry
		}
		if at.Kind() == row.BoundaryEntry {
			if d.cross(at.Clustering) {
				return &d.boundary
			}
		} else if order < 0 || order == 0 && d.adds(d.from.entry, d.base.entry) {
			return d.from.entry
		}
	}
	return nil
}

// cross reports whether the output needs a boundary where either side has one, and sets it.
func (d *difference) cross(bound []byte) bool {
	lacking := d.from.open
	if d.base.open.Merge(lacking) == d.base.open {
		lacking = row.Deletion{}
	}
	if lacking == d.open {
		return false
	}
	d.boundary.Clustering = bound
	d.boundary.Body = row.AppendBoundary(d.boundary.Body[:0], row.Boundary{Before: d.open, After: lacking})
	d.open = lacking
	return true
}

func (d *difference) adds(e, to *row.Entry) bool {
	if bytes.Equal(e.Body, to.Body) {
		return false
	}
	d.merged = row.MergeBodies(d.merged[:0], e.Kind(), to.Body, e.Body)
	return !bytes.Equal(d.merged, to.Body)
}

func (d *difference) Err() error { return errors.Join(d.from.Err(), d.base.Err()) }

func (d *difference) Close() {
	d.from.Close()
	d.base.Close()
}
