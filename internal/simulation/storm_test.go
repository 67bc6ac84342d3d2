package simulation_test

// The storm plays every workload, through the front doors, against a cluster that a seeded
// nemesis breaks. It then heals the cluster and judges what the clients saw. The files named
// fault_* are the nemesis, and those named workload_* the clients and their judges.

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/wait"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to run")
	seeds     = flag.Uint64("seeds", 4, "how many seeds to run")
	forced    = flag.String("fault", "", "faults, between commas, that every seed must have: "+faultNames(faults))
	alone     = flag.Bool("alone", false, "inflict no faults but those of -fault")
	nodeLogs  = flag.Bool("logs", false, "tell the nodes' logs in the story of a failure")
)

// stormLength is how long clients run and faults begin.
const stormLength = 45 * time.Second

func TestClusterKeepsItsPromises(t *testing.T) {
	required, err := faultsNamed(*forced)
	if err != nil {
		t.Fatal(err)
	}
	// The heap is small and busy, so by default a fifth of the time would go to collecting it.
	usual := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(usual) })
	if err := simulation.WarmUpRepository(t.Context(), newBucket(), passphrase); err != nil {
		t.Fatal(err)
	}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("run it again with: go test ./internal/simulation -seed %d -seeds 1 -fault=%s -alone=%t -logs -count 20", seed, *forced, *alone)
				}
			})
			simulation.Test(t, seed, func(c *simulation.Cluster) {
				p, err := drawPlan(c.NewRand(), required, *alone)
				c.Must(err)
				t.Log(p)
				newStorm(c, p).run()
			})
		})
	}
}

// A workload is clients that use the cluster, and the judge of what they saw.
type workload interface {
	// setUp creates the workload's tables, in a cluster that is healthy, and returns the clients.
	setUp() []client
	// observe adds to the history a reading of all that the healed cluster holds.
	observe()
	// check reports whatever in the history broke a promise.
	check()
}

// A client's step is called again and again, by one goroutine, each time with another node.
type client struct {
	step func(*simulation.Node, *rand.Rand)
	// think is the longest pause between steps.
	think time.Duration
	// dc, if set, is the only datacenter that the client uses.
	dc string
}

// A storm is the run of one seed.
type storm struct {
	*simulation.Cluster
	plan      *plan
	workloads []workload
	bucket    repo.Bucket        // of all nodes
	files     *simulation.Bucket // of imports and exports
	doors     sync.Map           // by *simulation.Node
	saved     sync.Map           // the states of test controls, by the name of their node
	scrubbed  sync.Map           // the runs of nodes, by *simulation.Node
	claims    claims
	record    record
	work      backgroundWork

	// hintsLost is set once a replica may have missed a write that no hint will bring it.
	hintsLost atomic.Bool

	raging      context.Context // ends with the storm
	began       time.Duration
	lastInstant atomic.Int64
	named       atomic.Int64 // how many nodes have been given names
}

func newStorm(c *simulation.Cluster, p *plan) *storm {
	s := &storm{Cluster: c, plan: p, bucket: newBucket(), files: newFiles()}
	if *nodeLogs {
		c.LogLevel = slog.LevelInfo
	}
	c.Attach = s.openDoors
	// It comes first, so that its namespace begins as a copy of its own table alone.
	if p.rewinds {
		s.workloads = append(s.workloads, &rewinds{storm: s})
	}
	s.workloads = append(s.workloads,
		&registers{storm: s}, &registers{storm: s, items: true},
		&rows{storm: s}, &counters{storm: s}, &batches{storm: s}, &lists{storm: s},
		&leases{storm: s}, &lifetimes{storm: s}, &truncations{storm: s},
		&item{storm: s}, &bank{storm: s}, &sessions{storm: s},
	)
	if p.backups {
		restored := &restores{storm: s}
		s.workloads = append(s.workloads, restored, &transfers{storm: s, of: restored})
	}
	// A copy cannot know of acknowledged writes that the cluster was allowed to lose.
	if !p.backups && !p.strays && !p.periodicSync && p.shape != loneNode {
		s.workloads = append(s.workloads, &moves{storm: s})
	}
	if p.strays {
		s.workloads = append(s.workloads, &strays{storm: s})
	}
	if p.wideRow {
		s.workloads = append(s.workloads, &wideRow{storm: s})
	}
	return s
}

