package replica

import (
	"bytes"

	"github.com/anillodb/anillo/internal/row"
)

// A Position is a gap in a scan: before the partition Key or, if Bound is set, at that
// bound inside it. With a Path it lies inside a row, before that element, and Bound is the
// row's clustering. The zero Position is the scan's end.
type Position struct {
	Key         row.Key
	Bound, Path []byte
}

// End reports whether p is the end of the scan.
func (p Position) End() bool { return len(p.Key) == 0 }

// InRow reports whether p lies between the elements of a row.
func (p Position) InRow() bool { return len(p.Path) > 0 }

func (p Position) valid() bool {
	if len(p.Bound) == 0 {
		return !p.InRow() && (p.End() || p.Key.Valid())
	}
	return p.Key.Valid() && row.ValidClustering(p.Bound) && row.IsBound(p.Bound) != p.InRow()
}

// Beyond reports whether a scan reaches p only after another position, which is not the end.
func (p Position) Beyond(other Position, reverse bool) bool {
	if p.End() {
		return true
	}
	if order := bytes.Compare(other.Key, p.Key); order != 0 || len(p.Bound) == 0 {
		return order < 0
	}
	return row.Compare(&row.Entry{Clustering: other.Bound, Path: other.Path}, &row.Entry{Clustering: p.Bound, Path: p.Path}, reverse) < 0
}

// PositionOf returns the gap before an entry.
func PositionOf(key row.Key, e *row.Entry) Position {
	return Position{Key: key, Bound: e.Clustering, Path: e.Path}
}

// Continue makes a query begin at p.
func (p Position) Continue(q *row.Query) {
	switch {
	case !p.InRow():
		q.Resume = p.Bound
	case !row.IsHead(p.Bound):
		q.Resume = nearBound(p.Bound, q.Reverse)
	case !q.Resumes(p.Key): // otherwise its rows still begin where they did
		q.Resume = nil
	}
	q.From = row.Entry{Clustering: p.Bound, Path: p.Path}
	if q.Key == nil {
		q.Range.Start = p.Key
	}
}

// nearBound returns the last bound that a scan passes before it reaches a clustering.
func nearBound(clustering []byte, reverse bool) []byte {
	switch {
	case row.IsBound(clustering):
		return bytes.Clone(clustering)
	case reverse:
		return row.AppendBound(nil, clustering, row.After)
	}
	return row.AppendBound(nil, clustering, row.Before)
}

// FarBound returns the first bound that a scan passes after a row.
func FarBound(clustering []byte, reverse bool) []byte { return nearBound(clustering, !reverse) }
