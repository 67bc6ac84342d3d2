package simulation_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

const (
	// shortLife ends within the storm, and longLife outlasts the test but not a wrong clock's error.
	shortLife = 12 * time.Second
	longLife  = time.Hour
)

// A mortal is a row or an item that is written once, with a lifetime.
type mortal struct {
	write request
	life  time.Duration
}

// A sighting tells whether a request found a mortal.
type sighting struct {
	request
	k     int
	found bool
}

// lifetimes checks that a row with a TTL lasts that long, and no longer.
type lifetimes struct {
	*storm
	rows      []mortal
	sightings []sighting
}

func (w *lifetimes) setUp() []client {
	w.define(`CREATE TABLE lifetimes (k bigint PRIMARY KEY, v bigint) WITH gc_grace_seconds = 3`)
	return []client{{step: w.step, think: 600 * time.Millisecond}}
}

func (w *lifetimes) step(n *simulation.Node, rng *rand.Rand) {
	if len(w.rows) == 0 || oneIn(rng, 2) {
		life := oneOf(rng, shortLife, longLife)
		_, r := w.cql(n, atQuorum, "INSERT INTO lifetimes (k, v) VALUES (%d, 1) USING TTL %d", len(w.rows), life/time.Second)
		w.rows = append(w.rows, mortal{r, life})
		return
	}
	k := rng.IntN(len(w.rows))
	if value, r := w.valueOf(n, "lifetimes", k); r.err == nil {
		w.sightings = append(w.sightings, sighting{r, k, value != 0})
	}
}

func (w *lifetimes) observe() {
	values, r := w.scanValues("lifetimes")
	for k := range w.rows {
		w.sightings = append(w.sightings, sighting{r, k, values[k] != 0})
	}
}

func (w *lifetimes) check() {
	for _, s := range w.sightings {
		if err := w.judge(w.rows[s.k], s); err != nil {
			w.T.Errorf("%v:\n%v\n%v", err, w.rows[s.k].write, s.request)
			return
		}
	}
}

func (w *lifetimes) judge(m mortal, s sighting) error {
	// Two clocks have a say, and each is read in whole seconds.
	slack := 2*w.clockSlack() + time.Second
	switch {
	case s.found && m.write.refused():
		return errors.New("a row with a TTL was refused, and is there")
	case s.found && s.call > m.write.ret+m.life+slack:
		return fmt.Errorf("a row outlives its TTL of %v", m.life)
	case !s.found && w.durable(m.write) && s.ret < m.write.call+m.life-slack:
		return fmt.Errorf("a row is gone before its TTL of %v", m.life)
	}
	return nil
}
