package differential

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

// maxPages stops a query whose paging never ends.
const maxPages = 10_000

// An answer is all that a server said to a statement, over all its pages.
type answer struct {
	code, message      string
	variables, columns string
	rows               []string
}

func (a answer) equal(b answer) bool {
	if a.code != "" || b.code != "" {
		return a.code == b.code
	}
	return a.variables == b.variables && a.columns == b.columns && strings.Join(a.rows, "\n") == strings.Join(b.rows, "\n")
}

// without shows the part of a in which it first differs from b.
func (a answer) without(b answer) string {
	switch {
	case a.code != "":
		return a.code + ": " + a.message
	case b.code == "" && a.variables != b.variables:
		return "variables " + a.variables
	case b.code == "" && a.columns != b.columns:
		return "columns " + a.columns
	}
	same := 0
	for same < min(len(a.rows), len(b.rows)) && a.rows[same] == b.rows[same] {
		same++
	}
	return fmt.Sprintf("%d rows; from row %d: %s", len(a.rows), same, a.rows[same:min(same+2, len(a.rows))])
}

// ask waits out the moment in which Cassandra refuses to query a new index.
func ask(t *testing.T, conn *client.Conn, s statement) answer {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		a, err := run(t, conn, s)
		e, refused := errors.AsType[*cqlerr.Error](err)
		switch {
		case err == nil:
			return a
		case !refused:
			t.Errorf("%s: %v", s, err)
			return answer{code: "broken connection"}
		case e.Code == cqlerr.CodeUnprepared && time.Now().Before(deadline): // Another table's DDL evicted it.
		case !strings.Contains(e.Message, "INDEX_NOT_AVAILABLE") || time.Now().After(deadline):
			return answer{code: e.Code.String(), message: e.Message}
		}
	}
}

var severalPartitions = regexp.MustCompile(`^BEGIN|\bp\d (IN|<|>|CONTAINS)|\bp\d\[|FILTERING`)

func run(t *testing.T, conn *client.Conn, s statement) (a answer, err error) {
	params := &protocol.Params{
		Consistency: uint16(coordinator.One), Values: s.values, PageSize: s.pageSize, Timestamp: s.timestamp, HasTimestamp: s.timestamp > 0,
	}
	fetch := func() (*client.Result, error) { return conn.Query(t.Context(), s.text, params) }
	if len(s.values) > 0 {
		prepared, err := conn.Prepare(t.Context(), s.text)
		if err != nil {
			return a, err
		}
		a.variables = heading(prepared.Variables)
		// Of several partitions, either server may name any, or none, for the driver to route by.
		if !severalPartitions.MatchString(s.text) {
			a.variables += fmt.Sprint(" routed by ", prepared.PartitionKey)
		}
		fetch = func() (*client.Result, error) { return conn.Execute(t.Context(), prepared, params) }
	}
	for range maxPages {
		page, err := fetch()
		if err != nil {
			return a, err
		}
		a.columns = heading(page.Columns)
		for _, row := range page.Rows {
			a.rows = append(a.rows, formatRow(page.Columns, row))
		}
		if params.PagingState = page.PagingState; page.PagingState == nil {
			return a, nil
		}
	}
	return a, errors.New("the pages do not end")
}

func heading(columns []protocol.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name + " " + c.Type.String()
	}
	return strings.Join(names, ", ")
}

func formatRow(columns []protocol.Column, row [][]byte) string {
	cells := make([]string, len(row))
	for i, v := range row {
		switch t := columns[i].Type; {
		case v == nil:
			cells[i] = "null"
		case value.Validate(t, v) != nil:
			cells[i] = fmt.Sprintf("malformed 0x%x", v)
		default:
			cells[i] = value.Literal(t, v)
		}
	}
	return "(" + strings.Join(cells, " | ") + ")"
}
