package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/storage"
)

type shape string

const (
	loneNode       shape = "a lone node"
	oneRack        shape = "one rack"
	threeRacks     shape = "three racks"
	twoDatacenters shape = "two datacenters"
)

// Every cluster has three copies in the east, or grows towards them. Some have two more in the west.
const (
	east = "east"
	west = "west"
)

var racks = []string{"r1", "r2", "r3"}

// longRoundTrip is between datacenters, and in some seeds between any two nodes.
const longRoundTrip = 50 * time.Millisecond

var soundNetwork = simnet.Faults{MaxDelay: 2 * time.Millisecond}

// A plan is what a seed decides before the storm: the cluster, its settings and the kinds of fault.
type plan struct {
	shape  shape
	nodes  int
	faults []*faultKind
	// firstRequired means that the first of the faults was asked for, and so must get a turn.
	firstRequired bool
	// oneAtATime has faults take turns, which leaves the cluster few excuses for failing a request.
	oneAtATime   bool
	distant      bool
	periodicSync bool
	backups      bool
	wideRow      bool
	strays       bool
	rewinds      bool
	// holdLevel keeps the cluster below the feature level that changed moves, repairs and backups, until its first node restarts.
	holdLevel bool

	memory         int64
	pageRows       int
	blockBytes     int
	hintWindow     time.Duration
	repairInterval time.Duration
}

func (p *plan) String() string {
	return fmt.Sprintf("%s, nodes: %d; faults: %s; one at a time: %t, distant: %t, periodic sync: %t, backups: %t, wide row: %t, strays: %t, rewinds: %t, held level: %t; "+
		"memory: %d KiB, pages: %d rows, blocks: %d bytes, hint window: %v, repair interval: %v",
		p.shape, p.nodes, faultNames(p.faults), p.oneAtATime, p.distant, p.periodicSync, p.backups, p.wideRow, p.strays, p.rewinds, p.holdLevel,
		p.memory>>10, p.pageRows, p.blockBytes, p.hintWindow, p.repairInterval)
}

// drawPlan returns a plan that has the required faults and, unless they are to be alone, some others.
func drawPlan(rng *rand.Rand, required []*faultKind, alone bool) (*plan, error) {
	const attempts = 1000
	for range attempts {
		p := drawCluster(rng)
		if slices.ContainsFunc(required, func(f *faultKind) bool { return !f.fits(p) }) {
			continue
		}
		p.faults = slices.Clone(required)
		p.firstRequired = len(required) > 0
		for _, f := range faults {
			// A few kinds in each seed get further than all of them in every one.
			if !alone && f.fits(p) && !slices.Contains(required, f) && rng.Float64() < f.chance {
				p.faults = append(p.faults, f)
			}
		}
		if len(p.faults) > 0 || alone {
			return p, nil
		}
	}
	return nil, fmt.Errorf("no cluster can have all of %s", faultNames(required))
}

func drawCluster(rng *rand.Rand) *plan {
	const never = -time.Second
	p := &plan{
		shape:          oneOf(rng, loneNode, oneRack, oneRack, oneRack, oneRack, threeRacks, threeRacks, twoDatacenters, twoDatacenters),
		oneAtATime:     oneIn(rng, 3),
		distant:        oneIn(rng, 8),
		backups:        oneIn(rng, 3),
		wideRow:        oneIn(rng, 3),
		memory:         oneOf[int64](rng, 192<<10, 256<<10, 384<<10),
		pageRows:       oneOf(rng, 2, 4, 6),
		blockBytes:     oneOf(rng, 64, 256, 1024),
		hintWindow:     oneOf(rng, coordinator.DefaultHintWindow, coordinator.DefaultHintWindow, 2*time.Second),
		repairInterval: oneOf(rng, stormLength/3, never, never, never, never, never),
	}
	switch p.shape {
	case loneNode:
		p.nodes = 1
	case oneRack:
		p.nodes = oneOf(rng, 3, 3, 4, 5)
	case threeRacks:
		p.nodes = oneOf(rng, 4, 5, 6)
	case twoDatacenters:
		p.nodes = 5
	}
	// A sole replica that syncs periodically may lose even a conditional write.
	p.periodicSync = p.shape != loneNode && oneIn(rng, 5)
	p.holdLevel = oneIn(rng, 6)
	p.strays = oneIn(rng, 2)
	p.rewinds = !p.holdLevel && oneIn(rng, 2)
	return p
}

// build starts the cluster of the plan.
func (s *storm) build() {
	p := s.plan
	s.Memory = p.memory
	s.Budget = &countedBudget
	s.Coordinator = coordinator.Config{PageRows: p.pageRows, HintWindow: p.hintWindow, RepairInterval: p.repairInterval}
	if p.wideRow {
		s.RecordBytes = smallRecordBytes
		s.Coordinator.PageRowBytes = smallPageRowBytes
	}
	s.hintsLost.Store(p.hintWindow < stormLength)
	if p.periodicSync {
		s.Sync = storage.SyncPeriodic
	}
	for i := range p.nodes {
		place := cluster.Config{DC: east, Rack: racks[0]}
		switch {
		case p.shape == threeRacks:
			place.Rack = racks[i%len(racks)]
		case p.shape == twoDatacenters && i >= 3:
			place.DC = west
		}
		if p.holdLevel && i == 0 {
			place.HoldLevel = metadata.Level4
		}
		name := s.nextName(place)
		s.Must(s.add(name, place))
		s.Configure(name, func(config *cluster.Config) { config.HoldLevel = 0 })
	}
	s.Settle()
	s.Must(s.Replicate(p.replication()))
	s.Network.SetFaults(soundNetwork)
	s.Network.SetLatency(func(from, to string) time.Duration {
		if p.distant || from[0] != to[0] {
			return longRoundTrip / 2
		}
		return 0
	})
}

// nextName returns a name for a new node, which begins as that of its datacenter does.
func (s *storm) nextName(place cluster.Config) string {
	return fmt.Sprintf("%.1s%02d", place.DC, s.named.Add(1))
}

// add gives a node an address to tell CQL clients of, at which nothing listens.
func (s *storm) add(name string, config cluster.Config) error {
	config.CQLAddress = fmt.Sprintf("127.0.0.%d:9042", s.named.Load())
	return s.Add(name, config)
}

func (p *plan) replication() schema.Replication {
	switch p.shape {
	case threeRacks:
		return schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{east: 3}}
	case twoDatacenters:
		return schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{east: 3, west: 2}}
	}
	return schema.Replication{Factor: min(p.nodes, 3)}
}

// copies returns how many copies the CQL tables have, or are getting.
func (s *storm) copies() int {
	state := s.State()
	if state == nil {
		return 0
	}
	return state.Placement(simulation.Keyspace).Strategy.Total()
}

// shrinkBlocks gives every table the plan's blocks, which are smaller than CQL can ask for.
func (s *storm) shrinkBlocks() {
	var change schema.Change
	for _, table := range s.State().Schema.Tables() {
		table = table.Clone()
		table.Options.Compression = schema.Compression{Codec: schema.Snappy, BlockBytes: s.plan.blockBytes}
		change.Tables = append(change.Tables, table)
	}
	s.Must(s.Alter(change))
}
