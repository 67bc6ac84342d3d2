package anillotest_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
)

const (
	streamsAPI  = "DynamoDBStreams_20120810."
	createTasks = `{"TableName": "tasks", "BillingMode": "PAY_PER_REQUEST", "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
		"AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}, {"AttributeName": "owner", "AttributeType": "S"}],
		"GlobalSecondaryIndexes": [{"IndexName": "by_owner", "KeySchema": [{"AttributeName": "owner", "KeyType": "HASH"}], "Projection": {"ProjectionType": "ALL"}}],
		"StreamSpecification": {"StreamEnabled": true, "StreamViewType": "KEYS_ONLY"}}`
	expireTasks = `{"TableName": "tasks", "TimeToLiveSpecification": {"AttributeName": "until", "Enabled": true}}`
	tasks       = `{"TableName": "tasks", "ConsistentRead": true}`
	tasksIndex  = `{"TableName": "tasks", "IndexName": "by_owner"}`
)

// task is a request that puts an item which expires in an hour.
func task(id string) string {
	return fmt.Sprintf(`{"TableName": "tasks", "Item": {"id": {"S": %q}, "owner": {"S": "o"}, "until": {"N": "%d"}}}`, id, time.Now().Add(time.Hour).Unix())
}

// A worker calls the DynamoDB API of a node with an access key.
type worker struct {
	t    *testing.T
	node *anillo.Node
	key  string
}

func (w worker) want(operation, body, want string) string {
	w.t.Helper()
	got := dynamoAs(w.t, w.node, w.key, operation, body)
	if !strings.Contains(got, want) {
		w.t.Fatalf("%s as %q: got %s, want %s", operation, w.key, got, want)
	}
	return got
}

func (w worker) wantItems(request string, count int) {
	w.t.Helper()
	w.want("Scan", request, fmt.Sprintf(`"Count":%d,`, count))
}

func (w worker) awaitItems(request string, count int) {
	for !strings.Contains(w.want("Scan", request, "Count"), fmt.Sprintf(`"Count":%d,`, count)) {
		time.Sleep(10 * time.Millisecond)
	}
}

// quoted returns the values, with their quotes, of a reply's members with a name.
func quoted(name, reply string) (found []string) {
	for _, match := range regexp.MustCompile(`"`+name+`":("[^"]+")`).FindAllStringSubmatch(reply, -1) {
		found = append(found, match[1])
	}
	return found
}

// A reading is where a reader of the tasks' stream stands, as requests that would go on from there.
type reading struct{ iterators, checkpoints []string }

func (w worker) readStream() (r reading) {
	w.t.Helper()
	stream := `{"StreamArn": ` + quoted("LatestStreamArn", w.want("DescribeTable", tasks, "Arn"))[0]
	for _, shard := range quoted("ShardId", w.want(streamsAPI+"DescribeStream", stream+"}", "ShardId")) {
		request := stream + `, "ShardId": ` + shard
		reply := w.want(streamsAPI+"GetShardIterator", request+`, "ShardIteratorType": "TRIM_HORIZON"}`, "ShardIterator")
		first := `{"ShardIterator": ` + quoted("ShardIterator", reply)[0] + "}"
		reply = w.want(streamsAPI+"GetRecords", first, "Records")
		r.iterators = append(r.iterators, first, `{"ShardIterator": `+quoted("NextShardIterator", reply)[0]+"}")
		for _, number := range quoted("SequenceNumber", reply) {
			r.checkpoints = append(r.checkpoints, request+`, "ShardIteratorType": "AFTER_SEQUENCE_NUMBER", "SequenceNumber": `+number+"}")
		}
	}
	return r
}

func (w worker) wantRecords(count int) reading {
	w.t.Helper()
	r := w.readStream()
	if len(r.checkpoints) != count {
		w.t.Fatalf("the stream has %d records for %q, want %d", len(r.checkpoints), w.key, count)
	}
	return r
}

func (w worker) wantResumable(r reading) {
	w.t.Helper()
	for _, iterator := range r.iterators {
		w.want(streamsAPI+"GetRecords", iterator, `"Records"`)
	}
	for _, checkpoint := range r.checkpoints {
		w.want(streamsAPI+"GetShardIterator", checkpoint, `"ShardIterator"`)
	}
}

func (w worker) wantRefused(r reading) {
	w.t.Helper()
	for _, iterator := range r.iterators {
		w.want(streamsAPI+"GetRecords", iterator, "ExpiredIteratorException")
	}
	for _, checkpoint := range r.checkpoints {
		w.want(streamsAPI+"GetShardIterator", checkpoint, "TrimmedDataAccessException")
	}
}

