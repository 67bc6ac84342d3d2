package cluster_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// Each round brings new counters, because every unknown outcome loosens an old one's bounds.
	newCountersPerRound = 4
	maxCounters         = 40
)

type counter struct {
	key int64
	// attempted leaves out the increments whose errors promise that nothing was applied.
	acknowledged, attempted atomic.Int64
}

// counters checks that each counter lies between the increments acknowledged and those attempted.
type counters struct {
	t        *testing.T
	counters []*counter
}

func newCounters(t *testing.T) *counters { return &counters{t: t} }

func (w *counters) create(c *client) error {
	return c.cql.Query(`CREATE TABLE IF NOT EXISTS ks.counters (k bigint PRIMARY KEY, n counter)`).Exec()
}

func (w *counters) step(c *client, rng *rand.Rand) error {
	n := pick(rng, w.counters[len(w.counters)-newCountersPerRound:])
	if rng.IntN(3) == 0 {
		n = pick(rng, w.counters)
	}
	if rng.IntN(3) == 0 {
		return w.read(c, n)
	}
	n.attempted.Add(1)
	err := c.cql.Query(`UPDATE ks.counters SET n = n + 1 WHERE k = ?`, n.key).Exec()
	if err == nil {
		n.acknowledged.Add(1)
	} else if outcomeOf(err).appliedNothing() {
		n.attempted.Add(-1)
	}
	return err
}

func (w *counters) read(c *client, n *counter) error {
	var value int64
	least := n.acknowledged.Load()
	if err := readRow(c.cql.Query(`SELECT n FROM ks.counters WHERE k = ?`, n.key), &value); err != nil {
		return err
	}
	if most := n.attempted.Load(); value < least || value > most {
		w.t.Errorf("%s: counter %d is %d through %s, not from %d to %d", clock(time.Now()), n.key, value, c.name, least, most)
	}
	return nil
}

func (w *counters) check(c *client) error {
	for _, n := range w.counters {
		if err := w.read(c, n); err != nil {
			return err
		}
	}
	return nil
}

func (w *counters) nextRound() {
	for range newCountersPerRound {
		w.counters = append(w.counters, &counter{key: lastKey.Add(1)})
	}
	w.counters = w.counters[max(0, len(w.counters)-maxCounters):]
}
