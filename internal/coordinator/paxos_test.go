package coordinator_test

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/simnet"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

type swapResult struct {
	saw       string
	decisions int
	err       error
}

// update replaces a key's value by what change makes of it, unless that is empty.
func (w *world) update(via string, serial Consistency, key string, change func(string) string) (result swapResult) {
	commit := Quorum
	if serial == LocalSerial {
		commit = LocalQuorum
	}
	result.err = w.via(via).CAS(w.ctx(), CAS{
		Table: w.table.Storage, Key: keyOf(key), Read: w.query(key), Serial: serial, Commit: commit,
		Decide: func(current row.Iterator, timestamp int64) (m row.Mutation, err error) {
			result.decisions++
			if result.saw, err = valueOf(current); err != nil || change(result.saw) == "" {
				return nil, err
			}
			return w.putAt(key, change(result.saw), timestamp), nil
		},
	})
	return result
}

func (w *world) swap(via string, serial Consistency, key, from, to string) swapResult {
	return w.update(via, serial, key, func(value string) string {
		if value == from {
			return to
		}
		return ""
	})
}

func (w *world) mustSwap(via, key, from, to string) {
	w.T.Helper()
	if result := w.swap(via, Serial, key, from, to); result.err != nil || result.saw != from {
		w.T.Fatalf("swapping %q for %q through %s saw %q in %d decisions, with the error %v", from, to, via, result.saw, result.decisions, result.err)
	}
	w.expect(via, Quorum, key, to)
}

// abandon leaves a proposal accepted on some nodes, as a proposer that died would.
func (w *world) abandon(key, value string, acceptors ...string) {
	w.T.Helper()
	time.Sleep(time.Millisecond)
	subject, ballot := &replica.Subject{Table: w.table.Storage, Key: keyOf(key)}, replica.Ballot(time.Now().UnixMicro())
	for _, name := range acceptors {
		acceptor := w.Node(name).Replica
		vote, err := acceptor.Accept(w.ctx(), subject, replica.Proposal{Ballot: ballot, Value: row.AppendMutation(nil, w.putAt(key, value, int64(ballot)))})
		w.Must(err)
		w.Must(acceptor.Store().Await(w.ctx(), vote.After))
		equal(w.T, "accepted", vote.Granted, true)
	}
	time.Sleep(time.Millisecond)
}

// rounds returns how many subjects a node has Paxos state for.
func (w *world) rounds(node string) int {
	return w.partitions(node, replica.RoundsTable(w.table.Storage))
}

func TestContendersTakeTurnsAndNoneFails(t *testing.T) {
	const clients = 50
	for _, shape := range []struct{ nodes, copies int }{{1, 1}, {3, 1}, {3, 3}, {5, 3}} {
		t.Run(fmt.Sprintf("%+v", shape), func(t *testing.T) {
			simulate(t, shape.nodes, shape.copies, func(w *world) {
				w.Network.SetFaults(simnet.Faults{MinDelay: time.Millisecond, MaxDelay: time.Millisecond})
				w.Node("a").Skew(time.Second)
				w.Await("a goes by its clock", func() bool { return time.Until(w.Node("a").Now()) > time.Second/2 })
				var running sync.WaitGroup
				for i := range clients {
					running.Go(func() {
						result := w.update(w.Nodes()[i%shape.nodes].Name, Serial, "k", func(value string) string {
							n, _ := strconv.Atoi(value)
							return strconv.Itoa(n + 1)
						})
						if result.err != nil {
							w.T.Errorf("client %d: %+v", i, result)
						}
					})
				}
				running.Wait()
				w.expect("a", Serial, "k", strconv.Itoa(clients))
			})
		})
	}
}

func TestAChosenProposalIsFinishedByWhoeverComesNext(t *testing.T) {
	for name, next := range map[string]func(*world) (string, error){
		"serial read":  func(w *world) (string, error) { return w.read("c", Serial, "k") },
		"settled read": func(w *world) (string, error) { return closingValueOf(w.via("c").ReadSettled(w.ctx(), w.query("k"))) },
		"failed condition": func(w *world) (string, error) {
			result := w.swap("c", Serial, "k", "", "other")
			return result.saw, result.err
		},
		"repair": func(w *world) (string, error) {
			w.repair("c")
			return w.held("c", "k"), nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, 3, func(w *world) {
				w.abandon("k", "chosen", "a", "b")
				if got, err := next(w); err != nil || got != "chosen" {
					w.T.Fatalf("got %q, %v", got, err)
				}
				w.expect("b", Quorum, "k", "chosen")
			})
		})
	}
}

