package coordinator

import (
	"bytes"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// A splitRow is a row that spans pages. Each of them opens and closes the range tombstone
// around it, if there is one, but a reader must meet no boundary between a row's elements.
type splitRow struct {
	clustering []byte // nil unless the reader is in such a row
	// The range tombstone that the reader knows of, and that of the latest page.
	told, stored row.Deletion
}

// holdClosing takes off the end of a page that ends inside a row the boundary that follows it.
func (p *pager) holdClosing() {
	next := p.page.Next
	if !next.InRow() || !bytes.Equal(next.Key, p.key) {
		return
	}
	var e row.Entry
	for rest := p.entries; len(rest) > 0; {
		after := e.Decode(rest)
		if e.Kind() == row.BoundaryEntry && !next.Beyond(replica.PositionOf(p.key, &e), p.query.Reverse) {
			p.entries = p.entries[:len(p.entries)-len(rest)]
			p.held = row.DecodeBoundary(e.Body).Beyond(!p.query.Reverse)
			return
		}
		rest = after
	}
}

// inSplitRow reports whether more of the split row may follow.
func (p *pager) inSplitRow() bool {
	if len(p.entries) == 0 {
		return p.continues() && bytes.Equal(p.page.Next.Bound, p.split.clustering)
	}
	var e row.Entry
	e.Decode(p.entries)
	return bytes.Equal(e.Clustering, p.split.clustering)
}

// leaveSplitRow returns the boundary, if any is needed, that brings the reader to the range
// tombstone which the latest page has after the row.
func (p *pager) leaveSplitRow() *row.Entry {
	s := p.split
	p.split = splitRow{}
	if s.told == s.stored || p.err != nil {
		return nil
	}
	b := row.Boundary{Before: s.told, After: s.stored}
	if p.query.Reverse {
		b = row.Boundary{Before: s.stored, After: s.told}
	}
	p.entry = row.Entry{Clustering: replica.FarBound(s.clustering, p.query.Reverse), Body: row.AppendBoundary(nil, b)}
	return &p.entry
}

// restOfRow returns the ordinary read of the rest of the row that a lookup's query begins in,
// and where the lookup goes on after it. A replica whose part of the row has ended would not
// name it again.
func restOfRow(q *row.Query) (rest row.Query, after replica.Position) {
	after.Key = q.Key
	if q.Key == nil {
		after.Key = q.Range.Start
	}
	rest = row.Query{Table: q.Table, Key: after.Key, Slices: []row.Slice{}, Reverse: q.Reverse, From: q.From, Limit: q.Limit, Now: q.Now, Memory: q.Memory}
	clustering := q.From.Clustering
	switch {
	case !row.IsHead(clustering):
		rest.Slices = []row.Slice{row.RowSlice(clustering)}
		after.Bound = replica.FarBound(clustering, q.Reverse)
	case !row.IsHead(q.Resume):
		after.Bound = q.Resume
	case q.Reverse:
		after.Bound = row.Whole.End
	default:
		after.Bound = row.Whole.Start
	}
	return rest, after
}
