package cluster_test

import (
	"regexp"
	"strings"
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

const threeCopies = `{'class': 'SimpleStrategy', 'replication_factor': 3}`

// outage kills the first of three nodes under load, and starts it again when the load has stopped.
// It returns the nodes, and the keys written. A read at ONE of the first node shows only what it holds.
func outage(t *testing.T, args ...string) ([]*process, []int64) {
	nodes := startCluster(t, 3, args...)
	nodes[0].createTables(threeCopies)
	clients := newLoad(t)
	for _, p := range nodes[1:] {
		session := p.connect(gocql.Quorum)
		clients.plain(session).ordered(session)
	}
	clients.goOn()
	nodes[0].kill()
	nodes[1].awaitUp(2)
	clients.goOn()
	keys := clients.stop()
	nodes[0].start()
	return nodes, keys
}

func TestKilledNodeFailsNoRequestAndCatchesUpByHints(t *testing.T) {
	nodes, keys := outage(t, "--repair-interval=-1s")
	alone := nodes[0].connect(gocql.One)
	await(t, "the hints have arrived", func() bool { return missing(t, alone, keys) == 0 })
}

func TestNodeWithoutHintsCatchesUpByRepair(t *testing.T) {
	nodes, keys := outage(t, "--repair-interval=-1s", "--hint-window=-1s")
	alone := nodes[0].connect(gocql.One)
	if missing(t, alone, keys) == 0 {
		t.Fatal("the node missed nothing, so there is nothing to repair")
	}
	nodes[0].run("repair", "ks")
	nodes[1].kill()
	nodes[2].kill()
	wantAll(t, alone, keys)
}

func TestRepairSaysWhatItLeavesAndTheNextCoversIt(t *testing.T) {
	nodes := startCluster(t, 3, "--repair-interval=-1s", "--hint-window=-1s")
	nodes[0].createTables(`{'class': 'SimpleStrategy', 'replication_factor': 2}`)
	nodes[0].run("repair", "ks")
	nodes[2].kill()
	nodes[0].awaitUp(2)
	clients := newLoad(t)
	clients.plain(nodes[0].connect(gocql.One))
	clients.goOn()
	keys := clients.stop()

	_, err := nodes[0].try(t.Context(), "repair", "ks")
	left := regexp.MustCompile(`\b[1-9][0-9](\.[0-9])?% of ks\.\w+ and of 2 more: node \d \(` + regexp.QuoteMeta(nodes[2].ip) + `.*\) is down`)
	if err == nil || !left.MatchString(err.Error()) {
		t.Fatalf("the repair gives %v", err)
	}
	if status := nodes[1].run("status"); !left.MatchString(status) {
		t.Errorf("the status is\n%s", status)
	}
	nodes[2].start()
	nodes[1].awaitUp(3)
	nodes[1].run("repair", "ks")
	if status := nodes[0].run("status"); strings.Contains(status, "Repair") {
		t.Errorf("the status is\n%s", status)
	}
	nodes[0].kill()
	nodes[2].awaitUp(2)
	wantAll(t, nodes[2].connect(gocql.One), keys)
}

func TestRollingRestartFailsNoRequest(t *testing.T) {
	nodes := startCluster(t, 3)
	nodes[0].createTables(threeCopies)
	var keys []int64
	for i, p := range nodes {
		clients := newLoad(t)
		for _, other := range []*process{nodes[(i+1)%3], nodes[(i+2)%3]} {
			session := other.connect(gocql.Quorum)
			clients.plain(session).ordered(session)
		}
		p.stop()
		clients.goOn()
		p.start()
		keys = append(keys, clients.stop()...)
	}
	wantAll(t, nodes[0].connect(gocql.Quorum), keys)
}

func TestGrowingFromOneToFiveAndBackToThreeLosesNothing(t *testing.T) {
	first := startCluster(t, 1)[0]
	first.createTables(`{'class': 'SimpleStrategy', 'replication_factor': 1}`)
	session := first.connect(gocql.Quorum)
	clients, nodes := newLoad(t).plain(session).ordered(session), []*process{first}
	for len(nodes) < 5 {
		clients.goOn()
		nodes = append(nodes, newProcess(t, first).start())
		if len(nodes) == 3 {
			first.run("shell", "-e", `ALTER KEYSPACE ks WITH replication = `+threeCopies)
		}
	}
	first.awaitSteady(5)
	for _, n := range first.status().Nodes {
		if n.Owns < 0.18 || n.Owns > 0.22 {
			t.Errorf("%s owns %.3f of the ring", n.Address, n.Owns)
		}
	}
	if nodes[4].metrics()["anillo_move_received_bytes_total"] == 0 {
		t.Error("the last node has joined without taking in a file")
	}
	for _, p := range nodes[1:3] {
		clients.goOn()
		p.leaving.Store(true)
		p.run("decommission")
		p.awaitExit()
	}
	first.awaitSteady(3)
	clients.goOn()
	keys := clients.stop()
	first.kill() // The two that are left never held the data when there was one copy of it.
	wantAll(t, nodes[4].connect(gocql.Quorum), keys)
}

func TestReplacingOneLostNodeAndRecoveringFromTwo(t *testing.T) {
	nodes := startCluster(t, 3)
	nodes[0].createTables(threeCopies)
	clients := newLoad(t).plain(nodes[0].connect(gocql.All))
	clients.goOn()
	keys := clients.stop()

	nodes[2].stop()
	nodes[0].awaitUp(2)
	heir := newProcess(t, nodes[0], "--replace", nodes[2].ip).start()
	heir.awaitSteady(3)
	if out := heir.run("endpoints", "ks", "plain", "1"); !strings.Contains(out, "Token 6292367497774912474") || !strings.Contains(out, heir.ip+":") {
		t.Errorf("endpoints printed\n%s", out)
	}

	nodes[0].kill()
	nodes[1].kill()
	heir.awaitUp(1)
	if out := heir.run("status"); !strings.Contains(out, "anillo recover") {
		t.Errorf("status printed\n%s", out)
	}
	heir.run("recover", "--yes")
	heir.run("removenode", nodes[0].ip, nodes[1].ip)
	heir.run("shell", "-e", `ALTER KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}`)
	wantAll(t, heir.connect(gocql.All), keys)
}
