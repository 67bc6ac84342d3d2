package backup_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

// frozenPaths names the fixtures of a feature level. Both hold the same database. The folder is
// as a crash left it, and zipped because its logs are mostly reserved space.
func frozenPaths(level metadata.Level) (folder, repository string) {
	dir := fmt.Sprint("testdata/v", level)
	return dir + "/folder.zip", dir + "/repository"
}

var freeze = flag.Bool("freeze", false, "write the frozen data folder and repository of the highest feature level, before it is released")

const sample = `{"id": "00000000-0000-4000-8000-000000000001", "at": "2020-02-29 12:00:00.001Z", "owner": "ñ", ` +
	`"a": "a", "b": -9007199254740993, "c": "0x00ff", "d": true, "e": "1969-12-31", "f": 1.50, "g": 0.1, "h": "1mo2d3h", "i": 2.5, ` +
	`"j": "10.0.0.1", "k": [3, 1], "l": {"x": 1}, "m": -2, "n": "01:02:03.000000004", "o": "d2177dd0-eaa2-11de-a572-001b779c76e3", ` +
	`"p": -1, "q": [1, "t"], "r": 123456789012345678901234567890, "s": {"street": "Low", "zip": 7}}`

const (
	frozenName = "Frozen"
	year       = 365 * 24 * time.Hour
)

func writeFrozen(t *testing.T) {
	frozenFolder, frozenRepository := frozenPaths(metadata.MaxLevel)
	check(t, errors.Join(os.RemoveAll(frozenRepository), os.MkdirAll(frozenRepository, 0o700)))
	dir := t.TempDir()
	n := start(t, anillo.Config{Dir: dir, ClusterName: frozenName, Auth: true, Superuser: "admin", SuperuserPassword: "root"})
	n.createShop(1)
	n.cql("CREATE ROLE clerk WITH PASSWORD = 'sesame' AND LOGIN = true; GRANT SELECT ON shop.visits TO clerk")
	n.cql(`CREATE TABLE shop.samples (id uuid, at timestamp, owner text STATIC, a ascii, b bigint, c blob, d boolean, e date, f decimal,
			g double, h duration, i float, j inet, k list<int>, l map<text, int>, m smallint, n time, o timeuuid, p tinyint,
			q tuple<int, text>, r varint, s address, PRIMARY KEY (id, at)) WITH CLUSTERING ORDER BY (at DESC)
			AND compaction = {'class': 'LeveledCompactionStrategy'} AND compression = {'class': 'ZstdCompressor'};
		INSERT INTO shop.samples JSON '%s' IF NOT EXISTS;
		INSERT INTO shop.orders (customer, id, state) VALUES (99, 0, 'expired') USING TTL 1`, sample)
	check(t, n.Close())
	writeFrozenImport(t, dir)
	writeFrozenNamespace(t, dir)

	config := archiving(frozenRepository)
	config.Dir, config.Backup.Archive = dir, time.Hour
	n = start(t, config)
	n.firstBackup()
	// What is written from here on, stream records included, expires in 90 years and not tomorrow.
	anillotest.Advance(t, n.Node, 90*year)
	n.openBank()
	n.openLedger()
	n.enableRecovery("ledger")
	check(t, n.dynamo("CreateTable", `{"TableName": "passes", "BillingMode": "PAY_PER_REQUEST", "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
		"AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "N"}]}`, nil))
	check(t, n.dynamo("UpdateTimeToLive", `{"TableName": "passes", "TimeToLiveSpecification": {"Enabled": true, "AttributeName": "until"}}`, nil))
	for id, years := range []time.Duration{91, 200} {
		item := fmt.Sprintf(`{"id": {"N": "%d"}, "until": {"N": "%d"}}`, id, time.Now().Add(years*year).Unix())
		check(t, n.dynamo("PutItem", `{"TableName": "passes", "Item": `+item+`}`, nil))
	}
	n.restoreBackup(n.backUp("ledger", "kept").BackupArn, "copy", "")
	n.trade(0)
	openVault(t, frozenRepository).take(n, repo.Incremental)

	// The rest is only in the commit log, and only in the archive.
	n.trade(1)
	check(t, n.transfer(0, 1, 7))
	await(t, "the stream and the index", func() bool {
		return n.streamed() == accounts+2 && maps.Equal(n.balances(`{"TableName": "bank"}`), n.balances(`{"TableName": "bank", "IndexName": "by_balance"}`))
	})
	n.cql("DELETE FROM shop.orders WHERE customer = 2 AND id = 0")
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	check(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), os.WriteFile(frozenFolder, zipped.Bytes(), 0o600), n.Close()))
}

