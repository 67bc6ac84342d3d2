package paxos

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

func clustering(n byte) []byte { return []byte{readRows, n, row.At} }

func rowsQuery(rows ...byte) *row.Query {
	q := &row.Query{Table: subject.Table, Key: subject.Key, Slices: []row.Slice{}}
	for _, n := range rows {
		q.Slices = append(q.Slices, row.RowSlice(clustering(n)))
	}
	return q
}

func wholeQuery() *row.Query { return &row.Query{Table: subject.Table, Key: subject.Key} }

func putRow(n byte, value string, timestamp int64) row.Mutation {
	var b row.Builder
	b.Row(clustering(n))
	b.Cell(row.Cell{Column: 1, Timestamp: timestamp, Value: []byte(value)})
	return row.Mutation{{Table: subject.Table, Key: subject.Key, Entries: b.Entries()}}
}

// liveValues returns up to limit values, with no space between them.
func liveValues(it row.Iterator, limit int) (values string) {
	var rows row.Reader
	rows.Reset(it, row.ReadOptions{})
	rows.NextPartition()
	for range limit {
		r := rows.Next()
		if r == nil {
			break
		}
		values += string(r.Cell(1).Value)
	}
	return values
}

func TestEachRequestSeesThoseBeforeItAndNoneThatFailed(t *testing.T) {
	b := NewBatch(wholeQuery(), &replica.Page{Partitions: putRow(1, "a", 1)})
	appendTo := func(n byte, timestamp int64, verdict error) error {
		return b.Decide(rowsQuery(n), timestamp, func(current row.Iterator, timestamp int64) (row.Mutation, error) {
			return putRow(n, liveValues(current, 9)+fmt.Sprint(timestamp), timestamp), verdict
		})
	}
	refusal := errors.New("no")
	if err := errors.Join(appendTo(1, 2, nil), appendTo(2, 3, nil)); err != nil {
		t.Fatal(err)
	}
	midway, err := b.Read(wholeQuery())
	if err != nil || !errors.Is(appendTo(1, 4, refusal), refusal) {
		t.Fatalf("the read failed with %v, or the refusal was lost", err)
	}
	err = b.Decide(rowsQuery(1), 5, func(row.Iterator, int64) (row.Mutation, error) { panic("a bug") })
	if _, ok := errors.AsType[*panics.Error](err); !ok {
		t.Errorf("a panic gave %v", err)
	}
	err = b.Decide(rowsQuery(1), 6, func(row.Iterator, int64) (row.Mutation, error) {
		return row.Mutation{{Table: subject.Table, Key: subject.Key, Entries: []byte{9}}}, nil
	})
	if !errors.Is(err, row.ErrMalformed) || appendTo(1, 7, nil) != nil {
		t.Errorf("a malformed mutation gave %v, or failed the next request", err)
	}
	if got := liveValues(midway, 9); got != "a23" {
		t.Errorf("the read shows %q", got)
	}
	m := row.ReadMutation(nil, codec.NewReader(b.Value()))
	if got := liveValues(row.Partitions(m), 9); len(m) != 1 || got != "a273" {
		t.Errorf("the value has %d updates, with %q", len(m), got)
	}
}

func TestARequestMayReadOnlyAsFarAsThePageGoes(t *testing.T) {
	end := replica.Position{Key: subject.Key, Bound: row.RowSlice(clustering(3)).Start}
	b := NewBatch(wholeQuery(), &replica.Page{Partitions: putRow(1, "a", 1), Next: end})
	read := func(q *row.Query, rows int, write row.Mutation) error {
		return b.Decide(q, 2, func(current row.Iterator, _ int64) (row.Mutation, error) {
			current.NextPartition()
			for range rows {
				current.Next()
			}
			return write, nil
		})
	}
	if err := errors.Join(read(rowsQuery(1, 2), 9, nil), read(wholeQuery(), 1, putRow(5, "b", 2))); err != nil {
		t.Fatal(err)
	}
	size := b.Size()
	// Row 5 is in the batch, but rows 3 and 4 may come before it.
	for _, err := range []error{read(wholeQuery(), 2, putRow(6, "c", 2)), read(rowsQuery(3), 1, nil)} {
		if !errors.Is(err, ErrBeyondPage) || b.Size() != size {
			t.Errorf("got %v, and %d bytes more", err, b.Size()-size)
		}
	}
	if _, err := b.Read(wholeQuery()); !errors.Is(err, ErrBeyondPage) {
		t.Errorf("a read of it all gave %v", err)
	}
}

func TestABatchEndsAtItsSize(t *testing.T) {
	b := NewBatch(wholeQuery(), &replica.Page{})
	var requests int64
	for !b.Full() {
		requests++
		large := putRow(1, strings.Repeat("x", 400<<10), requests)
		if err := b.Decide(rowsQuery(1), requests, func(row.Iterator, int64) (row.Mutation, error) { return large, nil }); err != nil {
			t.Fatal(err)
		}
	}
	if requests != 3 || len(b.Value()) > 401<<10 {
		t.Errorf("it took %d requests, and its value has %d bytes", requests, len(b.Value()))
	}
}

func TestAUnionCoversRowsButIsNotWidenedToAPartition(t *testing.T) {
	queries := []*row.Query{rowsQuery(3), rowsQuery(1, 5), rowsQuery(), wholeQuery(), rowsQuery(4)}
	union := Union(queries)
	for i, want := range []bool{true, true, true, false, false} {
		if Covers(&union, queries[i]) != want {
			t.Errorf("query %d: covered is not %t", i, want)
		}
	}
	if len(queries[0].Slices) != 1 {
		t.Errorf("the first query has been changed to %v", queries[0].Slices)
	}
}
