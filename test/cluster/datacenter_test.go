package cluster_test

import (
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

func TestDatacentersCutApartGoOnAndConverge(t *testing.T) {
	var (
		links network
		nodes []*process
		seed  *process
	)
	for _, dc := range []string{"east", "west"} {
		for range 3 {
			p := newProcess(t, seed, "--dc", dc, "--repair-interval=-1s")
			nodes = append(nodes, links.relay(p).start())
			seed = nodes[0]
		}
	}
	seed.createTables(`{'class': 'NetworkTopologyStrategy', 'east': 3, 'west': 3}`)
	east, west := newLoad(t).plain(nodes[0].connect(gocql.LocalQuorum)), newLoad(t).plain(nodes[3].connect(gocql.LocalQuorum))
	east.goOn()

	links.cut(between(nodes[:3], nodes[3:]))
	nodes[0].awaitUp(3)
	nodes[3].awaitUp(3)
	east.goOn()
	west.goOn()
	keys := append(east.stop(), west.stop()...)
	if missing(t, nodes[0].connect(gocql.LocalQuorum), keys) == 0 {
		t.Error("the east has all that the west wrote, so they were not cut apart")
	}

	links.heal(dropHeld)
	for _, p := range nodes {
		alone := p.connect(gocql.LocalOne)
		await(t, p.ip+" has everything", func() bool { return missing(t, alone, keys) == 0 })
	}
}
