package backup_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
)

// drillWith takes a backup through a caller that may lie, and returns the outcome of its drill.
func (v vault) drillWith(call backup.Caller, kind repo.Kind) error {
	b, err := backup.Take(v.t.Context(), call, v.Repository, backup.Options{Kind: kind})
	check(v.t, err)
	_, err = rehearse(v.t.Context(), v.at(b).Backup)
	return err
}

func TestADrillNoticesAWrongOrMissingFile(t *testing.T) {
	t.Parallel()
	n, v := start(t, inMemory()), openVault(t, t.TempDir())
	n.cql(`CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE ks.t (k text PRIMARY KEY, v text) WITH compression = {'enabled': false}`)
	for _, value := range []string{"first", "again"} { // two files of one size
		n.cql("INSERT INTO ks.t (k, v) VALUES ('k', '%s')", value)
		check(t, v.drillWith(n.api.BackupStep, repo.Incremental))
	}
	expect := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, not %q", err, want)
		}
	}
	expect(v.drillWith(func(ctx context.Context, req backup.Request) ([]byte, error) {
		if req.Op != "cut" {
			return n.api.BackupStep(ctx, req)
		}
		c, err := backup.Ask[*backup.Cut](ctx, n.api.BackupStep, req)
		check(t, err)
		for _, table := range c.Snapshots[0].Tables {
			table.Files = table.Files[:1]
		}
		return json.Marshal(c)
	}, repo.Full), "bytes of files, and had")

	const wrong = "of ks.t on node 1 has 1 entries in 1 partitions, with the digest"
	expect(v.drillWith(func(ctx context.Context, req backup.Request) ([]byte, error) {
		if req.Op == "read" {
			req.File = 0
		}
		return n.api.BackupStep(ctx, req)
	}, repo.Full), wrong)
	// The next backup takes that file on trust, and its drill does not.
	expect(v.drillWith(n.api.BackupStep, repo.Incremental), wrong)
}

func TestBelowLevel5ABackupHasEveryCopyAndCountsItsRows(t *testing.T) {
	t.Parallel()
	held := func() anillo.Config { return anillo.Config{HoldLevel: int(metadata.Level4)} }
	n, v := start(t, held()).grow(1, held)[0], openVault(t, t.TempDir())
	n.createShop(2)
	n.trade(0)
	b := v.take(n, repo.Full)
	var contents json.RawMessage
	check(t, v.at(b).Backup.Contents(&contents))
	for _, field := range []string{"one_copy", "origin", "bytes", "patch", "keys", "omitted", "tally"} {
		if strings.Contains(string(contents), `"`+field+`"`) {
			t.Errorf("the backup has the field %s", field)
		}
	}
	if rows := v.drill(b); rows["shop.orders"] != 17 {
		t.Errorf("the drill counted %v", rows)
	}
	err := v.drillWith(func(ctx context.Context, req backup.Request) ([]byte, error) {
		if req.Op == "count" && req.Node == 2 {
			return []byte("1"), nil
		}
		return n.api.BackupStep(ctx, req)
	}, repo.Full)
	if err == nil || err.Error() != "shop.orders on node 2 has 17 rows, and had 1 when it was backed up" {
		t.Errorf("got %v", err)
	}
}
