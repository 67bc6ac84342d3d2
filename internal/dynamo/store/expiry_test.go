package store

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	// promptly is how long after its time a leader has deleted an item, and belatedly the backstop.
	promptly  = 3 * expiryInterval
	belatedly = 3 * expiryPatience
	// rigItems is how many items a rig's table has to begin with. They never expire.
	rigItems = 2
)

func (r *rig) setTTL(attribute string) { r.change(func(t *catalog.Table) { t.TTL = attribute }) }

// putMortal writes items through node a, whose attribute is a time from now.
func (r *rig) putMortal(prefix string, items int, attribute string, life time.Duration) {
	until := int(time.Now().Add(life).Unix())
	for i := range items {
		r.Must(r.put("a", fmt.Sprint(prefix, i), attribute, until))
	}
}

// expectAfter waits, and counts the items beside the rig's own. It reads by quorum, which mends
// replicas, so it must look only once.
func (r *rig) expectAfter(wait time.Duration, items int) {
	r.T.Helper()
	time.Sleep(wait)
	if got := r.count("b", nil, true) - rigItems; got != items {
		r.T.Fatalf("%d items are left, want %d", got, items)
	}
}

// reads counts how often all nodes have read a partition of the table, and a range of them.
func (r *rig) reads() (partitions, ranges int64) {
	for _, n := range r.Nodes() {
		stats, err := n.Replica.Store().Stats(r.table.ID)
		r.Must(err)
		ranges += stats.Scans
		for _, count := range stats.FilesPerRead {
			partitions += count
		}
	}
	return partitions, ranges
}

func TestExpiryTime(t *testing.T) {
	for number, want := range map[string]int64{
		"1800000000": 1800000000, "1800000000.0000000000000001": 1800000001, "0": 0, "-0.5": 0, "-1800000000": 0, "1800000000000": 0,
	} {
		got, ok := expiryTime("t")(item.Store(keyOf("k").With("t", item.Value{Type: item.Number, Text: number})))
		if ok != (want != 0) || ok && got != want {
			t.Errorf("%s expires at %d (%t), want %d", number, got, ok, want)
		}
	}
}

func TestExpiryReadsOnlyTheItemsThatExpire(t *testing.T) {
	const lasting, mortal, maxReadsEach = 1000, 10, 20
	withRig(t, func(r *rig) {
		r.setTTL("until")
		r.putMortal("lasting", lasting, "until", day)
		r.putMortal("ancient", mortal, "until", -maxExpiryAge-day)
		r.putMortal("mortal", mortal, "until", 2*time.Minute)
		r.Stop("c") // the index outlasts a restart
		r.Must(r.Start("c"))
		time.Sleep(10 * time.Second) // for the commits that the stop left pending
		partitionsBefore, rangesBefore := r.reads()

		time.Sleep(time.Minute)
		if partitions, ranges := r.reads(); partitions != partitionsBefore || ranges != rangesBefore {
			t.Errorf("an idle minute took %d reads and %d scans", partitions-partitionsBefore, ranges-rangesBefore)
		}
		time.Sleep(2 * time.Minute)
		if partitions, ranges := r.reads(); partitions-partitionsBefore > mortal*maxReadsEach || ranges != rangesBefore {
			t.Errorf("%d items took %d reads and %d scans", mortal, partitions-partitionsBefore, ranges-rangesBefore)
		}
		r.expectAfter(0, lasting+mortal)
	})
}

func TestItemsExpirePromptlyAfterManyOthersAndEachHasOneRecord(t *testing.T) {
	const many, few = expiryBatch, 25
	withRig(t, func(r *rig) {
		r.putMortal("many", many, "until", -time.Hour)
		r.setTTL("until")
		r.Await("the items from before have expired", func() bool { return r.count("b", nil, true) == rigItems })
		r.putMortal("late", few, "until", -day)
		r.putMortal("few", few, "until", 10*time.Second)
		r.expectAfter(promptly, few)
		r.expectAfter(10*time.Second, 0)
		time.Sleep(belatedly)
		if got, want := r.records(), uint64(rigItems+2*(many+2*few)); got != want {
			t.Errorf("the stream has %d records, want %d", got, want)
		}
	})
}

func TestExpiryFollowsTheAttributeAndTheItem(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setTTL("first")
		r.putMortal("renewed", 1, "first", time.Minute)
		r.putMortal("renewed", 1, "first", time.Hour)
		r.putMortal("first", 2, "first", 2*time.Minute)
		r.putMortal("second", 4, "second", time.Minute)
		r.expectAfter(time.Minute+belatedly, 7)
		r.setTTL("")
		r.setTTL("second")
		r.expectAfter(promptly, 3)
		r.expectAfter(time.Minute+belatedly, 3)
		r.setTTL("first")
		r.expectAfter(promptly, 1)
	})
}

// withoutHints makes a node that is stopped miss writes for good.
func (r *rig) withoutHints() {
	r.Coordinator.HintWindow = -1
	for _, name := range []string{"a", "b"} {
		r.Stop(name)
		r.Must(r.Start(name))
	}
	r.Settle()
}

