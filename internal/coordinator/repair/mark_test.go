package repair

import (
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/replica"
)

// Repairs overlap, end in any order and leave any ranges. The mark must never claim more than they have done.
func TestAMarkClaimsOnlyWhatWasCovered(t *testing.T) {
	ranges := []replica.Span{{First: WholeRing.First, Last: -1}, {First: 0, Last: 9}, {First: 10, Last: 19}, {First: 20, Last: WholeRing.Last}}
	rapid.Check(t, func(t *rapid.T) {
		state := metadata.Found(uuid.Nil, metadata.Node{Tokens: []int64{0}})
		var m mark
		verifiedSoFar := []int64{0}
		latest := make([]int64, len(ranges))
		covered := map[replica.RepairID][]bool{}
		for id := range replica.RepairID(rapid.IntRange(1, 8).Draw(t, "repairs")) {
			c := coverage{
				repair: id + 1, started: rapid.Int64Range(1, 9).Draw(t, "started"),
				full: rapid.Bool().Draw(t, "full"), final: rapid.Bool().Draw(t, "final"),
				verified: rapid.SampledFrom(verifiedSoFar).Draw(t, "verified"),
			}
			covered[c.repair] = rapid.SliceOfN(rapid.Bool(), len(ranges), len(ranges)).Draw(t, "covered")
			for i, span := range ranges {
				if covered[c.repair][i] {
					latest[i] = max(latest[i], c.started)
				} else {
					c.left = c.left.with(span)
				}
			}
			before := m
			m.add(state, c)
			verifiedSoFar = append(verifiedSoFar, m.verified)
			var err error
			state, err = state.Apply(&metadata.Proposal{Base: state.Epoch, Change: metadata.Change{Records: []metadata.Record{c.left.record()}}})
			if err != nil {
				t.Fatal(err)
			}
			if m.repaired < before.repaired || len(c.left) == 0 && m.repaired < c.started {
				t.Fatalf("%+v and %+v give %+v", before, c, m)
			}
			for i, span := range ranges {
				baseline := m.baselineOf(state, span)
				switch {
				case m.repaired > latest[i], m.partial.covers(state, span) && m.partial.started > latest[i]:
					t.Fatalf("range %d was last covered at %d, and the mark is %+v", i, latest[i], m)
				case baseline != 0 && !covered[baseline][i]:
					t.Fatalf("repair %d has not covered range %d, and the mark is %+v", baseline, i, m)
				case c.full && !covered[c.repair][i] && baseline != 0:
					t.Fatalf("a full repair has left range %d, and the mark is %+v", i, m)
				}
			}
		}
	})
}

func TestNodesThatAreDownInTurnHoldUpNoTombstone(t *testing.T) {
	first, second := spanSet(nil).with(replica.Span{First: 0, Last: 9}), spanSet(nil).with(replica.Span{First: 10, Last: 19})
	state := metadata.Found(uuid.Nil, metadata.Node{Tokens: []int64{0}})
	state, err := state.Apply(&metadata.Proposal{Base: state.Epoch, Change: metadata.Change{Records: []metadata.Record{first.record()}}})
	if err != nil {
		t.Fatal(err)
	}
	var m mark
	m.add(state, coverage{repair: 1, started: 100, left: first, final: true})
	m.add(state, coverage{repair: 2, started: 200, left: second, final: true})
	if m.repaired != 100 || m.partial.started != 200 {
		t.Errorf("the mark is %+v", m)
	}
}
