package simulation_test

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

// counterCount is large, so that most counters see no timeout and have an exact total.
const counterCount = 24

// counters checks that a counter lies between the increments acknowledged and those attempted.
type counters struct {
	*storm
	increments [counterCount]history[request]
	readings   [counterCount]history[count]
}

// A count is a number that a request read.
type count struct {
	request
	value int64
}

func (w *counters) setUp() []client {
	w.define(`CREATE TABLE counters (k bigint PRIMARY KEY, v counter)`)
	return slices.Repeat([]client{{step: w.step, think: 400 * time.Millisecond}}, 2)
}

func (w *counters) step(n *simulation.Node, rng *rand.Rand) {
	k := rng.IntN(counterCount)
	if !oneIn(rng, 5) {
		_, r := w.cql(n, atQuorum, "UPDATE counters SET v = v + 1 WHERE k = %d", k)
		w.increments[k].add(r)
		return
	}
	if value, r := w.valueOf(n, "counters", k); r.err == nil {
		w.readings[k].add(count{r, value})
	}
}

func (w *counters) observe() { w.saw(w.scanValues("counters")) }

func (w *counters) saw(values map[int]int64, r request) {
	for k := range counterCount {
		w.readings[k].add(count{r, values[k]})
	}
}

func (w *counters) backedUp() schema.QualifiedName {
	return schema.QualifiedName{Keyspace: simulation.Keyspace, Name: "counters"}
}

func (w *counters) observeRestored(table string, taken request) {
	values, _ := w.scanValues(table)
	w.saw(values, taken)
}

func (w *counters) check() {
	for k := range counterCount {
		increments := w.increments[k].all()
		for _, r := range w.readings[k].all() {
			if least, most := tally(increments, r.request, w.durable); r.value < least || r.value > most {
				w.T.Errorf("counter %d is %d, with %d acknowledged and %d attempted, in\n%v\nafter%s", k, r.value, least, most, r.request, tell(increments))
				return
			}
		}
	}
}
