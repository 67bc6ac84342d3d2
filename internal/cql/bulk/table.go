package bulk

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/client"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/sheet"
)

// A Table is what a server says of a table.
type Table struct {
	name    string // as CQL spells it
	columns []protocol.Column
	scan    *client.Statement
}

// Describe looks up a table by its name as CQL spells it, with its keyspace.
func Describe(ctx context.Context, conn *client.Conn, name string) (*Table, error) {
	scan, err := conn.Prepare(ctx, "SELECT * FROM "+name)
	if err != nil {
		return nil, err
	}
	first := scan.Columns[0]
	return &Table{name: syntax.Quote(first.Keyspace) + "." + syntax.Quote(first.Table), columns: scan.Columns, scan: scan}, nil
}

// exportPageSize is in rows; the server also ends a page by its bytes.
const exportPageSize = 5000

// Export writes every row, and reports the number of each page.
func (t *Table) Export(ctx context.Context, conn *client.Conn, consistency uint16, w *Writer, wrote func(rows int)) error {
	params := protocol.Params{Consistency: consistency, PageSize: exportPageSize}
	for {
		page, err := conn.Execute(ctx, t.scan, &params)
		if err != nil {
			return err
		}
		if err := w.Write(page); err != nil {
			return err
		}
		if wrote(len(page.Rows)); page.PagingState == nil {
			return nil
		}
		params.PagingState = page.PagingState
	}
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

func isCounter(c protocol.Column) bool { return c.Type.Kind == schema.KindCounter }

// The kinds of column, as system_schema names them.
const (
	partitionKey = "partition_key"
	static       = "static"
)

// kinds asks for the kind of each column, which the answer to SELECT * does not give.
func (t *Table) kinds(ctx context.Context, conn *client.Conn, consistency uint16) ([]string, error) {
	listed, err := conn.Query(ctx, "SELECT column_name, kind FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?",
		&protocol.Params{Consistency: consistency, Values: [][]byte{[]byte(t.columns[0].Keyspace), []byte(t.columns[0].Table)}})
	if err != nil {
		return nil, err
	}
	kinds, names := make([]string, len(t.columns)), t.names()
	for _, row := range listed.Rows {
		if i := slices.Index(names, string(row[0])); i >= 0 {
			kinds[i] = string(row[1])
		}
	}
	return kinds, nil
}

// write returns the statement that stores some columns of a row, and for each of its markers the column that it takes.
func (t *Table) write(wanted func(column int) bool) (statement string, order []int) {
	var plain, counters []string
	var counterOrder []int
	for i, c := range t.columns {
		switch name := syntax.Quote(c.Name); {
		case !wanted(i):
		case isCounter(c):
			counters, counterOrder = append(counters, name+" = "+name+" + ?"), append(counterOrder, i)
		default:
			plain, order = append(plain, name), append(order, i)
		}
	}
	if counters == nil {
		return fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s)", t.name, strings.Join(plain, ", "), strings.Repeat(", ?", len(plain)-1)), order
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s = ?", t.name, strings.Join(counters, ", "), strings.Join(plain, " = ? AND ")), append(counterOrder, order...)
}
