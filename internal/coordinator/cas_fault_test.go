package coordinator_test

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/transport"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

func TestAHeadVouchesOnlyForCommitsThatItHasSynced(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		replicas, _ := w.replicasOf("k")
		first, second, absent := replicas[0], replicas[1], replicas[2]
		w.stop(absent)
		w.Network.SetLatency(func(_, _ string) time.Duration { return time.Millisecond })
		w.mustSwap(first, "warm", "", "v")
		w.expect(second, Serial, "k", "") // which leaves its floor synced and ahead
		time.Sleep(5 * time.Millisecond)

		w.Must(w.setAt(first, Quorum, "k", "v"))
		w.stallSyncs(second, time.Minute)
		time.Sleep(2 * time.Millisecond) // the commit is applied and settled there, and not synced
		head := w.via(second)
		var reading sync.WaitGroup
		reading.Go(func() { _, _ = closingValueOf(head.Read(w.ctx(), Serial, w.query("k"))) })
		time.Sleep(5 * time.Millisecond)
		w.CutPower(second)
		reading.Wait()
		w.Disk(second).Intercept(nil)
		w.start(second)
		time.Sleep(5 * time.Second)

		w.stop(first)
		w.start(absent)
		w.expect(second, Serial, "k", "v")
	}, noHints)
}

// joinLate has a request join a round of a's that has read its data before a plain write, at QUORUM, of "plain".
func (w *world) joinLate(request func()) {
	w.Must(w.write("a", All, w.put("k", "old")))
	w.stallSyncs("a", 200*time.Millisecond)
	var leading sync.WaitGroup
	defer leading.Wait()
	leading.Go(func() { _ = w.swap("a", Serial, "k", "never", "v") })
	time.Sleep(50 * time.Millisecond)
	w.Must(w.write("b", Quorum, w.putAt("k", "plain", time.Now().UnixMicro())))
	time.Sleep(50 * time.Millisecond)
	request()
}

func TestASerialReadThatJoinsARoundSeesEarlierPlainWrites(t *testing.T) {
	simulate(t, 5, 5, func(w *world) {
		w.joinLate(func() { w.expect("a", Serial, "k", "plain") })
	})
}

func TestAWriteThatJoinsARoundOverwritesEarlierPlainWrites(t *testing.T) {
	simulate(t, 5, 5, func(w *world) {
		w.joinLate(func() { w.Must(w.setAt("a", Quorum, "k", "later")) })
		w.expect("b", Quorum, "k", "later")
	})
}

func TestASerialReadSharesNoMemoryWithItsLeader(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.mustSwap("a", "k", "", "v")
		w.spreadOut()
		var running sync.WaitGroup
		running.Go(func() { _ = w.swap("a", Serial, "k", "never", "v") }) // the next two queue behind it
		time.Sleep(time.Millisecond)
		running.Go(func() {
			q := w.query("k")
			if err := w.via("a").CAS(w.ctx(), CAS{
				Table: q.Table, Key: q.Key, Read: q, Serial: Serial, Commit: Quorum,
				Decide: func(row.Iterator, int64) (row.Mutation, error) { return nil, nil },
			}); err != nil {
				w.T.Error(err)
			}
			copy(q.Key, keyOf("x")) // as its next request would
		})
		time.Sleep(time.Millisecond)
		it, err := w.via("a").Read(w.ctx(), Serial, w.query("k"))
		w.Must(err)
		defer it.Close()
		running.Wait()
		if key := it.NextPartition(); !bytes.Equal(key, keyOf("k")) {
			w.T.Errorf("a read of k returned the partition %q", key.Raw())
		}
	})
}

func TestAReaderThatHasNotHeardOfLevel4SeesAnAcknowledgedWrite(t *testing.T) {
	for name, read := range map[string]func(*world, string) (row.Iterator, error){
		"quorum": func(w *world, via string) (row.Iterator, error) {
			return w.via(via).Read(w.ctx(), Quorum, w.query("k"))
		},
		"settled": func(w *world, via string) (row.Iterator, error) { return w.via(via).ReadSettled(w.ctx(), w.query("k")) },
	} {
		t.Run(name, func(t *testing.T) {
			simulation.Test(t, 1, func(c *simulation.Cluster) {
				c.Must(c.Add("a", cluster.Config{DC: "east", HoldLevel: metadata.Level3}))
				c.Grow("east", "b", "c", "d")
				c.Must(c.Replicate(schema.Replication{Factor: 3}))
				w := &world{Cluster: c, table: c.CreateTable("t", grace)}
				w.spreadOut()
				replicas, others := w.replicasOf("k")
				proposer, reader := replicas[0], others[0]
				w.isolate(reader)
				w.Must(w.Node(proposer).Cluster.Update(w.ctx(), func(*metadata.State) (metadata.Change, error) {
					return metadata.Change{Level: metadata.Level4}, nil
				}))
				go func() {
					time.Sleep(roundTrip * 3 / 4)
					w.Network.Cut(proposer, replicas[1])
					w.Network.Cut(proposer, replicas[2])
				}()
				w.Must(w.setAt(proposer, Quorum, "k", "v"))
				w.CutPower(proposer)
				w.Network.Heal()
				equal(w.T, "the reader has heard", w.Node(reader).Cluster.State().Speaks(metadata.Level4), false)
				value, err := closingValueOf(read(w, reader))
				w.Must(err)
				equal(w.T, "value", value, "v")
			})
		})
	}
}

