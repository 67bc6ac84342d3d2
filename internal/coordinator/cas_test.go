package coordinator_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

const roundTrip = 50 * time.Millisecond

// spreadOut puts a round trip between any two nodes, whose connections are open by then.
func (w *world) spreadOut() {
	for _, n := range w.Nodes() {
		for i := range 20 {
			w.Must(w.write(n.Name, All, w.put(fmt.Sprint("warm", i), "v")))
		}
	}
	w.Network.SetLatency(func(_, _ string) time.Duration { return roundTrip / 2 })
	time.Sleep(time.Second)
}

func (w *world) expectRoundTrips(what string, want int, f func() error) {
	w.T.Helper()
	began := time.Now()
	w.Must(f())
	equal(w.T, "time for "+what, time.Since(began), time.Duration(want)*roundTrip)
}

func plusOne(value string) string {
	n, _ := strconv.Atoi(value)
	return strconv.Itoa(n + 1)
}

func (w *world) setAt(via string, commit Consistency, key, value string) error {
	return w.via(via).CAS(w.ctx(), CAS{
		Table: w.table.Storage, Key: keyOf(key), Read: w.query(key), Serial: Serial, Commit: commit,
		Decide: func(_ row.Iterator, timestamp int64) (row.Mutation, error) {
			return w.putAt(key, value, timestamp), nil
		},
	})
}

func TestACompareAndSetTakesOneRoundTripThroughAReplicaAndTwoThroughAnotherNode(t *testing.T) {
	simulate(t, 5, 3, func(w *world) {
		w.spreadOut()
		replicas, others := w.replicasOf("k")
		for _, via := range append(replicas, others...) {
			want := 1
			if strings.Contains(strings.Join(others, ""), via) {
				want = 2
			}
			for range 3 {
				w.expectRoundTrips("a write through "+via, want, func() error { return w.update(via, Serial, "k", plusOne).err })
				time.Sleep(time.Millisecond) // the simulated network does not keep the order of one instant
			}
			time.Sleep(2 * time.Second)
			w.expectRoundTrips("a failed condition", want, func() error { return w.swap(via, Serial, "k", "", "v").err })
			time.Sleep(2 * time.Second)
			w.expectRoundTrips("a write at ALL", want+1, func() error { return w.setAt(via, All, "k", "0") })
			w.expectHeld("k", "0", replicas...)
			time.Sleep(2 * time.Second)
		}
	})
}

func TestAClientThatMovesFromNodeToNodeNeedsAtMostTwoRoundTrips(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.spreadOut()
		for i, via := range strings.Split("abcabcacbacbaabbcc", "") {
			began := time.Now()
			result := w.update(via, Serial, "k", plusOne)
			if took := time.Since(began); result.err != nil || plusOne(result.saw) != strconv.Itoa(i+1) || took > 2*roundTrip {
				w.T.Fatalf("write %d, through %s: %+v after %v", i, via, result, took)
			}
		}
	})
}

func TestBelowLevel4ACompareAndSetTakesThreeRoundTripsAndLeavesNothingNew(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Must(c.Add("a", cluster.Config{DC: "east", HoldLevel: metadata.Level3}))
		c.Grow("east", "b", "c")
		c.Must(c.Replicate(schema.Replication{Factor: 3}))
		w := &world{Cluster: c, table: c.CreateTable("t", grace)}
		w.spreadOut()
		replicas, _ := w.replicasOf("k")
		w.expectRoundTrips("a write", 3, func() error { return w.update(replicas[0], Serial, "k", plusOne).err })
		w.abandon("open", "v", "a")
		w.repair("a")
		for _, n := range w.Nodes() {
			equal(w.T, "slots on "+n.Name, w.partitions(n.Name, schema.FixedID("system", "pending_commits")), 0)
		}
	})
}

