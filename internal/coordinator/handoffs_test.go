package coordinator_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
)

func TestHintsStopAtTheirLimitUntilTheyAreDelivered(t *testing.T) {
	const limit, size = 10_000, 1000
	simulate(t, 3, 3, func(w *world) {
		miss := func() (stored uint64) {
			before := w.via("a").Stats().HintsStored
			for k := range 3 * limit / size {
				w.Must(w.write("a", Quorum, w.put(fmt.Sprint(k), strings.Repeat("v", size))))
			}
			return w.via("a").Stats().HintsStored - before
		}
		for range 2 {
			w.stop("c")
			equal(t, "hints stored", miss(), limit/size)
			w.stop("a")
			w.start("a")
			time.Sleep(2 * time.Second)
			equal(t, "hints stored after a restart", miss(), 0)
			w.start("c")
			w.Await("the hints are delivered", func() bool { return w.via("a").Stats().HintsDelivered == limit/size })
		}
	}, func(c *Config) { c.HintLimit = limit })
}

func TestAdoptedHintsDoNotReplaceThoseOfTheSameMoment(t *testing.T) {
	simulate(t, 4, 3, func(w *world) {
		var keys []string
		for k := 0; len(keys) < 2; k++ {
			if _, others := w.replicasOf(fmt.Sprint(k)); others[0] != "b" {
				keys = append(keys, fmt.Sprint(k))
			}
		}
		w.stop("b")
		w.Must(w.write("a", Quorum, w.put(keys[0], "v")))
		w.Must(w.write("d", Quorum, w.put(keys[1], "v")))
		w.Must(w.via("d").Handover(w.ctx()))
		w.start("b")
		time.Sleep(5 * time.Second)
		for _, key := range keys {
			w.expectHeld(key, "v", "b")
		}
	})
}

func TestABatchThatCannotBeReplayedHoldsUpNoLaterOne(t *testing.T) {
	// With three nodes every keeper has both batches.
	simulate(t, 3, 1, func(w *world) {
		keysOn := map[string][]string{}
		for k := range 100 {
			replicas, _ := w.replicasOf(fmt.Sprint(k))
			keysOn[replicas[0]] = append(keysOn[replicas[0]], fmt.Sprint(k))
			w.expect("a", One, fmt.Sprint(k), "") // opens the connections
		}
		// The log entries arrive after one delay, and the mutations would leave after two.
		const delay = 10 * time.Millisecond
		w.Network.SetFaults(simnet.Faults{MinDelay: delay, MaxDelay: delay})
		a := w.Node("a")
		for _, node := range []string{"b", "c"} {
			batch := []row.Mutation{w.put(keysOn[node][0], "v"), w.put(keysOn[node][1], "v")}
			go func() {
				_ = a.Do(func(ctx context.Context) error { return a.Coordinator.Batch(ctx, One, batch, true) })
			}()
			time.Sleep(time.Millisecond)
		}
		time.Sleep(delay)
		w.CutPower("a")
		w.Network.SetFaults(simnet.Faults{})
		w.Stop("b")
		w.expectHeld(keysOn["c"][0], "", "c")
		w.start("a")
		time.Sleep(5 * DefaultWriteTimeout)
		w.expectHeld(keysOn["c"][0], "v", "c")
		w.start("b")
		w.Await("the first batch is replayed", func() bool { return w.held("b", keysOn["b"][0]) == "v" })
	})
}

func TestACleanStopKeepsHintsForTheCopiesOnTheirWay(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Network.Cut("a", "c")
		w.Must(w.write("a", Quorum, w.put("k", "v")))
		w.Stop("a")
		w.Network.Heal()
		w.start("a")
		time.Sleep(5 * time.Second)
		w.expectHeld("k", "v", "c")
	})
}

func TestAHintForANodeThatIsLeavingReachesItsHeir(t *testing.T) {
	const keys = 20
	simulate(t, 4, 3, func(w *world) {
		w.stop("d")
		for k := range keys {
			w.Must(w.write("a", Quorum, w.put(fmt.Sprint(k), "v")))
		}
		// While the hints' keeper is away, the others copy their ranges from d. It is slow to copy its own.
		w.stop("a")
		w.start("d")
		d := w.Node("d")
		go func() { _ = d.Do(d.Cluster.Decommission) }()
		time.Sleep(10 * time.Second)
		w.Network.SetFaults(simnet.Faults{MinDelay: 100 * time.Millisecond, MaxDelay: 100 * time.Millisecond})
		w.Must(w.Start("a"))
		w.Await("d has left", func() bool { return len(w.State().Nodes) == 3 })
		time.Sleep(5 * time.Second)
		for k := range keys {
			w.expectHeld(fmt.Sprint(k), "v", "a", "b", "c")
		}
	})
}

func TestABatchAtQuorumIsNeverLoggedOnOneNodeAlone(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		batch := []row.Mutation{w.put("j", "v"), w.put("k", "v")}
		w.stop("c")
		w.fillDisk("b")
		_ = w.write("a", Quorum, w.put("probe", strings.Repeat("v", 1<<20))) // b learns that it is full
		w.Await("a hears of it", func() bool { return w.Node("a").Cluster.Condition(w.Node("b").Cluster.Self()) != 0 })
		_ = as[*Unavailable](t, w.via("a").Batch(w.ctx(), Quorum, batch, true))
		w.expectHeld("j", "", "a")
		w.Must(w.via("a").Batch(w.ctx(), One, batch, true))
	})
}

