package cluster_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// connect returns a session that sends everything to one node and retries nothing, so that every
// failure of a live node shows.
func (p *process) connect(level gocql.Consistency) *gocql.Session {
	p.t.Helper()
	config := cqlConfig(p)
	config.Consistency = level
	session, err := config.CreateSession()
	must(p.t, err)
	p.t.Cleanup(session.Close)
	return session
}

func (p *process) createTables(replication string) {
	p.run("shell", "-e", `CREATE KEYSPACE ks WITH replication = `+replication+`;
		CREATE TABLE ks.plain (k bigint PRIMARY KEY, v bigint);
		CREATE TABLE ks.claims (k bigint PRIMARY KEY);
		CREATE TABLE ks.tallies (k int PRIMARY KEY, n counter)`)
}

// lastKey makes keys and values that are never used twice.
var lastKey atomic.Int64

// load is clients that write, and read what they wrote, until they are stopped.
type load struct {
	t        *testing.T
	pace     time.Duration // between the starts of one client's requests
	stopping atomic.Bool
	clients  sync.WaitGroup

	mu      sync.Mutex
	written []int64
}

func newLoad(t *testing.T) *load {
	l := &load{t: t, pace: 4 * time.Millisecond} // gentle enough to share a small machine with five nodes
	t.Cleanup(func() { l.stop() })
	return l
}

// repeat runs request again and again.
func (l *load) repeat(request func() error) {
	l.clients.Go(func() {
		for tick := time.Tick(l.pace); !l.stopping.Load(); <-tick {
			if err := request(); err != nil {
				l.t.Errorf("%s: %v", time.Now().Format("15:04:05.000"), err)
				return
			}
		}
	})
}

// plain adds clients none of whose requests may fail.
func (l *load) plain(session *gocql.Session) *load {
	for range 4 {
		l.repeat(func() error {
			key, value := lastKey.Add(1), int64(0)
			if err := session.Query(`INSERT INTO ks.plain (k, v) VALUES (?, ?)`, key, -key).Exec(); err != nil {
				return fmt.Errorf("write: %w", err)
			}
			if err := session.Query(`SELECT v FROM ks.plain WHERE k = ?`, key).Scan(&value); err != nil || value != -key {
				return fmt.Errorf("read %d of key %d: %w", value, key, err)
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			l.written = append(l.written, key)
			return nil
		})
	}
	return l
}

// ordered adds a client of conditional writes and one of counters. Their requests may time out, but not for long.
func (l *load) ordered(session *gocql.Session) *load {
	for _, request := range []func() error{
		func() error {
			return session.Query(`INSERT INTO ks.claims (k) VALUES (?) IF NOT EXISTS`, lastKey.Add(1)).Exec()
		},
		func() error {
			return session.Query(`UPDATE ks.tallies SET n = n + 1 WHERE k = ?`, lastKey.Add(1)%16).Exec()
		},
	} {
		lastSuccess := time.Now()
		l.repeat(func() error {
			err := request()
			if stall := time.Since(lastSuccess); stall > 5*time.Second {
				return fmt.Errorf("no success for %v: %w", stall, err)
			}
			if err == nil {
				lastSuccess = time.Now()
			} else if !errors.As(err, new(*gocql.RequestErrWriteTimeout)) && !errors.As(err, new(*gocql.RequestErrCASWriteUnknown)) {
				return err
			}
			return nil
		})
	}
	return l
}

func (l *load) acknowledged() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.written)
}

// goOn waits until some more has been written.
func (l *load) goOn() {
	l.t.Helper()
	target := l.acknowledged() + 100
	await(l.t, "writes go on", func() bool { return l.acknowledged() >= target || l.t.Failed() })
}

// stop returns the keys whose writes were acknowledged.
func (l *load) stop() []int64 {
	l.stopping.Store(true)
	l.clients.Wait()
	return l.written
}

// missing returns how many of the keys a scan does not find.
func missing(t *testing.T, session *gocql.Session, keys []int64) (count int) {
	t.Helper()
	found := map[int64]bool{}
	rows := session.Query(`SELECT k, v FROM ks.plain`).Iter()
	for key, value := int64(0), int64(0); rows.Scan(&key, &value); {
		found[key] = value == -key
	}
	must(t, rows.Close())
	for _, key := range keys {
		if !found[key] {
			count++
		}
	}
	return count
}

func wantAll(t *testing.T, session *gocql.Session, keys []int64) {
	t.Helper()
	if lost := missing(t, session, keys); lost > 0 || len(keys) == 0 {
		t.Errorf("%d of %d acknowledged writes are missing", lost, len(keys))
	}
}
