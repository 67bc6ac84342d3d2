package backup_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup/repo"
)

func (n *node) refuses(want, operation, body string, args ...any) {
	n.t.Helper()
	if err := n.dynamo(operation, fmt.Sprintf(body, args...), nil); err == nil || !strings.Contains(err.Error(), want) {
		n.t.Errorf("%s %s: got %v, want %s", operation, fmt.Sprintf(body, args...), err, want)
	}
}

// shows expects the reply to a request to contain each of some stretches of JSON.
func (n *node) shows(operation, body string, want ...string) {
	n.t.Helper()
	var reply json.RawMessage
	check(n.t, n.dynamo(operation, body, &reply))
	for _, part := range want {
		if !strings.Contains(string(reply), part) {
			n.t.Errorf("%s %s lacks %s: %s", operation, body, part, reply)
		}
	}
}

func (n *node) count(scan string, args ...any) int {
	n.t.Helper()
	var scanned struct{ Count int }
	check(n.t, n.dynamo("Scan", fmt.Sprintf(scan, args...), &scanned))
	return scanned.Count
}

type backupDetails struct{ BackupArn, BackupName, BackupStatus string }

func (n *node) backUp(table, name string) backupDetails {
	n.t.Helper()
	var created struct{ BackupDetails backupDetails }
	check(n.t, n.dynamo("CreateBackup", fmt.Sprintf(`{"TableName": %q, "BackupName": %q}`, table, name), &created))
	var described struct {
		BackupDescription struct{ BackupDetails backupDetails }
	}
	await(n.t, "the backup", func() bool {
		check(n.t, n.dynamo("DescribeBackup", fmt.Sprintf(`{"BackupArn": %q}`, created.BackupDetails.BackupArn), &described))
		return described.BackupDescription.BackupDetails.BackupStatus == "AVAILABLE"
	})
	return described.BackupDescription.BackupDetails
}

func (n *node) awaitTable(name string) {
	n.t.Helper()
	await(n.t, "table "+name, func() bool {
		var described struct{ Table struct{ TableStatus string } }
		check(n.t, n.dynamo("DescribeTable", fmt.Sprintf(`{"TableName": %q}`, name), &described))
		return described.Table.TableStatus == "ACTIVE"
	})
}

const restoreFromBackup = `{"BackupArn": %q, "TargetTableName": %q%s}`

func (n *node) restoreBackup(arn, name, overrides string) {
	n.t.Helper()
	check(n.t, n.dynamo("RestoreTableFromBackup", fmt.Sprintf(restoreFromBackup, arn, name, overrides), nil))
	n.awaitTable(name)
}

func (n *node) enableRecovery(table string) {
	n.t.Helper()
	const request = `{"TableName": %q, "PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": true, "RecoveryPeriodInDays": 9}}`
	await(n.t, "a round of archiving", func() bool {
		err := n.dynamo("UpdateContinuousBackups", fmt.Sprintf(request, table), nil)
		if !strings.Contains(fmt.Sprint(err), "ContinuousBackupsUnavailableException") {
			check(n.t, err)
		}
		return err == nil
	})
}

