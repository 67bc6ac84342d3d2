package simulation_test

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
)

// truncations checks that TRUNCATE takes every row from before it, for good, and none from after.
type truncations struct {
	*storm
	inserts   []insertion
	truncates []request
	readings  []map[int]int64
}

type insertion struct {
	request
	// storage tells the last truncation that the coordinator had heard of. A node that has missed
	// one still writes rows which that one takes.
	storage row.TableID
}

func (w *truncations) setUp() []client {
	w.define(`CREATE TABLE truncated (k bigint PRIMARY KEY, v bigint)`)
	return []client{{step: w.insert, think: 800 * time.Millisecond}, {step: w.truncate, think: 12 * time.Second}}
}

func (w *truncations) storageAt(n *simulation.Node) row.TableID {
	return n.Cluster.State().Schema.Table(simulation.Keyspace, "truncated").Storage
}

func (w *truncations) insert(n *simulation.Node, _ *rand.Rand) {
	storage := w.storageAt(n)
	_, r := w.cql(n, atQuorum, "INSERT INTO truncated (k, v) VALUES (%d, 1)", len(w.inserts))
	w.inserts = append(w.inserts, insertion{r, storage})
}

func (w *truncations) truncate(n *simulation.Node, _ *rand.Rand) {
	_, r := w.cql(n, asDefinition, "TRUNCATE truncated")
	w.truncates = append(w.truncates, r)
}

func (w *truncations) observe() {
	values, _ := w.scanValues("truncated")
	w.readings = append(w.readings, values)
}

func (w *truncations) check() {
	final := w.storageAt(w.Nodes()[0])
	storages := map[row.TableID]bool{final: true}
	for k, insert := range w.inserts {
		storages[insert.storage] = true
		truncated := slices.ContainsFunc(w.truncates, func(t request) bool { return t.err == nil && t.call > insert.ret })
		for _, values := range w.readings {
			found := values[k] != 0
			if found && (truncated || insert.refused()) || !found && insert.storage == final && w.durable(insert.request) {
				w.T.Errorf("a row of the truncated table is there: %t, after\n%v\nand%s", found, insert.request, tell(w.truncates))
				return
			}
		}
	}
	if len(storages)-1 > len(w.truncates)-countOf(w.truncates, request.refused) {
		w.T.Errorf("the table was truncated %d times by%s", len(storages)-1, tell(w.truncates))
	}
}
