package cql_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/simulation"
)

const twoDays = 48 * time.Hour

// runAhead skews a node's clock, and waits until the node goes by it. Beyond MaxSkew it never would.
func (d *doors) runAhead(name string, lead time.Duration) {
	n := d.Node(name)
	n.Skew(lead)
	d.Await(name+" goes by its clock", func() bool { return time.Until(n.Coordinator.Now()) > lead/2 })
}

func TestConditionalAppendsKeepTheirOrderUnderSkew(t *testing.T) {
	simulate(t, 3, func(d *doors) {
		d.define("CREATE TABLE t (k int, c int, ver int, v list<int>, s int static, PRIMARY KEY (k, c))")
		d.Network.SetFaults(simnet.Faults{MinDelay: time.Millisecond, MaxDelay: time.Millisecond})
		d.expect("b", "INSERT INTO t (k, c, ver) VALUES (0, 0, 0)", "")
		d.runAhead("a", time.Second)
		for i := 1; i <= 6; i++ {
			d.expect([]string{"b", "a"}[i%2], fmt.Sprintf("UPDATE t SET v = v + [%d], ver = %[1]d WHERE k = 0 AND c = 0 IF ver = %d", i, i-1), "true")
		}
		d.expect("c", "SELECT v FROM t", "[1, 2, 3, 4, 5, 6]")

		// Plain writes from a clock that is ahead of every ballot leave positions to get past.
		d.runAhead("a", clock.MaxSkew-time.Second)
		d.expect("a", "UPDATE t SET v = v + [2] WHERE k = 1 AND c IN (0, 1)", "")
		d.expect("b", "UPDATE t SET v = v + [3] WHERE k = 1 AND c = 0 IF EXISTS", "true")
		d.expect("a", "UPDATE t SET v = [1] + v WHERE k = 1 AND c = 0", "")
		d.expect("b", "UPDATE t SET v = [0] + v WHERE k = 1 AND c = 0 IF EXISTS", "true")
		d.expect("b", "BEGIN BATCH UPDATE t SET s = 1 WHERE k = 1 IF s = null; UPDATE t SET v = v + [3] WHERE k = 1 AND c = 1; APPLY BATCH", "true")
		d.expect("c", "SELECT v FROM t WHERE k = 1", "[0, 1, 2, 3] [2, 3]")
	})
}

func (d *doors) raiseFloors(lead time.Duration) {
	for _, n := range d.Nodes() {
		_, err := n.Replica.RaiseFloor(d.T.Context(), replica.Ballot(time.Now().Add(lead).UnixMicro()))
		d.Must(err)
	}
}

func TestConditionalWritesRecoverFromAFutureBallotFloor(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		simulate(t, nodes, func(d *doors) {
			d.define("CREATE TABLE t (k int, c int, v int, w int, l list<int>, PRIMARY KEY (k, c))")
			d.raiseFloors(twoDays)
			d.expect("a", "INSERT INTO t (k, c, v) VALUES (0, 0, 1) IF NOT EXISTS", "true")
			time.Sleep(time.Second)
			d.expect("a", "DELETE FROM t WHERE k = 0 AND c = 0", "")
			d.expect("a", "SELECT v FROM t WHERE k = 0", "")

			// A cell that was stamped ahead does not drag its neighbours along.
			d.expect("a", fmt.Sprint("UPDATE t USING TIMESTAMP ", time.Now().Add(twoDays/2).UnixMicro(), " SET w = 1 WHERE k = 1 AND c = 0"), "")
			d.expect("a", "UPDATE t SET v = 1, l = l + [1] WHERE k = 1 AND c = 0 IF w = 1", "true")
			time.Sleep(time.Second)
			d.expect("a", "UPDATE t SET v = 2, l = l + [2] WHERE k = 1 AND c = 0", "")
			d.expect("a", "SELECT v, l FROM t WHERE k = 1", "2 [1, 2]")
		})
	}
}

func TestConditionalWritesWinOverWhatWasStampedAhead(t *testing.T) {
	const (
		guard  = "BEGIN BATCH UPDATE t SET s = 1 WHERE k = %[1]d IF s = null; "
		insert = "INSERT INTO t (k, c, v) VALUES (%[1]d, 1, 2)"
		stored = "INSERT INTO t (k, c, v, l) VALUES (%d, 1, 1, [1]) USING TIMESTAMP %d"
	)
	cases := []struct{ earlier, conditional, want string }{
		{stored, "UPDATE t SET v = 2, l = [2] WHERE k = %d AND c = 1 IF v = 1", "2 [2]"},
		{stored, "DELETE FROM t WHERE k = %d AND c = 1 IF EXISTS", ""},
		{stored, guard + insert + "; APPLY BATCH", "2 [1]"},
		{stored, guard + "DELETE FROM t WHERE k = %[1]d AND c > 0; APPLY BATCH", "null null"},
		{stored, guard + "DELETE FROM t WHERE k = %[1]d; APPLY BATCH", "null null"},
		{"DELETE FROM t USING TIMESTAMP %[2]d WHERE k = %[1]d", insert + " IF NOT EXISTS", "2 null"},
		{"DELETE FROM t USING TIMESTAMP %[2]d WHERE k = %[1]d AND c = 1", insert + " IF NOT EXISTS", "2 null"},
		{"DELETE FROM t USING TIMESTAMP %[2]d WHERE k = %[1]d AND c > 0", guard + insert + "; APPLY BATCH", "2 null"},
		{"DELETE v FROM t USING TIMESTAMP %[2]d WHERE k = %[1]d AND c = 1", insert + " IF NOT EXISTS", "2 null"},
	}
	for _, nodes := range []int{1, 3} {
		simulate(t, nodes, func(d *doors) {
			d.define("CREATE TABLE t (k int, c int, v int, l list<int>, s int static, PRIMARY KEY (k, c)) WITH gc_grace_seconds = 0")
			for k, c := range cases {
				d.expect("a", fmt.Sprintf(c.earlier, k, time.Now().Add(twoDays/2).UnixMicro()), "")
			}
			// Tombstones that may be purged, and have not been, still cover writes.
			time.Sleep(time.Minute)
			_, err := d.Node("a").Repair(d.State().Schema.Table(simulation.Keyspace, "t"))
			d.Must(err)
			d.raiseFloors(twoDays)
			for k, c := range cases {
				d.expect("a", fmt.Sprintf(c.conditional, k), "true")
				d.expect("a", fmt.Sprint("SELECT v, l FROM t WHERE k = ", k), c.want)
			}
		})
	}
}

// A node with peers does not follow its clock so far. One that is alone must.
func TestTimestampsFollowAClockThatIsSetRight(t *testing.T) {
	for _, nodes := range []int{1, 2} {
		simulate(t, nodes, func(d *doors) {
			d.define("CREATE TABLE t (k int PRIMARY KEY, v int)")
			d.Node("a").Skew(twoDays)
			_, _ = d.try("a", "INSERT INTO t (k, v) VALUES (1, 1)") // takes a timestamp, served or not
			d.Node("a").Skew(0)
			time.Sleep(time.Minute)
			d.expect("a", "INSERT INTO t (k, v) VALUES (0, 1)", "")
			time.Sleep(time.Second)
			d.expect("a", fmt.Sprint("DELETE FROM t USING TIMESTAMP ", time.Now().UnixMicro(), " WHERE k = 0"), "")
			d.expect("a", "SELECT v FROM t WHERE k = 0", "")
		})
	}
}
