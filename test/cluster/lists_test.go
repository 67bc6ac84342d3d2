package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// lists checks that conditional appends stay in the order in which they applied. Each round has a
// new list, beside which v holds the last element. An append is a swap of v.
type lists struct {
	t   *testing.T
	key int64

	mu       sync.Mutex
	lastSeen int64
	appends  []access
}

func newLists(t *testing.T) *lists { return &lists{t: t} }

func (w *lists) create(c *client) error {
	return c.cql.Query(`CREATE TABLE IF NOT EXISTS ks.lists (k bigint PRIMARY KEY, v bigint, elements list<bigint>)`).Exec()
}

func (w *lists) step(c *client, _ *rand.Rand) error {
	w.mu.Lock()
	a := access{via: c.name, call: time.Now(), expected: w.lastSeen, value: lastKey.Add(1)}
	w.mu.Unlock()
	const statement = `UPDATE ks.lists SET elements = elements + ?, v = ? WHERE k = ? IF v = ?`
	a.applied, a.found, a.err = conditional(c.cql.Query(statement, []int64{a.value}, a.value, w.key, nullIfZero(a.expected)))
	a.ret = time.Now()

	w.mu.Lock()
	defer w.mu.Unlock()
	w.appends = append(w.appends, a)
	if a.applied {
		w.lastSeen = a.value
	} else if a.err == nil {
		w.lastSeen = a.found
	}
	return a.err
}

func (w *lists) check(c *client) error {
	var elements []int64
	if err := readRow(c.cql.Query(`SELECT elements FROM ks.lists WHERE k = ?`, w.key).Consistency(gocql.Serial), &elements); err != nil {
		return err
	}
	if err := checkList(elements, w.appends); err != nil {
		w.t.Errorf("list %d is %v: %v\n%s", w.key, elements, err, lines(w.appends))
	}
	return nil
}

func (w *lists) nextRound() {
	w.key++
	w.lastSeen = 0
	w.appends = nil
}

func checkList(elements []int64, appends []access) error {
	possible := map[int64]access{}
	for _, a := range appends {
		if a.applied && !slices.Contains(elements, a.value) {
			return fmt.Errorf("an append is lost: %v", a)
		}
		if a.applied || a.err != nil && !outcomeOf(a.err).appliedNothing() {
			possible[a.value] = a
		}
	}
	previous := int64(0)
	for _, element := range elements {
		a, ok := possible[element]
		if !ok {
			return fmt.Errorf("%d should not have been appended", element)
		}
		if a.expected != previous {
			return fmt.Errorf("%d follows %d, not %d", element, previous, a.expected)
		}
		previous = element
	}
	return nil
}
