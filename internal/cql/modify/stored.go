package modify

import (
	"bytes"
	"slices"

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
}

func (x *execution) newReading(p *part) *reading {
	return &reading{
		query:   row.Query{Table: p.table.Storage, Key: p.key, Slices: []row.Slice{}, Now: x.req.Now},
		columns: map[row.ColumnID]bool{},
	}
}

func (r *reading) addColumns(columns ...*schema.Column) {
	for _, column := range columns {
		r.columns[column.ID] = true
	}
}

func (r *reading) addRow(clustering []byte) {
	r.query.Slices = append(r.query.Slices, row.RowSlice(clustering))
}

// addLists asks for the lists that a statement changes by index or by value.
func (r *reading) addLists(p *part) {
	for _, op := range slices.Concat(p.static, p.regular) {
		if op.reads {
			r.addColumns(op.column)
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
// was. It reads the partition to its end unless firstRowOnly is set.
func (r *reading) load(it row.Iterator, firstRowOnly bool) (*partition, error) {
	var reader row.Reader
	reader.Reset(it, row.ReadOptions{Now: r.query.Now, Dropped: func(id row.ColumnID) bool { return !r.columns[id] }})
	var p partition
	if reader.NextPartition() != nil {
		p.static = cloneRow(reader.Static())
		for next := reader.Next(); next != nil; next = reader.Next() {
			if r.wants(next.Clustering) || len(r.query.Slices) == 0 && len(p.rows) == 0 {
				p.rows = append(p.rows, cloneRow(next))
			}
			if firstRowOnly {
				break
			}
		}
	}
	return &p, reader.Err()
}

func cloneRow(r *row.Row) *row.Row {
	if r == nil {
		return nil
	}
	cloneCells := func(cells []row.Cell) []row.Cell {
		cells = slices.Clone(cells)
		for i := range cells {
			cells[i].Key, cells[i].Value = bytes.Clone(cells[i].Key), bytes.Clone(cells[i].Value)
		}
		return cells
	}
	return &row.Row{
		Clustering: bytes.Clone(r.Clustering), Spelling: bytes.Clone(r.Spelling),
		Cells: cloneCells(r.Cells), Elements: cloneCells(r.Elements),
	}
}

// readLists reads what the list operations on one partition need, if anything.
func (x *execution) readLists(parts []part) (*partition, error) {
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
	return r.load(it, false)
}
