package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	valueColumn row.ColumnID = 1
	grace                    = time.Hour
)

// A world is a simulated cluster with one table. Its nodes are named a, b, c and so on.
type world struct {
	*simulation.Cluster
	table *schema.Table
	clock int64 // the timestamp of the last write
}

type option func(*coordinator.Config)

func noHints(c *coordinator.Config) { c.HintWindow = -1 }

func simulate(t *testing.T, nodes, copies int, test func(*world), options ...option) {
	t.Helper()
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Coordinator.RepairInterval = -1
		for _, apply := range options {
			apply(&c.Coordinator)
		}
		c.Grow("east", strings.Split("abcdefgh"[:nodes], "")...)
		c.Must(c.Replicate(schema.Replication{Factor: copies}))
		test(&world{Cluster: c, table: c.CreateTable("t", grace)})
	})
}

// simulateTwoDatacenters has a, b and c in the east, and x, y and z in the west, each with a copy.
func simulateTwoDatacenters(t *testing.T, test func(*world)) {
	t.Helper()
	simulate(t, 3, 3, func(w *world) {
		w.Grow("west", "x", "y", "z")
		w.Must(w.Replicate(schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{"east": 3, "west": 3}}))
		w.Settle()
		test(w)
	})
}

func keyOf(name string) row.Key { return row.AppendKey(nil, []byte(name)) }

func clusteringOf(n int) []byte { return []byte{0x40, byte(n), row.At} }

func (w *world) ctx() context.Context { return w.T.Context() }

func (w *world) via(name string) *coordinator.Coordinator { return w.Node(name).Coordinator }

func (w *world) mutation(key string, build func(*row.Builder)) row.Mutation {
	var b row.Builder
	b.Row(clusteringOf(0))
	build(&b)
	return row.Mutation{{Table: w.table.Storage, Key: keyOf(key), Entries: b.Entries()}}
}

func (w *world) putAt(key, value string, timestamp int64) row.Mutation {
	return w.mutation(key, func(b *row.Builder) {
		b.Cell(row.Cell{Column: valueColumn, Timestamp: timestamp, Value: []byte(value)})
	})
}

func (w *world) put(key, value string) row.Mutation {
	w.clock++
	return w.putAt(key, value, w.clock)
}

func (w *world) deletion(key string) row.Mutation {
	w.clock++
	return w.mutation(key, func(b *row.Builder) { b.DeleteRow(row.Deletion{Timestamp: w.clock, DeletedAt: time.Now().Unix()}) })
}

func (w *world) write(via string, level coordinator.Consistency, m row.Mutation) error {
	return w.via(via).Write(w.ctx(), level, m)
}

// plant applies a mutation on some replicas behind the coordinators' backs.
func (w *world) plant(m row.Mutation, nodes ...string) {
	w.T.Helper()
	for _, name := range nodes {
		w.Must(w.Node(name).Replica.Write(w.ctx(), m))
	}
}

func (w *world) query(key string) *row.Query {
	return &row.Query{Table: w.table.Storage, Key: keyOf(key)}
}

// valueOf returns the first live value that it has, or a counter's total.
func valueOf(it row.Iterator) (string, error) {
	var reader row.Reader
	reader.Reset(it, row.ReadOptions{Now: time.Now().Unix()})
	if reader.NextPartition() == nil {
		return "", reader.Err()
	}
	r := reader.Next()
	switch {
	case r == nil:
		return "", reader.Err()
	case r.Cell(valueColumn).Kind == row.Counter:
		return fmt.Sprint(row.CounterTotal(r.Cell(valueColumn).Value)), nil
	}
	return string(r.Cell(valueColumn).Value), nil
}

func closingValueOf(it row.Iterator, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer it.Close()
	return valueOf(it)
}

func (w *world) read(via string, level coordinator.Consistency, key string) (string, error) {
	return closingValueOf(w.via(via).Read(w.ctx(), level, w.query(key)))
}

func (w *world) expect(via string, level coordinator.Consistency, key, want string) {
	w.T.Helper()
	if got, err := w.read(via, level, key); err != nil || got != want {
		w.T.Fatalf("%s through %s at %s: got %q, %v; want %q", key, via, level, got, err, want)
	}
}

// held returns what one node itself has for a key.
func (w *world) held(node, key string) string {
	w.T.Helper()
	value, err := closingValueOf(w.Node(node).Replica.Read(w.ctx(), w.query(key)))
	w.Must(err)
	return value
}

func (w *world) expectHeld(key, want string, nodes ...string) {
	w.T.Helper()
	for _, node := range nodes {
		if got := w.held(node, key); got != want {
			w.T.Fatalf("%s holds %q for %s, want %q", node, got, key, want)
		}
	}
}

// partitions counts what a node stores of a table, dead or alive.
func (w *world) partitions(node string, table row.TableID) (count int) {
	it, err := w.Node(node).Replica.Read(w.ctx(), &row.Query{Table: table})
	w.Must(err)
	defer it.Close()
	for it.NextPartition() != nil {
		count++
	}
	return count
}

// replicasOf returns the names of a key's replicas, in ring order, and then of the other nodes.
func (w *world) replicasOf(key string) (replicas, others []string) {
	state := w.State()
	for _, id := range state.Placement(simulation.Keyspace).For(keyOf(key).Token()).Read {
		replicas = append(replicas, state.Node(id).Address)
	}
	for _, n := range state.Nodes {
		if !slices.Contains(replicas, n.Address) {
			others = append(others, n.Address)
		}
	}
	return replicas, others
}

func (w *world) stop(names ...string) {
	for _, name := range names {
		w.Stop(name)
	}
	if len(w.Nodes()) > 0 {
		w.Settle()
	}
}

func (w *world) start(names ...string) {
	for _, name := range names {
		w.Must(w.Start(name))
	}
	w.Settle()
}

// isolate cuts a node off without waiting for anyone to notice.
func (w *world) isolate(name string) {
	for _, n := range w.Nodes() {
		if n.Name != name {
			w.Network.Partition([]string{name}, []string{n.Name})
		}
	}
}

// requestsSent returns how many messages the given nodes, or all, have sent on behalf of clients.
func (w *world) requestsSent(names ...string) (sent uint64) {
	for _, n := range w.Nodes() {
		if len(names) == 0 || slices.Contains(names, n.Name) {
			sent += n.Cluster.Transport().Sent(transport.Requests)
		}
	}
	return sent
}

func (w *world) repair(via string) uint64 {
	w.T.Helper()
	streamed, err := w.Node(via).Repair(w.table)
	w.Must(err)
	return streamed
}

func (w *world) repairedBefore() int64 {
	return repair.RepairedBefore(w.State(), w.table, repair.WholeRing, time.Now().Unix())
}

func (w *world) compact() {
	w.T.Helper()
	for _, n := range w.Nodes() {
		w.Must(n.Compact())
	}
	synctest.Wait() // the replaced files are deleted in the background
}

// as returns err as an E, or ends the test.
func as[E error](t *testing.T, err error) E {
	t.Helper()
	e, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got error %v, want a %T", err, e)
	}
	return e
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}