func TestOneKeyTakesOver500WritesASecondAcrossLongLinks(t *testing.T) {
	const clients, length = 100, 5 * time.Second
	simulate(t, 3, 3, func(w *world) {
		w.spreadOut()
		var running sync.WaitGroup
		var writes atomic.Int64
		began := time.Now()
		for i := range clients {
			running.Go(func() {
				for time.Since(began) < length {
					if err := w.update(w.Nodes()[i%3].Name, Serial, "k", plusOne).err; err != nil {
						w.T.Errorf("client %d: %v", i, err)
					}
					writes.Add(1)
					time.Sleep(time.Millisecond)
				}
			})
		}
		running.Wait()
		if rate := float64(writes.Load()) / time.Since(began).Seconds(); rate < 500 {
			w.T.Errorf("%.0f writes a second", rate)
		}
		w.expect("a", Quorum, "k", fmt.Sprint(writes.Load()))
	})
}

// acknowledgeAndDie has a replica answer a write, and lose power before its commit reaches any other.
func (w *world) acknowledgeAndDie(via, key, value string) {
	w.T.Helper()
	w.spreadOut()
	go func() {
		time.Sleep(roundTrip * 3 / 4) // the witness's answer is on its way
		for _, n := range w.Nodes() {
			if n.Name != via {
				w.Network.Cut(via, n.Name)
			}
		}
	}()
	w.Must(w.setAt(via, Quorum, key, value))
	w.CutPower(via)
	time.Sleep(2 * roundTrip)
	for _, n := range w.Nodes() {
		w.expectHeld(key, "", n.Name)
	}
}

func TestAnAcknowledgedWriteOutlivesItsProposer(t *testing.T) {
	for name, check := range map[string]func(*world){
		"a quorum read": func(w *world) { w.expect("c", Quorum, "k", "v") },
		"a scan": func(w *world) {
			keys := row.KeyRange{Start: keyOf("k"), End: keyOf("k").Next()}
			value, err := closingValueOf(w.via("b").Read(w.ctx(), Quorum, &row.Query{Table: w.table.Storage, Range: keys}))
			w.Must(err)
			equal(w.T, "value", value, "v")
		},
		"a power cut of the rest": func(w *world) {
			w.CutPower("b")
			w.CutPower("c")
			w.Must(w.Start("b"))
			w.Must(w.Start("c"))
			w.Await("a quorum", func() bool {
				value, err := w.read("b", Quorum, "k")
				if err == nil {
					equal(w.T, "value", value, "v")
				}
				return err == nil
			})
		},
		"a backup": func(w *world) {
			w.Must(w.via("b").AwaitCommits(w.ctx()))
			w.Must(w.via("c").AwaitCommits(w.ctx()))
			equal(w.T, "it is in the data", strings.Contains(w.held("b", "k")+w.held("c", "k"), "v"), true)
		},
		"no request at all": func(w *world) {
			time.Sleep(4 * time.Second)
			w.expectHeld("k", "v", "b", "c")
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, 3, func(w *world) {
				w.acknowledgeAndDie("a", "k", "v")
				check(w)
			})
		})
	}
}

func TestAReadOutlastsTheDeathOfAProposerThatKeepsTheTurn(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		replicas, _ := w.replicasOf("k")
		w.acknowledgeAndDie(replicas[0], "k", "v")
		w.expect(replicas[1], Quorum, "k", "v")
	})
}

func TestDamagedSlotsDoNotHideAPendingCommit(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		replicas, _ := w.replicasOf("k")
		witness := replicas[0]
		w.acknowledgeAndDie(replicas[1], "k", "v")
		store := w.Node(witness).Replica.Store()
		snapshot, err := store.Snapshot(w.ctx())
		w.Must(err)
		slots := snapshot.Files[schema.FixedID("system", "pending_commits")][0].Path
		snapshot.Close()
		w.CutPower(witness)
		w.Must(w.Disk(witness).FlipBit(slots, 0))
		w.Must(w.Start(witness))
		w.Await("the write is applied", func() bool { return w.held(replicas[2], "k") == "v" })
	})
}

