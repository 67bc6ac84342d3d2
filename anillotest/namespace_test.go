package anillotest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
)

func TestANamespaceBeginsAsTheDefaultOne(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		nodes := anillotest.NewCluster(t, size, anillotest.Namespaces())
		template := worker{t, nodes[0], ""}
		template.want("CreateTable", createTasks, "TableArn")
		template.want("UpdateTimeToLive", expireTasks, "until")
		template.want("PutItem", task("seed"), "{}")
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			for i := range 4 {
				t.Run(fmt.Sprint("worker ", i), func(t *testing.T) {
					t.Parallel()
					w := worker{t, nodes[i%size], fmt.Sprint("key", i)}
					scope := anillotest.Scope{Namespace: w.key}
					w.wantItems(tasksIndex, 1)
					restore := scope.Save(t, w.node)
					for range 3 {
						w.want("TransactWriteItems", `{"ClientRequestToken": "same", "TransactItems": [{"Put": `+task(w.key)+`}]}`, "{}")
						w.want("CreateTable", createNotes, "TableArn")
						w.wantItems(tasks, 2)
						w.awaitItems(tasksIndex, 2)
						restore(t)
						w.wantRecords(1)
					}
					if i == 0 {
						scope.Advance(t, w.node, 2*time.Hour)
						w.awaitItems(tasks, 0)
					}
				})
			}
		})
		template.wantItems(tasks, 1)
		worker{t, nodes[0], "key1"}.wantItems(tasks, 1)
	}
}

func TestNamespacesHaveTheirOwnTablesStreamsAndResets(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, anillotest.Namespaces())
	restore := anillotest.Save(t, node)
	one, two := worker{t, node, "one"}, worker{t, node, "two"}
	one.want("CreateTable", createTasks, "TableArn")
	two.want("ListTables", "{}", "[]")
	two.want("CreateTable", createTasks, "TableArn")
	one.want("PutItem", task("a"), "{}")
	two.want("PutItem", task("b"), "{}")
	two.want("ExecuteStatement", `{"Statement": "SELECT id FROM tasks"}`, `[{"id":{"S":"b"}}]`)
	readOne, readTwo := one.wantRecords(1), two.wantRecords(1)

	anillotest.Scope{Namespace: "one"}.Reset(t, node)
	one.wantItems(tasks, 0)
	one.wantRefused(readOne)
	two.wantItems(tasks, 1)
	two.wantResumable(readTwo)

	two.want("UpdateTable", `{"TableName": "tasks", "AttributeDefinitions": [{"AttributeName": "until", "AttributeType": "N"}], "GlobalSecondaryIndexUpdates":
		[{"Create": {"IndexName": "by_until", "KeySchema": [{"AttributeName": "until", "KeyType": "HASH"}], "Projection": {"ProjectionType": "ALL"}}}]}`, "by_until")
	for strings.Contains(two.want("DescribeTable", tasks, "by_until"), "CREATING") {
		time.Sleep(10 * time.Millisecond)
	}
	two.wantItems(`{"TableName": "tasks", "IndexName": "by_until"}`, 1)
	one.want("DeleteTable", tasks, "TableArn")
	two.wantItems(tasks, 1)

	two.want("CreateBackup", `{"TableName": "tasks", "BackupName": "kept"}`, "not available with --dynamo-namespaces")
	for _, key := range []string{strings.Repeat("k", 129), "two/1", "two,1", "/1"} {
		worker{t, node, key}.want("ListTables", "{}", "up to 128 ASCII characters")
	}
	restore(t)
	two.want("ListTables", "{}", "[]")
}

func TestAResetOfAnUnusedNamespaceEmptiesIt(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, anillotest.Namespaces())
	template := worker{t, node, ""}
	template.want("CreateTable", createTasks, "TableArn")
	template.want("PutItem", task("seed"), "{}")
	anillotest.Scope{Namespace: "one"}.Reset(t, node)
	worker{t, node, "one"}.wantItems(tasks, 0)
	template.wantItems(tasks, 1)
}

func TestNoCopyBypassesTheArchive(t *testing.T) {
	t.Parallel()
	repository := t.TempDir()
	node := anillotest.New(t, anillotest.Namespaces(), anillotest.Configure(func(c *anillo.Config) {
		c.Backup = anillo.BackupConfig{Repo: repository, Passphrase: "x", Archive: time.Hour}
	}))
	worker{t, node, ""}.want("CreateTable", createTasks, "TableArn")
	worker{t, node, "one"}.want("ListTables", "{}", "under --backup-archive")
}
