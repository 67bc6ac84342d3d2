package query

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/invariants"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// fixture is ks.t (k, a, b, c, s STATIC, v, PRIMARY KEY (k, a, b, c)), all of type
// int, served as a virtual table. The language is tested by ../testdata/select.
type fixture struct {
	table      *schema.Table
	partitions []row.Update
	env        statement.Env
}

func newFixture(descending [3]bool) *fixture {
	columns := []schema.Column{{Name: "k", Type: schema.Int, Kind: schema.PartitionKeyColumn}}
	for i, name := range []string{"a", "b", "c"} {
		columns = append(columns, schema.Column{Name: name, Type: schema.Int, Kind: schema.ClusteringColumn, Descending: descending[i]})
	}
	columns = append(columns,
		schema.Column{Name: "s", Type: schema.Int, Kind: schema.StaticColumn},
		schema.Column{Name: "v", Type: schema.Int, Kind: schema.RegularColumn})
	f := &fixture{table: schema.NewTable(row.TableID{1}, "ks", "t", columns...)}
	f.env.Virtual = f
	return f
}

func (*fixture) Keyspace(string) *schema.Keyspace     { return new(schema.Keyspace) }
func (f *fixture) Table(string, string) *schema.Table { return f.table }

func (f *fixture) Read(_ *statement.Request, _ *schema.Table, q *row.Query) (row.Iterator, error) {
	return row.Scan(row.Partitions(slices.DeleteFunc(slices.Clone(f.partitions), func(u row.Update) bool {
		return !q.Range.Contains(u.Key) || q.Key != nil && !bytes.Equal(u.Key, q.Key)
	})), q), nil
}

func ints(values ...int) (encoded [][]byte) {
	for _, v := range values {
		encoded = append(encoded, value.Int(int32(v)))
	}
	return encoded
}

func (f *fixture) add(k int, b *row.Builder) {
	f.partitions = append(f.partitions, row.Update{Key: f.table.AppendPartitionKey(nil, ints(k)), Entries: b.AppendEntries(nil)})
	slices.SortFunc(f.partitions, func(a, b row.Update) int { return bytes.Compare(a.Key, b.Key) })
}

func (f *fixture) row(b *row.Builder, clustering ...int) {
	b.Row(append(f.table.AppendClustering(nil, ints(clustering...)), row.At))
}

func (f *fixture) set(b *row.Builder, column string, v int) {
	b.Cell(row.NewCell(f.table.Column(column).ID, value.Int(int32(v)), 1, 0, 0))
}

type failer interface{ Fatalf(string, ...any) }

func (f *fixture) prepare(t failer, text string) statement.Prepared {
	stmt, err := syntax.Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	p, err := Prepare(&statement.Scope{Env: &f.env, Keyspace: "ks"}, stmt.(*syntax.Select))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return p
}

const null = -1

// fetch returns the rows of every page, as integers.
func (f *fixture) fetch(t failer, text string, pageSize int) (rows [][]int) {
	p := f.prepare(t, text)
	req := statement.Request{Context: context.Background(), PageSize: pageSize}
	for {
		var res statement.Result
		if err := p.Execute(&req, &res); err != nil || pageSize > 0 && res.RowCount > pageSize {
			t.Fatalf("%s: %d rows, %v", text, res.RowCount, err)
		}
		var values []int
		for rest := res.Rows; len(rest) > 0; {
			size := binary.BigEndian.Uint32(rest)
			if rest = rest[4:]; size == math.MaxUint32 {
				values = append(values, null)
			} else {
				values, rest = append(values, int(schema.Int64(rest[:size]))), rest[size:]
			}
		}
		rows = slices.AppendSeq(rows, slices.Chunk(values, len(res.Columns)))
		if req.PagingState = res.PagingState; res.PagingState == nil {
			return rows
		}
	}
}

