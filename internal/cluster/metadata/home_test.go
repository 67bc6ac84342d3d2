package metadata

import (
	"fmt"
	"testing"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/schema"
)

func TestRaisingTheLevelMovesAdaptiveKeyspacesOnlyIfTheirRacksAskForIt(t *testing.T) {
	for racks, moves := range map[int]bool{1: false, 3: true} {
		s := Found(uuid.New(), Node{DC: "east", Rack: "0", Tokens: []int64{0}})
		for i := 1; i < 6; i++ {
			s.Nodes = append(s.Nodes, &Node{ID: ring.NodeID(i + 1), DC: "east", Rack: fmt.Sprint(i / 2 % racks), Status: Normal, Tokens: []int64{int64(i)}})
		}
		s.placeAll()
		adaptive := &schema.Keyspace{Name: "ks", Replication: schema.Replication{Class: schema.AdaptiveReplication}}
		before := apply(t, s, Change{Schema: []schema.Change{{Keyspaces: []*schema.Keyspace{adaptive}}}})
		raised := apply(t, before, Change{Level: Level2})
		if raised.Home != "east" || raised.Steady() == moves {
			t.Errorf("on %d racks the home is %q, and steady is %v", racks, raised.Home, raised.Steady())
		}
		if got, want := fmt.Sprint(raised.Placement("ks").Ranges()), fmt.Sprint(before.Placement("ks").Ranges()); got != want {
			t.Errorf("on %d racks the data is looked for in %s before any move, but lies in %s", racks, got, want)
		}
	}
}
