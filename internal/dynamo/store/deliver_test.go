package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// maxLag is how far streams and indexes may be behind while a quorum is up.
const maxLag = 5 * time.Second

// backlog returns the greatest depth and age that a running node's outbox reports.
func (r *rig) backlog() (most handoff.Backlog) {
	for _, n := range r.Nodes() {
		b := n.Coordinator.Handoff().Stats().Outbox
		most = handoff.Backlog{Depth: max(most.Depth, b.Depth), Age: max(most.Age, b.Age)}
	}
	return most
}

func (r *rig) awaitDelivery() {
	r.Await("the outbox is empty", func() bool { return r.backlog().Depth == 0 })
}

// followClosely gives the table an index and a stream of both images, and the network 50 ms round trips.
func (r *rig) followClosely() {
	r.change(func(t *catalog.Table) {
		t.Stream = &catalog.Stream{Table: t.Name, Created: time.Now(), Keys: t.Keys, View: catalog.ViewBoth}
	})
	r.addIndex()
	r.awaitIndex()
	r.Network.SetFaults(simnet.Faults{MinDelay: 25 * time.Millisecond, MaxDelay: 25 * time.Millisecond})
}

// burst has clients write for a while, each through one of the nodes, and returns how many writes succeeded.
func (r *rig) burst(length time.Duration, via []string, keyOf func(serial int) string) (wait func() uint64) {
	const clients = 60
	var running sync.WaitGroup
	var serial, succeeded atomic.Uint64
	end := time.Now().Add(length)
	for client := range clients {
		n := r.Node(via[client%len(via)])
		running.Go(func() {
			for time.Now().Before(end) {
				value := int(serial.Add(1)) + 1
				err := n.Do(func(context.Context) error { return r.put(n.Name, keyOf(value), "v", value) })
				if err == nil {
					succeeded.Add(1)
				} else {
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	return func() uint64 {
		running.Wait()
		return succeeded.Load()
	}
}

func spreadKeys(serial int) string { return fmt.Sprint("k", serial%500) }
func oneKey(int) string            { return "k" }

// items returns the JSON of the burst's items, or of their entries in an index, by key.
func (r *rig) items(via string, x *catalog.Index, consistent bool) map[string]string {
	found := map[string]string{}
	r.Must(r.stores[via].Each(r.ctx, &Selection{Table: r.table, Index: x, Consistent: consistent}, func(stored item.Stored) (bool, error) {
		it, err := stored.Item()
		if err == nil && strings.HasPrefix(it.Get("p").Text, "k") {
			found[string(r.table.Keys.Of(it).AppendJSON(nil))] += string(stored.JSON())
		}
		return true, err
	}))
	return found
}

// replayStream returns the items that the stream leaves, and how many records it has.
func (r *rig) replayStream() (items map[string]string, count uint64) {
	items = map[string]string{}
	s := r.stores["b"]
	for shard := range r.table.Stream.ShardCount() {
		last, err := s.LastRecord(r.ctx, r.table.Stream, shard)
		r.Must(err)
		records, err := s.Records(r.ctx, r.table.Stream, shard, 1, last, int(last), 1<<30, nil)
		r.Must(err)
		for _, record := range records {
			if key := string(record.Keys); items[key] != string(record.Old) {
				r.T.Fatalf("record %d of %s follows %s, but its old image is %s", record.Number, key, items[key], record.Old)
			}
			items[string(record.Keys)] = string(record.New)
		}
		count += uint64(len(records))
	}
	return items, count
}

// expectFollowed checks that the stream, and each node's copy of the index, amount to the table.
func (r *rig) expectFollowed(acknowledged uint64) {
	r.T.Helper()
	if b := r.backlog(); b != (handoff.Backlog{}) {
		r.T.Errorf("an outbox reports %+v", b)
	}
	r.Network.SetFaults(simnet.Faults{}) // so that reading gives them no more time
	streamed, count := r.replayStream()
	followers := map[string]map[string]string{"the stream": streamed}
	for _, n := range r.Nodes() {
		followers["the index on "+n.Name] = r.items(n.Name, r.table.Indexes[0], false)
	}
	if count < acknowledged || acknowledged == 0 {
		r.T.Errorf("the stream has %d records of %d acknowledged writes", count, acknowledged)
	}
	want := fmt.Sprint(r.items("b", nil, true))
	for name, got := range followers {
		if fmt.Sprint(got) != want {
			r.T.Errorf("%s has %.300s, and the table %.300s", name, fmt.Sprint(got), want)
		}
	}
}

func TestStreamsAndIndexesKeepUpWithABurstOverASlowLink(t *testing.T) {
	for name, keys := range map[string]func(int) string{"spread keys": spreadKeys, "one item": oneKey} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				const length = 6 * time.Second
				r.followClosely()
				wait := r.burst(length, []string{"a", "b", "c"}, keys)
				for range length / time.Second {
					time.Sleep(time.Second)
					if b := r.backlog(); b.Age >= maxLag {
						r.T.Errorf("an outbox reports %+v", b)
					}
				}
				acknowledged := wait()
				time.Sleep(maxLag)
				r.expectFollowed(acknowledged)
			})
		})
	}
}

