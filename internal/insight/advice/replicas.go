package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/schema"
)

// levelShare is the share of a table's reads or writes from which a level is in real use.
const levelShare = 0.01

func quorum(copies int) int { return copies/2 + 1 }

// copies returns the replicas in all datacenters, and the most in any one.
func copies(r schema.Replication) (total, local int) {
	total, local = r.Factor, r.Factor
	for _, n := range r.Datacenters {
		total, local = total+n, max(local, n)
	}
	return total, local
}

func isLocal(level coordinator.Consistency) bool {
	return level == coordinator.LocalOne || level == coordinator.LocalQuorum || level == coordinator.LocalSerial || level == coordinator.EachQuorum
}

// awaited returns how many of these copies a level is sure to have heard from.
func awaited(level coordinator.Consistency, copies, local int) int {
	switch level {
	case coordinator.Any:
		return 0
	case coordinator.One, coordinator.LocalOne:
		return 1
	case coordinator.Two:
		return 2
	case coordinator.Three:
		return 3
	case coordinator.All:
		return copies
	case coordinator.LocalQuorum, coordinator.LocalSerial:
		return quorum(local)
	default:
		return quorum(copies)
	}
}

func (t *table) usedLevels(counts *insight.Levels) (levels []coordinator.Consistency) {
	for level, n := range counts {
		if t.often(n, counts.Total(), levelShare) {
			levels = append(levels, coordinator.Consistency(level))
		}
	}
	return levels
}

// consistency reports the pair of levels that overlap least.
func consistency(t *table) []Finding {
	total, local := copies(t.in.State.Schema.Keyspace(t.Keyspace).Replication)
	var found []Finding
	worst := -1
	for _, read := range t.usedLevels(&t.usage.Reads) {
		for _, write := range t.usedLevels(&t.usage.Writes) {
			factor := total
			if isLocal(read) && isLocal(write) {
				factor = local // They promise nothing about other datacenters.
			}
			r, w := awaited(read, factor, local), awaited(write, factor, local)
			if factor <= 1 || factor-r-w <= worst {
				continue
			}
			worst, found = factor-r-w, []Finding{{
				Problem: "A read can miss a write that has been acknowledged.",
				Evidence: fmt.Sprintf("With %s at %s and %s at %s, R + W = %d + %d is not more than the replication factor of %d.",
					t.some(t.usage.Reads[read], "read"), read, plural(t.usage.Writes[write], "write"), write, r, w, factor),
				Fix:    "-- Set this level in the driver, for both reads and writes.\nCONSISTENCY LOCAL_QUORUM;",
				remedy: newRequests,
			}}
		}
	}
	return found
}

func datacenters(in *Input) map[string]int {
	nodes := map[string]int{}
	for _, n := range in.State.Nodes {
		nodes[n.DC]++
	}
	return nodes
}

// byTopology returns the statement that gives each datacenter the keyspace's copies.
func byTopology(in *Input, k *schema.Keyspace) string {
	nodes, factors := datacenters(in), ""
	for _, dc := range slices.Sorted(maps.Keys(nodes)) {
		factor := k.Replication.Factor
		if in.Live {
			factor = min(factor, nodes[dc])
		}
		factors += fmt.Sprintf(", %s: %d", syntax.QuoteString(dc), factor)
	}
	return fmt.Sprintf("ALTER KEYSPACE %s WITH replication = {'class': 'NetworkTopologyStrategy'%s};", syntax.Quote(k.Name), factors)
}

func simpleStrategy(in *Input, k *schema.Keyspace) []Finding {
	names := slices.Sorted(maps.Keys(datacenters(in)))
	if k.Replication.Class != schema.SimpleReplication || len(names) < 2 {
		return nil
	}
	return []Finding{{
		Rule: "simple-strategy", Subject: k.Name,
		Problem:  "SimpleStrategy knows no datacenters: one may hold no copy of a key, and local levels wait for the others.",
		Evidence: "The cluster spans " + strings.Join(names, ", ") + ".",
		Fix:      byTopology(in, k),
	}}
}

// sharedRack looks for a rack whose loss would take the quorum of some keys. A datacenter
// whose nodes all name one rack has not been told of racks, and is passed over.
func sharedRack(in *Input, k *schema.Keyspace) []Finding {
	if !in.Live || in.State.Placement(k.Name) == nil {
		return nil
	}
	racks := map[string]map[string]bool{} // by datacenter
	for _, n := range in.State.Nodes {
		if racks[n.DC] == nil {
			racks[n.DC] = map[string]bool{}
		}
		racks[n.DC][n.Rack] = true
	}
	exposed, crowded := 0.0, map[string]bool{}
	for _, replicas := range in.State.Placement(k.Name).Ranges() {
		if dc, rack := crowdedRack(in, replicas.Read); len(racks[dc]) > 1 {
			exposed, crowded[dc+"/"+rack] = exposed+replicas.Range.Share(), true
		}
	}
	if len(crowded) == 0 {
		return nil
	}
	fix := "-- Start nodes with another --rack, until each datacenter has three racks or more."
	switch {
	case k.Replication.Class == schema.SimpleReplication:
		fix = "-- This strategy puts copies on different racks, as far as there are enough.\n" + byTopology(in, k)
	case k.Replication.Class == schema.AdaptiveReplication && !in.State.Speaks(metadata.Level2):
		fix = "-- Upgrade every node, and start none with --hold-level: from feature level 2 on these tables lie by rack."
	}
	return []Finding{{
		Rule: "shared-rack", Subject: k.Name,
		Problem:  "Replicas share a rack, so losing that one rack loses their quorum.",
		Evidence: fmt.Sprintf("%.0f%% of keys have too many of their copies in %s.", 100*exposed, strings.Join(slices.Sorted(maps.Keys(crowded)), " or ")),
		Fix:      fix,
	}}
}

func crowdedRack(in *Input, replicas []ring.NodeID) (dc, rack string) {
	inDC, inRack := map[string]int{}, map[[2]string]int{}
	for _, id := range replicas {
		n := in.State.Node(id)
		inDC[n.DC]++
		inRack[[2]string{n.DC, n.Rack}]++
	}
	for _, id := range replicas {
		n := in.State.Node(id)
		if shared := inRack[[2]string{n.DC, n.Rack}]; shared > 1 && inDC[n.DC]-shared < quorum(inDC[n.DC]) {
			return n.DC, n.Rack
		}
	}
	return "", ""
}
