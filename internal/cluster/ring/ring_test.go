package ring

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"
)

// six is two datacenters: nodes 1, 2 and 3 in the east, 1 and 2 sharing a rack; 4, 5 and 6 in the west.
func six() *Ring {
	return New([]Member{
		{1, "east", "a", []int64{10, 70}},
		{2, "east", "a", []int64{20}},
		{3, "east", "b", []int64{50}},
		{4, "west", "a", []int64{30}},
		{5, "west", "a", []int64{40}},
		{6, "west", "a", []int64{60}},
	})
}

func TestReplicas(t *testing.T) {
	for _, tc := range []struct {
		name     string
		strategy Strategy
		token    int64
		want     []NodeID
	}{
		{"a token belongs to the range that it ends", Strategy{Factor: 1}, 20, []NodeID{2}},
		{"the next token does not", Strategy{Factor: 1}, 21, []NodeID{4}},
		{"the ring wraps round", Strategy{Factor: 2}, math.MaxInt64, []NodeID{1, 2}},
		{"a node counts once", Strategy{Factor: 3}, 55, []NodeID{6, 1, 2}},
		{"more copies than nodes", Strategy{Factor: 9}, 5, []NodeID{1, 2, 4, 5, 3, 6}},
		{"a used rack is passed over", Strategy{PerDC: map[string]int{"east": 2}}, 5, []NodeID{1, 3}},
		{"racks repeat when too few", Strategy{PerDC: map[string]int{"east": 3}}, 5, []NodeID{1, 2, 3}},
		{"each datacenter has its own", Strategy{PerDC: map[string]int{"east": 1, "west": 2}}, 35, []NodeID{5, 3, 6}},
		{"an empty datacenter", Strategy{PerDC: map[string]int{"north": 2}}, 5, []NodeID{}},
	} {
		if got := Place(Layout{six(), tc.strategy}).For(tc.token).Read; !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}

func TestAdaptiveFactorFollowsTheRing(t *testing.T) {
	adaptive := Strategy{Factor: 3, Adaptive: true}
	p := PlaceJoint(Layout{New(six().members[:1]), adaptive}, Layout{six(), adaptive})
	if p.Strategy.Total() != 1 || p.JointStrategy.Total() != 3 {
		t.Errorf("factors are %d and %d, want 1 and 3", p.Strategy.Total(), p.JointStrategy.Total())
	}
}

func TestJointPlacement(t *testing.T) {
	two := Strategy{Factor: 2}
	p := PlaceJoint(Layout{New(six().members[:3]), two}, Layout{New(six().members[:4]), two})
	if got, want := fmt.Sprint(*p.For(25)), "{(20, 30] [3 1] [4 3] [3 1 4]}"; got != want {
		t.Errorf("a moving range is %s, want %s", got, want)
	}
	if r := p.For(45); r.Joint != nil || len(r.Pending()) != 0 {
		t.Errorf("a range that stays is %v", *r)
	}
	if got, want := p.Held(4), []Range{{10, 30}}; !slices.Equal(got, want) {
		t.Errorf("the new node holds %v, want %v", got, want)
	}
	if allocations := testing.AllocsPerRun(10, func() { p.For(25) }); allocations != 0 {
		t.Errorf("a lookup allocates %v times", allocations)
	}
}

// imbalance returns how far the node that is furthest from a fair share is from it.
func imbalance(r *Ring, s Strategy) float64 {
	shares := Place(Layout{r, s}).Ownership()
	fair, worst := float64(min(s.Total(), len(r.members)))/float64(len(r.members)), 0.0
	for _, m := range r.members {
		worst = max(worst, math.Abs(shares[m.ID]/fair-1))
	}
	return worst
}

var maxNodes = flag.Int("nodes", 40, "the size to which the ring grows")

func TestOwnershipStaysEvenAsTheRingGrows(t *testing.T) {
	for _, tc := range []struct{ racks, nodes int }{{1, *maxNodes}, {3, 18}} {
		t.Run(fmt.Sprint(tc.racks, " racks"), func(t *testing.T) {
			r, worst := New(nil), 0.0
			for n := 1; n <= tc.nodes; n++ {
				m := Member{ID: NodeID(n), DC: "dc", Rack: fmt.Sprint(n % tc.racks)}
				m.Tokens = r.Allocate(m)
				r = New(append(r.members, m))
				strategies := []Strategy{{Factor: 1}, {Factor: 2}, {Factor: 3}}
				if n%tc.racks == 0 { // with a copy in each rack, racks of unequal size cannot be even
					strategies = append(strategies, Strategy{PerDC: map[string]int{"dc": 3}})
				}
				for _, s := range strategies {
					off := imbalance(r, s)
					if worst = max(worst, off); off > 0.10 {
						t.Errorf("%d nodes, %+v: a node is %.1f%% off a fair share", n, s, 100*off)
					}
				}
			}
			t.Logf("worst imbalance %.1f%%", 100*worst)
		})
	}
}

func TestDatacentersNeverShareAToken(t *testing.T) {
	r := New(nil)
	for n := 1; n <= 9; n++ {
		m := Member{ID: NodeID(n), DC: fmt.Sprint(n % 3)}
		m.Tokens = r.Allocate(m)
		r = New(append(r.members, m))
	}
	if distinct := len(rangeEnds(r)) - 1; distinct != 9*TokensPerNode {
		t.Errorf("%d distinct tokens, want %d", distinct, 9*TokensPerNode)
	}
}
