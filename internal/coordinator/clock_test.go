package coordinator_test

import (
	"context"
	"encoding/binary"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
)

const day = 24 * time.Hour

// deletionBy returns a delete that is dated by a node's time, as a front door's is.
func (w *world) deletionBy(node, key string) row.Mutation {
	w.clock++
	return w.mutation(key, func(b *row.Builder) {
		b.DeleteRow(row.Deletion{Timestamp: w.clock, DeletedAt: w.Node(node).Now().Unix()})
	})
}

// deleteBehindTheBackOfC deletes a row while c is down for longer than the grace period.
func (w *world) deleteBehindTheBackOfC(via string, meanwhile func()) {
	w.T.Helper()
	w.stop("c")
	meanwhile()
	w.Must(w.write(via, Quorum, w.deletionBy(via, "k")))
	time.Sleep(grace + time.Minute)
	w.compact()
	w.start("c")
	w.expect("b", All, "k", "")
}

func TestANodeWithAWrongClockSaysSoAndOnlyStoresUntilItIsRight(t *testing.T) {
	for _, skew := range []time.Duration{30 * time.Second, -3 * time.Hour, 2 * day} {
		simulate(t, 3, 3, func(w *world) {
			a := w.Node("a")
			a.Skew(skew)
			time.Sleep(time.Second)
			if reason := as[*Unavailable](t, w.write("a", One, w.put("k", "v"))).Reason; !strings.Contains(reason, "clock") {
				t.Errorf("the reason is %q", reason)
			}
			if _, err := a.Repair(w.table); err == nil {
				t.Error("it repairs")
			}
			equal(t, "ranges that it tends", len(a.Coordinator.Led(simulation.Keyspace)), 0)
			equal(t, "reported skew", w.Node("b").Cluster.Reports(w.ctx())[a.Cluster.Self()].ClockSkew, skew.Seconds())
			w.Must(w.write("b", All, w.put("k", "v")))

			a.Skew(0)
			time.Sleep(time.Second)
			w.Must(a.Cluster.Health())
			w.expect("a", All, "k", "v")
		})
	}
}

func TestARepairJustAfterAClockJumpsAheadCoversNoLaterDelete(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Must(w.write("a", All, w.put("k", "v")))
		time.Sleep(time.Second)
		w.Node("a").Skew(30 * time.Second)
		w.repair("a")
		w.Node("a").Skew(0)
		w.deleteBehindTheBackOfC("b", func() {})
	})
}

func TestADeleteJustAfterAClockJumpsBackDoesNotPassForRepaired(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Must(w.write("a", All, w.put("k", "v")))
		w.repair("a")
		w.deleteBehindTheBackOfC("a", func() { w.Node("a").Skew(-3 * time.Hour) })
	})
}

func TestANodeThatStartsAloneWithAWrongClockHarmsNothing(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Must(w.write("a", All, w.mutation("k", func(b *row.Builder) {
			b.Cell(row.NewCell(valueColumn, []byte("v"), 1, int64(time.Hour/time.Second), time.Now().Unix()))
		})))
		w.repair("a")
		w.stop("b", "c")
		for _, skew := range []time.Duration{-day, day} {
			w.Node("a").Skew(skew)
			w.stop("a")
			w.start("a")
			w.compact()
			if skew < 0 {
				_ = as[*Unavailable](t, w.write("a", One, w.deletionBy("a", "k")))
			}
		}
		w.start("b", "c")
		w.expect("b", All, "k", "v")
	})
}

func TestARepairMarkFromTheFutureIsNotBelieved(t *testing.T) {
	for _, ahead := range []time.Duration{30 * time.Second, 2 * day} {
		simulate(t, 3, 3, func(w *world) {
			w.Must(w.write("a", All, w.put("k", "v")))
			// As the first release writes it: repaired, started, covered.
			at := time.Now().Add(ahead).Unix()
			mark := binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(nil, at), at), math.MaxInt64)
			w.Must(w.Node("a").Do(func(ctx context.Context) error {
				return w.Node("a").Cluster.Update(ctx, func(*metadata.State) (metadata.Change, error) {
					return metadata.Change{Records: []metadata.Record{{Kind: "repair", Name: w.table.Storage.String(), Value: mark}}}, nil
				})
			}))
			w.deleteBehindTheBackOfC("b", func() {})
			w.Await("the schedule repairs the table", func() bool { return w.repairedBefore() > 0 })
		}, func(c *Config) { c.RepairInterval = day })
	}
}
