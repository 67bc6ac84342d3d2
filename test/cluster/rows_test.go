package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// rowCount is so large that a row is often left alone for rounds on end.
const rowCount = 500

// A rowWrite sets a value that was never used before, or deletes the row if that is 0.
type rowWrite struct {
	at    time.Time
	value int64
	err   error
}

func (w rowWrite) String() string {
	return fmt.Sprintf("%s: wrote %d: %v", clock(w.at), w.value, w.err)
}

// A plainRow has one request at a time, and the driver stamps the writes, so their order is known.
type plainRow struct {
	sync.Mutex
	acknowledged rowWrite
	failedSince  []rowWrite
}

func (r *plainRow) allows(value int64) bool {
	return value == r.acknowledged.value || slices.ContainsFunc(r.failedSince, func(w rowWrite) bool {
		return w.value == value && !outcomeOf(w.err).appliedNothing()
	})
}

// rows checks that, at QUORUM, no acknowledged write is lost and no deleted row comes back.
type rows struct {
	t    *testing.T
	rows [rowCount]plainRow
	// lastWritten is the row to read, since a replica is most likely to lack its write.
	lastWritten atomic.Int64
}

func newRows(t *testing.T) *rows { return &rows{t: t} }

// create gives the table a grace period so short that tombstones are purged during a run.
func (w *rows) create(c *client) error {
	return c.cql.Query(`CREATE TABLE IF NOT EXISTS ks.rows (k int PRIMARY KEY, v bigint, padding text) WITH gc_grace_seconds = 20`).Exec()
}

func (w *rows) step(c *client, rng *rand.Rand) error {
	key, read := rng.IntN(rowCount), rng.IntN(2) == 0
	if read {
		key = int(w.lastWritten.Load())
	}
	for !w.rows[key].TryLock() {
		key = rng.IntN(rowCount)
	}
	row := &w.rows[key]
	defer row.Unlock()

	if read {
		var value int64
		err := readRow(c.cql.Query(`SELECT v FROM ks.rows WHERE k = ?`, key), &value)
		if err == nil {
			w.judge(c, key, value)
		}
		return err
	}
	write := rowWrite{at: time.Now()}
	if rng.IntN(3) == 0 {
		write.err = c.cql.Query(`DELETE FROM ks.rows WHERE k = ?`, key).Idempotent(true).Exec()
	} else {
		write.value = lastKey.Add(1)
		write.err = c.cql.Query(`INSERT INTO ks.rows (k, v, padding) VALUES (?, ?, ?)`, key, write.value, padding(1000)).Idempotent(true).Exec()
	}
	if write.err == nil {
		row.acknowledged = write
		row.failedSince = nil
		w.lastWritten.Store(int64(key))
	} else {
		row.failedSince = append(row.failedSince, write)
	}
	return write.err
}

func (w *rows) judge(c *client, key int, value int64) {
	if row := &w.rows[key]; !row.allows(value) {
		w.t.Errorf("%s: row %d is %d through %s (0 is absent), after\n%v\n%s", clock(time.Now()), key, value, c.name, row.acknowledged, lines(row.failedSince))
	}
}

func (w *rows) check(c *client) error {
	var values [rowCount]int64
	scan := c.cql.Query(`SELECT k, v FROM ks.rows`).PageSize(100).Idempotent(true).Iter()
	for key, value := 0, int64(0); scan.Scan(&key, &value); {
		values[key] = value
	}
	if err := scan.Close(); err != nil {
		return err
	}
	for key, value := range values {
		w.judge(c, key, value)
	}
	return nil
}

// nextRound keeps the rows, so that they must outlast every later fault.
func (w *rows) nextRound() {}
