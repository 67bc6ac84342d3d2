package backup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
)

const selectKeys = "SELECT k FROM shop.t"

func (n *node) createKeys() {
	n.cql(`CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE shop.t (k text PRIMARY KEY) WITH gc_grace_seconds = 0`)
}

func (n *node) insertKeys(prefix string) (keys []string) {
	for i := range 40 {
		keys = append(keys, fmt.Sprint(prefix, i))
		n.cql("INSERT INTO shop.t (k) VALUES ('%s')", keys[i])
	}
	return keys
}

func (n *node) operate(path string) { check(n.t, n.api.Post(n.t.Context(), path, struct{}{}, nil)) }

// The first node gives up a range and gets it back, so its layout no longer rules out what its trimmed file still holds.
func TestRowsOfATrimmedFileDoNotReturn(t *testing.T) {
	t.Parallel()
	v, n := openVault(t, t.TempDir()), start(t, inMemory())
	n.createKeys()
	keys := n.insertKeys("k")
	full := v.take(n, repo.Full)
	other := n.grow(1, inMemory)[1]
	n.cut() // waits for the move to end
	for _, key := range keys {
		n.cql("DELETE FROM shop.t WHERE k = '%s'", key)
	}
	await(t, "the other node to purge its tombstones", func() bool {
		other.operate("/api/compact")
		for _, snapshot := range v.cutOf(v.take(n, repo.Incremental)).Snapshots {
			if snapshot.Node == 2 && len(snapshot.Tables) > 0 {
				return false
			}
		}
		return true
	})
	other.operate("/api/decommission")

	b := v.take(n, repo.Incremental)
	trimmed := v.cutOf(full).Snapshots[0].Tables[0].Files[0]
	if !slices.ContainsFunc(v.cutOf(b).Snapshots[0].Tables[0].Files, func(f backup.File) bool { return f.Version == trimmed.Version }) {
		t.Error("the trimmed file is not taken from the full backup")
	}
	if rows := v.drill(b); rows["shop.t"] != 0 {
		t.Errorf("the drill counted %v", rows)
	}
	revive(t, v.at(b)).expect(nil, selectKeys)
	check(t, n.restore(v.at(b), "shop.t", "shop.copy"))
	n.expect(nil, "SELECT k FROM shop.copy")
}

func (v vault) cutOf(b *repo.Backup) *backup.Cut {
	c, _, err := backup.ReadCut(v.at(b).Backup)
	check(v.t, err)
	return c
}

// Rounds come only when they are asked for, so the node that leaves has writes that no other log has.
func TestTheArchiveLeadsThroughRingChanges(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	rarely := func() anillo.Config {
		config := archiving(place)
		config.Backup.Archive = time.Hour
		return config
	}
	v, n := openVault(t, place), start(t, rarely())
	n.firstBackup()
	n.createKeys()
	keys := n.insertKeys("alone")
	b := v.take(n, repo.Incremental)
	other := n.grow(1, rarely)[1]
	n.cut() // waits for the move to end
	for _, key := range keys[20:] {
		n.cql("DELETE FROM shop.t WHERE k = '%s'", key)
	}
	keys = append(keys[:20], n.insertKeys("shared")...)
	shared := time.Now()
	other.operate("/api/decommission")
	all := append(n.insertKeys("again"), keys...)
	check(t, n.Close()) // which archives the rest

	revive(t, v.advanced(b, shared)).expect(keys, selectKeys)
	latest := v.advanced(b, restore.Latest)
	revive(t, latest).expect(all, selectKeys)
	if latest.Warning != "" {
		t.Error(latest.Warning)
	}
}

func TestARestoreWarnsOfANodeThatLeftUnarchived(t *testing.T) {
	t.Parallel()
	place, dir := t.TempDir(), t.TempDir()
	v, n := openVault(t, place), start(t, anillo.Config{Dir: dir})
	other := n.grow(1, inMemory)[1]
	n.createKeys()
	b := v.take(n, repo.Full)
	n.insertKeys("k")
	other.operate("/api/decommission")
	check(t, n.Close())

	config := archiving(place)
	config.Dir = dir
	start(t, config).awaitArchive()
	p := v.at(b)
	if err := p.Advance(t.Context(), v.Repository, restore.Latest); err != nil || !strings.Contains(p.Warning, "left the cluster while no log was archived") {
		t.Errorf("got %v, and the warning %q", err, p.Warning)
	}
}