func TestStreamsAndIndexesCatchUpSoonAfterACoordinatorDies(t *testing.T) {
	withRig(t, func(r *rig) {
		r.followClosely()
		wait := r.burst(time.Second, []string{"a"}, spreadKeys)
		time.Sleep(time.Second)
		died := time.Now()
		r.CutPower("a")
		acknowledged := wait()
		if r.backlog().Depth == 0 {
			r.T.Fatal("the coordinator has left nothing undelivered")
		}
		time.Sleep(maxLag - time.Since(died))
		if count := r.records(); count < acknowledged {
			r.T.Errorf("the stream has %d records of %d acknowledged writes", count, acknowledged)
		}
		// The messages stay until the dead node's hints are stored.
		r.awaitDelivery()
		r.items("b", nil, true) // decides the writes that were under way
		time.Sleep(maxLag)
		r.expectFollowed(acknowledged)
	})
}

// message returns one that has a record for the item "z", which has never been written.
func (r *rig) message() *handoff.Message {
	record := effects{stream: r.table.Stream.ID, record: []byte("{}")}
	return placeOf(r.table, nil, keyOf("z")).message(time.Now().UnixMicro(), record.encodeCompact())
}

func TestTheLagGrowsWhileAMessageCannotBeDelivered(t *testing.T) {
	withRig(t, func(r *rig) {
		const outage = time.Minute
		before := r.records()
		r.Stop("a")
		r.Stop("c")
		r.Must(r.Node("b").Replica.Write(r.ctx, row.Mutation{r.message().Post(catalog.OutboxID())}))
		time.Sleep(outage)
		if b := r.backlog(); b.Depth != 1 || (b.Age-outage).Abs() > time.Second {
			r.T.Errorf("after %s the outbox reports %+v", outage, b)
		}
		r.Must(r.Start("a"))
		r.awaitDelivery()
		if got, b := r.records(), r.backlog(); got != before+1 || b.Age != 0 {
			r.T.Errorf("the stream has %d records, want %d; the outbox reports %+v", got, before+1, b)
		}
	})
}

// Its item's mark may have expired, and then nothing else would show it to be a duplicate.
func TestAMessageWhoseDeletionOneReplicaMissedIsNotDeliveredAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		before, m := r.records(), r.message()
		r.Must(r.Node("c").Replica.Write(r.ctx, row.Mutation{m.Post(catalog.OutboxID())}))
		r.Stop("c")
		r.Must(r.stores["a"].outbox.Send(r.ctx, m, len(m.Payload), func(context.Context, *handoff.Delivery) error { return nil }))
		time.Sleep(time.Minute)
		r.Must(r.Start("c"))
		r.Await("c finds the message", func() bool { return r.backlog().Depth == 1 })
		r.awaitDelivery()
		if got := r.records(); got != before {
			r.T.Errorf("the stream has %d records, want %d", got, before)
		}
	})
}

func TestARecordFollowsThoseThatAnotherWriterHasLeftBehind(t *testing.T) {
	withRig(t, func(r *rig) {
		// More than one round takes.
		const leftBehind, size = 30, 50 << 10
		r.followClosely()
		r.Network.SetFaults(simnet.Faults{})
		for i := range leftBehind {
			padding := item.Value{Type: item.String, Text: strings.Repeat("x", size)}
			r.writeWithoutDelivery(keyOf("k").With("v", item.Int(i)).With("padding", padding))
		}
		r.Must(r.put("b", "k", "v", leftBehind))
		time.Sleep(500 * time.Millisecond) // too soon for the others to be overdue
		if _, count := r.replayStream(); count != leftBehind+1 {
			r.T.Errorf("the stream has %d records, want %d", count, leftBehind+1)
		}
		r.awaitDelivery()
		r.expectFollowed(leftBehind + 1)
	})
}

func TestARecordFollowsThatOfADeletionWhichIsLeftBehind(t *testing.T) {
	withRig(t, func(r *rig) {
		r.followClosely()
		r.Must(r.put("c", "k", "v", 1))
		time.Sleep(maxLag)
		r.replaceWithoutDelivery(keyOf("k"), nil)
		r.Must(r.put("b", "k", "v", 2))
		time.Sleep(maxLag)
		r.expectFollowed(3)
	})
}

// writeWithoutDelivery puts an item through node a, which then does not go on to send its message.
func (r *rig) writeWithoutDelivery(it item.Item) { r.replaceWithoutDelivery(it, item.Store(it)) }

func (r *rig) replaceWithoutDelivery(key item.Item, next item.Stored) {
	s, p := r.stores["a"], placeOf(r.table, nil, key)
	r.Must(s.agree(r.ctx, p.query(), p.clustering, untilApplied, func(current row.Iterator, timestamp int64) (_ row.Mutation, err error) {
		e := edit{store: s, table: r.table, place: p, timestamp: timestamp}
		if e.state, err = readState(current, &e.claim); err != nil {
			return nil, err
		}
		err = e.replace(next, false)
		return append(row.Mutation{p.update(e.cells...)}, e.local...), err
	}))
}

