package modify

import (
	"bytes"
	"slices"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// partition is a copy of the live rows that a request has read. A nil one has none.
type partition struct {
	static *row.Row
	rows   []*row.Row // in order
}

// row returns the row, or the static row, with this clustering, or nil.
func (p *partition) row(clustering []byte) *row.Row {
	if p == nil {
		return nil
	}
	if row.IsHead(clustering) {
		return p.static
	}
	i, found := slices.BinarySearchFunc(p.rows, clustering, func(r *row.Row, c []byte) int { return bytes.Compare(r.Clustering, c) })
	if !found {
		return nil
	}
	return p.rows[i]
}

// reading collects what a request must read of one partition.
type reading struct {
	query   row.Query
	columns map[row.ColumnID]bool
	// elements has the unfrozen columns that are needed: whole, or else the elements at some paths.
	elements map[row.ColumnID]neededElements
	// spare is how many bytes of other elements are loaded in case they are to be shown, and
	// skipped has the columns for which that has not been enough.
	spare   int
	skipped map[row.ColumnID]bool
	// last is row.ReadOptions.Last.
	last []byte
}

type neededElements struct {
	all   bool
	paths [][]byte
}

func (x *execution) newReading(p *part) *reading {
	return &reading{
		query:   row.Query{Table: p.table.Storage, Key: p.key, Slices: []row.Slice{}, Now: x.req.Now, Memory: x.req.Memory},
		columns: map[row.ColumnID]bool{},
	}
}

func (r *reading) addColumns(columns ...*schema.Column) {
	for _, column := range columns {
		r.columns[column.ID] = true
	}
}

// addElements asks for the element of an unfrozen column at a path, or with nil for all.
func (r *reading) addElements(column *schema.Column, path []byte) {
	r.addColumns(column)
	if !column.Type.MultiCell() {
		return
	}
	if r.elements == nil {
		r.elements = map[row.ColumnID]neededElements{}
	}
	needed := r.elements[column.ID]
	if path == nil {
		needed.all = true
	} else {
		needed.paths = append(needed.paths, path)
	}
	r.elements[column.ID] = needed
}

func (r *reading) addRow(clustering []byte) {
	r.query.Slices = append(r.query.Slices, row.RowSlice(clustering))
}

// addLists asks for the lists that a statement changes by index or by value.
func (r *reading) addLists(p *part) {
	for _, op := range slices.Concat(p.static, p.regular) {
		if op.reads {
			r.addElements(op.column, nil)
		}
	}
	if anyReads(p.regular) {
		for _, named := range p.rows {
			r.addRow(named.Clustering)
		}
	}
}

func anyReads(ops []operation) bool {
	for i := range ops {
		if ops[i].reads {
			return true
		}
	}
	return false
}

// wants reports whether a row was asked for.
func (r *reading) wants(clustering []byte) bool {
	asked := r.query.Slices
	i, _ := slices.BinarySearchFunc(asked, clustering, func(s row.Slice, c []byte) int { return bytes.Compare(s.End, c) })
	return i < len(asked) && bytes.Compare(asked[i].Start, clustering) < 0
}

// load copies the wanted columns of the rows that were asked for, or of the first row if none
// was, and adds them to claim. It reads the partition to its end unless firstRowOnly or last is set.
func (r *reading) load(it row.Iterator, firstRowOnly bool, claim *budget.Claim) (_ *partition, err error) {
	inHand := r.query.Memory.Claim()
	defer inHand.Release()
	var reader row.Reader
	reader.Reset(it, r.options(&inHand))
	var p partition
	if reader.NextPartition() == nil {
		return &p, reader.Err()
	}
	if p.static, err = cloneRow(reader.Static(), claim); err != nil {
		return nil, err
	}
	for next := reader.Next(); next != nil; next = reader.Next() {
		if r.wants(next.Clustering) || len(r.query.Slices) == 0 && len(p.rows) == 0 {
			clone, err := cloneRow(next, claim)
			if err != nil {
				return nil, err
			}
			p.rows = append(p.rows, clone)
		}
		if firstRowOnly {
			break
		}
	}
	return &p, reader.Err()
}

func (r *reading) options(inHand *budget.Claim) row.ReadOptions {
	spare := r.spare
	r.skipped = nil
	return row.ReadOptions{
		Now: r.query.Now, Claim: inHand, Last: r.last,
		Dropped: func(id row.ColumnID) bool { return !r.columns[id] },
		Wanted: func(id row.ColumnID, path []byte, valueBytes int) bool {
			needed := r.elements[id]
			if needed.all || slices.ContainsFunc(needed.paths, func(p []byte) bool { return bytes.Equal(p, path) }) {
				return true
			}
			spare -= 1 + len(path) + valueBytes
			if spare < 0 {
				r.skip(id)
			}
			return spare >= 0
		},
	}
}

func (r *reading) skip(id row.ColumnID) {
	if r.skipped == nil {
		r.skipped = map[row.ColumnID]bool{}
	}
	r.skipped[id] = true
}

func cloneRow(r *row.Row, claim *budget.Claim) (*row.Row, error) {
	if r == nil {
		return nil, nil
	}
	if err := claim.Add(r.Size()); err != nil {
		return nil, err
	}
	return r.Clone(), nil
}

// readLists reads what the list operations on one partition need, if anything.
func (x *execution) readLists(parts []part, claim *budget.Claim) (*partition, error) {
	var r *reading
	for i := range parts {
		if p := &parts[i]; anyReads(p.static) || anyReads(p.regular) {
			if r == nil {
				r = x.newReading(p)
			}
			r.addLists(p)
		}
	}
	if r == nil {
		return nil, nil
	}
	r.query.Slices = row.Coalesce(r.query.Slices)
	it, err := x.env.Coordinator.Read(x.req.Context, x.req.Consistency, &r.query)
	if err != nil {
		return nil, err
	}
	defer it.Close()
	return r.load(it, false, claim)
}
