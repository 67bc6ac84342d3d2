package storage

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// A workload drives a node of two tables, one rich and one plain, at random.
type workload struct {
	*node
	rng              *rand.Rand
	partitions, rows int
	sequence         int64      // makes every cell's timestamp and value unique
	ends             []Position // in the log, of each mutation of the history

	mu      sync.Mutex // for the crash test, which reads what follows from any goroutine
	history history
	cleaned history // what it becomes, while a cleanup is under way
	durable int     // how many mutations of the history have been acknowledged
}

func newWorkload(t testing.TB, seed uint64) *workload {
	rng := rand.New(rand.NewPCG(seed, 0))
	w := &workload{rng: rng, partitions: 2 + rng.IntN(10), rows: 1 + rng.IntN(12)}
	w.node = newNode(t, randomOptions(richTable("rich"), rng), randomOptions(plainTable("plain"), rng))
	w.cfg.Memory = 32 << 10 << rng.IntN(3)
	w.cfg.MinFileBytes = 500 << rng.IntN(4)
	w.held.Store(rng.IntN(2) == 0)
	return w
}

// step does one random thing.
func (w *workload) step() error {
	ctx, which := w.t.Context(), w.rng.IntN(2)
	tables := slices.Clone(w.cfg.Tables)
	switch n := w.rng.IntN(200); {
	case n < 140:
		return w.mutate()
	case n < 143:
		return w.cleanup(tables[which].Storage)
	case n < 145:
		w.held.Store(false)
	case n < 163:
		return w.Flush(ctx, tables[which].Storage)
	case n < 166:
		return w.Compact(ctx, tables[which].Storage)
	case n < 180:
		w.clock.Add(w.rng.Int64N(2 * grace))
	case n < 188:
		time.Sleep(compactionCheckInterval)
		synctest.Wait()
	case n < 195:
		tables[which] = randomOptions(tables[which], w.rng)
		w.alter(tables)
	case n < 196:
		tables[which] = tables[which].Truncated(func() row.TableID { return schema.FixedID("test", fmt.Sprint(w.cfg.Epoch)) })
		w.alter(tables)
	case n < 198:
		return w.reopen()
	default:
		return w.powerCycle()
	}
	return nil
}

// cleanup gives up the keys between two of a table's partitions. A failed one may or may not be on disk, and is repeated.
func (w *workload) cleanup(table row.TableID) error {
	drop := row.KeyRange{Start: key(w.rng.IntN(w.partitions)), End: key(w.rng.IntN(w.partitions))}
	if err := w.Sync(w.t.Context(), w.Tail()); err != nil {
		return err
	}
	var after history
	for _, facts := range w.history {
		after = append(after, slices.DeleteFunc(slices.Clone(facts), func(f fact) bool { return f.table == table && drop.Contains(key(f.partition)) }))
	}
	w.mu.Lock()
	w.durable, w.cleaned = len(w.history), after
	w.mu.Unlock()
	keep := map[row.TableID][]row.KeyRange{table: {{End: drop.Start}, {Start: drop.End}}}
	if w.Cleanup(w.t.Context(), keep) != nil {
		must(w.t, w.Cleanup(w.t.Context(), keep))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history, w.cleaned = after, nil
	return nil
}

// reopen closes the store and opens it. A log whose sync has failed loses what was never acknowledged.
func (w *workload) reopen() error {
	closeErr := w.Close()
	if err := w.open(); err != nil || closeErr == nil {
		return errors.Join(closeErr, err)
	}
	kept := len(w.ends)
	for kept > w.durable && w.ends[kept-1] > w.Recovered() {
		kept--
	}
	w.ends = w.ends[:kept]
	w.record(w.history[:kept], w.durable)
	return closeErr
}

func (w *workload) alter(tables []*schema.Table) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.setTables(tables...)
}

// powerCycle cuts the power once the log is synced, perhaps in the middle of background work.
func (w *workload) powerCycle() error {
	if err := w.Sync(w.t.Context(), w.Tail()); err != nil {
		return err
	}
	after := w.mem.Crash(rand.New(rand.NewPCG(w.rng.Uint64(), 0)))
	w.stop()
	w.mu.Lock()
	w.mem = after
	w.mu.Unlock()
	return w.open()
}