func TestANewStreamHasAShardForEachNode(t *testing.T) {
	withRig(t, func(r *rig) {
		const items = 100
		r.Grow("dc", "d", "e", "f")
		r.change(func(*catalog.Table) {})
		if got := r.table.Stream.ShardCount(); got != catalog.MinShards {
			r.T.Errorf("the stream that three nodes made has %d shards", got)
		}
		r.followClosely()
		r.Network.SetFaults(simnet.Faults{})
		for i := range items {
			r.Must(r.put("a", spreadKeys(i), "v", i))
		}
		r.awaitDelivery()
		r.expectFollowed(items)
		if last, err := r.stores["a"].LastRecord(r.ctx, r.table.Stream, 5); err != nil || last == 0 {
			r.T.Errorf("the sixth shard has %d records, %v", last, err)
		}
	})
}

func TestMessagesAndStreamsKeepToTheFeatureLevel(t *testing.T) {
	type stored struct {
		kind   byte
		shards int
	}
	for level, want := range map[metadata.Level]stored{metadata.Level3: {effectsMessage, 0}, metadata.Level4: {compactEffectsMessage, catalog.MinShards}} {
		withRigAt(t, level, func(r *rig) {
			r.followClosely()
			for value := range 2 { // the second removes an entry
				r.writeWithoutDelivery(keyOf("k").With("v", item.Int(value)))
			}
			got := stored{shards: r.table.Stream.Shards}
			latest := placeOf(r.table, nil, keyOf("k")).message(unknownVersion, nil)
			r.Must(r.stores["b"].outbox.Undelivered(r.ctx, latest, 0, func(m *handoff.Message) bool {
				got.kind = m.Payload[0]
				return true
			}))
			if got != want {
				r.T.Errorf("at level %d: got %+v, want %+v", level, got, want)
			}
			time.Sleep(maxLag)
			r.expectFollowed(2)
		})
	}
}

func TestACommitIsForgottenOnceItsTokenHasExpired(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := &Transaction{Writes: r.setBoth(2), Token: "token"}
		for _, step := range []struct {
			after  time.Duration
			repeat bool
		}{{0, false}, {verdictLifetime - time.Minute, true}, {2 * time.Minute, false}} {
			time.Sleep(step.after)
			repeat, err := r.stores["b"].Transact(r.ctx, tx)
			if err != nil || repeat != step.repeat {
				r.T.Errorf("%s later: repeat is %t, error %v", step.after, repeat, err)
			}
		}
	})
}

func TestABatchRegainsItsSizeAfterRoundsHaveFailed(t *testing.T) {
	withRig(t, func(r *rig) {
		const records = 500
		r.followClosely()
		var batch []pendingRecord
		for i := range records {
			m := placeOf(r.table, nil, keyOf(spreadKeys(i))).message(1, nil)
			record := versionedRecord{version: m.Version, record: []byte("{}")}
			batch = append(batch, pendingRecord{versionedRecord: record, message: m, mark: markClustering(m), end: func(error) {}})
		}
		a := appender{store: r.stores["a"], shard: shardID{stream: r.table.Stream.ID}, items: groupByItem(batch)}
		started := time.Now()
		r.Must(a.run(r.ctx, minRoundBytes))
		if lag, count := time.Since(started), r.records(); lag > maxLag || count != records {
			r.T.Errorf("%d records have taken %s", count, lag)
		}
	})
}

func TestAStreamHasTheWriteOfANodeThatDiedJustBeforeItsTableWasDeleted(t *testing.T) {
	for _, writer := range []string{"a", "c"} {
		withRig(t, func(r *rig) {
			const items = 20
			r.followClosely()
			var writes sync.WaitGroup
			for i := range items {
				writes.Go(func() {
					if err := r.put(writer, spreadKeys(i), "v", i); err != nil {
						r.T.Error(err)
					}
				})
			}
			writes.Wait()
			r.Network.Partition([]string{writer}, slices.DeleteFunc([]string{"a", "b", "c"}, func(name string) bool { return name == writer }))
			r.CutPower(writer)
			s := r.stores["b"]
			s.BeforeDelete(r.ctx, r.table)
			_, err := s.Catalog.Change(r.ctx, "tab", func(*catalog.Table) (*catalog.Table, error) { return nil, nil })
			r.Must(err)
			r.Await("the stream is closed", func() bool { return s.Catalog.StreamByID(r.table.Stream.ID).Closed })
			if _, count := r.replayStream(); count != items {
				r.T.Errorf("the stream has %d of the %d writes through %s", count, items, writer)
			}
		})
	}
}

func TestAClientThatStaysOnOneNodeReadsItsRecordAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		before := r.records()
		for i := range uint64(5) {
			it := keyOf(fmt.Sprint("own", i))
			_, err := r.stores["b"].Write(r.ctx, &Write{Table: r.table, Key: it, Put: it})
			r.Must(err)
			if got := r.records(); got != before+i+1 {
				r.T.Fatalf("after %d writes the stream has %d more records", i+1, got-before)
			}
		}
	})
}