// restorable returns the times that the API shows, which are zero if there are none.
func (n *node) restorable(table string) (earliest, latest float64) {
	n.t.Helper()
	var out struct {
		ContinuousBackupsDescription struct {
			PointInTimeRecoveryDescription struct{ EarliestRestorableDateTime, LatestRestorableDateTime float64 }
		}
	}
	check(n.t, n.dynamo("DescribeContinuousBackups", fmt.Sprintf(`{"TableName": %q}`, table), &out))
	d := out.ContinuousBackupsDescription.PointInTimeRecoveryDescription
	return d.EarliestRestorableDateTime, d.LatestRestorableDateTime
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func restoreDateTime(t time.Time) string { return fmt.Sprintf(`"RestoreDateTime": %.3f`, seconds(t)) }

const restoreToTime = `{"SourceTableName": %q, "TargetTableName": %q, %s}`

func (n *node) recover(source, target, when string) {
	n.t.Helper()
	check(n.t, n.dynamo("RestoreTableToPointInTime", fmt.Sprintf(restoreToTime, source, target, when), nil))
	n.awaitTable(target)
}

func TestDynamoDBOperations(t *testing.T) {
	t.Parallel()
	for _, held := range []int{0, 2} {
		t.Run(fmt.Sprint("held=", held), func(t *testing.T) { useOperations(t, start(t, anillo.Config{HoldLevel: held}), held == 0) })
	}
}

func useOperations(t *testing.T, n *node, hasJobs bool) {
	n.openBank()
	check(t, n.transfer(0, 1, 7))
	first := n.backUp("bank", "first")
	check(t, n.transfer(0, 1, 7))
	n.backUp("bank", "second")
	check(t, n.dynamo("DeleteTable", `{"TableName": "bank"}`, nil))
	n.refuses("TableNotFoundException", "CreateBackup", `{"TableName": "bank", "BackupName": "third"}`)

	var listed struct {
		BackupSummaries        []backupDetails
		LastEvaluatedBackupArn string
	}
	check(t, n.dynamo("ListBackups", `{"TableName": "bank", "Limit": 1}`, &listed))
	if len(listed.BackupSummaries) != 1 || listed.BackupSummaries[0] != first || listed.LastEvaluatedBackupArn != first.BackupArn {
		t.Errorf("listed %+v", listed)
	}
	named := fmt.Sprintf(`{"BackupArn": %q}`, first.BackupArn)
	n.shows("DescribeBackup", named, `"IndexName":"by_balance"`, `"BillingMode":"PAY_PER_REQUEST"`)
	if hasJobs {
		n.shows("DescribeBackup", named, `"ItemCount":16`, `"StreamDescription":{"StreamEnabled":true,"StreamViewType":"KEYS_ONLY"}`)
	}

	n.restoreBackup(first.BackupArn, "bank", "")
	if balances := n.auditBank("bank"); balances["1"] != 7 {
		t.Errorf("restored %v", balances)
	}
	const index = `, "GlobalSecondaryIndexOverride": [{"IndexName": "by_balance", "KeySchema": [{"AttributeName": "balance", "KeyType": "HASH"}], `
	const provisioned = `, "BillingModeOverride": "PROVISIONED", "ProvisionedThroughputOverride": {"ReadCapacityUnits": 3, "WriteCapacityUnits": 4}`
	n.refuses("TableAlreadyExistsException", "RestoreTableFromBackup", restoreFromBackup, first.BackupArn, "bank", "")
	for want, overrides := range map[string]string{
		"does not match a secondary index":        index + `"Projection": {"ProjectionType": "KEYS_ONLY"}}]`,
		"must be specified for index: by_balance": provisioned,
		"VectorIndexOverride is not supported":    `, "VectorIndexOverride": [{}]`,
	} {
		n.refuses(want, "RestoreTableFromBackup", restoreFromBackup, first.BackupArn, "other", overrides)
	}
	n.restoreBackup(first.BackupArn, "bare", provisioned+`, "GlobalSecondaryIndexOverride": []`)
	n.shows("DescribeTable", `{"TableName": "bare"}`, `"ReadCapacityUnits":3`)
	n.refuses("ValidationException", "Scan", `{"TableName": "bare", "IndexName": "by_balance"}`)

	check(t, n.dynamo("DeleteBackup", named, nil))
	n.refuses("BackupNotFoundException", "DescribeBackup", "%s", named)
	n.refuses("Invalid Backup ARN", "DeleteBackup", `{"BackupArn": %q}`, strings.Repeat("x", 40))
}

func TestEveryTimeThatIsShownCanBeRestored(t *testing.T) {
	t.Parallel()
	const refused, latest = "RestoreTableToPointInTime", `"UseLatestRestorableTime": true`
	place := t.TempDir()
	v, n := openVault(t, place), start(t, archiving(place))
	n.firstBackup()
	n.openBank()
	n.refuses("PointInTimeRecoveryUnavailableException", refused, restoreToTime, "bank", "copy", latest)
	n.refuses("TableNotFoundException", refused, restoreToTime, "absent", "copy", latest)
	n.refuses("ValidationException", refused, restoreToTime, "bank", "copy", `"UseLatestRestorableTime": false`)
	check(t, n.transfer(0, 1, 1))
	n.enableRecovery("bank")
	check(t, n.transfer(0, 1, 2))
	n.awaitArchive()
	between := time.Now()
	await(t, "a later millisecond", func() bool { return time.Since(between) > time.Millisecond })
	check(t, n.transfer(0, 1, 4))
	n.awaitArchive()

	earliest, _ := n.restorable("bank")
	for balance, when := range map[int]string{1: fmt.Sprintf(`"RestoreDateTime": %.3f`, earliest), 3: restoreDateTime(between), 7: latest} {
		name := fmt.Sprint("had", balance)
		n.recover("bank", name, when)
		if got := n.auditBank(name)["1"]; got != balance {
			t.Errorf("%s gave a balance of %d, want %d", when, got, balance)
		}
	}
	n.shows("DescribeContinuousBackups", `{"TableName": "had7"}`, `"PointInTimeRecoveryStatus":"DISABLED"`)
	for _, off := range []time.Duration{-time.Hour, time.Hour} {
		n.refuses("InvalidRestoreTimeException", refused, restoreToTime, "bank", "copy", restoreDateTime(between.Add(off)))
	}

	// A table that the command line restores has no past, although it keeps the setting.
	b := v.take(n, repo.Incremental)
	check(t, n.restore(v.at(b), "dynamodb.bank", "dynamodb.again"))
	n.awaitArchive()
	if from, _ := n.restorable("again"); from < seconds(b.Time) {
		t.Errorf("a table made after %v can be restored from %v", seconds(b.Time), from)
	}

	// Once a piece is missing, only a backup after it leads on.
	n.awaitArchive()
	n.awaitArchive()
	pieces, err := filepath.Glob(filepath.Join(place, "logs", "*[^p]")) // not those that are half written
	check(t, err)
	check(t, os.Remove(pieces[len(pieces)-2]))
	if from, to := n.restorable("bank"); from != 0 && from <= seconds(b.Time) {
		t.Errorf("%v to %v is shown, across a gap", from, to)
	}
	b = v.take(n, repo.Incremental)
	n.awaitArchive()
	if from, _ := n.restorable("bank"); from <= earliest || from > seconds(b.Time) {
		t.Errorf("the earliest time is %v, after a backup of %v", from, seconds(b.Time))
	}
}

// openLedger creates a table with settings and an index of feature level 3.
func (n *node) openLedger() {
	check(n.t, n.dynamo("CreateTable", `{"TableName": "ledger", "BillingMode": "PAY_PER_REQUEST", "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
		"AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "N"}, {"AttributeName": "a", "AttributeType": "S"},
			{"AttributeName": "b", "AttributeType": "N"}, {"AttributeName": "c", "AttributeType": "B"}],
		"SSESpecification": {"Enabled": true, "SSEType": "KMS", "KMSMasterKeyId": "alias/books"},
		"OnDemandThroughput": {"MaxReadRequestUnits": 300}, "WarmThroughput": {"ReadUnitsPerSecond": 13000},
		"GlobalSecondaryIndexes": [{`+ledgerIndex+`, "OnDemandThroughput": {"MaxWriteRequestUnits": 200}}]}`, nil))
	for id := range 3 {
		item := fmt.Sprintf(`{"id": {"N": "%d"}, "a": {"S": "x"}, "b": {"N": "%d"}, "c": {"B": "AA=="}}`, id, id%2)
		check(n.t, n.dynamo("PutItem", `{"TableName": "ledger", "Item": `+item+`}`, nil))
	}
}

const ledgerIndex = `"IndexName": "by_parts", "Projection": {"ProjectionType": "ALL"}, "KeySchema": [{"AttributeName": "a", "KeyType": "HASH"},
	{"AttributeName": "b", "KeyType": "HASH"}, {"AttributeName": "c", "KeyType": "RANGE"}, {"AttributeName": "id", "KeyType": "RANGE"}]`

func (n *node) expectLedger(name string) {
	n.t.Helper()
	n.shows("DescribeTable", fmt.Sprintf(`{"TableName": %q}`, name),
		`alias/books"`, `"MaxReadRequestUnits":300`, `"ReadUnitsPerSecond":13000`, `"MaxWriteRequestUnits":200`)
	var found struct{ Count int }
	await(n.t, "the index of "+name, func() bool {
		check(n.t, n.dynamo("Query", fmt.Sprintf(`{"TableName": %q, "IndexName": "by_parts", "KeyConditionExpression": "a = :a AND b = :b AND c = :c",
			"ExpressionAttributeValues": {":a": {"S": "x"}, ":b": {"N": "0"}, ":c": {"B": "AA=="}}}`, name), &found))
		return found.Count == 2
	})
}

func TestSettingsSurviveARestoreOrAreOverridden(t *testing.T) {
	t.Parallel()
	config := anillo.Config{Backup: anillo.BackupConfig{Repo: t.TempDir(), Passphrase: passphrase}}
	v, n := openVault(t, config.Backup.Repo), start(t, config)
	n.openLedger()
	arn := n.backUp("ledger", "first").BackupArn
	n.shows("DescribeBackup", fmt.Sprintf(`{"BackupArn": %q}`, arn), `alias/books"`, `"MaxReadRequestUnits":300`, `"MaxWriteRequestUnits":200`)
	n.restoreBackup(arn, "same", "")
	n.expectLedger("same")
	n.shows("DescribeTable", `{"TableName": "same"}`, `"SourceBackupArn":"`+arn, `"RestoreInProgress":false`)
	n.restoreBackup(arn, "other", `, "SSESpecificationOverride": {"Enabled": true}, "OnDemandThroughputOverride": {"MaxReadRequestUnits": 7},
		"GlobalSecondaryIndexOverride": [{`+ledgerIndex+`, "OnDemandThroughput": {"MaxWriteRequestUnits": 8}, "WarmThroughput": {"WriteUnitsPerSecond": 9000}}]`)
	n.shows("DescribeTable", `{"TableName": "other"}`, `alias/aws/dynamodb"`, `"MaxReadRequestUnits":7`, `"MaxWriteRequestUnits":8`, `"WriteUnitsPerSecond":9000`)

	n.openBank()
	var bank struct {
		Table struct{ LatestStreamArn string }
	}
	check(t, n.dynamo("DescribeTable", `{"TableName": "bank"}`, &bank))
	check(t, n.dynamo("PutResourcePolicy", fmt.Sprintf(`{"ResourceArn": %q, "Policy": "{}"}`, bank.Table.LatestStreamArn), nil))

	p := v.at(v.take(n, repo.Full))
	check(t, n.restore(p, "dynamodb.same", "dynamodb.again"))
	n.expectLedger("again")

	const refusal = "an index with several attributes in a key"
	config.HoldLevel = 2
	old := start(t, config)
	old.refuses(refusal, "RestoreTableFromBackup", restoreFromBackup, arn, "ledger", "")
	for table, feature := range map[string]string{"dynamodb.ledger": refusal, "dynamodb.bank": "a resource policy"} {
		if err := old.restore(p, table, table); !strings.Contains(fmt.Sprint(err), feature+": that needs feature level 3") {
			t.Errorf("a restore of %s at level 2: %v", table, err)
		}
	}
}
