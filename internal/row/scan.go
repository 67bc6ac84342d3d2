package row

import (
	"bytes"
	"sync"
)

// Scan applies a query's slices, direction and resume point to a cursor over
// the query's partitions. Range tombstones are cut at the edges of each slice.
// The iterator keeps q, and closes the cursor.
func Scan(c Cursor, q *Query) Iterator {
	if len(q.From.Clustering) > 0 {
		c = &continued{Cursor: c, query: q}
	}
	s := scans.Get().(*scan)
	s.Cursor, s.query, s.phase = c, q, scanDone
	return s
}

var (
	scans   = sync.Pool{New: func() any { return new(scan) }}
	allRows = []Slice{Whole}
)

type scanPhase uint8

const (
	scanDone     scanPhase = iota
	scanAll                // every entry as the cursor has it
	scanHead               // the partition's tombstone and static entries
	scanBetween            // before the next slice
	scanSlice              // within a slice
	scanElements           // forwards through one row of a reverse scan
)

type scan struct {
	Cursor
	query *Query
	phase scanPhase

	slices   []Slice // those not yet entered
	slice    Slice
	resume   []byte   // a bound, if this partition is being resumed
	open     Deletion // the range tombstone in force
	pending  *Entry   // read from the cursor but not yet yielded
	row      []byte   // the clustering whose elements are being read
	boundary Entry    // made here, at the edge of a slice
}

func (s *scan) NextPartition() Key {
	key, q := s.Cursor.NextPartition(), s.query
	s.slices, s.resume, s.pending = q.Slices, s.resume[:0], nil
	if s.slices == nil {
		s.slices = allRows
	}
	if !IsHead(q.Resume) && q.Resumes(key) {
		s.resume = appendResumeBound(s.resume, q)
	}
	switch {
	case key == nil:
		s.phase = scanDone
	case q.Slices == nil && !q.Reverse && len(s.resume) == 0:
		s.phase = scanAll
	case s.HasHead():
		s.phase = scanHead
	default:
		s.phase = scanBetween
	}
	return key
}

func appendResumeBound(dst []byte, q *Query) []byte {
	switch {
	case IsBound(q.Resume):
		return append(dst, q.Resume...)
	case q.Reverse:
		return AppendBound(dst, q.Resume, Before)
	}
	return AppendBound(dst, q.Resume, After)
}

func (s *scan) Next() *Entry {
	for {
		var e *Entry
		switch s.phase {
		case scanDone:
			return nil
		case scanAll:
			return s.Cursor.Next()
		case scanHead:
			e = s.nextOfHead()
		case scanBetween:
			e = s.enterSlice()
		case scanSlice:
			e = s.nextOfSlice()
		case scanElements:
			e = s.nextOfRow()
		}
		if e != nil {
			return e
		}
	}
}

func (s *scan) nextOfHead() *Entry {
	if e := s.Cursor.Next(); e != nil && IsHead(e.Clustering) {
		return e
	}
	s.phase = scanBetween
	return nil
}

// enterSlice seeks to the next slice, and opens the range tombstone, if any,
// that is in force at its near edge.
func (s *scan) enterSlice() *Entry {
	if !s.takeSlice() {
		s.phase = scanDone
		return nil
	}
	s.phase = scanSlice
	if s.query.Reverse {
		s.open = s.Seek(s.slice.End)
		return s.edge(s.slice.End, Boundary{Before: s.open})
	}
	s.open = s.Seek(s.slice.Start)
	s.pending = s.Cursor.Next()
	if s.pending != nil && bytes.Equal(s.pending.Clustering, s.slice.Start) {
		s.open, s.pending = DecodeBoundary(s.pending.Body).After, nil
	}
	return s.edge(s.slice.Start, Boundary{After: s.open})
}

// takeSlice picks the next slice that has anything left after the resume point.
func (s *scan) takeSlice() bool {
	for len(s.slices) > 0 {
		if last := len(s.slices) - 1; s.query.Reverse {
			s.slice, s.slices = s.slices[last], s.slices[:last]
			if len(s.resume) > 0 && bytes.Compare(s.resume, s.slice.End) < 0 {
				s.slice.End = s.resume
			}
		} else {
			s.slice, s.slices = s.slices[0], s.slices[1:]
			if bytes.Compare(s.resume, s.slice.Start) > 0 {
				s.slice.Start = s.resume
			}
		}
		if !s.slice.Empty() {
			return true
		}
	}
	return false
}

func (s *scan) nextOfSlice() *Entry {
	e, reverse := s.pending, s.query.Reverse
	if reverse {
		if e = s.Prev(); e == nil || bytes.Compare(e.Clustering, s.slice.Start) <= 0 {
			s.phase = scanBetween
			return s.edge(s.slice.Start, Boundary{After: s.open})
		}
	} else {
		if s.pending = nil; e == nil {
			e = s.Cursor.Next()
		}
		if e == nil || bytes.Compare(e.Clustering, s.slice.End) >= 0 {
			s.phase = scanBetween
			return s.edge(s.slice.End, Boundary{Before: s.open})
		}
	}
	switch kind := e.Kind(); {
	case kind == BoundaryEntry:
		s.open = DecodeBoundary(e.Body).Beyond(reverse)
	case kind == ElementEntry && reverse:
		// A row precedes its elements in either direction, so read it from its start.
		s.row, s.phase = append(s.row[:0], e.Clustering...), scanElements
		s.Seek(s.row)
		return nil
	}
	return e
}

func (s *scan) nextOfRow() *Entry {
	if e := s.Cursor.Next(); e != nil && bytes.Equal(e.Clustering, s.row) {
		return e
	}
	s.Seek(s.row)
	s.phase = scanSlice
	return nil
}

func (s *scan) edge(bound []byte, b Boundary) *Entry {
	if b == (Boundary{}) {
		return nil
	}
	s.boundary.Clustering, s.boundary.Body = bound, AppendBoundary(s.boundary.Body[:0], b)
	return &s.boundary
}

func (s *scan) Close() {
	s.Cursor.Close()
	*s = scan{resume: s.resume, row: s.row, boundary: Entry{Body: s.boundary.Body}}
	scans.Put(s)
}