func TestTombstoneLimits(t *testing.T) {
	f := newFixture([3]bool{})
	f.env.TombstoneWarn, f.env.TombstoneFail = 10, 20
	var b row.Builder
	for a := range 30 {
		f.row(&b, a, 0, 0)
		b.DeleteRow(row.Deletion{Timestamp: 1, DeletedAt: 1})
	}
	f.add(7, &b)
	p := f.prepare(t, "SELECT * FROM t WHERE k = 7 AND a < ?")
	run := func(tombstones int) ([]string, error) {
		req := statement.Request{Context: t.Context(), Values: ints(tombstones)}
		err := p.Execute(&req, new(statement.Result))
		return req.Warnings, err
	}
	const place = "table ks.t, at the partition where k = 7"
	if warnings, err := run(10); err != nil || warnings != nil {
		t.Errorf("at the first limit: %q, %v", warnings, err)
	}
	if warnings, err := run(20); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "20 tombstone cells in "+place) {
		t.Errorf("at the second limit: %q, %v", warnings, err)
	}
	if _, err := run(21); !cqlerr.Is(err, cqlerr.CodeReadFailure) || !strings.Contains(err.Error(), place) {
		t.Errorf("past the second limit: %v", err)
	}
}

func TestAnExpiredRowCountsItsValuesOrElseItself(t *testing.T) {
	f := newFixture([3]bool{})
	f.env.TombstoneWarn = 1
	var b row.Builder
	f.row(&b, 0, 0, 0)
	b.Marker(1, 1, 0)
	f.row(&b, 1, 0, 0)
	b.Marker(1, 1, 0)
	b.Cell(row.NewCell(f.table.Column("v").ID, value.Int(1), 1, 1, 0))
	f.row(&b, 2, 0, 0)
	f.set(&b, "v", 1)
	f.add(7, &b)
	req := statement.Request{Context: t.Context(), Now: 10}
	err := f.prepare(t, "SELECT count(*) FROM t WHERE k = 7").Execute(&req, new(statement.Result))
	if err != nil || len(req.Warnings) != 1 || !strings.HasPrefix(req.Warnings[0], "Read 1 live rows and 2 tombstone cells") {
		t.Errorf("got %q, %v", req.Warnings, err)
	}
}

func TestLargeRowsEndAPageEarly(t *testing.T) {
	f := newFixture([3]bool{})
	var b row.Builder
	for a := range 3 {
		f.row(&b, a, 0, 0)
		b.Cell(row.NewCell(f.table.Column("v").ID, make([]byte, maxPageBytes/2), 1, 0, 0))
	}
	f.add(1, &b)
	var res statement.Result
	err := f.prepare(t, "SELECT v FROM t").Execute(&statement.Request{Context: t.Context(), PageSize: 100}, &res)
	if err != nil || res.RowCount != 2 || res.PagingState == nil {
		t.Fatalf("got %d rows, state %x, %v; want 2 rows and more to come", res.RowCount, res.PagingState, err)
	}
}

// try runs a SELECT that may be wrong, with every variable null.
func (f *fixture) try(stmt *syntax.Select) error {
	scope := &statement.Scope{Env: &f.env, Schema: new(schema.Snapshot), Keyspace: "ks"}
	p, err := Prepare(scope, stmt)
	if err != nil {
		return err
	}
	return p.Execute(&statement.Request{Context: context.Background(), Values: make([][]byte, len(scope.Variables))}, new(statement.Result))
}

func TestStatementLimits(t *testing.T) {
	hundred := tuple(rand.Perm(100))
	for want, text := range map[string]string{
		"combinations": "SELECT * FROM t WHERE k = 1 AND a IN " + hundred + " AND b IN " + hundred + " AND c IN " + hundred,
		"relations":    "SELECT * FROM t WHERE k = 1" + strings.Repeat(" AND k = 1", 2000),
		"aggregates":   "SELECT k" + strings.Repeat(", count(k)", maxSelectors+1) + " FROM t",
	} {
		stmt, _ := syntax.Parse(text)
		if err := newFixture([3]bool{}).try(stmt.(*syntax.Select)); !cqlerr.Is(err, cqlerr.CodeInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("too many %s: got %v", want, err)
		}
	}
}

