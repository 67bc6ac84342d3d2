package where

import (
	"bytes"

	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// A Row is one that a clause names in full.
type Row struct {
	Clustering []byte // ends in row.At
	Spelling   []byte // see schema.Table.Spelling
}

// Rows appends the rows that a clause names, each once. It needs SelectsRows.
func (c *Clause) Rows(req *statement.Request, dst []Row) ([]Row, error) {
	var few [fewValues][]byte
	values, count, err := c.prefix.combinations(req, few[:0])
	if err != nil {
		return nil, err
	}
	width := len(c.table.Clustering)
	for i := range count {
		parts := values[i*width : (i+1)*width]
		if err := value.CheckClustering(parts); err != nil {
			return nil, err
		}
		clustering := req.Keep(append(c.table.AppendClustering(req.Scratch, parts), row.At))
		dst = append(dst, Row{Clustering: clustering, Spelling: c.table.Spelling(parts)})
	}
	return dst, nil
}

// Slices appends the slices that the clause selects in each partition, ascending
// and coalesced. There are none if no row can match.
func (c *Clause) Slices(req *statement.Request, dst []row.Slice) ([]row.Slice, error) {
	var few [fewValues][]byte
	values, count, err := c.prefix.combinations(req, few[:0])
	if err != nil {
		return nil, err
	}
	var fewTails [fewValues]row.Slice
	tails, err := c.tails(req, fewTails[:0])
	if err != nil {
		return nil, err
	}
	start := len(dst)
	for i := range count {
		width := len(values) / count
		prefix := req.Keep(c.table.AppendClustering(req.Scratch, values[i*width:(i+1)*width]))
		for _, tail := range tails {
			dst = append(dst, row.Slice{Start: concat(req, prefix, tail.Start), End: concat(req, prefix, tail.End)})
		}
	}
	if len(dst) > start+1 {
		dst = dst[:start+len(row.Coalesce(dst[start:]))]
	}
	return dst, nil
}

// tails returns the slices that the inequalities allow within any one prefix, as
// bounds that lack the prefix. None is empty.
func (c *Clause) tails(req *statement.Request, dst []row.Slice) ([]row.Slice, error) {
	var few [2][fewValues]row.Slice
	allowed := [2][]row.Slice{append(few[0][:0], row.Whole), append(few[1][:0], row.Whole)}
	for i, bound := range c.bounds {
		var err error
		if allowed[i], err = bound.appendSlices(req, few[i][:0]); err != nil {
			return nil, err
		}
	}
	for _, a := range allowed[0] {
		for _, b := range allowed[1] {
			if both := intersect(a, b); !both.Empty() {
				dst = append(dst, both)
			}
		}
	}
	return dst, nil
}

// appendSlices appends the slices that one inequality allows. A tuple is compared
// column by column, whichever way each column is stored, so (a, b) > (1, 2) is
// a > 1, and a = 1 with b > 2. Where the directions agree, these coalesce.
func (r *restriction) appendSlices(req *statement.Request, dst []row.Slice) ([]row.Slice, error) {
	var few [fewValues][]byte
	values, err := r.appendValues(req, few[:0])
	if err != nil {
		return nil, err
	}
	var equal []byte
	for i, v := range values {
		column, inclusive := r.columns[i], i == len(values)-1 && r.isInclusive()
		at := req.Keep(column.AppendComponent(append(req.Scratch, equal...), v))
		dst = append(dst, r.beyond(req, column, equal, at, inclusive))
		equal = at
	}
	return dst, nil
}

// beyond returns the part of the prefix within that lies beyond its extension at.
func (r *restriction) beyond(req *statement.Request, column *schema.Column, within, at []byte, inclusive bool) row.Slice {
	bound := func(prefix []byte, before bool) []byte {
		side := row.After
		if before {
			side = row.Before
		}
		return req.Keep(append(append(req.Scratch, prefix...), side))
	}
	if r.isLower() != column.Descending {
		return row.Slice{Start: bound(at, inclusive), End: bound(within, false)}
	}
	return row.Slice{Start: bound(within, true), End: bound(at, !inclusive)}
}

func intersect(a, b row.Slice) row.Slice {
	if bytes.Compare(b.Start, a.Start) > 0 {
		a.Start = b.Start
	}
	if bytes.Compare(b.End, a.End) < 0 {
		a.End = b.End
	}
	return a
}

func concat(req *statement.Request, a, b []byte) []byte {
	return req.Keep(append(append(req.Scratch, a...), b...))
}