func run(t *testing.T, node *anillo.Node, statements ...string) {
	t.Helper()
	for _, text := range statements {
		if _, err := query(t, node, coordinator.Quorum, text); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
}

func TestRestoreBringsBackSchemaAndRows(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		nodes := anillotest.NewCluster(t, size, shop(strconv.Itoa(size)))
		node := nodes[0]
		run(t, node, "CREATE TYPE shop.place (street text)", "CREATE TABLE shop.stock (id int PRIMARY KEY, n counter)",
			"CREATE TABLE shop.homes (id int PRIMARY KEY, at frozen<place>)", "CREATE INDEX ON shop.carts (note)",
			"INSERT INTO shop.carts (id, note) VALUES (1, 'kept')", "INSERT INTO shop.users (id) VALUES (1) IF NOT EXISTS",
			"UPDATE shop.stock SET n = n + 5 WHERE id = 1", "INSERT INTO shop.carts (id) VALUES (7) USING TTL 3600")
		restore := anillotest.Scope{}.Save(t, nodes[size-1])
		for range 3 {
			run(t, node, "DELETE FROM shop.carts USING TIMESTAMP 9000000000000000000 WHERE id = 1", "INSERT INTO shop.carts (id, note) VALUES (2, 'kept')",
				"ALTER TABLE shop.carts ADD more int", "ALTER TYPE shop.place ADD zip int", "DROP TABLE shop.users", "DROP INDEX shop.carts_note_idx",
				"UPDATE shop.stock SET n = n + 1 WHERE id = 1", "CREATE TABLE shop.extra (id int PRIMARY KEY)",
				"CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
				"ALTER KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
			anillotest.Advance(t, node, 2*time.Hour)
			anillotest.Throttle(t, node, 9, anillotest.Requests{})
			restore(t)
			for _, n := range nodes {
				for text, want := range map[string]int{
					"SELECT * FROM shop.carts": 2, "SELECT * FROM shop.carts WHERE note = 'kept' AND id = 1": 1, "SELECT * FROM shop.carts WHERE note = 'kept'": 1,
					"SELECT * FROM shop.users": 1, "SELECT * FROM shop.stock WHERE n = 5 ALLOW FILTERING": 1,
				} {
					if got, err := query(t, n, coordinator.One, text); got != want || err != nil {
						t.Fatalf("%s on %d nodes: %d rows, want %d; error %v", text, size, got, want, err)
					}
				}
				wantError(t, n, "SELECT more FROM shop.carts", cqlerr.CodeInvalid)
				wantError(t, n, "SELECT at.zip FROM shop.homes", cqlerr.CodeInvalid)
			}
		}
	}
}

func TestRestoreBringsBackItemsIndexesStreamsAndClock(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		nodes := anillotest.NewCluster(t, size)
		w := worker{t, nodes[0], ""}
		w.want("CreateTable", createTasks, "TableArn")
		w.want("UpdateTimeToLive", expireTasks, "until")
		for _, id := range []string{"a", "b", "c"} {
			w.want("PutItem", task(id), "{}")
		}
		restore := anillotest.Save(t, w.node)
		transaction := `{"ClientRequestToken": "same", "TransactItems": [{"Put": ` + task("d") + `}]}`
		for round := range 2 {
			w.want("TransactWriteItems", transaction, "{}")
			w.wantItems(tasks, 4)
			before := w.readStream()
			w.want("CreateTable", createNotes, "TableArn")
			if round == 0 {
				anillotest.Advance(t, w.node, 25*time.Hour)
				w.awaitItems(tasks, 0)
			}
			w.want("DeleteTable", tasks, "TableArn")
			restore(t)
			for _, n := range nodes {
				w := worker{t, n, ""}
				w.wantItems(tasks, 3)
				w.wantItems(tasksIndex, 3)
				w.wantResumable(w.wantRecords(3))
				w.wantRefused(before)
				w.want("ListTables", "{}", `["tasks"]`)
			}
		}
		anillotest.Advance(t, w.node, 2*time.Hour)
		w.awaitItems(tasksIndex, 0)
	}
}

func TestResetRefusesEarlierReadersAndForgetsTokens(t *testing.T) {
	t.Parallel()
	w := worker{t, anillotest.New(t), ""}
	w.want("CreateTable", createTasks, "TableArn")
	transaction := `{"ClientRequestToken": "same", "TransactItems": [{"Put": ` + task("a") + `}]}`
	for range 2 {
		w.want("TransactWriteItems", transaction, "{}")
		w.want("TransactWriteItems", transaction, "{}")
		before := w.wantRecords(1)
		anillotest.Reset(t, w.node)
		w.want("PutItem", task("a"), "{}")
		w.want("DeleteItem", `{"TableName": "tasks", "Key": {"id": {"S": "a"}}}`, "{}")
		w.wantRefused(before)
		anillotest.Reset(t, w.node)
	}
}

