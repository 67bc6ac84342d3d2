package backup_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/hooks"
	"github.com/anillodb/anillo/internal/vfs"
)

func (n *node) createShop(factor int) {
	n.cql(`CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d};
		CREATE TYPE shop.address (street text, zip int);
		CREATE TABLE shop.orders (customer int, id int, state text, ship frozen<address>, tags set<text>, PRIMARY KEY (customer, id));
		CREATE INDEX by_state ON shop.orders (state);
		CREATE TABLE shop.visits (page text PRIMARY KEY, n counter)`, factor)
}

// trade adds 20 orders and deletes 3 of them.
func (n *node) trade(day int) {
	for id := range 20 {
		n.cql(`INSERT INTO shop.orders (customer, id, state, ship, tags) VALUES (%d, %d, 'day %d', {street: 'High', zip: %[2]d}, {'a'}) USING TTL 90000`,
			10*day+id%10, id/10, day)
	}
	n.cql(`DELETE FROM shop.orders WHERE customer = %d; DELETE FROM shop.orders WHERE customer = %d AND id > 0;
		UPDATE shop.visits SET n = n + 1 WHERE page = 'home'`, 10*day, 10*day+1)
}

const selectOrders = "SELECT JSON customer, id, state, ship, tags, writetime(state) AS written FROM %s"

func (n *node) expectShop(orders []string, visits string) {
	n.t.Helper()
	n.expect(orders, selectOrders, "shop.orders")
	n.expect([]string{visits}, "SELECT CAST(n AS text) FROM shop.visits")
}

func TestOneNodeAfterRansomware(t *testing.T) {
	t.Parallel()
	dir, v := filepath.Join(t.TempDir(), "data"), openVault(t, t.TempDir())
	n := start(t, anillo.Config{Dir: dir})
	n.createShop(1)
	var made repo.Backups
	var orders [][]string
	for day, kind := range []repo.Kind{repo.Full, repo.Incremental, repo.Differential, repo.Incremental} {
		n.trade(day)
		made, orders = append(made, v.take(n, kind)), append(orders, n.cql(selectOrders, "shop.orders"))
	}
	if second := made[1]; second.Changed >= second.Size {
		t.Errorf("an incremental holds everything: %+v", second)
	}
	if rows := v.drill(made[3]); !maps.Equal(rows, repo.Rows{"shop.orders": 68, "shop.visits": 1}) {
		t.Errorf("the drill counted %v", rows)
	}
	restore := func(force bool) (string, error) {
		return v.at(made[3]).RestoreFolder(t.Context(), store.Rebuilder{}, dir, force)
	}
	if _, err := restore(true); err == nil || !strings.Contains(err.Error(), "a node is running") {
		t.Fatalf("over a running node: %v", err)
	}
	check(t, n.Close())
	ransom(t, dir)
	if _, err := restore(false); err == nil || !strings.Contains(err.Error(), "--force") {
		t.Fatalf("over old files: %v", err)
	}
	movedTo, err := restore(true)
	check(t, err)
	_, err = os.Stat(filepath.Join(movedTo, "lock.locked"))
	check(t, err)

	n = start(t, anillo.Config{Dir: dir})
	n.expectShop(orders[3], "4")
	await(t, "the index", func() bool { return len(n.cql(`SELECT index_name FROM system."IndexInfo"`)) == 1 })
	if found := n.cql("SELECT state FROM shop.orders WHERE state = 'day 2'"); len(found) != 17 {
		t.Errorf("the index finds %d orders", len(found))
	}
	n.trade(4)
	n.expect([]string{"5"}, "SELECT CAST(n AS text) FROM shop.visits")
	revive(t, v.at(made[1])).expectShop(orders[1], "2")
}