func TestALeaderThatMissedWritesNeitherKeepsNorDeletesTheWrongItems(t *testing.T) {
	withRig(t, func(r *rig) {
		r.withoutHints()
		r.setTTL("until")
		r.putMortal("renewed", 30, "until", time.Minute)
		r.Stop("c")
		r.putMortal("renewed", 30, "until", day)
		r.putMortal("missed", 30, "until", time.Minute)
		r.Must(r.Start("c"))
		r.expectAfter(time.Minute+belatedly, 30)
	})
}

func TestItemsExpireWhileTheirLeaderIsDead(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setTTL("until")
		r.putMortal("", 30, "until", 2*time.Second)
		r.CutPower("c")
		r.expectAfter(belatedly, 0)
	})
}

func TestItemsExpireOnceAQuorumIsBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setTTL("until")
		r.putMortal("", 30, "until", 2*time.Second)
		r.Network.Partition([]string{"a"}, []string{"b", "c"})
		r.Network.Partition([]string{"b"}, []string{"c"})
		time.Sleep(time.Minute)
		r.Network.Heal()
		r.expectAfter(belatedly, 0)
	})
}

func TestItemsExpireOnTheNodesThatTheyHaveMovedTo(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setTTL("until")
		r.putMortal("", 100, "until", 3*time.Minute)
		until := time.Now().Add(3 * time.Minute)
		r.Grow("dc", "d", "e", "f")
		r.expectAfter(0, 100)
		r.expectAfter(time.Until(until)+promptly, 0)
	})
}

func TestAnItemThatATransactionHeldExpiresAfterIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setTTL("until")
		r.putMortal("", 1, "until", 2*time.Second)
		check := []*Write{{Table: r.table, Key: keyOf("0")}}
		_, errs := r.stores["a"].hold(r.ctx, attempt{token: []byte("t"), deadline: time.Now().Add(8 * time.Second)}, &Transaction{Writes: check})
		r.Must(cancellation(errs))
		r.expectAfter(5*time.Second, 1)
		r.expectAfter(belatedly, 0)
	})
}

func TestTablesAreScannedBelowLevel4AndIndexedFromThenOn(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		r := newRig(c)
		c.Must(c.Add("old", cluster.Config{DC: "dc", HoldLevel: metadata.Level3}))
		c.Grow("dc", "a", "b")
		var err error
		r.table, err = r.stores["a"].Catalog.Change(r.ctx, "tab", func(*catalog.Table) (*catalog.Table, error) {
			return &catalog.Table{Name: "tab", Keys: catalog.KeySchema{{Name: "p", Type: item.String}}, TTL: "until"}, nil
		})
		c.Must(err)
		c.Settle()
		r.putMortal("lasting", rigItems, "until", day)
		r.putMortal("soon", 10, "until", time.Second)
		r.putMortal("later", 10, "until", 5*time.Minute)
		until := time.Now().Add(5 * time.Minute)
		r.expectAfter(time.Second+promptly, 10)
		saved, err := c.State().Schema.MarshalJSON()
		if err != nil || bytes.Contains(saved, []byte("derived")) {
			t.Fatalf("the schema at level 3 is %s, %v", saved, err)
		}

		c.Must(c.Node("old").Cluster.Decommission(r.ctx))
		c.Await("the table has its index", func() bool {
			_, indexed := r.stores["b"].Catalog.ExpiryIndex(r.table)
			return indexed
		})
		r.expectAfter(time.Until(until)+promptly, 0)
	})
}

func TestATableIsIndexedAtLevel4HoweverLongItsLastScanTakes(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		r := newRig(c)
		c.Attach = func(n *simulation.Node) func() {
			if n.Name == "old" {
				return func() {} // its restart would bring a store that is not scanning
			}
			return r.open(n)
		}
		c.Must(c.Add("old", cluster.Config{DC: "dc", HoldLevel: metadata.Level3}))
		c.Grow("dc", "a")
		var err error
		r.table, err = r.stores["a"].Catalog.Change(r.ctx, "tab", func(*catalog.Table) (*catalog.Table, error) {
			return &catalog.Table{Name: "tab", Keys: catalog.KeySchema{{Name: "p", Type: item.String}}, TTL: "until"}, nil
		})
		c.Must(err)
		c.Settle()
		r.putMortal("lasting", 20, "until", day)
		c.Must(c.Node("a").Replica.Store().Flush(r.ctx, r.table.ID))

		var scanning atomic.Bool
		c.Disk("a").Intercept(func(ctx context.Context, op vfs.Op, name string) error {
			if op == vfs.OpRead && strings.HasSuffix(name, ".sst") {
				scanning.Store(true)
				<-ctx.Done()
			}
			return nil
		})
		c.Await("a scan is held up", scanning.Load)
		c.Stop("old")
		c.Configure("old", func(cfg *cluster.Config) { cfg.HoldLevel = 0 })
		c.Must(c.Start("old"))
		c.Await("the level has risen", func() bool { return r.stores["a"].Catalog.Speaks(metadata.Level4) })
		time.Sleep(promptly)
		if _, indexed := r.stores["a"].Catalog.ExpiryIndex(r.table); !indexed {
			c.T.Error("the index waits for the scan")
		}
	})
}