func TestItemsExpireOnTimeAfterTheClockIsReset(t *testing.T) {
	t.Parallel()
	w := worker{t, anillotest.New(t), ""}
	w.want("CreateTable", createTasks, "TableArn")
	w.want("UpdateTimeToLive", expireTasks, "until")
	w.want("PutItem", task("a"), "{}")
	anillotest.Advance(t, w.node, 2*time.Hour)
	w.awaitItems(tasks, 0)
	anillotest.ResetClock(t, w.node)
	w.want("PutItem", task("kept"), "{}")
	w.want("PutItem", fmt.Sprintf(`{"TableName": "tasks", "Item": {"id": {"S": "due"}, "until": {"N": "%d"}}}`, time.Now().Unix()-1), "{}")
	w.awaitItems(tasks, 1)
	w.want("Scan", tasks, "kept")
}

func TestSavedStateOutlivesARestart(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"), aloneOn("127.0.9.3"))
	run(t, node, "INSERT INTO shop.carts (id) VALUES (1)")
	restore := anillotest.Save(t, node)
	for range 2 {
		run(t, node, "INSERT INTO shop.carts (id) VALUES (2)")
		node = anillotest.Restart(t, node)
		restore(t)
		node = anillotest.Restart(t, node)
		wantRows(t, node, "SELECT * FROM shop.carts", 1)
	}
}

func TestControlsOfAKeyspaceLeaveOthersAlone(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"))
	run(t, node, "CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}", "CREATE TABLE other.carts (id int PRIMARY KEY, at timestamp)",
		"INSERT INTO shop.carts (id) VALUES (1) USING TTL 3600", "INSERT INTO other.carts (id) VALUES (1) USING TTL 3600")
	other := anillotest.Scope{Keyspace: "other"}
	restore := other.Save(t, node)
	run(t, node, "INSERT INTO shop.carts (id) VALUES (2)")
	other.Advance(t, node, 48*time.Hour)
	wantRows(t, node, "SELECT * FROM other.carts", 0)
	run(t, node, "INSERT INTO other.carts (id, at) VALUES (2, toTimestamp(now()))", "INSERT INTO other.carts (id, at) VALUES (3, currentTimestamp())")
	wantRows(t, node, fmt.Sprintf("SELECT * FROM other.carts WHERE at > %d ALLOW FILTERING", time.Now().Add(24*time.Hour).UnixMilli()), 2)
	other.Reset(t, node)
	wantRows(t, node, "SELECT * FROM other.carts", 0)
	restore(t)
	wantRows(t, node, "SELECT * FROM other.carts", 1)
	wantRows(t, node, "SELECT * FROM shop.carts", 2)
}

func TestAColumnDroppedOnAMovedClockTakesLaterWrites(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"))
	anillotest.Advance(t, node, time.Hour)
	run(t, node, "ALTER TABLE shop.carts DROP note", "ALTER TABLE shop.carts ADD note text", "INSERT INTO shop.carts (id, note) VALUES (1, 'new')")
	wantRows(t, node, "SELECT * FROM shop.carts WHERE note = 'new' ALLOW FILTERING", 1)
}

func TestShardsDescribeTheNumbersThatFollowAReset(t *testing.T) {
	t.Parallel()
	w := worker{t, anillotest.New(t), ""}
	anillotest.Scope{Keyspace: "dynamodb"}.Reset(t, w.node) // before there is a table
	w.want("CreateTable", createTasks, "TableArn")
	anillotest.Reset(t, w.node)
	w.want("PutItem", task("a"), "{}")
	w.wantRecords(1)
	stream := `{"StreamArn": ` + quoted("LatestStreamArn", w.want("DescribeTable", tasks, "Arn"))[0]
	w.want("DeleteTable", tasks, "TableArn")
	var described string
	for !strings.Contains(described, "DISABLED") {
		time.Sleep(10 * time.Millisecond)
		described = w.want(streamsAPI+"DescribeStream", stream+"}", "ShardId")
	}
	starts, ends := quoted("StartingSequenceNumber", described), quoted("EndingSequenceNumber", described)
	var records int
	for i, shard := range quoted("ShardId", described) {
		reply := w.want(streamsAPI+"GetShardIterator", stream+`, "ShardId": `+shard+`, "ShardIteratorType": "AT_SEQUENCE_NUMBER", "SequenceNumber": `+starts[i]+"}", `"ShardIterator"`)
		reply = w.want(streamsAPI+"GetRecords", `{"ShardIterator": `+quoted("ShardIterator", reply)[0]+"}", "Records")
		for _, number := range quoted("SequenceNumber", reply) {
			records++
			if number != ends[i] {
				t.Errorf("a shard with the one record %s ends at %s", number, ends[i])
			}
		}
	}
	if records != 1 {
		t.Errorf("%d records from the start of each shard, want 1", records)
	}
}