func TestABatchOutlivesTheOnlyKeeperThatHadBegunToReplayIt(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Must(w.write("a", All, w.put("opens the connections", "v")))
		w.send("a", "b", verbLogBatch, w.batchOf("j", "k"))
		w.Network.SetFaults(simnet.Faults{MinDelay: 50 * time.Millisecond, MaxDelay: 50 * time.Millisecond})
		for w.held("c", "j") == "" {
			time.Sleep(10 * time.Millisecond)
		}
		w.Retire("b")
		time.Sleep(5 * DefaultWriteTimeout)
		w.expect("a", Quorum, "k", "v")
	})
}

func TestABatchIsNotReplayedFromALogThatIsNotSynced(t *testing.T) {
	simulate(t, 2, 1, func(w *world) {
		keys := w.keysBy("a")
		there, here := keys[0][0], keys[1][0]
		payload := w.batchOf(there, here)
		w.stallSyncs("a", time.Minute)
		w.Must(w.Node("b").Cluster.Transport().Send(transport.Message{To: w.Node("a").Cluster.Self(), Verb: verbLogBatch, Payload: payload}))
		time.Sleep(5 * DefaultWriteTimeout)
		equal(t, "the write on the healthy node, while the keeper could still forget the batch", w.held("b", there), "")

		time.Sleep(2 * time.Minute)
		w.expectHeld(there, "v", "b")
		w.expectHeld(here, "v", "a")
	})
}

func TestABatchBehindTheCursorIsFoundWithoutARestart(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		time.Sleep(5 * time.Second)
		// It appears with no word to the queue, as when a purge of its tombstone overtakes a late copy.
		id, a := time.Now().UnixMicro(), w.Node("a")
		lane := row.AppendKey(nil, binary.BigEndian.AppendUint32(nil, uint32(a.Cluster.Self())))
		var b row.Builder
		b.Row(append(binary.BigEndian.AppendUint64([]byte{0x40}, uint64(id)), row.At))
		b.Cell(row.Cell{Column: 1, Timestamp: id, Value: row.AppendMutation(nil, w.put("k", "v"))})
		w.plant(row.Mutation{{Table: a.Replica.BatchesTable(), Key: lane, Entries: b.Entries()}}, "a")
		time.Sleep(2 * time.Minute)
		w.expect("b", Quorum, "k", "v")
	})
}

// keysBy sorts keys by how many of their replicas are among some nodes.
func (w *world) keysBy(nodes ...string) map[int][]string {
	keys := map[int][]string{}
	for k := range 1000 {
		replicas, _ := w.replicasOf(fmt.Sprint(k))
		among := slices.DeleteFunc(replicas, func(name string) bool { return !slices.Contains(nodes, name) })
		keys[len(among)] = append(keys[len(among)], fmt.Sprint(k))
	}
	return keys
}

// verbLogBatch and its payload are those of docs/formats/replication.md.
const verbLogBatch = 72

// batchOf returns the payload that logs, as of now, a batch that writes "v" to some keys.
func (w *world) batchOf(keys ...string) []byte {
	payload := binary.AppendVarint(nil, time.Now().UnixMicro())
	for _, key := range keys {
		payload = row.AppendMutation(payload, w.put(key, "v"))
	}
	return payload
}

// send hands a node a message of docs/formats/replication.md.
func (w *world) send(from, to string, verb transport.Verb, payload []byte) {
	_, err := w.Node(from).Cluster.Transport().Call(w.ctx(), transport.Message{To: w.Node(to).Cluster.Self(), Verb: verb, Payload: payload})
	w.Must(err)
}

func TestReplayingABatchSparesAnotherCoordinatorsOfTheSameMoment(t *testing.T) {
	simulate(t, 5, 3, func(w *world) {
		w.awaitLevel2()
		keys := w.keysBy("d", "e")
		stuck, free := keys[2][0], keys[1]
		w.stop("d", "e")
		id := binary.AppendVarint(nil, time.Now().UnixMicro())
		ofA := row.AppendMutation(row.AppendMutation(slices.Clone(id), w.put(free[0], "v")), w.put(stuck, "v"))
		ofB := row.AppendMutation(row.AppendMutation(slices.Clone(id), w.put(free[1], "v")), w.put(free[2], "v"))
		w.send("a", "b", verbLogBatch, ofA)
		w.send("a", "c", verbLogBatch, ofA)
		w.send("b", "a", verbLogBatch, ofB)
		time.Sleep(5 * DefaultWriteTimeout)
		w.expect("a", Quorum, free[1], "v")
		w.start("d", "e")
		time.Sleep(5 * DefaultWriteTimeout)
		w.expect("a", All, stuck, "v")
	})
}

func TestAMovedHintThatCannotBeWrittenHasNoOtherRepeated(t *testing.T) {
	const verbAdopt, formerMember, writable = 132, 99, 20
	simulate(t, 5, 2, func(w *world) {
		keys := w.keysBy("d", "e")
		stuck := keys[2][0]
		w.stop("d", "e")
		payload := []byte{0, formerMember}
		for i, key := range append(keys[1][:writable], stuck) {
			payload = binary.AppendVarint(payload, time.Now().UnixMicro()+int64(2*i))
			payload = codec.AppendBytes(payload, row.AppendMutation(nil, w.put(key, "v")))
		}
		w.send("b", "a", verbAdopt, payload)
		time.Sleep(time.Minute)
		equal(t, "hints stored", w.via("a").Stats().HintsStored, writable)
		w.start("d", "e")
		w.Await("the last hint is written", func() bool { return w.held("d", stuck) == "v" && w.held("e", stuck) == "v" })
	})
}
