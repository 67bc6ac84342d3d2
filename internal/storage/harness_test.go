package storage

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	dataDir   = "data"
	startTime = 1_800_000_000
	grace     = 100 // seconds
)

// The columns of the test tables. A plain table has only the first two.
const (
	firstColumn row.ColumnID = iota + 3
	secondColumn
	staticColumn
	mapColumn
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func plainTable(name string) *schema.Table {
	def := schema.NewTable(schema.FixedID("test", name), "test", name,
		schema.Column{Name: "p", Type: schema.Int, Kind: schema.PartitionKeyColumn},
		schema.Column{Name: "c", Type: schema.Int, Kind: schema.ClusteringColumn},
		schema.Column{Name: "a", Type: schema.Blob, Kind: schema.RegularColumn},
		schema.Column{Name: "b", Type: schema.Blob, Kind: schema.RegularColumn})
	def.Options.GCGraceSeconds = grace
	return def
}

func richTable(name string) *schema.Table {
	def := plainTable(name)
	return def.WithColumns(append(def.CopyColumns(),
		schema.Column{Name: "s", Type: schema.Blob, Kind: schema.StaticColumn},
		schema.Column{Name: "m", Type: schema.MapOf(schema.Int, schema.Blob), Kind: schema.RegularColumn}))
}

// manual returns a plain table that is compacted only when a test says so.
func manual(name string) *schema.Table {
	def := plainTable(name)
	def.Options.Compaction.Disabled = true
	return def
}

func key(n int) row.Key { return row.AppendKey(nil, fmt.Append(nil, n)) }

func position(n int, end byte) []byte {
	return []byte{0x40, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n), end}
}

func clustering(n int) []byte { return position(n, row.At) }

// rows returns the slice of the rows from first to last.
func rows(first, last int) row.Slice {
	return row.Slice{Start: position(first, row.Before), End: position(last, row.After)}
}

// A node is a store on a file system and a clock that a test controls.
type node struct {
	*Store
	t     testing.TB
	mem   *vfs.Mem
	hook  atomic.Pointer[func(vfs.Op, string) error]
	clock atomic.Int64
	held  atomic.Bool // at the first feature level
	cfg   Config
	def   *schema.Table // the first table, which the helpers below use
}

// newNode returns a node that has yet to be opened.
func newNode(t testing.TB, tables ...*schema.Table) *node {
	n := &node{t: t, mem: vfs.NewMem(), def: tables[0]}
	n.clock.Store(startTime)
	n.cfg = Config{Dir: dataDir, Tables: tables, Epoch: 1, Now: func() time.Time { return time.Unix(n.now(), 0) }}
	n.cfg.NewFormats = func() bool { return !n.held.Load() }
	t.Cleanup(n.stop)
	return n
}

// withNode runs a test against an open node, on synctest's time.
func withNode(t *testing.T, def *schema.Table, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, def)
		must(t, n.open())
		test(t, n)
	})
}

func (n *node) now() int64 { return n.clock.Load() }

func (n *node) intercept(hook func(vfs.Op, string) error) { n.hook.Store(&hook) }

func (n *node) open() (err error) {
	n.cfg.FS = vfs.Intercept(n.mem, func(op vfs.Op, name string) error {
		if hook := n.hook.Load(); hook != nil && *hook != nil {
			return (*hook)(op, name)
		}
		return nil
	})
	n.Store, err = Open(n.cfg)
	return err
}

func (n *node) stop() {
	if n.Store != nil {
		_ = n.Close() // tests that care close the store themselves
	}
}

func (n *node) restart() {
	n.t.Helper()
	must(n.t, n.Close())
	must(n.t, n.open())
}

// cutPower restarts the node with only what was synced.
func (n *node) cutPower() {
	n.t.Helper()
	after := n.mem.Crash(nil)
	n.stop()
	n.mem = after
	must(n.t, n.open())
}

func (n *node) setTables(tables ...*schema.Table) {
	n.cfg.Epoch++
	n.cfg.Tables, n.def = tables, tables[0]
	n.SetTables(n.cfg.Epoch, tables)
}

// settle waits for the background work that is due.
func (n *node) settle() {
	time.Sleep(2 * compactionCheckInterval)
	synctest.Wait()
}

func (n *node) tryWrite(partition int, build func(*row.Builder)) error {
	var b row.Builder
	build(&b)
	end, err := n.Apply(n.t.Context(), row.Mutation{{Table: n.def.Storage, Key: key(partition), Entries: b.Entries()}})
	if err != nil {
		return err
	}
	return n.Wait(n.t.Context(), end)
}

func (n *node) write(partition int, build func(*row.Builder)) {
	n.t.Helper()
	must(n.t, n.tryWrite(partition, build))
}

// cell builds the write of one value to a row's first column.
func (n *node) cell(c int, value string, timestamp, ttl int64) func(*row.Builder) {
	return func(b *row.Builder) {
		b.Row(clustering(c))
		b.Cell(row.NewCell(firstColumn, []byte(value), timestamp, ttl, n.now()))
	}
}

func (n *node) put(partition, c int, value string, timestamp int64) {
	n.t.Helper()
	n.write(partition, n.cell(c, value, timestamp, 0))
}

func (n *node) deletePartition(partition int, timestamp int64) {
	n.t.Helper()
	n.write(partition, func(b *row.Builder) { b.DeletePartition(row.Deletion{Timestamp: timestamp, DeletedAt: n.now()}) })
}

func (n *node) flush() {
	n.t.Helper()
	must(n.t, n.Flush(n.t.Context()))
}

func (n *node) compact() {
	n.t.Helper()
	must(n.t, n.Compact(n.t.Context(), n.def.Storage))
}

func (n *node) stats() TableStats {
	n.t.Helper()
	stats, err := n.Stats(n.def.Storage)
	must(n.t, err)
	return stats
}

// filesOnDisk first lets the background work give up the files that it holds.
func (n *node) filesOnDisk() []string {
	synctest.Wait()
	names, _ := n.mem.List(n.path(tablesDir))
	return names
}

// visit calls see with each live row of a query, the static ones too, until it returns false.
func (n *node) visit(q row.Query, see func(row.Key, *row.Row) bool) error {
	q.Now = n.now()
	it, err := n.Read(n.t.Context(), &q)
	if err != nil {
		return err
	}
	defer it.Close()
	var r row.Reader
	r.Reset(it, row.ReadOptions{Reverse: q.Reverse, Now: q.Now})
	for k := r.NextPartition(); k != nil; k = r.NextPartition() {
		live := r.Static()
		if live == nil || q.Resume != nil && (q.Key != nil || bytes.Equal(k, q.Range.Start)) {
			live = r.Next()
		}
		for ; live != nil; live = r.Next() {
			if !see(k, live) {
				return r.Err()
			}
		}
	}
	return r.Err()
}

// values returns the first column of each row that a query of the first table selects.
func (n *node) values(q row.Query) (values []string, err error) {
	q.Table = n.def.Storage
	err = n.visit(q, func(_ row.Key, r *row.Row) bool {
		values = append(values, string(r.Cell(firstColumn).Value))
		return true
	})
	return values, err
}

// expect checks the values of a partition.
func (n *node) expect(partition int, want ...string) {
	n.t.Helper()
	if got, err := n.values(row.Query{Key: key(partition)}); err != nil || !slices.Equal(got, want) {
		n.t.Fatalf("partition %d holds %q, want %q (error: %v)", partition, got, want, err)
	}
}

func expectError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