// mutate writes to one table or both, and usually waits for the acknowledgement.
func (w *workload) mutate() error {
	var m row.Mutation
	var facts []fact
	partition, first := w.rng.IntN(w.partitions), w.rng.IntN(2)
	for _, def := range w.cfg.Tables[first : first+1+w.rng.IntN(2-first)] {
		u := update{workload: w, template: fact{table: def.Storage, partition: partition}}
		for range 1 + w.rng.IntN(3) {
			u.addRandom(len(def.Static) > 0)
		}
		m, facts = append(m, row.Update{Table: def.Storage, Key: key(partition), Entries: u.Entries()}), append(facts, u.facts...)
	}
	w.record(append(w.history, facts), w.durable)
	wait := w.rng.IntN(4) > 0
	end, err := w.Apply(w.t.Context(), m)
	if err != nil {
		w.record(w.history[:len(w.history)-1], w.durable)
		return err
	}
	w.ends = append(w.ends, end)
	if !wait {
		return nil
	}
	if err := w.Wait(w.t.Context(), end); err != nil {
		return err
	}
	w.record(w.history, len(w.history))
	return nil
}

func (w *workload) record(h history, durable int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history, w.durable = h, durable
}

func (w *workload) randomSlice() row.Slice {
	first := w.rng.IntN(w.rows)
	s := rows(first, first+w.rng.IntN(2)*w.rng.IntN(w.rows))
	switch w.rng.IntN(8) {
	case 0:
		s.Start = row.Whole.Start
	case 1:
		s.End = row.Whole.End
	case 2:
		s.Start = position(max(first-1, 0), row.After)
	}
	return s
}

// An update builds the same writes for the store and for the model.
type update struct {
	*workload
	row.Builder
	template fact
	facts    []fact
}

// timestamp returns a new timestamp, often in the past. It lags by less than the grace
// period: a write older than that may or may not find its tombstone purged.
func (u *update) timestamp() int64 {
	u.sequence++
	return (u.now()-u.rng.Int64N(2)*u.rng.Int64N(grace))*1e6 + u.sequence
}

func (u *update) addRandom(rich bool) {
	c, ttl := clustering(u.rng.IntN(u.workload.rows)), u.rng.Int64N(3)/2*u.rng.Int64N(3*grace)
	switch n := u.rng.IntN(30); {
	case n == 0:
		u.DeletePartition(u.deletion(row.Slice{End: row.Whole.End}))
	case n < 3:
		s := u.randomSlice()
		u.DeleteRange(s, u.deletion(s))
	case n < 5:
		u.Row(c)
		u.DeleteRow(u.deletion(row.RowSlice(c)))
	case n < 10:
		u.addCell(c, firstColumn+row.ColumnID(n%2), "", ttl, n < 7)
	case rich && n < 13:
		u.addCell(row.Static, staticColumn, "", ttl, n == 10)
	case rich && n == 13:
		u.addCell(c, mapColumn, "", 0, true)
	case rich && n < 20:
		u.addCell(c, mapColumn, fmt.Sprint(u.rng.IntN(4)), ttl, n == 14)
	default:
		for _, column := range []row.ColumnID{row.Marker, firstColumn, secondColumn} {
			u.addCell(c, column, "", ttl, false)
		}
	}
}

func (u *update) deletion(s row.Slice) row.Deletion {
	f := u.template
	f.deletes, f.timestamp = &s, u.timestamp()
	u.facts = append(u.facts, f)
	return row.Deletion{Timestamp: f.timestamp, DeletedAt: u.now()}
}

func (u *update) addCell(clustering []byte, column row.ColumnID, element string, ttl int64, tombstone bool) {
	f := u.template
	f.clustering, f.column, f.element, f.timestamp = clustering, column, element, u.timestamp()
	if column != row.Marker {
		f.value = fmt.Sprint(u.sequence, strings.Repeat(".", u.rng.IntN(60)))
	}
	cell := row.NewCell(column, []byte(f.value), f.timestamp, ttl, u.now())
	if tombstone {
		cell = row.NewTombstone(column, row.Deletion{Timestamp: f.timestamp, DeletedAt: u.now()})
	}
	f.deadAt = cell.Expiry
	u.facts = append(u.facts, f)
	if u.Row(clustering); element == "" {
		u.Cell(cell)
	} else {
		u.Element([]byte(element), cell)
	}
}