func TestASilentKeeperCostsAWriteLittle(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		replicas, _ := w.replicasOf("k")
		w.mustSwap(replicas[1], "k", "", "1")
		time.Sleep(time.Second)
		w.isolate(replicas[0])
		began := time.Now()
		w.mustSwap(replicas[1], "k", "1", "2")
		if took := time.Since(began); took > 200*time.Millisecond {
			w.T.Errorf("it took %v", took)
		}
	})
}

func TestAHeadThatHasMissedARoundIsTriedOnce(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		replicas, _ := w.replicasOf("k")
		w.stop(replicas[2])
		w.mustSwap(replicas[0], "k", "", "1")
		w.start(replicas[2])
		w.Await("the hint", func() bool { return w.held(replicas[2], "k") == "1" })
		w.spreadOut()
		w.expectRoundTrips("a write", 3, func() error { return w.swap(replicas[2], Serial, "k", "1", "2").err })
		w.expectRoundTrips("the next", 1, func() error { return w.swap(replicas[2], Serial, "k", "2", "3").err })
	})
}

func TestAConditionSeesAPlainWriteThatItsCoordinatorHasMissed(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.plant(w.put("k", "plain"), "b", "c")
		w.mustSwap("a", "k", "plain", "next")
	})
}

func TestAFenceBeforeTheWitnessHasTheRequestDecidedAgain(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		other := w.CreateTable("other", time.Hour)
		fence := sync.OnceFunc(func() { w.Must(w.via("b").FinishProposals(w.ctx(), other.Storage)) })
		result := w.update("a", Serial, "k", func(string) string {
			fence()
			return "v"
		})
		equal(w.T, "result", result, swapResult{decisions: 2})
		w.expect("c", Quorum, "k", "v")
	})
}

func TestRequestsThatReadMoreThanAPageShareAKeyWithThoseThatDoNot(t *testing.T) {
	// Few of them can share a round, so many more would reach the timeout just by waiting in line.
	const rows, clients = 20, 12
	smallPages := func(c *Config) { c.PageRows = 4 }
	simulate(t, 3, 3, func(w *world) {
		for n := 1; n <= rows; n++ {
			w.Must(w.write("a", All, w.mutation("k", func(b *row.Builder) {
				b.Reset()
				b.Row(clusteringOf(n))
				b.Cell(row.Cell{Column: valueColumn, Timestamp: 1, Value: []byte("0")})
			})))
		}
		w.spreadOut()
		var running sync.WaitGroup
		for i := range clients {
			via := w.Nodes()[i%2].Name
			running.Go(func() {
				var err error
				var entries int
				switch i % 3 {
				case 0:
					err = w.update(via, Serial, "k", plusOne).err
					entries = rows
				case 1:
					entries = w.countEntries(w.via(via).Read(w.ctx(), Serial, w.query("k")))
				default:
					err = w.via(via).CAS(w.ctx(), CAS{
						Table: w.table.Storage, Key: keyOf("k"), Read: w.query("k"), Serial: Serial, Commit: Quorum,
						Decide: func(current row.Iterator, _ int64) (row.Mutation, error) {
							entries = 0
							for current.NextPartition(); current.Next() != nil; {
								entries++
							}
							return nil, nil
						},
					})
				}
				if err != nil || entries < rows {
					w.T.Errorf("client %d: %d entries, %v", i, entries, err)
				}
			})
		}
		running.Wait()
		w.expect("c", Serial, "k", fmt.Sprint(clients/3))
	}, smallPages)
}

// Both others ask each other in its place, while it goes on to accept one of their proposals.
func TestALateKeeperDoesNotMakeContendersOutbidEachOther(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.spreadOut()
		replicas, _ := w.replicasOf("k")
		for _, via := range replicas[1:] {
			w.mustSwap(via, "warm"+via, "", "v")
		}
		w.Network.SetLatency(func(from, _ string) time.Duration {
			if from == replicas[0] {
				return 10 * roundTrip
			}
			return roundTrip / 2
		})
		var running sync.WaitGroup
		for _, via := range replicas[1:] {
			running.Go(func() {
				if err := w.update(via, Serial, "k", plusOne).err; err != nil {
					w.T.Errorf("through %s: %v", via, err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		running.Wait()
	})
}
