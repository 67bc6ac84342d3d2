package bulk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// Connections is how many an import can keep busy: some parse while others wait for the disk.
	Connections = 4

	maxRoundRows  = 1000
	maxRoundBytes = 4 << 20

	// A row that meets an overloaded server is sent again so many times, after pauses that double.
	maxRetries = 6
	firstPause = 100 * time.Millisecond
)

// A round is the rows that are in flight together on one connection.
type round struct {
	rows      []Row
	timestamp int64      // of the first row; each next row's is one more, so that it wins
	end       error      // that ended the file, io.EOF included
	stored    chan error // says when the rows are, or why not
}

// read hands each round to both channels, until the file or ctx ends.
func (s *Source) read(ctx context.Context, work, order chan<- *round) {
	for timestamp := int64(0); ; {
		r := &round{rows: make([]Row, 0, maxRoundRows), timestamp: max(timestamp, time.Now().UnixMicro()), stored: make(chan error, 1)}
		for size := 0; len(r.rows) < maxRoundRows && size < maxRoundBytes; {
			row, err := s.next()
			if err != nil {
				r.end = fmt.Errorf("line %d: %w", row.Line, err)
				break
			}
			r.rows, size = append(r.rows, row), size+len(row.Raw)
		}
		timestamp = r.timestamp + int64(len(r.rows))
		time.Sleep(time.Until(time.UnixMicro(timestamp))) // A row from the future would beat later writes.
		if !send(ctx, order, r) || !send(ctx, work, r) || r.end != nil {
			return
		}
	}
}

// Import stores a file's rows, and hands each to done in order, with Err set if
// it was bad. Of two rows with one key the later wins. An absent value writes
// nothing, and a counter's is added. A fault that is not a row's ends the import.
func (t *Table) Import(ctx context.Context, conns []*client.Conn, consistency uint16, source *Source, done func(*Row) error) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if t.hasStaticCounters() {
		conns = conns[:1] // One worker must see each row after the one before.
	}
	work, order := make(chan *round), make(chan *round, 2*len(conns))
	for _, conn := range conns {
		w, err := t.newWorker(ctx, conn, consistency, source)
		if err != nil {
			return err
		}
		workers.Go(func() {
			for r, err := receive(ctx, work); err == nil; r, err = receive(ctx, work) {
				r.stored <- w.store(ctx, r)
			}
		})
	}
	go source.read(ctx, work, order) // not waited for, since a read of standard input cannot be cancelled
	for line := 1; ; {
		r, err := await(ctx, order)
		if err != nil {
			return fmt.Errorf("rows from line %d on may not have been stored: %w", line, err)
		}
		for i := range r.rows {
			if err := done(&r.rows[i]); err != nil {
				return err
			}
			line = r.rows[i].Line + 1
		}
		if errors.Is(r.end, io.EOF) {
			return nil
		} else if r.end != nil {
			return r.end
		}
	}
}

// await returns the next round once it is stored.
func await(ctx context.Context, order <-chan *round) (*round, error) {
	r, err := receive(ctx, order)
	if err != nil {
		return nil, err
	}
	failure, err := receive(ctx, r.stored)
	return r, errors.Join(failure, err)
}

// send reports whether v was sent before ctx ended.
func send[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}

func receive[T any](ctx context.Context, from <-chan T) (v T, err error) {
	select {
	case v = <-from:
		return v, nil
	case <-ctx.Done():
		return v, context.Cause(ctx)
	}
}

// A worker parses rounds and stores them over one connection.
type worker struct {
	table        *Table
	source       *Source
	conn         *client.Conn
	row, statics write // the second is for a partition that has no rows
	parsers      []cellParser
	values       [][]byte // of the row in hand, by column
	previous     [][]byte // of the one before, in a table with static counters
	params       protocol.Params
}

func (t *Table) newWorker(ctx context.Context, conn *client.Conn, consistency uint16, source *Source) (w *worker, err error) {
	w = &worker{
		table: t, source: source, conn: conn, values: make([][]byte, len(t.columns)),
		params: protocol.Params{Consistency: consistency, HasTimestamp: !t.hasCounters()},
	}
	for _, c := range t.columns {
		w.parsers = append(w.parsers, cellParser{typ: c.Type})
	}
	if w.row, err = t.prepareWrite(ctx, conn, func(int) bool { return true }); err == nil && slices.Contains(t.kinds, static) {
		w.statics, err = t.prepareWrite(ctx, conn, t.ofPartition)
	}
	return w, err
}

// store sends a round's good rows, and marks those that it or the server finds invalid.
func (w *worker) store(ctx context.Context, r *round) error {
	pending := make([]int, len(r.rows))
	for i := range pending {
		pending[i] = i
	}
	for retries := 0; ; retries++ {
		sent := slices.DeleteFunc(pending, func(i int) bool {
			if r.rows[i].Err == nil {
				r.rows[i].Err = w.queue(&r.rows[i], r.timestamp+int64(i))
			}
			return r.rows[i].Err != nil
		})
		refusals, err := w.conn.Flush(ctx)
		pending = nil
		for n, refusal := range refusals {
			switch {
			case refusal == nil:
			case cqlerr.Is(refusal, cqlerr.CodeInvalid):
				r.rows[sent[n]].Err = refusal
			case retries < maxRetries && w.mayRetry(refusal):
				pending = append(pending, sent[n])
			default:
				return refusal
			}
		}
		if len(pending) == 0 {
			return err
		}
		if err := wait.Sleep(ctx, firstPause<<retries); err != nil {
			return err
		}
	}
}

// mayRetry is false for counters, whose increment may have been applied.
func (w *worker) mayRetry(refusal error) bool {
	return !w.table.hasCounters() && (cqlerr.Is(refusal, cqlerr.CodeOverloaded) || cqlerr.Is(refusal, cqlerr.CodeWriteTimeout))
}

func (w *worker) queue(r *Row, timestamp int64) error {
	clear(w.values)
	if err := w.source.parse(r, w.parsers, w.values); err != nil {
		return err
	}
	write := w.row
	if w.statics.Statement != nil && w.onlyStatics() {
		write = w.statics
	}
	// Each row of a partition shows its static counters, which must be added only once.
	repeated := w.table.hasStaticCounters() && w.repeatsStatics()
	w.params.Timestamp, w.params.Values = timestamp, w.params.Values[:0]
	for _, column := range write.order {
		v := w.values[column]
		if v == nil && w.table.isKey(column) {
			return fmt.Errorf("%s has no value, but is part of the primary key", w.table.columns[column].Name)
		} else if v == nil || repeated && w.table.kinds[column] == static {
			v = value.Unset // null would write a tombstone
		}
		w.params.Values = append(w.params.Values, v)
	}
	w.conn.Queue(write.Statement, &w.params)
	return nil
}

func (w *worker) onlyStatics() (found bool) {
	for column, v := range w.values {
		if v != nil && !w.table.ofPartition(column) {
			return false
		}
		found = found || v != nil && !w.table.isKey(column)
	}
	return found
}

// repeatsStatics reports whether the row has the partition key and the static values of the one before it.
func (w *worker) repeatsStatics() bool {
	before := w.previous
	w.previous = slices.Clone(w.values)
	for column, v := range w.values {
		if before == nil || w.table.ofPartition(column) && !bytes.Equal(before[column], v) {
			return false
		}
	}
	return true
}
