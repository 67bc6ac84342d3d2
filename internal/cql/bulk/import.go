package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cql/client"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
)

// A round is the rows that are in flight together.
const (
	maxRoundRows  = 1000
	maxRoundBytes = 4 << 20
)

type round struct {
	rows []Row
	err  error // that ended the file, io.EOF included
}

func (s *Source) read() (r round) {
	for size := 0; len(r.rows) < maxRoundRows && size < maxRoundBytes; {
		row, err := s.next()
		if err != nil {
			r.err = fmt.Errorf("line %d: %w", row.Line, err)
			break
		}
		r.rows, size = append(r.rows, row), size+len(row.Raw)
	}
	return r
}

// Import stores a file's rows, and hands each to done in order, with Err set if
// it was bad. Of two rows with one key the later wins. An absent value writes
// nothing, and a counter's is added. A fault that is not a row's ends the import.
func (t *Table) Import(ctx context.Context, conn *client.Conn, consistency uint16, source *Source, done func(*Row) error) error {
	text, order := t.write()
	statement, err := conn.Prepare(ctx, text)
	if err != nil {
		return err
	}
	w := importer{conn: conn, statement: statement, order: order, consistency: consistency, stamped: !slices.ContainsFunc(t.columns, isCounter)}
	next := make(chan round, 1)
	readAhead := func() { next <- source.read() }
	go readAhead()
	for {
		r := <-next
		if r.err == nil {
			go readAhead()
		}
		if err := w.store(ctx, r.rows); err != nil {
			return fmt.Errorf("rows from line %d on may not have been stored: %w", r.rows[0].Line, err)
		}
		for i := range r.rows {
			if err := done(&r.rows[i]); err != nil {
				return err
			}
		}
		if errors.Is(r.err, io.EOF) {
			return nil
		} else if r.err != nil {
			return r.err
		}
	}
}

type importer struct {
	conn        *client.Conn
	statement   *client.Statement
	order       []int
	consistency uint16
	stamped     bool
	timestamp   int64
}

// store sends the good rows, and marks those that the server finds invalid.
func (w *importer) store(ctx context.Context, rows []Row) error {
	var sent []*Row
	var params []protocol.Params
	w.timestamp = max(w.timestamp, time.Now().UnixMicro())
	for i := range rows {
		if rows[i].Err != nil {
			continue
		}
		w.timestamp++
		p := protocol.Params{Consistency: w.consistency, Timestamp: w.timestamp, HasTimestamp: w.stamped, Values: make([][]byte, len(w.order))}
		for marker, column := range w.order {
			if p.Values[marker] = rows[i].values[column]; p.Values[marker] == nil {
				p.Values[marker] = value.Unset // null would write a tombstone
			}
		}
		sent, params = append(sent, &rows[i]), append(params, p)
	}
	if len(sent) == 0 {
		return nil
	}
	refusals, err := w.conn.ExecuteAll(ctx, w.statement, params)
	for i, refusal := range refusals {
		if e, ok := errors.AsType[*cqlerr.Error](refusal); ok && e.Code != cqlerr.CodeInvalid {
			return refusal
		}
		sent[i].Err = refusal
	}
	return err
}
