package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

const (
	// maxFaultGap is the longest that a kind of fault rests before it strikes again.
	maxFaultGap = 12 * time.Second
	// longFault is the most that a fault lasts, except for a stall: longestFault is so far over the
	// bound of a simple request that one which waits for the disk shows.
	longFault    = 25 * time.Second
	longestFault = 30 * time.Second
	// detectionTime is how long the cluster may take to route round a node or a link that is gone.
	detectionTime = 4 * time.Second
)

// A faultKind is a way to break the cluster that it is meant to survive.
type faultKind struct {
	name string
	// chance is that a seed whose cluster it fits has it.
	chance float64
	fits   func(*plan) bool
	// inflict strikes once, and returns when the fault is mended.
	inflict func(*storm, *rand.Rand)
}

var faults = []*faultKind{
	{"garble", 0.3, always, (*storm).garble},
	{"isolate", 0.3, always, (*storm).isolate},
	{"cut-link", 0.25, hasPeers, (*storm).cutLink},
	{"cut-datacenter", 0.5, is(twoDatacenters), (*storm).cutDatacenter},

	{"restart", 0.5, always, (*storm).restart},
	{"mute-and-crash", 0.2, hasPeers, (*storm).muteAndCrash},
	{"blackout", 0.2, always, (*storm).blackout},
	{"stop-rack", 0.5, is(threeRacks), (*storm).stopRack},

	{"skew", 0.3, always, (*storm).skewClock},
	{"wrong-clock", 0.3, hasPeers, (*storm).wrongClock},

	{"slow-disk", 0.2, always, (*storm).slowDisk},
	{"stalled-disk", 0.2, always, (*storm).stallDisk},
	{"full-disk", 0.15, always, (*storm).fillDisk},
	{"failing-disk", 0.15, always, (*storm).failDisk},
	{"upkeep", 0.6, always, (*storm).upkeep},
	{"long-outage", 0.15, hasPeers, (*storm).longOutage},

	{"malformed", 0.15, always, (*storm).sendMalformedRow},
	{"panic", 0.2, always, (*storm).panicInCondition},
	{"short-memory", 0.2, always, (*storm).squeezeMemory},

	{"corrupt", 0.15, hasPeers, (*storm).corrupt},
	{"empty", 0.1, hasPeers, (*storm).emptyStorage},
	{"damage-log", 0.08, hasPeers, (*storm).damageLog},
	{"old-copy", 0.12, hasPeers, (*storm).putBackOldCopy},
	{"lose", 0.1, hasPeers, (*storm).lose},

	{"grow", 1, is(loneNode), (*storm).grow},
	{"join-and-leave", 0.25, hasPeers, (*storm).joinAndLeave},
	{"replication", 0.3, is(oneRack), (*storm).changeReplication},
	{"crash-in-move", 0.15, hasPeers, (*storm).crashInMove},
}

func always(*plan) bool { return true }

func hasPeers(p *plan) bool { return p.shape != loneNode }

func is(wanted shape) func(*plan) bool {
	return func(p *plan) bool { return p.shape == wanted }
}

func faultNames(kinds []*faultKind) string {
	var names []string
	for _, f := range kinds {
		names = append(names, f.name)
	}
	return strings.Join(names, ",")
}

func faultsNamed(names string) (kinds []*faultKind, err error) {
	for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == ',' }) {
		i := slices.IndexFunc(faults, func(f *faultKind) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no fault %q: choose from %s", name, faultNames(faults))
		}
		kinds = append(kinds, faults[i])
	}
	return kinds, nil
}

// inflictFaults returns when the storm is over and every fault is mended.
func (s *storm) inflictFaults() {
	defer func() { <-s.raging.Done() }()
	kinds := s.plan.faults
	if s.plan.oneAtATime && len(kinds) > 0 {
		rng := s.NewRand()
		next := kinds[0]
		if !s.plan.firstRequired {
			next = oneOf(rng, kinds...)
		}
		for rest := time.Second; s.pause(rest); rest = recoveryTime {
			next.inflict(s, rng)
			next = oneOf(rng, kinds...)
		}
		return
	}
	var striking sync.WaitGroup
	for _, f := range kinds {
		rng := s.NewRand()
		striking.Go(func() {
			for s.pause(below(rng, maxFaultGap)) {
				f.inflict(s, rng)
			}
		})
	}
	striking.Wait()
}

// faultLength is mostly short, unless faults take turns: each must then outlast its detection.
func (s *storm) faultLength(rng *rand.Rand) time.Duration {
	switch {
	case s.plan.oneAtATime:
		return 2*detectionTime + below(rng, 2*detectionTime)
	case oneIn(rng, 5):
		return below(rng, longFault)
	}
	return below(rng, 5*time.Second)
}

// linger lets a fault take its course.
func (s *storm) linger(rng *rand.Rand) { s.pause(s.faultLength(rng)) }

// A part is what only one fault at a time may meddle with.
type part struct{ name, node string }

var (
	theRing    = part{name: "ring"}
	theLinks   = part{name: "links"}
	theWeather = part{name: "weather"}
)

// A fault that holds a node's power is the only one to stop or start it.
func powerOf(n *simulation.Node) part { return part{"power", n.Name} }
func diskOf(n *simulation.Node) part  { return part{"disk", n.Name} }
func clockOf(n *simulation.Node) part { return part{"clock", n.Name} }

// claims are the parts that faults hold.
type claims struct {
	mu   sync.Mutex
	held []part
}

// try takes all of some parts, or none.
func (c *claims) try(parts ...part) (release func(), ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	among := func(p part) bool { return slices.Contains(parts, p) }
	if slices.ContainsFunc(c.held, among) {
		return nil, false
	}
	c.held = append(c.held, parts...)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.held = slices.DeleteFunc(c.held, among)
	}, true
}

const claimInterval = 100 * time.Millisecond

// with runs a fault once it holds some parts, unless the storm ends first.
func (s *storm) with(fault func(), parts ...part) {
	for s.raging.Err() == nil {
		if release, ok := s.claims.try(parts...); ok {
			defer release()
			fault()
			return
		}
		s.pause(claimInterval)
	}
}

// withNode runs a fault on any running node once it holds some parts of it, unless the storm ends first.
func (s *storm) withNode(rng *rand.Rand, fault func(*simulation.Node), parts ...func(*simulation.Node) part) {
	for s.raging.Err() == nil {
		if nodes := s.Nodes(); len(nodes) > 0 && s.tryNode(oneOf(rng, nodes...), fault, parts...) {
			return
		}
		s.pause(claimInterval)
	}
}

// tryNode runs a fault on a node, if that still runs and the parts are free.
func (s *storm) tryNode(n *simulation.Node, fault func(*simulation.Node), partsOf ...func(*simulation.Node) part) bool {
	var parts []part
	for _, partOf := range partsOf {
		parts = append(parts, partOf(n))
	}
	release, ok := s.claims.try(parts...)
	if !ok {
		return false
	}
	defer release()
	if s.Node(n.Name) != n {
		return false
	}
	fault(n)
	return true
}
