package anillotest_test

import (
	"io"
	"net/http"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

func shop(replicas string) anillotest.Option {
	return anillotest.CQL(`CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': ` + replicas + `};
		CREATE TABLE shop.carts (id int PRIMARY KEY, note text);
		CREATE TABLE shop.users (id int PRIMARY KEY)`)
}

func query(t *testing.T, node *anillo.Node, level coordinator.Consistency, text string) (rows int, err error) {
	t.Helper()
	conn, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// Like a driver, it stamps its writes by its own clock.
	res, err := conn.Query(t.Context(), text, &protocol.Params{Consistency: uint16(level), HasTimestamp: true, Timestamp: time.Now().UnixMicro()})
	if err != nil {
		return 0, err
	}
	return len(res.Rows), nil
}

func wantRows(t *testing.T, node *anillo.Node, text string, want int) {
	t.Helper()
	if got, err := query(t, node, coordinator.Quorum, text); err != nil || got != want {
		t.Fatalf("%s: %d rows, want %d; error %v", text, got, want, err)
	}
}

func wantError(t *testing.T, node *anillo.Node, text string, want cqlerr.Code) {
	t.Helper()
	if _, err := query(t, node, coordinator.Quorum, text); !cqlerr.Is(err, want) {
		t.Fatalf("%s: got %v, want code %v", text, err, want)
	}
}

func dynamo(t *testing.T, node *anillo.Node, operation, body string) string {
	t.Helper()
	return dynamoAs(t, node, "", operation, body)
}

// dynamoAs names an access key as a signature does, unless it is empty.
func dynamoAs(t testing.TB, node *anillo.Node, key, operation, body string) string {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+node.DynamoAddr(), strings.NewReader(body))
	if !strings.Contains(operation, ".") {
		operation = "DynamoDB_20120810." + operation
	}
	req.Header.Set("X-Amz-Target", operation)
	if key != "" {
		req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+key+"/20270101/us-east-1/dynamodb/aws4_request, SignedHeaders=host, Signature=0")
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	return string(reply)
}

func wantReply(t *testing.T, node *anillo.Node, operation, body, want string) {
	t.Helper()
	if got := dynamo(t, node, operation, body); !strings.Contains(got, want) {
		t.Fatalf("%s: got %s, want %s", operation, got, want)
	}
}

const (
	createNotes = `{"TableName": "notes", "BillingMode": "PAY_PER_REQUEST", "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
		"AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}], "StreamSpecification": {"StreamEnabled": true, "StreamViewType": "KEYS_ONLY"}}`
	putNote = `{"TableName": "notes", "Item": {"id": {"S": "a"}}}`
	notes   = `{"TableName": "notes"}`
)

func TestResetEmptiesBothAPIsAndCancelsFailures(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"))
	wantReply(t, node, "CreateTable", createNotes, "TableArn")
	for range 2 {
		wantRows(t, node, "INSERT INTO shop.carts (id) VALUES (1)", 0)
		wantReply(t, node, "TransactWriteItems", `{"TransactItems": [{"Put": `+putNote+`}]}`, "{}")
		wantReply(t, node, "Scan", notes, `"Count":1`)
		anillotest.Throttle(t, node, 5, anillotest.Requests{})
		anillotest.Reset(t, node)
		wantRows(t, node, "SELECT * FROM shop.carts", 0)
		wantReply(t, node, "Scan", notes, `"Count":0`)
	}
}

func TestAdvanceExpiresData(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"))
	wantRows(t, node, "INSERT INTO shop.carts (id) VALUES (1) USING TTL 7200", 0)
	anillotest.Advance(t, node, time.Hour)
	wantRows(t, node, "SELECT * FROM shop.carts", 1)
	anillotest.Advance(t, node, time.Hour)
	wantRows(t, node, "SELECT * FROM shop.carts", 0)

	// A write that the node stamps must not win over a driver's later one.
	wantRows(t, node, "INSERT INTO shop.carts (id) VALUES (2) IF NOT EXISTS", 1)
	wantRows(t, node, "DELETE FROM shop.carts WHERE id = 2", 0)
	wantRows(t, node, "SELECT * FROM shop.carts", 0)

	wantReply(t, node, "CreateTable", createNotes, "TableArn")
	wantReply(t, node, "UpdateTimeToLive", `{"TableName": "notes", "TimeToLiveSpecification": {"AttributeName": "until", "Enabled": true}}`, "until")
	until := strconv.FormatInt(time.Now().Add(24*time.Hour).Unix(), 10)
	wantReply(t, node, "PutItem", `{"TableName": "notes", "Item": {"id": {"S": "a"}, "until": {"N": "`+until+`"}}}`, "{}")
	anillotest.Advance(t, node, 24*time.Hour)
	for !strings.Contains(dynamo(t, node, "Scan", notes), `"Count":0`) {
		time.Sleep(20 * time.Millisecond)
	}
}

