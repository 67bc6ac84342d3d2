package bulk

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/sheet"
	"github.com/anillodb/anillo/internal/tools/client"
)

// The kinds of column, as system_schema names them.
const (
	partitionKey = "partition_key"
	clustering   = "clustering"
	static       = "static"
)

// A Table is what a server says of a table.
type Table struct {
	name    string // as CQL spells it
	columns []protocol.Column
	kinds   []string // of each column
	scan    *client.Statement
}

// Describe looks up a table by its name as CQL spells it, with its keyspace.
func Describe(ctx context.Context, conn *client.Conn, name string) (*Table, error) {
	scan, err := conn.Prepare(ctx, "SELECT * FROM "+name)
	if err != nil {
		return nil, err
	}
	first := scan.Columns[0]
	t := &Table{name: syntax.Quote(first.Keyspace) + "." + syntax.Quote(first.Table), columns: scan.Columns, kinds: make([]string, len(scan.Columns)), scan: scan}
	kinds, err := conn.Query(ctx, "SELECT column_name, kind FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?",
		&protocol.Params{Consistency: uint16(coordinator.One), Values: [][]byte{[]byte(first.Keyspace), []byte(first.Table)}})
	if err != nil {
		return nil, err
	}
	for _, row := range kinds.Rows {
		if i := slices.Index(t.names(), string(row[0])); i >= 0 {
			t.kinds[i] = string(row[1])
		}
	}
	return t, nil
}

// exportPageSize is in rows; the server also ends a page by its bytes.
const exportPageSize = 5000

// Export writes every row, and reports the number of each page.
func (t *Table) Export(ctx context.Context, conn *client.Conn, consistency uint16, w *Writer, wrote func(rows int)) error {
	params := protocol.Params{Consistency: consistency, PageSize: exportPageSize}
	page, err := conn.Execute(ctx, t.scan, &params)
	for err == nil && page != nil {
		var next *client.Result
		var reader sync.WaitGroup // The server reads on while a page is written.
		if params.PagingState = page.PagingState; page.PagingState != nil {
			reader.Go(func() { next, err = conn.Execute(ctx, t.scan, &params) })
		}
		writeErr := w.Write(page)
		if reader.Wait(); writeErr != nil {
			return writeErr
		}
		wrote(len(page.Rows))
		page = next
	}
	return err
}

func (t *Table) names() (names []string) {
	for _, c := range t.columns {
		names = append(names, c.Name)
	}
	return names
}

// column finds the column that a heading or key names, exactly or else loosely.
func (t *Table) column(name string) (int, error) {
	i := slices.IndexFunc(t.columns, func(c protocol.Column) bool { return c.Name == name })
	if i < 0 {
		folded := sheet.Fold(strings.Trim(sheet.Restore(name), `"`))
		i = slices.IndexFunc(t.columns, func(c protocol.Column) bool { return sheet.Fold(c.Name) == folded })
	}
	if i < 0 {
		return 0, fmt.Errorf("%s has no column %q; it has %s", t.name, name, strings.Join(t.names(), ", "))
	}
	return i, nil
}

func (t *Table) hasCounters() bool {
	return t.columns[len(t.columns)-1].Type.Kind == schema.KindCounter
}

func (t *Table) hasStaticCounters() bool { return t.hasCounters() && slices.Contains(t.kinds, static) }

func (t *Table) isKey(column int) bool {
	return t.kinds[column] == partitionKey || t.kinds[column] == clustering
}

// ofPartition reports whether a column's value belongs to a partition, not to one of its rows.
func (t *Table) ofPartition(column int) bool {
	return t.kinds[column] == partitionKey || t.kinds[column] == static
}

// A write stores some of the table's columns.
type write struct {
	*client.Statement
	order []int // the column that each marker takes
}

func (t *Table) prepareWrite(ctx context.Context, conn *client.Conn, includes func(column int) bool) (w write, err error) {
	var keys, others, conditions, increments []string
	var keyOrder []int
	for i, c := range t.columns {
		switch name := syntax.Quote(c.Name); {
		case !includes(i):
		case t.isKey(i):
			keys, conditions, keyOrder = append(keys, name), append(conditions, name+" = ?"), append(keyOrder, i)
		default:
			others, increments, w.order = append(others, name), append(increments, name+" = "+name+" + ?"), append(w.order, i)
		}
	}
	w.order = append(w.order, keyOrder...)
	text := fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s)", t.name, strings.Join(append(others, keys...), ", "), strings.Repeat(", ?", len(w.order)-1))
	if t.hasCounters() {
		text = fmt.Sprintf("UPDATE %s SET %s WHERE %s", t.name, strings.Join(increments, ", "), strings.Join(conditions, " AND "))
	}
	w.Statement, err = conn.Prepare(ctx, text)
	return w, err
}
