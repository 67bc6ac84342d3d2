package cql_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
)

func TestAClosingServerServesABusyConnectionUntilItsLull(t *testing.T) {
	simulate(t, 3, func(d *doors) {
		d.define("CREATE TABLE t (k int PRIMARY KEY)")
		conn := d.dial("a")
		d.Network.SetFaults(simnet.Faults{MinDelay: 20 * time.Millisecond, MaxDelay: 20 * time.Millisecond})
		closed := make(chan struct{})
		time.AfterFunc(10*time.Millisecond, func() {
			d.closers["a"]()
			close(closed)
		})
		for k := range 5 {
			if _, err := conn.Query(d.T.Context(), fmt.Sprintf("INSERT INTO t (k) VALUES (%d)", k), &protocol.Params{Consistency: uint16(coordinator.Quorum)}); err != nil {
				t.Errorf("request %d: %v", k, err)
			}
		}
		<-closed
	})
}
