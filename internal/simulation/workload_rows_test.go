package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	rowsTable        = "rows"
	rowOwners        = 4
	partitionsEach   = 6
	rowsPerPartition = 12
)

// rows checks that no acknowledged quorum write is lost and that no deleted row returns. The
// grace period is so short that hints expire and only repair holds tombstones back.
type rows struct {
	*storm
	owners []*owner
}

// An owner is the only writer of some partitions. As drivers do, it stamps its own writes.
type owner struct {
	*storm
	level     coordinator.Consistency
	firstKey  int
	timestamp int64
	writes    map[place][]rowWrite
	readings  []reading
}

type place struct{ k, c int }

// A rowWrite leaves a value, or zero if it deletes.
type rowWrite struct {
	request
	value int64
}

// A reading is what a request found of some partitions.
type reading struct {
	request
	keys  []int
	found map[place]int64
}

func (w *rows) setUp() (clients []client) {
	strategy := oneOf(w.NewRand(), "SizeTieredCompactionStrategy", "LeveledCompactionStrategy", "TimeWindowCompactionStrategy")
	w.define(`CREATE TABLE rows (k bigint, c bigint, v bigint, PRIMARY KEY (k, c)) WITH gc_grace_seconds = 3 AND compaction = {'class': '%s'}`, strategy)
	for i := range rowOwners {
		o := &owner{storm: w.storm, level: coordinator.Quorum, firstKey: i * partitionsEach, writes: map[place][]rowWrite{}}
		c := client{step: o.step, think: 400 * time.Millisecond}
		if w.plan.shape == twoDatacenters && i < 2 {
			o.level = coordinator.LocalQuorum
			c.dc = []string{east, west}[i]
		}
		w.owners = append(w.owners, o)
		clients = append(clients, c)
	}
	return clients
}

func (o *owner) step(n *simulation.Node, rng *rand.Rand) {
	k, c := o.firstKey+rng.IntN(partitionsEach), rng.IntN(rowsPerPartition)
	o.timestamp = max(o.timestamp+1, time.Now().UnixMicro())
	switch choice := rng.IntN(100); {
	case choice < 1:
		_ = o.read(n, cqlOptions{class: bulk, level: o.level}, o.keys(), "SELECT k, c, v FROM rows")
	case choice < 25:
		options := cqlOptions{class: compound, level: o.level, pageSize: oneOf(rng, 0, 3)}
		_ = o.read(n, options, []int{k}, fmt.Sprintf("SELECT k, c, v FROM rows WHERE k = %d ORDER BY c %s", k, oneOf(rng, "ASC", "DESC")))
	case choice < 78:
		o.write(n, k, c, c, o.timestamp, "UPDATE rows USING TIMESTAMP %[1]d SET v = %[1]d WHERE k = %[2]d AND c = %[3]d")
	case choice < 93:
		o.write(n, k, c, c, 0, "DELETE FROM rows USING TIMESTAMP %[1]d WHERE k = %[2]d AND c = %[3]d")
	case choice < 99:
		o.write(n, k, c, c+rng.IntN(rowsPerPartition-c), 0, "DELETE FROM rows USING TIMESTAMP %d WHERE k = %d AND c >= %d AND c <= %d")
	default:
		o.write(n, k, 0, rowsPerPartition-1, 0, "DELETE FROM rows USING TIMESTAMP %[1]d WHERE k = %[2]d")
	}
}

func (o *owner) keys() (keys []int) {
	for i := range partitionsEach {
		keys = append(keys, o.firstKey+i)
	}
	return keys
}

// write gives the statement the timestamp, the key, and the first and the last row.
func (o *owner) write(n *simulation.Node, k, first, last int, value int64, statement string) {
	_, r := o.cql(n, cqlOptions{class: simple, level: o.level}, statement, o.timestamp, k, first, last)
	for c := first; c <= last; c++ {
		o.writes[place{k, c}] = append(o.writes[place{k, c}], rowWrite{r, value})
	}
}

func (o *owner) read(n *simulation.Node, options cqlOptions, keys []int, statement string) error {
	found, r := o.cql(n, options, "%s", statement)
	if r.err == nil {
		o.saw(r, keys, found)
	}
	return r.err
}

func (o *owner) saw(r request, keys []int, rows []cqlRow) {
	found := map[place]int64{}
	for _, row := range rows {
		at := place{int(row.number(0)), int(row.number(1))}
		if _, twice := found[at]; twice {
			o.T.Errorf("row %v comes twice in %v", at, r)
		}
		found[at] = row.number(2)
	}
	o.readings = append(o.readings, reading{r, keys, found})
}

// possible returns the value of the last write that a read must see, and those of later ones that it may.
func (o *owner) possible(at place, read request) []int64 {
	values := []int64{0}
	for _, w := range o.writes[at] {
		switch {
		case w.call > read.ret || w.refused():
		case w.ret < read.call && o.durable(w.request):
			values = []int64{w.value}
		default:
			values = append(values, w.value)
		}
	}
	return values
}

func (w *rows) observe() {
	found, r := w.scan(asScan, "k, c, v", rowsTable)
	for _, o := range w.owners {
		if o.level == coordinator.Quorum {
			o.saw(r, o.keys(), found)
			continue
		}
		// A quorum of all need not include one of a datacenter.
		w.finally("a scan at ALL", func(n *simulation.Node) error {
			return o.read(n, cqlOptions{class: bulk, level: coordinator.All}, o.keys(), "SELECT k, c, v FROM rows")
		})
	}
}

func (w *rows) backedUp() schema.QualifiedName {
	return schema.QualifiedName{Keyspace: simulation.Keyspace, Name: rowsTable}
}

func (w *rows) observeRestored(table string, taken request) {
	found, _ := w.scan(asScan, "k, c, v", table)
	for _, o := range w.owners {
		// A backup answers only for what a quorum of all had.
		if o.level == coordinator.Quorum {
			o.saw(taken, o.keys(), found)
		}
	}
}

func (w *rows) check() {
	for _, o := range w.owners {
		o.check()
	}
}

// check reports the first row that is wrong.
func (o *owner) check() {
	for _, r := range o.readings {
		for _, k := range r.keys {
			for c := range rowsPerPartition {
				at := place{k, c}
				if possible := o.possible(at, r.request); !slices.Contains(possible, r.found[at]) {
					o.T.Errorf("row %v is %d, and can only be one of %v, in\n%v\nafter%s", at, r.found[at], possible, r.request, tell(o.writes[at]))
					return
				}
			}
		}
	}
}
