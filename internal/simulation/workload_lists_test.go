package simulation_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/simulation"
)

// lists checks that conditional appends land once each, in the order in which they were decided.
type lists struct {
	*storm
	lists [2]*list
}

// A list is one partition. Each append is conditional on its length.
type list struct {
	*storm
	k           int
	write, read cqlOptions

	lastElement, knownLength atomic.Int64
	appends                  history[listAppend]
	readings                 history[listReading]
}

type listAppend struct {
	request
	element, position int64
	applied           bool
}

type listReading struct {
	request
	elements []int64
}

func (w *lists) setUp() (clients []client) {
	w.define(`CREATE TABLE lists (k bigint PRIMARY KEY, length bigint, v list<bigint>)`)
	for k := range w.lists {
		l := &list{storm: w.storm, k: k, write: atQuorum, read: atSerial}
		c := client{step: l.step, think: 1200 * time.Millisecond}
		if w.plan.shape == twoDatacenters && k == 0 {
			l.write.level = coordinator.LocalQuorum
			l.read.level = coordinator.LocalSerial
			c.dc = east
		}
		w.lists[k] = l
		clients = append(clients, c, c)
	}
	return clients
}

func (l *list) step(n *simulation.Node, rng *rand.Rand) {
	if oneIn(rng, 5) {
		_ = l.look(n)
		return
	}
	a := listAppend{element: l.lastElement.Add(1), position: l.knownLength.Load()}
	expected := "null"
	if a.position > 0 {
		expected = fmt.Sprint(a.position)
	}
	var rows []cqlRow
	rows, a.request = l.cql(n, l.write, "UPDATE lists SET v = v + [%d], length = %d WHERE k = %d IF length = %s", a.element, a.position+1, l.k, expected)
	switch {
	case a.err != nil:
	case rows[0].applied():
		a.applied = true
		l.knownLength.Store(a.position + 1)
	case len(rows[0]) > 1:
		l.knownLength.Store(rows[0].number(1))
	}
	l.appends.add(a)
}

func (l *list) look(n *simulation.Node) error {
	rows, r := l.cql(n, l.read, "SELECT length, v FROM lists WHERE k = %d", l.k)
	if r.err != nil {
		return r.err
	}
	var elements []int64
	if len(rows) > 0 {
		elements = decodeList(rows[0][1])
		if length := rows[0].number(0); length != int64(len(elements)) {
			l.T.Errorf("list %d is %v after %d appends, in\n%v", l.k, elements, length, r)
		}
	}
	l.readings.add(listReading{r, elements})
	return nil
}

// decodeList reads a list<bigint>: a count, and each element after its size.
func decodeList(encoded []byte) (elements []int64) {
	const sizeBytes, elementBytes = 4, 8
	for element := range slices.Chunk(encoded[min(sizeBytes, len(encoded)):], sizeBytes+elementBytes) {
		elements = append(elements, int64(binary.BigEndian.Uint64(element[sizeBytes:])))
	}
	return elements
}

func (w *lists) observe() {
	for _, l := range w.lists {
		// The first nodes are in the east.
		w.finally("a read of a list", func(*simulation.Node) error { return l.look(w.Nodes()[0]) })
	}
}

func (w *lists) check() {
	for _, l := range w.lists {
		if err := l.judge(); err != nil {
			w.T.Errorf("list %d: %v\nafter%s", l.k, err, tell(l.appends.all()))
		}
	}
}

func (l *list) judge() error {
	readings := l.readings.all()
	final := readings[len(readings)-1].elements
	for _, r := range readings {
		if len(r.elements) > len(final) || !slices.Equal(r.elements, final[:len(r.elements)]) {
			return fmt.Errorf("it ends as %v, but was %v in\n%v", final, r.elements, r.request)
		}
		for _, a := range l.appends.all() {
			at := int64(slices.Index(r.elements, a.element))
			forbidden := a.refused() || a.err == nil && !a.applied
			switch {
			case at < 0 && a.applied && a.ret < r.call:
				return fmt.Errorf("it lacks %d in %v, in\n%v", a.element, r.elements, r.request)
			case at >= 0 && forbidden:
				return fmt.Errorf("it has %d, which was turned down, in %v", a.element, r.elements)
			case at >= 0 && at != a.position:
				return fmt.Errorf("it has %d at %d and not at %d, in %v", a.element, at, a.position, r.elements)
			}
		}
	}
	return nil
}
