package store

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

const day = 24 * time.Hour

func (r *rig) change(edit func(*catalog.Table)) {
	_, err := r.stores["a"].Catalog.Change(r.ctx, "tab", func(t *catalog.Table) (*catalog.Table, error) {
		edit(t)
		return t, nil
	})
	r.Must(err)
	r.table = r.stores["a"].Catalog.Table("tab")
}

func (r *rig) addIndex() {
	r.change(func(t *catalog.Table) {
		t.Indexes = []*catalog.Index{{Name: "by_v", Keys: catalog.KeySchema{{Name: "v", Type: item.Number}}, Backfilling: true}}
	})
}

func (r *rig) awaitIndex() {
	r.Await("the index is built", func() bool { return !r.stores["a"].Catalog.Table("tab").Indexes[0].Backfilling })
}

func (r *rig) put(via, name string, attribute string, value int) error {
	_, err := r.stores[via].Write(r.ctx, &Write{Table: r.table, Key: keyOf(name), Put: keyOf(name).With(attribute, item.Int(value))})
	return err
}

// count returns how many items, or entries of an index, a node finds.
func (r *rig) count(via string, x *catalog.Index, consistent bool) (found int) {
	r.Must(r.stores[via].Each(r.ctx, &Selection{Table: r.table, Index: x, Consistent: consistent}, func(item.Stored) (bool, error) {
		found++
		return true, nil
	}))
	return found
}

func TestAMessageThatIsDatedAheadIsDelivered(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, n := range r.Nodes() {
			_, err := n.Replica.RaiseFloor(r.ctx, replica.Ballot(time.Now().Add(2*day).UnixMicro()))
			r.Must(err)
		}
		before := r.records()
		r.writeWithoutDelivery(keyOf("z"))
		time.Sleep(maxLag)
		if got := r.records(); got != before+1 {
			t.Errorf("the stream has %d records, want %d", got, before+1)
		}
	})
}

func TestAnIntentThatIsDatedAheadDoesNotHoldItsItem(t *testing.T) {
	withRig(t, func(r *rig) {
		_, errs := r.stores["a"].hold(r.ctx, attempt{token: []byte("t"), deadline: time.Now().Add(2 * day)}, &Transaction{Writes: r.setBoth(2)})
		r.Must(cancellation(errs))
		r.Must(r.put("b", "x", "v", 3))
	})
}

func TestAClockThatIsAheadExpiresNothing(t *testing.T) {
	const items = 60
	withRig(t, func(r *rig) {
		r.change(func(t *catalog.Table) { t.TTL = "until" })
		for i := range items {
			r.Must(r.put("b", fmt.Sprint(i), "until", int(time.Now().Add(time.Minute).Unix())))
		}
		before := r.count("b", nil, true)
		r.Node("a").Skew(3 * time.Hour)
		time.Sleep(30 * time.Second)
		if got := r.count("b", nil, true); got != before {
			t.Errorf("%d of %d items are left", got, before)
		}
		r.Await("the others expire its share in time", func() bool { return r.count("b", nil, true) == before-items })
	})
}

func TestAnIndexReplicaCatchesUpWithoutTheCoordinatorThatKnewWhatItMissed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.addIndex()
		r.awaitIndex()
		r.Network.Partition([]string{"c"}, []string{"a", "b"})
		writers := make(chan error)
		for i := range 30 {
			// Any that queue at c wait for it, and are of no use here.
			go func() {
				writers <- r.Node("a").Do(func(context.Context) error { return r.put("a", fmt.Sprint(i), "v", i) })
			}()
		}
		time.Sleep(200 * time.Millisecond)
		r.Retire("a")
		for range 30 {
			<-writers
		}
		r.Network.Heal()
		time.Sleep(time.Minute)
		entries := r.count("c", r.table.Indexes[0], false)
		if items := r.count("b", nil, true); entries != items || items < 5 {
			t.Errorf("c has %d entries for %d items", entries, items)
		}
	})
}

func TestABackfillIndexesAWriteThatWasDecidedBeforeIt(t *testing.T) {
	withRig(t, func(r *rig) {
		// Only c accepts the write, and is then away while the index is created.
		p := placeOf(r.table, nil, keyOf("z"))
		ballot := time.Now().UnixMicro()
		write := row.Mutation{p.update(r.stores["c"].cell(valueColumn, item.Store(keyOf("z").With("v", item.Int(1))), ballot))}
		subject := &replica.Subject{Table: p.table, Key: p.key, Item: p.clustering}
		_, err := r.Node("c").Replica.Accept(r.ctx, subject, replica.Proposal{Ballot: replica.Ballot(ballot), Value: row.AppendMutation(nil, write)})
		r.Must(err)
		r.Stop("c")
		r.addIndex()
		time.Sleep(time.Minute)
		r.Must(r.Start("c"))
		r.awaitIndex()
		if items, entries := r.count("c", nil, true), r.count("c", r.table.Indexes[0], true); items != 3 || entries != 3 {
			t.Errorf("there are %d entries for %d items, want 3 of each", entries, items)
		}
	})
}

// placesOf returns the datacenters and racks that hold each range.
func (r *rig) placesOf() (places []map[string]int) {
	state := r.State()
	for _, replicas := range state.Placement(catalog.Keyspace).Ranges() {
		held := map[string]int{}
		for _, id := range replicas.Read {
			held[state.Node(id).DC+"/"+state.Node(id).Rack]++
		}
		places = append(places, held)
	}
	return places
}

func (r *rig) expectPlaces(want string) {
	r.T.Helper()
	r.Settle()
	for _, held := range r.placesOf() {
		if got := fmt.Sprint(held); got != want {
			r.T.Fatalf("a range lies in %s, want %s", got, want)
		}
	}
}

func TestTablesMoveToTheRacksOfTheirHome(t *testing.T) {
	withRig(t, func(r *rig) {
		add := func(names ...string) {
			for _, name := range names {
				r.Must(r.Add(name, cluster.Config{DC: "west", Rack: name[:2]}))
			}
		}
		add("r1a")
		r.expectPlaces("map[dc/rack1:3]")
		r.Must(r.Node("a").Cluster.SetHome(r.ctx, "west"))
		r.expectPlaces("map[dc/rack1:2 west/r1:1]")
		add("r1b", "r2a", "r2b", "r3a", "r3b")
		r.expectPlaces("map[west/r1:1 west/r2:1 west/r3:1]")

		r.Stop("r1a")
		r.Stop("r1b")
		r.expect("with a rack down", 1)
		for i := range 200 {
			r.Must(r.put("b", fmt.Sprint(i), "v", i))
		}
	})
}

func TestAJobThatWasKeptWaitingComesRoundAsSoonAsEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		rounds := 0
		new(Store).repeat(ctx, "wait", 2*time.Second, nil, func(context.Context) (int, error) {
			rounds++
			time.Sleep(7 * time.Second)
			return 100, nil
		})
		if rounds != 7 {
			t.Errorf("it ran %d times in a minute, want 7", rounds)
		}
	})
}