// FuzzSelect holds that whatever parses is either run or refused with a client's error.
func FuzzSelect(fuzz *testing.F) {
	f := newFixture([3]bool{true})
	f.table = f.table.WithColumns(append(f.table.CopyColumns(),
		schema.Column{Name: "m", Type: schema.MapOf(schema.Int, schema.Text), Kind: schema.RegularColumn},
		schema.Column{Name: "u", Type: schema.UserType("ks", "u", []string{"x"}, []*schema.Type{schema.Int}), Kind: schema.RegularColumn}))
	var b row.Builder
	b.Row(row.Static)
	f.set(&b, "s", 1)
	f.add(2, &b)
	f.row(&b, 1, 1, 1)
	m := f.table.Column("m")
	b.Element(m.Type.AppendElementPath(nil, value.Int(1)), row.NewCell(m.ID, []byte("one"), 1, 0, 0))
	b.Element(schema.AppendFieldPath(nil, 0), row.NewCell(f.table.Column("u").ID, value.Int(1), 1, 0, 0))
	f.add(1, &b)
	fuzz.Add("SELECT JSON m[1], m[0..2][1], u.x, ttl(m[1..]), writetime(u.x), {k: [v, -s]} FROM t WHERE m[1] = 'one' AND token(k) > 0")
	fuzz.Add("SELECT max(m), avg(CAST(v AS float)) + count(*) FROM t WHERE k IN (1, 2) GROUP BY a ORDER BY a LIMIT 2")
	fuzz.Add("SELECT DISTINCT k, (text) ?, to_json(s) FROM t WHERE s IN (1, null)")
	fuzz.Add("SELECT * FROM t WHERE k = 1 AND (a, b) IN ((1, 1), ?) AND (c) > (0) AND m CONTAINS KEY 1 PER PARTITION LIMIT 1")
	fuzz.Fuzz(func(t *testing.T, text string) {
		stmt, _ := syntax.Parse(text)
		if stmt, ok := stmt.(*syntax.Select); ok {
			err := f.try(stmt)
			if _, ok := errors.AsType[*cqlerr.Error](err); err != nil && !ok {
				t.Fatal(err)
			}
		}
	})
}

func TestPagingStateFormat(t *testing.T) {
	const frozen = "0109c99adfba2b1435b26b03400138ac02026c1d5f44"
	state := (&position{key: row.AppendKey(nil, []byte("k")), clustering: []byte{0x40, 1, row.At}, returned: 300, inPartition: 2}).encode()
	if got := hex.EncodeToString(state); got != frozen {
		t.Fatalf("got %s, want %s", got, frozen)
	}
	if p, err := decodePosition(state); err != nil || !bytes.Equal(p.encode(), state) {
		t.Fatalf("decoded %+v, %v", p, err)
	}
	for i := range state {
		damaged := bytes.Clone(state)
		damaged[i] ^= 1
		for _, bad := range [][]byte{damaged, state[:i]} {
			if _, err := decodePosition(bad); !cqlerr.Is(err, cqlerr.CodeProtocol) {
				t.Errorf("%x: got %v", bad, err)
			}
		}
	}
}

// replay serves one partition's entries without allocating.
type replay struct {
	*fixture
	key  row.Key
	rest []byte
	e    row.Entry
}

func (r *replay) Read(*statement.Request, *schema.Table, *row.Query) (row.Iterator, error) {
	r.key, r.rest = r.partitions[0].Key, r.partitions[0].Entries
	return r, nil
}

func (r *replay) NextPartition() (key row.Key) {
	key, r.key = r.key, nil
	return key
}

func (r *replay) Next() *row.Entry {
	if len(r.rest) == 0 {
		return nil
	}
	r.rest = r.e.Decode(r.rest)
	return &r.e
}

func (*replay) Err() error { return nil }
func (*replay) Close()     {}

// sliceOf returns a function that runs a prepared slice of so many rows.
func sliceOf(t testing.TB, rows int) func() {
	f := newFixture([3]bool{})
	var b row.Builder
	for c := range rows {
		f.row(&b, 1, 1, c)
		f.set(&b, "v", c)
	}
	f.add(1, &b)
	f.env.Virtual = &replay{fixture: f}
	p := f.prepare(t, "SELECT * FROM t WHERE k = ? AND a = ? AND b >= ? LIMIT ?")
	req, res := &statement.Request{Context: t.Context(), Values: ints(1, 1, 1, rows), PageSize: 5000}, new(statement.Result)
	return func() {
		req.Scratch, res.Rows, res.RowCount = req.Scratch[:0], res.Rows[:0], 0
		if err := p.Execute(req, res); err != nil || res.RowCount != rows {
			t.Fatalf("%d rows, %v", res.RowCount, err)
		}
	}
}

func TestSliceDoesNotAllocate(t *testing.T) {
	if invariants.Race {
		t.Skip("the race build drops pooled values")
	}
	if n := testing.AllocsPerRun(100, sliceOf(t, 10)); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkSlice(b *testing.B) {
	for _, rows := range []int{1, 100} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			for run := sliceOf(b, rows); b.Loop(); {
				run()
			}
		})
	}
}
