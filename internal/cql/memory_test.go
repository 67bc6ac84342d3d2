package cql_test

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/simulation"
)

const blobBytes = 100 << 10

// withTightBudget runs a test on one node and on three, whose requests have 1 MiB: room for ten blobs.
func withTightBudget(t *testing.T, test func(*doors)) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			tighten := func(c *simulation.Cluster) {
				c.Budget = &budget.Limits{Large: 1 << 20, PeerLarge: 256 << 10, Allowance: budget.Allowance}
				c.Coordinator.PageRowBytes = blobBytes
			}
			simulateWith(t, nodes, 64, tighten, func(d *doors) {
				d.define("CREATE TABLE t (p int, c int, x int, v blob, m map<int, blob>, l list<blob>, PRIMARY KEY (p, c))")
				test(d)
				time.Sleep(time.Minute)
				for _, n := range d.Nodes() {
					for _, p := range n.Coordinator.Budget().Stats() {
						if p.Used != 0 {
							d.T.Errorf("in the end %s has %+v", n.Name, p)
						}
					}
				}
			})
		})
	}
}

var blob = bytes.Repeat([]byte("0123456789"), blobBytes/10)

func numbers(n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprint(i)
	}
	return strings.Join(parts, ", ")
}

func (d *doors) write(text string) {
	d.T.Helper()
	_, err := d.try("a", text, blob)
	d.Must(err)
}

func (d *doors) expectTooLarge(text string, values ...[]byte) {
	d.T.Helper()
	_, err := d.try("a", text, values...)
	wantError(d.T, err, cqlerr.CodeInvalid, "one request may hold 1024 KiB; ask for less at once, or raise --memory")
}

func (d *doors) fillMap() {
	for k := range 20 {
		d.write(fmt.Sprintf("UPDATE t SET m[%d] = ? WHERE p = 0 AND c = 0", k))
	}
}

func TestThePartitionsOfAnINListShareTheirValue(t *testing.T) {
	withTightBudget(t, func(d *doors) {
		d.write("UPDATE t SET v = ? WHERE c = 0 AND p IN (" + numbers(20) + ")")
		d.expect("a", fmt.Sprintf("UPDATE t SET l = l + [0x%x] WHERE c = 1 AND p IN (%s)", blob, numbers(20)), "")
		d.expect("a", "SELECT count(v) FROM t WHERE c = 0 AND p IN ("+numbers(20)+")", "20")
		d.expect("a", "SELECT count(l) FROM t WHERE c = 1 AND p IN ("+numbers(20)+")", "20")
	})
}

func TestAWriteThatCannotFitIsRefusedWhole(t *testing.T) {
	withTightBudget(t, func(d *doors) {
		d.expectTooLarge("UPDATE t SET v = ? WHERE p = 0 AND c IN ("+numbers(20)+")", blob)
		d.expectTooLarge("UPDATE t SET x = 1 WHERE p IN (" + numbers(10) + ") AND c IN (" + numbers(5000) + ")")
		d.expectTooLarge("BEGIN BATCH UPDATE t SET x = 1 WHERE p = 0 AND c = 0 IF x = null; "+
			"UPDATE t SET v = ? WHERE p = 0 AND c IN ("+numbers(20)+") APPLY BATCH", blob)
		longList := "[" + strings.Repeat(`"0x",`, 10_000) + `"0x"]`
		d.expectTooLarge("UPDATE t SET l = fromJson(?) WHERE p = 0 AND c = 0", []byte(longList))
		d.expect("a", "SELECT count(*) FROM t", "0")
	})
}

func TestAConditionLoadsOnlyWhatItTestsOrShows(t *testing.T) {
	withTightBudget(t, func(d *doors) {
		d.fillMap()
		d.expect("a", "UPDATE t SET x = 1 WHERE p = 0 AND c = 0 IF x = null", "true")
		d.expect("a", "UPDATE t SET x = 2 WHERE p = 0 AND c = 0 IF x = null", "false 1")
		d.expect("a", "UPDATE t SET x = 2 WHERE p = 0 AND c = 0 IF EXISTS", "true")
		d.expect("a", "UPDATE t SET x = 3 WHERE p = 0 AND c = 0 IF m[99] = null AND m[7] != null", "true")
		d.expectTooLarge("UPDATE t SET x = 4 WHERE p = 0 AND c = 0 IF m[7] = null")
		d.expectTooLarge("INSERT INTO t (p, c, x) VALUES (0, 0, 4) IF NOT EXISTS")
		d.expect("a", "SELECT x FROM t WHERE p = 0", "3")

		// A map that was too long to load in case is still shown whole.
		d.write("UPDATE t SET m[1] = ?, m[2] = 0x02 WHERE p = 1 AND c = 0")
		d.expect("a", "UPDATE t SET x = 1 WHERE p = 1 AND c = 0 IF m[2] = null", fmt.Sprintf("false {1: 0x%x, 2: 0x02}", blob))
	})
}