func TestThreeNodesIntoTwo(t *testing.T) {
	t.Parallel()
	v, folders := openVault(t, t.TempDir()), t.TempDir()
	onDisk := func() anillo.Config {
		dir, err := os.MkdirTemp(folders, "")
		check(t, err)
		return anillo.Config{Dir: dir}
	}
	old := start(t, onDisk()).grow(2, onDisk)
	old[2].createShop(2)
	old[2].trade(0)
	v.take(old[0], repo.Full)
	old[1].trade(1)
	b, orders := v.take(old[1], repo.Incremental), old[0].cql(selectOrders, "shop.orders")
	check(t, old[2].Close())
	await(t, "a backup without the node that is down", func() bool {
		partial, err := backup.Take(t.Context(), old[0].api.BackupStep, v.Repository, backup.Options{Kind: repo.Incremental})
		return err == nil && strings.HasPrefix(partial.Warning, "1 of 3 nodes were down")
	})
	check(t, old[1].Close())
	await(t, "a backup to be refused", func() bool {
		_, err := backup.Take(t.Context(), old[0].api.BackupStep, v.Repository, backup.Options{Kind: repo.Incremental})
		return err != nil && strings.Contains(err.Error(), "could lack data of keyspace shop")
	})
	check(t, old[0].Close())
	ransom(t, folders)
	if rows := v.drill(b); rows["shop.orders"] != 34 {
		t.Errorf("the drill counted %v", rows)
	}

	t.Run("by way of a folder", func(t *testing.T) {
		revive(t, v.at(b)).grow(1, inMemory)[1].expectShop(orders, "2")
	})
	t.Run("into a running cluster", func(t *testing.T) {
		n := start(t, inMemory()).grow(1, inMemory)[1]
		check(t, n.restore(v.at(b), "shop.orders", "shop.orders", "shop.visits", "shop.visits"))
		n.expectShop(orders, "2")
		check(t, n.restore(v.at(b), "shop.orders", "shop.before"))
		n.expect(orders, selectOrders, "shop.before")
		check(t, n.restore(v.at(b), "shop.orders", "audit.orders"))
		n.expect(orders, selectOrders, "audit.orders")
		n.expect([]string{"address"}, "SELECT type_name FROM system_schema.types WHERE keyspace_name = 'audit'")
	})
}

