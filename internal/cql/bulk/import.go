package bulk

import (
	"bytes"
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
	w, err := t.newImporter(ctx, conn, consistency)
	if err != nil {
		return err
	}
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
	consistency uint16
	kinds       []string
	counters    bool
	whole       insertion
	statics     insertion // for a partition that has static values and no rows
	timestamp   int64
	previous    [][]byte // the values of the latest row of counters
}

// An insertion is a statement, and for each of its markers the column that it takes.
type insertion struct {
	statement *client.Statement
	order     []int
}

func (t *Table) newImporter(ctx context.Context, conn *client.Conn, consistency uint16) (w *importer, err error) {
	w = &importer{conn: conn, consistency: consistency, counters: slices.ContainsFunc(t.columns, isCounter)}
	if w.kinds, err = t.kinds(ctx, conn, consistency); err != nil {
		return nil, err
	}
	prepare := func(wanted func(int) bool) (insertion, error) {
		text, order := t.write(wanted)
		statement, err := conn.Prepare(ctx, text)
		return insertion{statement, order}, err
	}
	if w.whole, err = prepare(func(int) bool { return true }); err == nil && slices.Contains(w.kinds, static) {
		w.statics, err = prepare(func(i int) bool { return w.kinds[i] == partitionKey || w.kinds[i] == static })
	}
	return w, err
}

// store sends the good rows, and marks those that the server finds invalid.
func (w *importer) store(ctx context.Context, rows []Row) error {
	var whole, statics batch
	w.timestamp = max(w.timestamp, time.Now().UnixMicro())
	for i := range rows {
		switch r := &rows[i]; {
		case r.Err != nil:
		case w.onlyStatic(r):
			statics.add(r, w.bind(w.statics, r))
		default:
			whole.add(r, w.bind(w.whole, r))
		}
	}
	if err := whole.send(ctx, w.conn, w.whole.statement); err != nil {
		return err
	}
	return statics.send(ctx, w.conn, w.statics.statement)
}

func (w *importer) onlyStatic(r *Row) (found bool) {
	for i, kind := range w.kinds {
		if r.values[i] != nil && kind != partitionKey {
			if found = kind == static; !found {
				return false
			}
		}
	}
	return found
}

func (w *importer) bind(to insertion, r *Row) protocol.Params {
	w.timestamp++
	p := protocol.Params{Consistency: w.consistency, Timestamp: w.timestamp, HasTimestamp: !w.counters, Values: make([][]byte, len(to.order))}
	// Each row of a partition shows its static counters, which must be added only once.
	repeated := w.counters && w.repeatsStatics(r)
	for marker, column := range to.order {
		if p.Values[marker] = r.values[column]; p.Values[marker] == nil || repeated && w.kinds[column] == static {
			p.Values[marker] = value.Unset // null would write a tombstone
		}
	}
	return p
}

// repeatsStatics reports whether r has the partition key and the static values of the row before it.
func (w *importer) repeatsStatics(r *Row) bool {
	before := w.previous
	w.previous = r.values
	for i, kind := range w.kinds {
		if before == nil || (kind == partitionKey || kind == static) && !bytes.Equal(before[i], r.values[i]) {
			return false
		}
	}
	return true
}

// A batch is rows that take the same statement.
type batch struct {
	rows   []*Row
	params []protocol.Params
}

func (b *batch) add(r *Row, p protocol.Params) {
	b.rows, b.params = append(b.rows, r), append(b.params, p)
}

func (b *batch) send(ctx context.Context, conn *client.Conn, statement *client.Statement) error {
	if len(b.rows) == 0 {
		return nil
	}
	refusals, err := conn.ExecuteAll(ctx, statement, b.params)
	for i, refusal := range refusals {
		if e, ok := errors.AsType[*cqlerr.Error](refusal); ok && e.Code != cqlerr.CodeInvalid {
			return refusal
		}
		b.rows[i].Err = refusal
	}
	return err
}