func TestAReadThatCannotFitIsRefusedByName(t *testing.T) {
	withTightBudget(t, func(d *doors) {
		d.fillMap()
		d.write("UPDATE t SET v = ? WHERE c = 1 AND p IN (" + numbers(20) + ")")
		d.expectTooLarge("SELECT m FROM t WHERE p = 0 AND c = 0")
		d.expectTooLarge("SELECT v FROM t WHERE c = 1 AND p IN (" + numbers(20) + ")")
		d.expectTooLarge("SELECT v FROM t WHERE p IN (" + numbers(20) + ") ORDER BY c DESC")
		d.expectTooLarge("SELECT " + strings.Repeat("max(v), ", 20) + "count(*) FROM t WHERE p = 1")
		d.expect("a", "SELECT m[7] FROM t WHERE p = 0 AND c = 0", fmt.Sprintf("0x%x", blob))
	})
}

func TestALargeBlockIsCountedBeforeItIsUnpacked(t *testing.T) {
	withTightBudget(t, func(d *doors) {
		// No row is kept, so only the blocks that the three SSTables have of it can be too large.
		for range 3 {
			_, err := d.try("a", "UPDATE t SET m[0] = ? WHERE p = 0 AND c = 0", bytes.Repeat(blob, 3))
			d.Must(err)
			time.Sleep(time.Second)
			d.Must(d.Node("a").Replica.Store().Flush(d.T.Context(), d.State().Schema.Table(simulation.Keyspace, "t").Storage))
		}
		d.expectTooLarge("SELECT x FROM t WHERE p = 0")
		d.expectTooLarge("SELECT x FROM t")
	})
}

func TestLargeReadsTakeTurns(t *testing.T) {
	withTightBudget(t, func(d *doors) {
		d.write("UPDATE t SET v = ? WHERE p = 0 AND c = 0")
		memory := d.Node("a").Coordinator.Budget()
		hold := memory.Clients.Hold(memory.Clients.Largest())
		var reading sync.WaitGroup
		for range 12 {
			conn := d.dial("a")
			reading.Go(func() {
				res, err := conn.Query(d.T.Context(), "SELECT v FROM t WHERE p = 0", &protocol.Params{Consistency: uint16(coordinator.Quorum)})
				if err != nil || !bytes.Equal(res.Rows[0][0], blob) {
					d.T.Errorf("a read that had to wait: %v", err)
				}
			})
		}
		time.Sleep(time.Second)
		d.expect("a", "SELECT v FROM t WHERE p = 1", "")
		if waiting := memory.Stats()[1].Waiting; waiting != 12 {
			d.T.Errorf("%d requests wait", waiting)
		}
		hold.Release()
		reading.Wait()
	})
}

func TestARequestThatFindsNoRoomAppliesNothing(t *testing.T) {
	withTightBudget(t, func(d *doors) {
		d.write("UPDATE t SET v = ? WHERE p = 0 AND c = 0")
		share := &d.Node("a").Coordinator.Budget().Clients
		hold := share.Hold(share.Largest())
		_, err := d.try("a", "UPDATE t SET x = 1, v = ? WHERE p = 0 AND c = 0", blob)
		wantError(d.T, err, cqlerr.CodeOverloaded, "it needs 301 KiB, and others hold too much of the 1024 KiB that --memory sets aside")
		_, err = d.try("a", "UPDATE t SET x = 1 WHERE p = 0 AND c = 0 IF v != null")
		wantError(d.T, err, cqlerr.CodeOverloaded, "--memory")
		hold.Release()
		d.expect("a", "UPDATE t SET x = 2 WHERE p = 0 AND c = 0 IF x = null", "true")
	})
}

func TestAClientThatReadsNoRepliesKeepsNoMemoryFromOthers(t *testing.T) {
	withTightBudget(t, func(d *doors) {
		d.write("UPDATE t SET v = ? WHERE p = 0 AND c = 0")
		read := "SELECT v FROM " + simulation.Keyspace + ".t WHERE p = 0"
		for range 12 {
			socket, far := net.Pipe()
			defer socket.Close()
			d.ports["a"].arrivals <- far
			deaf := &wire{Conn: socket, t: d.T, in: bufio.NewReader(socket)}
			deaf.send(startupFrame())
			deaf.expect(protocol.OpReady)
			deaf.send(bytes.Repeat(queryFrame(1, read), 2))
			synctest.Wait()
		}
		if pool := d.Node("a").Coordinator.Budget().Stats()[1]; pool.Used < 5*blobBytes || pool.Used > pool.Limit {
			d.T.Errorf("the replies that wait hold %+v", pool)
		}
		time.Sleep(budget.MaxStall)
		d.expect("a", read, fmt.Sprintf("0x%x", blob))
		time.Sleep(2 * time.Minute)
	})
}