// streamed counts the records in the bank's stream.
func (n *node) streamed() (records int) {
	var table struct {
		Table struct{ LatestStreamArn string }
	}
	var stream struct {
		StreamDescription struct{ Shards []struct{ ShardID string } }
	}
	check(n.t, n.dynamo("DescribeTable", `{"TableName": "bank"}`, &table))
	arn := table.Table.LatestStreamArn
	check(n.t, n.streams("DescribeStream", fmt.Sprintf(`{"StreamArn": %q}`, arn), &stream))
	for _, shard := range stream.StreamDescription.Shards {
		var got struct {
			ShardIterator string
			Records       []any
		}
		check(n.t, n.streams("GetShardIterator", fmt.Sprintf(`{"StreamArn": %q, "ShardId": %q, "ShardIteratorType": "TRIM_HORIZON"}`, arn, shard.ShardID), &got))
		check(n.t, n.streams("GetRecords", fmt.Sprintf(`{"ShardIterator": %q}`, got.ShardIterator), &got))
		records += len(got.Records)
	}
	return records
}

// expectFrozen checks all that writeFrozen has put in a folder, and that it takes writes.
func expectFrozen(t *testing.T, level metadata.Level, dir string, records int) {
	if level >= metadata.Level7 {
		expectFrozenNamespace(t, dir, min(records, 1))
	}
	n := start(t, anillo.Config{Dir: dir})
	if level >= metadata.Level3 {
		n.expectLedger("ledger")
		n.expectLedger("copy")
		n.shows("DescribeContinuousBackups", `{"TableName": "ledger"}`, `"RecoveryPeriodInDays":9`)
	}
	if level >= metadata.Level6 {
		n.expectFrozenImport()
	}
	var orders []string
	for customer := range 20 {
		for id := range 2 {
			if deleted := customer%10 == 0 || customer%10 == 1 && id == 1 || customer == 2 && id == 0; !deleted {
				orders = append(orders, fmt.Sprintf(`{"customer": %d, "id": %d, "ship": {"street": "High", "zip": %[2]d}, "state": "day %d", "tags": ["a"]}`, customer, id, customer/10))
			}
		}
	}
	n.expect(orders, "SELECT JSON * FROM shop.orders")
	n.expect([]string{sample}, "SELECT JSON * FROM shop.samples")
	await(t, "the index", func() bool { return len(n.cql(`SELECT index_name FROM system."IndexInfo"`)) == 1 })
	for day, want := range []string{"16", "17"} {
		n.expect([]string{want}, "SELECT CAST(count(*) AS text) FROM shop.orders WHERE state = 'day %d'", day)
	}
	n.expect([]string{"3"}, "UPDATE shop.visits SET n = n + 1 WHERE page = 'home'; SELECT CAST(n AS text) FROM shop.visits")
	if balance, streamed := n.auditBank("bank")["1"], n.streamed(); balance != 7 || streamed != records {
		t.Errorf("the balance is %d, and the stream has %d records", balance, streamed)
	}
	check(t, n.transfer(0, 1, 7))
	await(t, "the stream to go on", func() bool { return n.streamed() == records+2 })
	check(t, n.Close())

	secured := anillotest.New(t, anillotest.Configure(func(c *anillo.Config) { c.InMemory, c.Dir, c.Auth = false, dir, true }))
	clerk, err := client.Dial(t.Context(), secured.CQLAddr(), client.Options{User: "clerk", Password: "sesame"})
	check(t, err)
	defer clerk.Close()
	params := &protocol.Params{Consistency: 1}
	_, err = clerk.Query(t.Context(), "SELECT * FROM shop.visits", params)
	check(t, err)
	if _, err := clerk.Query(t.Context(), "SELECT * FROM shop.orders", params); !cqlerr.Is(err, cqlerr.CodeUnauthorized) {
		t.Errorf("the clerk reads orders: %v", err)
	}
}

