//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	connections = 4
	// bulkDepth is the requests in flight on all connections, where their number is not the subject.
	bulkDepth = 256
	// retryRest is how long a refused request waits.
	retryRest = 20 * time.Millisecond
	// maxStall ends a load of which nothing has been acknowledged for this long.
	maxStall = time.Minute
)

var errStalled = fmt.Errorf("no request was acknowledged for %v", maxStall)

// A request reads or writes one row.
type request struct {
	row   int
	write bool
	// version is the one to write, or the least that a read may find.
	version uint32
	due     time.Time // zero for at once
}

// A script returns request number i, or false at its end.
type script func(i int) (request, bool)

// fill writes every row.
func (l ledger) fill() script {
	return func(i int) (request, bool) { return request{row: i, write: true}, i < len(l) }
}

// change writes a new version of the scattered rows from one position up to another.
func (l ledger) change(from, to int) script {
	return func(i int) (request, bool) {
		row := l.scattered(from + i)
		return request{row: row, write: true, version: l[row].Load() + 1}, from+i < to
	}
}

// readBack reads the rows that change writes.
func (l ledger) readBack(from, to int) script {
	return func(i int) (request, bool) { return l.read(l.scattered(from + i)), from+i < to }
}

// readFor reads uniform rows, from now on.
func (l ledger) readFor(d time.Duration) script {
	end := time.Now().Add(d)
	return func(int) (request, bool) { return l.read(rand.IntN(len(l))), time.Now().Before(end) }
}

func (l ledger) read(row int) request { return request{row: row, version: l[row].Load()} }

// Traffic plays a script. It repeats each refused request until it is acknowledged, checks what
// reads return, and enters writes in the ledger.
type traffic struct {
	ledger ledger
	script script
	level  load.Consistency
	depth  int
	// onAcknowledged, if it is set, is given each new count of acknowledged requests.
	onAcknowledged func(count int)

	issued, acknowledged, refused atomic.Int64
	firstRefusal                  atomic.Pointer[error]
	// retries holds at most depth, since a connection takes from it before it takes from the script.
	retries chan request
}

func (l ledger) traffic(s script, level load.Consistency) *traffic {
	return &traffic{ledger: l, script: s, level: level, depth: bulkDepth}
}

// refusals says what errors the server gave.
func (tr *traffic) refusals() string {
	first := tr.firstRefusal.Load()
	if first == nil {
		return "no errors"
	}
	return fmt.Sprintf("%d errors, the first of them %q", tr.refused.Load(), *first)
}

// run plays the script, over connections that go to each address in turn.
func (tr *traffic) run(ctx context.Context, addrs ...string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	tr.retries = make(chan request, tr.depth)
	go tr.watch(ctx, cancel)
	var clients sync.WaitGroup
	for i := range connections {
		clients.Go(func() {
			if err := tr.play(ctx, addrs[i%len(addrs)]); err != nil {
				cancel(err)
			}
		})
	}
	clients.Wait()
	if ctx.Err() != nil {
		return fmt.Errorf("%w, after %d requests and %s", context.Cause(ctx), tr.acknowledged.Load(), tr.refusals())
	}
	return nil
}

func (tr *traffic) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	before := tr.acknowledged.Load()
	for wait.Sleep(ctx, maxStall) == nil {
		now := tr.acknowledged.Load()
		if now == before {
			cancel(errStalled)
		}
		before = now
	}
}

func (tr *traffic) play(ctx context.Context, addr string) error {
	conn, err := dial(ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	c := client{traffic: tr}
	c.insert, err = conn.Prepare("INSERT INTO large.rows (p, v) VALUES (?, ?)")
	if err != nil {
		return err
	}
	c.query, err = conn.Prepare("SELECT v FROM large.rows WHERE p = ?")
	if err != nil {
		return err
	}
	for {
		// The last requests in flight may be refused after the script has ended.
		err := load.Pipeline(conn, tr.depth/connections, time.Time{}, c)
		if err != nil || len(tr.retries) == 0 {
			return err
		}
	}
}

// dial opens a connection that ctx closes.
func dial(ctx context.Context, addr string) (*load.Conn, error) {
	conn, err := load.Dial(addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	return conn, nil
}

// A client is the workload of one connection.
type client struct {
	*traffic
	insert, query string
}

func (c client) Next(flush func()) (r request, ok bool) {
	select {
	case r = <-c.retries:
		ok = true
	default:
		r, ok = c.script(int(c.issued.Add(1) - 1))
	}
	if ok && !r.due.IsZero() && time.Until(r.due) > 0 {
		flush()
		time.Sleep(time.Until(r.due))
	}
	return r, ok
}

func (c client) Append(dst []byte, r request) []byte {
	if !r.write {
		return load.AppendBigint(load.AppendExecuteHead(dst, c.query, c.level, 1), r.row)
	}
	dst = load.AppendBigint(load.AppendExecuteHead(dst, c.insert, c.level, 2), r.row)
	return appendValue(binary.BigEndian.AppendUint32(dst, valueSize), r.row, r.version)
}

func (c client) Check(r request, result []byte, refusal error) error {
	switch {
	case refusal != nil:
		c.retry(r, refusal)
		return nil
	case r.write:
		c.ledger[r.row].Store(r.version)
	default:
		if err := checkRead(r, result); err != nil {
			return err
		}
	}
	count := c.acknowledged.Add(1)
	if c.onAcknowledged != nil {
		c.onAcknowledged(int(count))
	}
	return nil
}

func (tr *traffic) retry(r request, refusal error) {
	tr.refused.Add(1)
	tr.firstRefusal.CompareAndSwap(nil, &refusal)
	r.due = time.Now().Add(retryRest)
	tr.retries <- r
}

func checkRead(r request, result []byte) error {
	rows := 0
	_, err := load.ReadRows(result, func(cells [][]byte) error {
		rows++
		return checkValue(cells[0], r.row, r.version)
	})
	if err == nil && rows != 1 {
		return fmt.Errorf("%w: row %d came %d times", errWrong, r.row, rows)
	}
	return err
}
