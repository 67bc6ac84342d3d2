package backup_test

import (
	"fmt"
	"net/netip"
	"os"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
)

// frozenCluster is a repository of two nodes, with what only they make: trimmed and omitted files, and a patch.
const frozenCluster = "testdata/v5/cluster"

func writeFrozenCluster(t *testing.T) {
	check(t, os.MkdirAll(frozenCluster, 0o700))
	config := anillo.Config{Dir: t.TempDir()}
	v, n := openVault(t, frozenCluster), start(t, config)
	n.createKeys()
	keys := n.insertKeys("k")
	v.take(n, repo.Full)
	other := n.grow(1, func() anillo.Config { return anillo.Config{HintWindow: -1} })[1]
	n.cut() // waits for the move to end
	for _, key := range keys[20:] {
		n.cql("DELETE FROM shop.t WHERE k = '%s'", key)
	}
	n.cql(`CREATE KEYSPACE both WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2};
		CREATE TABLE both.t (k text PRIMARY KEY); INSERT INTO both.t (k) VALUES ('everywhere')`)

	config.PeerPort = int(netip.MustParseAddrPort(n.PeerAddr()).Port())
	check(t, n.Close())
	_, err := other.conn.Query(t.Context(), "INSERT INTO both.t (k) VALUES ('on one')", &protocol.Params{Consistency: uint16(coordinator.One)})
	check(t, err)
	n = start(t, config)
	n.cql("SELECT k FROM shop.t") // waits for the nodes to see each other
	v.take(n, repo.Incremental)
}

func TestFrozenCluster(t *testing.T) {
	if *freeze {
		check(t, os.RemoveAll(frozenCluster))
		writeFrozenCluster(t)
	}
	v := openVault(t, frozenCluster)
	_, err := v.Verify(t.Context(), v.audits()...)
	check(t, err)
	all, err := v.List(t.Context())
	if err != nil || len(all) != 2 {
		t.Fatalf("%v, %v", all, err)
	}
	var trimmed, omitted, patched bool
	for _, snapshot := range v.cutOf(all[1]).Snapshots {
		for _, table := range snapshot.Tables {
			patched = patched || table.Patch != nil
			for _, f := range table.Files {
				trimmed = trimmed || len(f.Keys) > 1
				omitted = omitted || f.Omitted
			}
		}
	}
	if rows := v.drill(all[1]); rows["shop.t"] != 20 || rows["both.t"] != 2 || !trimmed || !omitted || !patched {
		t.Errorf("the drill counted %v; trimmed: %t, omitted: %t, patched: %t", rows, trimmed, omitted, patched)
	}
	var keys []string
	for i := range 20 {
		keys = append(keys, fmt.Sprint("k", i))
	}
	n := revive(t, v.at(all[1]))
	n.expect(keys, selectKeys)
	check(t, n.restore(v.at(all[1]), "both.t", "shop.copy"))
	n.expect([]string{"everywhere", "on one"}, "SELECT k FROM shop.copy")
}