// CASSANDRA-12126.
func TestAProposalThatAReadMissedNeverAppears(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.abandon("k", "ghost", "a")
		w.stop("a")
		w.expect("b", Serial, "k", "")
		w.start("a")
		w.stop("c")
		w.expect("a", Serial, "k", "")
	})
}

func TestAProposerThatMayHaveBeenAcceptedDoesNotDecideAgain(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		result := w.update("a", Serial, "k", func(string) string {
			w.isolate("a")
			return "v"
		})
		equal(w.T, "decisions", result.decisions, 1)
		equal(w.T, "error", *as[*Timeout](w.T, result.err), Timeout{Consistency: Serial, Required: 2, Write: WriteCAS})
	})
}

func TestAFenceShutsOutOnlyClassicProposalsWhoseTableHasChanged(t *testing.T) {
	for _, changed := range []bool{false, true} {
		simulate(t, 4, 4, func(w *world) {
			w.awaitLevel2()
			other := w.CreateTable("other", time.Hour)
			result := w.update("a", Serial, "k", func(string) string {
				altered := other.Clone()
				if changed {
					altered = w.table.Clone()
				}
				altered.Options.GCGraceSeconds++
				w.Must(w.Alter(schema.Change{Tables: []*schema.Table{altered}}))
				w.Must(w.via("b").FinishProposals(w.ctx(), other.Storage))
				return "v"
			})
			equal(w.T, "shut out", result.err != nil, changed)
		})
	}
}

func TestDecidesErrorIsReturnedAndWritesNothing(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		simulate(t, nodes, nodes, func(w *world) {
			refusal := errors.New("no")
			err := w.via("a").CAS(w.ctx(), CAS{
				Table: w.table.Storage, Key: keyOf("k"), Read: w.query("k"), Serial: Serial, Commit: Quorum,
				Decide: func(_ row.Iterator, timestamp int64) (row.Mutation, error) {
					return w.putAt("k", "v", timestamp), refusal
				},
			})
			equal(w.T, "error", err, refusal)
			w.expect("a", Serial, "k", "")
		})
	}
}

func TestASettledReadWritesNothing(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.mustSwap("a", "k", "", "v")
		time.Sleep(time.Second)
		before, tail := w.requestsSent(), w.Node("b").Replica.Store().Tail()
		got, err := closingValueOf(w.via("b").ReadSettled(w.ctx(), w.query("k")))
		w.Must(err)
		equal(w.T, "value", got, "v")
		equal(w.T, "messages", w.requestsSent()-before, 1)
		equal(w.T, "end of the log", w.Node("b").Replica.Store().Tail(), tail)
	})
}

func TestBallotsOutliveAClockThatGoesBack(t *testing.T) {
	simulate(t, 1, 1, func(w *world) {
		w.Node("a").Skew(time.Hour)
		w.mustSwap("a", "k", "", "1")
		equal(w.T, "Paxos rows of a sole replica", w.rounds("a"), 0)
		w.Node("a").Skew(0)
		w.CutPower("a")
		w.start("a")
		w.mustSwap("a", "k", "1", "2")

		w.Grow("east", "b")
		w.Must(w.Node("a").Cluster.Decommission(w.ctx()))
		w.Settle()
		w.mustSwap("b", "k", "2", "3")
	})
}

func TestPaxosStateMovesWithItsRange(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.abandon("k", "chosen", "a", "b")
		w.Grow("east", "d", "e", "f")
		for _, name := range []string{"a", "b", "c"} {
			w.Must(w.Node(name).Cluster.Decommission(w.ctx()))
			w.Settle()
		}
		w.Must(w.Replicate(schema.Replication{Factor: 1}))
		w.Settle()
		replicas, _ := w.replicasOf("k")
		w.mustSwap(replicas[0], "k", "chosen", "next")
	})
}

func TestRepairRetiresClosedRounds(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.abandon("k", "superseded", "c")
		w.stop("c")
		w.mustSwap("a", "k", "", "1")
		w.start("c")
		time.Sleep(time.Minute)
		w.repair("a")
		time.Sleep(time.Minute)
		w.compact()
		for _, n := range w.Nodes() {
			equal(w.T, "Paxos rows on "+n.Name, w.rounds(n.Name), 0)
		}
		for _, n := range w.Nodes() {
			n.Skew(-time.Hour)
		}
		time.Sleep(5 * time.Second)
		w.mustSwap("c", "k", "1", "2")
	})
}