func (s *storm) run() {
	s.build()
	var clients []client
	for _, w := range s.workloads {
		clients = append(clients, w.setUp()...)
	}
	backups := &backups{storm: s}
	if s.plan.backups {
		clients = append(clients, backups.setUp())
	}
	s.shrinkBlocks()
	s.Settle()

	s.rage(clients)
	s.awaitCatchUp()
	// Reads before the repair find what a quorum lacks, and those after it what comes back.
	s.observe()
	s.checkBackgroundWork()
	s.repair()
	s.observe()
	if s.plan.backups {
		backups.restore()
	}
	for _, w := range s.workloads {
		w.check()
	}
	s.checkMemory()
	s.checkBounds()
	s.checkFloors()
}

// rage runs the clients and the nemesis until the storm is over and every fault is mended.
func (s *storm) rage(clients []client) {
	var cancel context.CancelFunc
	s.raging, cancel = context.WithTimeout(context.Background(), stormLength)
	defer cancel()
	s.began = s.now()
	s.Note("the storm begins")
	if s.plan.shape == loneNode {
		// This is never mended, so any fault besides excuses a failure.
		s.disturb(&disturbance{what: "there may be no copy to spare", spares: everyRequest})
	}
	var actors sync.WaitGroup
	for _, c := range clients {
		rng := s.NewRand()
		actors.Go(func() { s.drive(c, rng) })
	}
	s.inflictFaults()
	s.Note("every fault is mended")
	actors.Wait()
}

func (s *storm) drive(c client, rng *rand.Rand) {
	for s.pause(below(rng, c.think)) {
		nodes := slices.DeleteFunc(s.serving(), func(n *simulation.Node) bool { return c.dc != "" && dcOf(n) != c.dc })
		if len(nodes) > 0 {
			c.step(oneOf(rng, nodes...), rng)
		}
	}
}

func (s *storm) observe() {
	for _, w := range s.workloads {
		w.observe()
	}
}

// repair requires that one repair makes the replicas of a table identical. It takes the rows and
// two others, since all would double the cost of a seed.
func (s *storm) repair() {
	rng, snapshot := s.NewRand(), s.State().Schema
	tables := []*schema.Table{snapshot.Table(simulation.Keyspace, rowsTable), oneOf(rng, snapshot.Tables()...), oneOf(rng, snapshot.Tables()...)}
	for _, table := range tables {
		s.finally("a repair of "+table.String(), func(n *simulation.Node) error {
			_, err := n.Repair(table)
			return err
		})
	}
	for _, n := range s.Nodes() {
		s.Must(n.Compact())
	}
	for _, table := range tables {
		if err := s.Divergence(table); err != nil {
			s.T.Error(err)
		}
	}
}

// finally makes a request of the healed cluster. The first use of a connection may still find
// that its peer has restarted.
func (s *storm) finally(what string, request func(*simulation.Node) error) {
	const attempts = 5
	var err error
	for attempt := range attempts {
		nodes := s.Nodes()
		if err = request(nodes[attempt%len(nodes)]); err == nil {
			return
		}
		s.Note("%s: %v", what, err)
		time.Sleep(time.Second)
	}
	s.T.Fatalf("the healed cluster fails %s: %v", what, err)
}

// serving returns the running nodes that would take clients.
func (s *storm) serving() []*simulation.Node {
	return slices.DeleteFunc(s.Nodes(), func(n *simulation.Node) bool {
		me := n.Cluster.State().Node(n.Cluster.Self())
		return me == nil || me.Status != metadata.Normal && me.Status != metadata.Leaving
	})
}

func dcOf(n *simulation.Node) string { return n.Cluster.Node().DC }

// now returns the true time since the test began, but never the same twice, so that it orders events.
func (s *storm) now() time.Duration {
	for {
		last := s.lastInstant.Load()
		next := max(int64(s.Elapsed()), last+1)
		if s.lastInstant.CompareAndSwap(last, next) {
			return time.Duration(next)
		}
	}
}

// pause sleeps, and reports whether the storm still rages.
func (s *storm) pause(d time.Duration) bool {
	return wait.Sleep(s.raging, d) == nil && s.raging.Err() == nil
}

func below(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(limit)))
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func oneIn(rng *rand.Rand, n int) bool { return rng.IntN(n) == 0 }