func TestARoundWithoutTheTurnDoesNotOutbidTheOneThatHasIt(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		replicas, _ := w.replicasOf("k")
		w.stop(replicas[2])
		w.spreadOutLive()
		w.plant(w.put("k", "0"), replicas[0]) // replicas that differ make the round a classic one
		var other sync.WaitGroup
		defer other.Wait()
		decisions := 0
		err := w.via(replicas[0]).CAS(w.ctx(), CAS{
			Table: w.table.Storage, Key: keyOf("k"), Read: w.query("k"), Serial: Serial, Commit: Quorum,
			Decide: func(_ row.Iterator, timestamp int64) (row.Mutation, error) {
				decisions++
				if decisions == 2 {
					other.Go(func() { _ = w.update(replicas[1], Serial, "k", plusOne) })
				}
				return w.putAt("k", "1", timestamp), nil
			},
		})
		w.Must(err)
	})
}

// spreadOutLive is spreadOut for a cluster with a node down.
func (w *world) spreadOutLive() {
	w.Network.SetLatency(func(_, _ string) time.Duration { return roundTrip / 2 })
	time.Sleep(time.Second)
}

func TestACommitThatAFullDiskCannotApplyDoesNotStopReads(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		replicas, _ := w.replicasOf("k")
		proposer, witness := replicas[1], replicas[0]
		w.spreadOut()
		go func() {
			time.Sleep(roundTrip * 3 / 4)
			w.Network.Cut(proposer, witness)
		}()
		w.Must(w.setAt(proposer, Quorum, "k", "v"))
		w.Network.Cut(replicas[2], witness)
		w.Network.Cut(witness, replicas[2])
		w.Network.Cut(witness, proposer)
		w.fillDisk(witness)
		w.Network.Heal()
		time.Sleep(30 * time.Second)
		w.within(time.Second, "a read", func() { w.expect(witness, Quorum, "k", "v") })
		w.within(time.Second, "a read of all", func() { w.expect(proposer, All, "other", "") })
		w.Must(w.via(witness).AwaitCommits(w.ctx()))
	})
}

// leaveInDoubt has a replica accept a pending value that is never chosen, and then a later one.
func (w *world) leaveInDoubt(node, key string) {
	subject := &replica.Subject{Table: w.table.Storage, Key: keyOf(key)}
	ballot := replica.Ballot(time.Now().UnixMicro())
	value := row.AppendMutation(nil, w.putAt(key, "lost", int64(ballot)))
	_, err := w.Node(node).Replica.Accept(w.ctx(), subject, replica.Proposal{Ballot: ballot, Value: value, Pending: true})
	w.Must(err)
	_, err = w.Node(node).Replica.Accept(w.ctx(), subject, replica.Proposal{Ballot: ballot + 1})
	w.Must(err)
}

func TestAnOldDoubtDoesNotComeBackForOtherTablesAfterARestart(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		other := w.CreateTable("other", grace)
		w.leaveInDoubt("a", "k")
		time.Sleep(time.Hour / 10)
		w.stop("a")
		w.start("a")
		_, err := closingValueOf(w.via("a").Read(w.ctx(), Quorum, &row.Query{Table: other.Storage}))
		w.Must(err)
		equal(w.T, "Paxos rows of a table that has had only a scan", w.partitions("a", replica.RoundsTable(other.Storage)), 0)
	})
}

func TestALocalReadDoesNotNeedTheOtherDatacenterAfterARepair(t *testing.T) {
	simulateTwoDatacenters(t, func(w *world) {
		w.Must(w.write("a", All, w.put("k", "v")))
		// As a repair copies it, if the datacenters are parted before it has finished the round.
		subject := &replica.Subject{Table: w.table.Storage, Key: keyOf("k")}
		w.abandon("k", "open", "x")
		it, err := w.Node("x").Replica.Read(w.ctx(), &row.Query{Table: replica.RoundsTable(subject.Table), Key: subject.Key})
		w.Must(err)
		it.NextPartition()
		copied := row.Update{Table: replica.RoundsTable(subject.Table), Key: subject.Key, Entries: row.AppendEntry(nil, it.Next())}
		it.Close()
		for _, name := range []string{"a", "b", "c"} {
			_, err := w.Node("x").Cluster.Transport().Call(w.ctx(), transport.Message{
				To: w.Node(name).Cluster.Self(), Verb: rpc.VerbApply, Epoch: w.State().Epoch, Payload: row.AppendMutation(nil, row.Mutation{copied}),
			})
			w.Must(err)
			equal(w.T, "Paxos rows on "+name, w.rounds(name), 1)
		}
		w.Network.Partition([]string{"a", "b", "c"}, []string{"x", "y", "z"})
		time.Sleep(time.Minute)
		w.expect("a", LocalQuorum, "k", "v")
	})
}
