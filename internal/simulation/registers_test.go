package simulation_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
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
// ReadSettled, as in DynamoDB.
type registers struct {
	items bool
	table row.TableID

	clock    atomic.Int64 // orders calls and returns, and makes values unique
	lastSeen [registerCount]atomic.Int64

	mu      sync.Mutex
	history [registerCount][]access
}

// An access saw one value and, unless wrote is zero, replaced it.
type access struct {
	call, ret  int64
	saw, wrote int64
	unknown    bool // it may not have happened
	story      string
}

func (w *registers) Setup(c *simulation.Cluster) []simulation.Client {
	w.table = c.CreateTable(fmt.Sprint("registers_", w.items), time.Hour).Storage
	client := func(n *simulation.Node, rng *rand.Rand) {
		_ = w.access(c, n, rng.IntN(registerCount), rng.IntN(4) == 0)
	}
	return slices.Repeat([]simulation.Client{client}, 4)
}

func (w *registers) access(c *simulation.Cluster, n *simulation.Node, register int, write bool) error {
	a, began := access{call: w.clock.Add(1)}, c.Elapsed()
	key, item := register, 0
	if w.items {
		key, item = 0, register
	}
	q := &row.Query{Table: w.table, Key: keyOf(key), Slices: []row.Slice{row.RowSlice(clusteringOf(item))}}
	look := func(it row.Iterator) error {
		found, err := values(it, false)
		a.saw = found[placeOf(key, item)]
		return err
	}
	err := n.Do(func(ctx context.Context) error {
		if !write {
			return w.read(ctx, n, q, look)
		}
		expected := w.lastSeen[register].Load()
		op := coordinator.CAS{Table: w.table, Key: q.Key, Read: q, Serial: coordinator.Serial, Commit: coordinator.Quorum}
		if w.items {
			op.Item = clusteringOf(item)
		}
		op.Decide = func(current row.Iterator, timestamp int64) (row.Mutation, error) {
			a.wrote = 0
			if err := look(current); err != nil || a.saw != expected {
				return nil, err
			}
			a.wrote = a.call
			return put(w.table, key, item, a.wrote, timestamp), nil
		}
		return n.Coordinator.CAS(ctx, op)
	})
	a.ret, a.unknown = w.clock.Add(1), err != nil
	a.story = fmt.Sprintf("%9.3fs-%.3fs  %s saw %d, wrote %d: %v", began.Seconds(), c.Elapsed().Seconds(), n.Name, a.saw, a.wrote, err)
	if err == nil {
		w.lastSeen[register].Store(max(a.saw, a.wrote))
	}
	if err == nil || a.wrote != 0 && !refused(err) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.history[register] = append(w.history[register], a)
	}
	return err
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

func (w *registers) Check(c *simulation.Cluster) {
	for register := range registerCount {
		finally(c, func(n *simulation.Node) error { return w.access(c, n, register, false) })
		history := w.history[register]
		if porcupine.CheckOperations(registerModel, w.operations(history)) {
			continue
		}
		var story []string
		for _, a := range history {
			story = append(story, a.story)
		}
		c.T.Errorf("register %d (items: %v) is not linearizable:\n%s", register, w.items, strings.Join(story, "\n"))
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
		if a.unknown {
			writes[a.wrote] = a
		}
	}
	for _, a := range history {
		for happened := !a.unknown; happened; {
			if a.unknown && w.items {
				a.ret = math.MaxInt64
			}
			operations = append(operations, porcupine.Operation{Input: a, Call: a.call, Return: a.ret})
			saw := a.saw
			a, happened = writes[saw]
			delete(writes, saw)
		}
	}
	return operations
}