// expectFrozenAPI checks what of feature level 3 a restored folder does not have, with a copy of the repository.
func expectFrozenAPI(t *testing.T, dir, repository string) {
	place := t.TempDir()
	check(t, os.CopyFS(place, os.DirFS(repository)))
	n := start(t, anillo.Config{Dir: dir, Backup: anillo.BackupConfig{Repo: place, Passphrase: passphrase}})
	n.expect([]string{frozenName}, "SELECT cluster_name FROM system.local")
	var described struct {
		Table struct {
			RestoreSummary struct{ SourceBackupArn string }
		}
	}
	check(t, n.dynamo("DescribeTable", `{"TableName": "copy"}`, &described))
	arn := described.Table.RestoreSummary.SourceBackupArn
	n.shows("DescribeBackup", fmt.Sprintf(`{"BackupArn": %q}`, arn), `"BackupName":"kept"`, `"ItemCount":3`)
	n.restoreBackup(arn, "thawed", "")
	n.expectLedger("thawed")
	check(t, n.Close())
}

// expectFrozenExpiry checks that an item which was indexed at feature level 4 expires when its time comes.
func expectFrozenExpiry(t *testing.T, folder fs.FS) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, folder))
	n := start(t, anillo.Config{Dir: dir})
	n.shows("Scan", `{"TableName": "passes"}`, `"Count":2`)
	var first struct {
		Item struct {
			Until struct {
				N int64 `json:",string"`
			}
		}
	}
	check(t, n.dynamo("GetItem", `{"TableName": "passes", "Key": {"id": {"N": "0"}}}`, &first))
	anillotest.Advance(t, n.Node, time.Until(time.Unix(first.Item.Until.N, 0))+time.Minute)
	await(t, "one item to expire", func() bool { return n.count(`{"TableName": "passes"}`) == 1 })
}

func TestFrozen(t *testing.T) {
	t.Parallel()
	if *freeze {
		writeFrozen(t)
	}
	for level := metadata.Level1; level <= metadata.MaxLevel; level++ {
		t.Run(fmt.Sprint("level=", level), func(t *testing.T) { openFrozen(t, level) })
	}
}

func openFrozen(t *testing.T, level metadata.Level) {
	frozenFolder, frozenRepository := frozenPaths(level)
	t.Run("folder", func(t *testing.T) {
		zipped, err := zip.OpenReader(frozenFolder)
		check(t, err)
		defer zipped.Close()
		dir := t.TempDir()
		check(t, os.CopyFS(dir, zipped))
		if level >= metadata.Level3 {
			expectFrozenAPI(t, dir, frozenRepository)
		}
		if level >= metadata.Level4 {
			expectFrozenExpiry(t, zipped)
		}
		expectFrozen(t, level, dir, accounts+2)
	})
	t.Run("repository", func(t *testing.T) {
		v := openVault(t, frozenRepository)
		_, err := v.Verify(t.Context(), v.audits()...)
		check(t, err)
		all, err := v.List(t.Context())
		all = all.Where(func(b *repo.Backup) bool { return b.Label == nil })
		if err != nil || len(all) != 2 || all[1].Parent() != all[0].ID {
			t.Fatalf("%v, %v", all, err)
		}
		if rows := v.drill(all[1]); rows["shop.samples"] != 1 || rows["dynamodb.bank"] != accounts {
			t.Errorf("the drill counted %v", rows)
		}
		expectFrozen(t, level, restoreFolder(t, v.advanced(all[1], restore.Latest)), 0)
	})
}
