package backup_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

const accounts = 16

func (n *node) createBank() {
	check(n.t, n.dynamo("CreateTable", `{"TableName": "bank", "BillingMode": "PAY_PER_REQUEST",
		"AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "N"}, {"AttributeName": "balance", "AttributeType": "N"}],
		"KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
		"StreamSpecification": {"StreamEnabled": true, "StreamViewType": "KEYS_ONLY"},
		"GlobalSecondaryIndexes": [{"IndexName": "by_balance", "Projection": {"ProjectionType": "ALL"},
			"KeySchema": [{"AttributeName": "balance", "KeyType": "HASH"}]}]}`, nil))
}

func (n *node) openBank() {
	n.createBank()
	for id := range accounts {
		check(n.t, n.dynamo("PutItem", fmt.Sprintf(`{"TableName": "bank", "Item": {"id": {"N": "%d"}, "balance": {"N": "0"}}}`, id), nil))
	}
}

func (n *node) transfer(from, to, amount int) error {
	const update = `{"Update": {"TableName": "bank", "Key": {"id": {"N": "%d"}},
		"UpdateExpression": "ADD balance :n", "ExpressionAttributeValues": {":n": {"N": "%d"}}}}`
	return n.dynamo("TransactWriteItems", fmt.Sprintf(`{"TransactItems": [`+update+`,`+update+`]}`, from, -amount, to, amount), nil)
}

func (n *node) balances(request string, args ...any) map[string]int {
	n.t.Helper()
	var scanned struct {
		Items []struct{ ID, Balance struct{ N string } }
	}
	check(n.t, n.dynamo("Scan", fmt.Sprintf(request, args...), &scanned))
	if len(scanned.Items) != accounts {
		n.t.Fatalf("%s: got %v", request, scanned.Items)
	}
	balances := map[string]int{}
	for _, item := range scanned.Items {
		balances[item.ID.N], _ = strconv.Atoi(item.Balance.N)
	}
	return balances
}

// auditBank checks that no transfer shows in half, and that the index agrees with the table.
func (n *node) auditBank(table string) map[string]int {
	n.t.Helper()
	balances, sum := n.balances(`{"TableName": %q}`, table), 0
	for _, balance := range balances {
		sum += balance
	}
	if indexed := n.balances(`{"TableName": %q, "IndexName": "by_balance"}`, table); sum != 0 || !maps.Equal(balances, indexed) {
		n.t.Fatalf("%s sums to %d: %v; its index has %v", table, sum, balances, indexed)
	}
	return balances
}

// awaitIndex waits for the replica that a restore's quorum did not.
func (n *node) awaitIndex(table string) {
	await(n.t, "every replica of "+table, func() bool {
		return n.count(`{"TableName": %q}`, table) == accounts && n.count(`{"TableName": %q, "IndexName": "by_balance"}`, table) == accounts
	})
}