func TestAFailedRestoreLeavesNothing(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	n, v := start(t, inMemory()), openVault(t, place)
	n.createShop(1)
	n.trade(0)
	b := v.take(n, repo.Full)
	for want, names := range map[string][]string{
		"table shop.orders already exists": {"shop.orders", "shop.orders"},
		"the system keyspace system":       {"shop.orders", "system.orders"},
		"is no name":                       {"shop.orders", "shop." + strings.Repeat("x", 223)},
		"there was no table shop.absent":   {"shop.absent", "shop.absent"},
		"table shop.twice already exists":  {"shop.visits", "shop.twice", "shop.visits", "shop.twice"},
	} {
		if err := n.restore(v.at(b), names...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", names, err)
		}
	}
	p, parent := v.at(b), t.TempDir()
	check(t, os.Remove(filepath.Join(place, "data", b.ID+"-000000")))
	_, offline := p.RestoreFolder(t.Context(), store.Rebuilder{}, filepath.Join(parent, "data"), false)
	for _, err := range []error{offline, n.restore(p, "shop.orders", "shop.copy")} {
		if _, ok := errors.AsType[*repo.Damage](err); !ok {
			t.Errorf("got %v", err)
		}
	}
	n.expect([]string{"orders", "visits"}, "SELECT table_name FROM system_schema.tables WHERE keyspace_name = 'shop'")
	if left, _ := os.ReadDir(parent); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func archiving(place string) anillo.Config {
	return anillo.Config{Backup: anillo.BackupConfig{Repo: place, Passphrase: passphrase, Archive: 100 * time.Millisecond}}
}

// firstBackup waits for the backup that a node takes for its archive to follow.
func (n *node) firstBackup() *repo.Backup {
	await(n.t, "the first backup", func() bool { return len(n.report().Backups) > 0 })
	return n.report().Backups[0]
}

func (n *node) awaitArchive() {
	now := time.Now()
	await(n.t, "the archive", func() bool { return n.report().ArchivedTo.After(now) })
}

func TestRestoreToJustBeforeADrop(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	v, n := openVault(t, place), start(t, archiving(place))
	b := n.firstBackup()
	n.createShop(1)
	n.trade(0)
	early, first := time.Now(), n.cql(selectOrders, "shop.orders")
	check(t, n.api.Post(t.Context(), "/api/flush", struct{}{}, nil))
	n.trade(1)
	second := n.cql(selectOrders, "shop.orders")
	n.cql("DROP TABLE shop.orders")
	n.awaitArchive()

	revive(t, v.advanced(b, early)).expectShop(first, "1")
	refusal := n.restore(v.advanced(b, restore.Latest), "shop.orders", "shop.orders")
	_, advice, _ := strings.Cut(fmt.Sprint(refusal), "was dropped: restore it with --to ")
	late, err := time.Parse(time.RFC3339, advice)
	check(t, err)
	check(t, n.restore(v.advanced(b, late), "shop.orders", "shop.orders"))
	n.expectShop(second, "2")

	n.cql("TRUNCATE shop.visits")
	n.trade(2)
	last := n.cql(selectOrders, "shop.orders")
	check(t, n.Close()) // which archives the rest
	revive(t, v.advanced(b, restore.Latest)).expectShop(last, "1")

	if err := v.at(b).Advance(t.Context(), v.Repository, time.Now()); err == nil || !strings.Contains(err.Error(), "the archive ends at") {
		t.Errorf("beyond the archive: %v", err)
	}
	logs, err := v.Logs(t.Context(), b.Source, time.Time{})
	check(t, err)
	for _, l := range logs[:len(logs)-1] {
		check(t, os.Remove(filepath.Join(place, "logs", l.Name)))
	}
	if err := v.at(b).Advance(t.Context(), v.Repository, restore.Latest); err == nil || !strings.Contains(err.Error(), "has a gap") {
		t.Errorf("over a gap: %v", err)
	}
}

func TestANodeKeepsItsSchedule(t *testing.T) {
	t.Parallel()
	config := anillo.Config{Backup: anillo.BackupConfig{
		Repo: t.TempDir(), Passphrase: passphrase, Schedule: "full sun 02:00, incremental daily 02:00, drill mon 04:00, prune hourly",
	}}
	n := start(t, config)
	await(t, "the drill", func() bool { return n.report().DrillAgeSeconds != nil })
	if r := n.report(); r.Backups[0].Kind != repo.Full || r.BackupAgeSeconds == nil || r.Failure != "" {
		t.Errorf("got %+v", r)
	}
	config.InMemory, config.Backup.Passphrase = true, "another"
	if _, err := anillo.Open(config); !errors.Is(err, repo.ErrWrongPassphrase) {
		t.Errorf("got %v", err)
	}
}

func TestAFailingBackupStopsNoPrune(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	openVault(t, place)
	leftover := repo.Folder{FS: vfs.OS, Dir: place}
	check(t, leftover.Put(t.Context(), "data/0123456789ab-000000", []byte("of a failed backup"), time.Time{}))
	full := repo.Folder{Dir: place, FS: vfs.Intercept(vfs.OS, func(op vfs.Op, _ string) error {
		if op == vfs.OpWrite {
			return errors.New("no space left")
		}
		return nil
	})}
	opened, err := anillo.OpenContext(hooks.With(t.Context(), hooks.Hooks{Bucket: full}), anillo.Config{
		InMemory: true, Backup: anillo.BackupConfig{Repo: place, Passphrase: passphrase, Schedule: "full hourly, prune hourly"},
	})
	check(t, err)
	t.Cleanup(func() { check(t, opened.Close()) })
	n := &node{t: t, Node: opened, api: admin.NewClient(opened.AdminAddr(), nil)}
	t.Cleanup(n.api.Close)
	await(t, "the failure", func() bool { return strings.Contains(n.report().Failure, "no space left") })
	if left, err := leftover.List(t.Context(), "data"); len(left) > 0 || err != nil {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestABackupDuringARestoreLeadsToTheWholeTable(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	v, n := openVault(t, place), start(t, archiving(place))
	n.firstBackup()
	n.createShop(1)
	n.trade(0)
	p, orders := v.at(v.take(n, repo.Incremental)), n.cql(selectOrders, "shop.orders")
	plan, err := p.Plan(store.Rebuilder{}, qualify("shop.orders"), qualify("shop.again"))
	check(t, err)
	var during *repo.Backup
	check(t, p.RestoreTables(t.Context(), func(ctx context.Context, req backup.Request) ([]byte, error) {
		if req.Op == "publish" {
			during = v.take(n, repo.Incremental)
		}
		return n.api.BackupStep(ctx, req)
	}, inScratch(), plan))
	n.awaitArchive()
	if rows := v.drill(during); len(rows) != 2 {
		t.Errorf("the drill counted %v", rows)
	}
	revive(t, v.advanced(during, restore.Latest)).expect(orders, selectOrders, "shop.again")
}

func TestAKeyspaceOfAnotherDatacenter(t *testing.T) {
	t.Parallel()
	v, inWest := openVault(t, t.TempDir()), func() anillo.Config { return anillo.Config{DC: "west"} }
	old := start(t, inMemory()).grow(1, inWest)[1]
	old.cql(`CREATE KEYSPACE far WITH replication = {'class': 'NetworkTopologyStrategy', 'west': 1};
		CREATE TABLE far.t (k text PRIMARY KEY); INSERT INTO far.t (k) VALUES ('kept')`)
	p := v.at(v.take(old, repo.Full))
	if err := start(t, inMemory()).restore(p, "far.t", "far.t"); err == nil || !strings.Contains(err.Error(), "no replicas in this cluster's datacenters") {
		t.Errorf("got %v", err)
	}
	revive(t, p).grow(1, inWest)[1].expect([]string{"kept"}, "SELECT k FROM far.t")
}
