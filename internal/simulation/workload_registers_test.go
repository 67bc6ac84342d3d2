package simulation_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
)

const registerCount = 3

// registers checks that conditional writes and serial reads are linearizable. Each register
// is a partition, as in CQL; or, with items, one row of a shared partition that is read by
// ReadSettled, as in DynamoDB. They lie beneath the doors, where a write that times out still tells
// what it saw.
type registers struct {
	*storm
	items bool
	table row.TableID

	lastValue atomic.Int64
	lastSeen  [registerCount]atomic.Int64
	history   [registerCount]history[access]
}

// An access saw one value and, unless wrote is zero, replaced it.
type access struct {
	request
	saw, wrote int64
}

func (a access) String() string {
	return fmt.Sprintf("%v: saw %d, wrote %d", a.request, a.saw, a.wrote)
}

func (w *registers) setUp() []client {
	w.table = w.CreateTable(fmt.Sprint("registers_", w.items), time.Hour).Storage
	step := func(n *simulation.Node, rng *rand.Rand) { _ = w.access(n, rng.IntN(registerCount), oneIn(rng, 3)) }
	return slices.Repeat([]client{{step: step, think: 800 * time.Millisecond}}, 3)
}

func (w *registers) access(n *simulation.Node, register int, write bool) error {
	key, item := register, 0
	if w.items {
		key, item = 0, register
	}
	clustering := []byte{0x40, byte(item), row.At}
	q := &row.Query{Table: w.table, Key: row.AppendKey(nil, fmt.Append(nil, "key", key)), Slices: []row.Slice{row.RowSlice(clustering)}}
	var a access
	look := func(it row.Iterator) (err error) {
		a.saw, err = valueIn(it)
		return err
	}
	a.request = w.do(n, request{class: simple, what: fmt.Sprint("register ", register)}, func(ctx context.Context) error {
		if !write {
			return w.read(ctx, n, q, look)
		}
		expected := w.lastSeen[register].Load()
		op := coordinator.CAS{Table: w.table, Key: q.Key, Read: q, Serial: coordinator.Serial, Commit: coordinator.Quorum}
		if w.items {
			op.Item = clustering
		}
		op.Decide = func(current row.Iterator, timestamp int64) (row.Mutation, error) {
			a.wrote = 0
			if err := look(current); err != nil || a.saw != expected {
				return nil, err
			}
			a.wrote = w.lastValue.Add(1)
			var b row.Builder
			b.Row(clustering)
			b.Cell(row.Cell{Column: valueColumn, Timestamp: timestamp, Value: binary.AppendVarint(nil, a.wrote)})
			return row.Mutation{{Table: w.table, Key: q.Key, Entries: b.Entries()}}, nil
		}
		return n.Coordinator.CAS(ctx, op)
	})
	if a.err == nil {
		w.lastSeen[register].Store(max(a.saw, a.wrote))
	}
	if a.err == nil || a.wrote != 0 && !a.refused() {
		w.history[register].add(a)
	}
	return a.err
}

const valueColumn row.ColumnID = 1

// valueIn returns the value of the one row that an iterator may have, or zero.
func valueIn(it row.Iterator) (value int64, err error) {
	var reader row.Reader
	reader.Reset(it, row.ReadOptions{})
	if reader.NextPartition() != nil {
		if r := reader.Next(); r != nil {
			value, _ = binary.Varint(r.Cell(valueColumn).Value)
		}
	}
	return value, reader.Err()
}

func (w *registers) read(ctx context.Context, n *simulation.Node, q *row.Query, look func(row.Iterator) error) (err error) {
	var it row.Iterator
	if w.items {
		it, err = n.Coordinator.ReadSettled(ctx, q)
	} else {
		it, err = n.Coordinator.Read(ctx, coordinator.Serial, q)
	}
	if err != nil {
		return err
	}
	defer it.Close()
	return look(it)
}

var registerModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, _ any) (bool, any) {
		a := input.(access)
		if a.wrote == 0 {
			return a.saw == state, state
		}
		return a.saw == state, a.wrote
	},
}

func (w *registers) observe() {
	for register := range registerCount {
		w.finally("a read of a register", func(n *simulation.Node) error { return w.access(n, register, false) })
	}
}

func (w *registers) check() {
	for register := range registerCount {
		history := w.history[register].all()
		if !porcupine.CheckOperations(registerModel, w.operations(history)) {
			w.T.Errorf("register %d (items: %v) is not linearizable:%s", register, w.items, tell(history))
		}
	}
}

// operations decides the unknown outcomes: as every access reads, a write has happened if and
// only if one that happened saw its value.
//
// A serial read settles the writes that ended before it, so those must take effect within their
// own time or never. ReadSettled promises only that they take effect at some later moment.
func (w *registers) operations(history []access) (operations []porcupine.Operation) {
	writes := map[int64]access{}
	for _, a := range history {
		if a.err != nil {
			writes[a.wrote] = a
		}
	}
	for _, a := range history {
		for happened := a.err == nil; happened; {
			if a.err != nil && w.items {
				a.ret = math.MaxInt64
			}
			operations = append(operations, porcupine.Operation{Input: a, Call: int64(a.call), Return: int64(a.ret)})
			saw := a.saw
			a, happened = writes[saw]
			delete(writes, saw)
		}
	}
	return operations
}