// transferring has tellers move money through all nodes until stop is called. Each call of more waits for some transfers.
func transferring(t *testing.T, nodes []*node) (more, stop func()) {
	var tellers sync.WaitGroup
	var done atomic.Int64
	var stopped atomic.Bool
	for i := range 4 {
		tellers.Go(func() {
			for rng := rand.New(rand.NewPCG(1, uint64(i))); !stopped.Load(); {
				pair := rng.Perm(accounts)
				if nodes[i%len(nodes)].transfer(pair[0], pair[1], 1+rng.IntN(1000)) == nil { // or it met another
					done.Add(1)
				}
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		tellers.Wait()
	}
	t.Cleanup(stop)
	return func() {
		goal := done.Load() + 5
		await(t, "transfers", func() bool { return done.Load() >= goal })
	}, stop
}

func TestNoRestoreShowsHalfATransaction(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint("nodes=", size), func(t *testing.T) {
			place := t.TempDir()
			v, nodes := openVault(t, place), start(t, archiving(place)).grow(size-1, inMemory)
			nodes[size-1].openBank()
			nodes[0].firstBackup()
			nodes[0].enableRecovery("bank")
			more, stop := transferring(t, nodes)
			nodes[0].awaitArchive()
			_, shown := nodes[0].restorable("bank")
			var made repo.Backups
			var times []time.Time
			for i := range 3 {
				more()
				made = append(made, v.take(nodes[i%size], repo.Incremental))
				more()
				times = append(times, time.Now())
			}
			stop()
			nodes[0].awaitArchive()

			target := start(t, inMemory())
			for i, b := range made {
				for j, p := range []*restore.Point{v.at(b), v.advanced(made[0], times[i])} {
					name := fmt.Sprintf("bank%d-%d", i, j)
					check(t, target.restore(p, "dynamodb.bank", "dynamodb."+name))
					target.auditBank(name)
				}
			}
			for i, when := range []string{fmt.Sprintf(`"RestoreDateTime": %.3f`, shown), restoreDateTime(times[1]), `"UseLatestRestorableTime": true`} {
				name := fmt.Sprint("recovered", i)
				nodes[0].recover("bank", name, when)
				nodes[0].awaitIndex(name)
				nodes[0].auditBank(name)
			}
			var first struct {
				Table struct {
					RestoreSummary struct{ RestoreDateTime float64 }
				}
			}
			check(t, nodes[0].dynamo("DescribeTable", `{"TableName": "recovered0"}`, &first))
			if got := first.Table.RestoreSummary.RestoreDateTime; got != shown {
				t.Errorf("a restore to %.3f, once the latest time, gave %.3f", shown, got)
			}
			restored := revive(t, v.advanced(made[0], restore.Latest))
			if got, want := restored.auditBank("bank"), nodes[0].balances(`{"TableName": "bank", "ConsistentRead": true}`); !maps.Equal(got, want) {
				t.Errorf("restored %v of %v", got, want)
			}
			check(t, restored.transfer(0, 1, 5))
			restored.auditBank("bank")
		})
	}
}

// With three nodes each has every item, so the test above would pass without the gate.
func TestNoTransactionCommitsWhileTheGateIsShut(t *testing.T) {
	t.Parallel()
	n := start(t, inMemory())
	n.openBank()
	step := func(op string) string {
		answer, err := n.api.BackupStep(t.Context(), backup.Request{Op: op, Session: "marking"})
		check(t, err)
		return string(answer)
	}
	step("shut")
	ended := make(chan error, 1)
	go func() { ended <- n.transfer(0, 1, 7) }()
	await(t, "the transaction to hold an item", func() bool {
		return len(ended) > 0 || n.dynamo("TransactGetItems", `{"TransactItems": [{"Get": {"TableName": "bank", "Key": {"id": {"N": "1"}}}}]}`, nil) != nil
	})
	balance := n.balances(`{"TableName": "bank", "ConsistentRead": true}`)["1"]
	if stayedShut := step("reopen") == "true"; stayedShut && balance != 0 {
		t.Error("a transaction committed")
	}
	if err := <-ended; err == nil && n.auditBank("bank")["1"] != 7 {
		t.Error("the transaction is lost")
	}
}

func TestABackupOfOneTableRestoresNoOther(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	v, n := openVault(t, place), start(t, anillo.Config{Backup: anillo.BackupConfig{Repo: place, Passphrase: passphrase}})
	n.createShop(1)
	n.openBank()
	n.backUp("bank", "first")
	all, err := v.List(t.Context())
	check(t, err)
	p := v.at(all[0])
	_, offline := p.RestoreFolder(t.Context(), store.Rebuilder{}, t.TempDir(), false)
	for _, err := range []error{offline, n.restore(p, "shop.orders", "shop.empty")} {
		if err == nil || !strings.Contains(err.Error(), "is of one DynamoDB table") {
			t.Errorf("got %v", err)
		}
	}
	if rows := v.drill(all[0]); !maps.Equal(rows, repo.Rows{"dynamodb.bank": accounts}) {
		t.Errorf("the drill counted %v", rows)
	}
}