func TestStreamsFollowTheClock(t *testing.T) {
	t.Parallel()
	const streams = "DynamoDBStreams_20120810."
	node := anillotest.New(t)
	anillotest.Reset(t, node) // with nothing to reset
	members := func(name, reply string) (found []string) {
		for _, match := range regexp.MustCompile(`"`+name+`":("[^"]+")`).FindAllStringSubmatch(reply, -1) {
			found = append(found, match[1])
		}
		return found
	}
	stream := `{"StreamArn": ` + members("LatestStreamArn", dynamo(t, node, "CreateTable", createNotes))[0]
	var iterator string
	records := func() (n int) {
		for _, shard := range members("ShardId", dynamo(t, node, streams+"DescribeStream", stream+"}")) {
			reply := dynamo(t, node, streams+"GetShardIterator", stream+`, "ShardIteratorType": "TRIM_HORIZON", "ShardId": `+shard+"}")
			iterator = `{"ShardIterator": ` + members("ShardIterator", reply)[0] + "}"
			n += len(members("eventName", dynamo(t, node, streams+"GetRecords", iterator)))
		}
		return n
	}
	wantReply(t, node, "PutItem", putNote, "{}")
	for records() != 1 {
		time.Sleep(20 * time.Millisecond)
	}
	anillotest.Advance(t, node, 25*time.Hour)
	wantReply(t, node, streams+"GetRecords", iterator, "ExpiredIteratorException")
	if n := records(); n != 0 {
		t.Errorf("%d records outlived the retention", n)
	}
	wantReply(t, node, "DeleteItem", `{"TableName": "notes", "Key": {"id": {"S": "a"}}}`, "{}")
	for records() != 1 {
		time.Sleep(20 * time.Millisecond)
	}
	anillotest.Reset(t, node)
	if n := records(); n != 0 {
		t.Errorf("%d records outlived a reset", n)
	}
}

func TestFailuresStrikeOnlyMatchingRequests(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"))
	anillotest.TimeOut(t, node, 2, anillotest.Requests{Table: "shop.carts", Only: "write"})
	wantRows(t, node, "INSERT INTO shop.users (id) VALUES (1)", 0)
	for range 2 {
		wantError(t, node, "INSERT INTO shop.carts (id) VALUES (1)", cqlerr.CodeWriteTimeout)
		wantRows(t, node, "SELECT * FROM shop.carts", 0)
	}
	wantRows(t, node, "INSERT INTO shop.carts (id) VALUES (1)", 0)

	anillotest.TimeOut(t, node, 1, anillotest.Requests{})
	anillotest.Throttle(t, node, 1, anillotest.Requests{})
	wantRows(t, node, "SELECT * FROM system.local", 1)
	wantError(t, node, "SELECT * FROM shop.carts", cqlerr.CodeReadTimeout)
	wantError(t, node, "SELECT * FROM shop.carts", cqlerr.CodeOverloaded)

	anillotest.Throttle(t, node, 1, anillotest.Requests{Table: "notes"})
	anillotest.TimeOut(t, node, 1, anillotest.Requests{Only: "read"})
	wantReply(t, node, "CreateTable", createNotes, "TableArn")
	wantReply(t, node, "PutItem", putNote, "ProvisionedThroughputExceededException")
	wantReply(t, node, "Scan", notes, "InternalServerError")
	wantReply(t, node, "Scan", notes, `"Count":0`)
}

// aloneOn keeps other tests from taking a stopped node's ports, where loopback has addresses to spare.
func aloneOn(address string) anillotest.Option {
	return anillotest.Configure(func(c *anillo.Config) {
		if runtime.GOOS == "linux" {
			c.Listen = address
		}
	})
}

func TestRestartKeepsDataAndAddresses(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"), aloneOn("127.0.9.1"))
	wantRows(t, node, "INSERT INTO shop.carts (id) VALUES (1)", 0)
	again := anillotest.Restart(t, node)
	if again.CQLAddr() != node.CQLAddr() || again.DynamoAddr() != node.DynamoAddr() {
		t.Errorf("the node moved from %s to %s", node.CQLAddr(), again.CQLAddr())
	}
	wantRows(t, again, "SELECT * FROM shop.carts", 1)
}

func TestStopIsolateAndRestart(t *testing.T) {
	t.Parallel()
	patient := anillotest.Configure(func(c *anillo.Config) { c.ReadTimeout, c.WriteTimeout = time.Minute, time.Minute })
	nodes := anillotest.NewCluster(t, 3, shop("3"), patient, aloneOn("127.0.9.2"))
	rejoin := anillotest.Isolate(t, nodes[0])
	wantError(t, nodes[0], "SELECT * FROM shop.carts", cqlerr.CodeUnavailable)
	wantRows(t, nodes[1], "INSERT INTO shop.carts (id) VALUES (1)", 0)
	rejoin()

	anillotest.Stop(t, nodes[1])
	wantRows(t, nodes[0], "SELECT * FROM shop.carts", 1)
	if _, err := query(t, nodes[0], coordinator.All, "SELECT * FROM shop.carts"); !cqlerr.Is(err, cqlerr.CodeUnavailable) {
		t.Errorf("a read at ALL with a node stopped: %v", err)
	}
	nodes[1] = anillotest.Restart(t, nodes[1])
	if rows, err := query(t, nodes[1], coordinator.All, "SELECT * FROM shop.carts"); rows != 1 {
		t.Errorf("a read at ALL after the restart: %d rows, %v", rows, err)
	}
}
