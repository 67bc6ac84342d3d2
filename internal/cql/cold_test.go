package cql_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
	"github.com/anillodb/anillo/internal/vfs"
)

const coldRequests = 64

// TestColdReadsOverlapAndHoldUpNoWrite covers each kind of request that reads, on the client's
// connection and on those between nodes.
func TestColdReadsOverlapAndHoldUpNoWrite(t *testing.T) {
	const (
		plain  = "(k int PRIMARY KEY, v int)"
		insert = "INSERT INTO %s (k, v) VALUES (%[2]d, %[2]d)"
	)
	cases := []struct {
		table, definition, fill, request string
		level                            coordinator.Consistency
	}{
		{"one", plain, insert, "SELECT v FROM one WHERE k = ?", coordinator.One},
		{"everywhere", plain, insert, "SELECT v FROM everywhere WHERE k = ?", coordinator.All},
		{"serial", plain, insert, "SELECT v FROM serial WHERE k = ?", coordinator.Serial},
		{"conditional", plain, insert, "UPDATE conditional SET v = 0 WHERE k = ? IF EXISTS", coordinator.Quorum},
		{"indexed", plain, insert, "SELECT k FROM indexed WHERE v = ?", coordinator.All},
		{"counted", "(k int PRIMARY KEY, v counter)", "UPDATE %s SET v = v + 1 WHERE k = %d", "UPDATE counted SET v = v + 1 WHERE k = ?", coordinator.Quorum},
	}
	for _, nodes := range []int{1, 3} {
		simulateInFlight(t, nodes, 2*coldRequests, func(d *doors) {
			d.define("CREATE TABLE behind " + plain)
			for _, c := range cases {
				d.define("CREATE TABLE " + c.table + c.definition)
			}
			d.define("CREATE INDEX ON indexed (v)")
			for _, c := range cases {
				for k := range coldRequests {
					d.expect("a", fmt.Sprintf(c.fill, c.table, k), "")
				}
			}
			for _, n := range d.Nodes() {
				d.Must(n.Compact())
			}
			for i, c := range cases {
				d.expectOverlap(c.request, c.level, i)
			}
		})
	}
}

// expectOverlap sends requests on one connection, and a write of a key behind them, while no disk ends a read.
func (d *doors) expectOverlap(request string, level coordinator.Consistency, key int) {
	ctx, conn := d.T.Context(), d.dial("a")
	defer conn.Close()
	queue := func(s *client.Statement, level coordinator.Consistency, k int) {
		conn.Queue(s, &protocol.Params{Consistency: uint16(level), Values: [][]byte{binary.BigEndian.AppendUint32(nil, uint32(k))}})
	}
	read, err := conn.Prepare(ctx, request)
	d.Must(err)
	write, err := conn.Prepare(ctx, "INSERT INTO behind (k, v) VALUES (?, 1)")
	d.Must(err)
	for k := range coldRequests {
		queue(read, level, k)
	}
	queue(write, coordinator.All, key)

	var waiting atomic.Int64
	resume, done := make(chan struct{}), make(chan error)
	for _, n := range d.Nodes() {
		n.Disk().Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if op == vfs.OpRead && strings.HasSuffix(name, ".sst") {
				waiting.Add(1)
				<-resume
			}
			return nil
		})
	}
	go func() {
		refusals, err := conn.Flush(ctx)
		done <- cmp.Or(err, errors.Join(refusals...))
	}()
	time.Sleep(100 * time.Millisecond)
	want := int64(coldRequests)
	if level == coordinator.All {
		want *= int64(len(d.Nodes()))
	}
	if waiting.Load() < want {
		d.T.Errorf("%s: %d reads are on the disks, not %d", request, waiting.Load(), want)
	}
	if got, err := d.try("a", fmt.Sprint("SELECT v FROM behind WHERE k = ", key)); got != "1" {
		d.T.Errorf("%s: the write behind it reads as %q, %v", request, got, err)
	}
	close(resume)
	d.Must(<-done)
}

func TestTheColdPartitionsOfOneQueryOverlap(t *testing.T) {
	const readTime = 10 * time.Millisecond
	simulate(t, 1, func(d *doors) {
		d.define("CREATE TABLE t (k int PRIMARY KEY, v blob)")
		var keys []string
		for k := range coldRequests {
			_, err := d.try("a", fmt.Sprintf("INSERT INTO t (k, v) VALUES (%d, ?)", k), make([]byte, 3000))
			d.Must(err)
			keys = append(keys, fmt.Sprint(k))
		}
		d.Must(d.Node("a").Compact())
		d.Disk("a").Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if op == vfs.OpRead && strings.HasSuffix(name, ".sst") {
				time.Sleep(readTime)
			}
			return nil
		})
		began := time.Now()
		d.expect("a", "SELECT k FROM t WHERE k IN ("+strings.Join(keys, ", ")+")", strings.Join(keys, " "))
		if took := time.Since(began); took > coldRequests/2*readTime {
			t.Errorf("%d partitions took %v", coldRequests, took)
		}
	})
}
