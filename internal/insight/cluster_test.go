package insight_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/insight/advice"
	"github.com/anillodb/anillo/internal/tools/client"
)

// session returns a function that runs CQL on a node at a level.
func session(t *testing.T, node *anillo.Node, level coordinator.Consistency) func(string) *client.Result {
	conn, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return func(text string) *client.Result {
		t.Helper()
		res, err := conn.Query(t.Context(), text, &protocol.Params{Consistency: uint16(level)})
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return res
	}
}

// dynamo sends a request of the DynamoDB API, and decodes the reply into result unless that is nil.
func dynamo(t *testing.T, node *anillo.Node, operation, body string, result any) {
	t.Helper()
	dynamoAs(t, node, "test", operation, body, result)
}

func dynamoAs(t *testing.T, node *anillo.Node, accessKey, operation, body string, result any) {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+node.DynamoAddr(), strings.NewReader(body))
	req.Close = true
	req.Header.Set("Content-Type", "application/x-amz-json-1.0")
	req.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+accessKey+"/20300101/local/dynamodb/aws4_request, SignedHeaders=host, Signature=0")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK || result != nil && json.Unmarshal(reply, result) != nil {
		t.Fatalf("%s %.200s: %s", operation, body, reply)
	}
}

func get[T any](t *testing.T, node *anillo.Node, path string) (result T) {
	t.Helper()
	api := admin.NewClient(node.AdminAddr(), nil)
	defer api.Close()
	if err := api.Get(t.Context(), path, &result); err != nil {
		t.Fatal(err)
	}
	return result
}

// racked starts a node in each rack.
func racked(t *testing.T, racks ...string) []*anillo.Node {
	next := 0
	return anillotest.NewCluster(t, len(racks), anillotest.Configure(func(c *anillo.Config) { c.Rack, next = racks[next], next+1 }))
}

func TestAnyNodeReportsOnTheCluster(t *testing.T) {
	nodes := racked(t, "a", "a", "b")
	run, other := session(t, nodes[0], coordinator.One), session(t, nodes[1], coordinator.One)
	run("CREATE KEYSPACE crowded WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 3}")
	run("CREATE KEYSPACE spread WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 2}")
	run("CREATE TABLE spread.jobs (k text, c int, v text, PRIMARY KEY (k, c))")
	session(t, nodes[0], coordinator.All)("SELECT * FROM spread.jobs") // Every node now has the schema.
	// Neither node sees enough by itself for a finding.
	for c := range 60 {
		for _, run := range []func(string) *client.Result{run, other} {
			run(fmt.Sprintf("INSERT INTO spread.jobs (k, c, v) VALUES ('mail', %d, null)", c))
			run("SELECT * FROM spread.jobs WHERE k = 'mail' LIMIT 1")
			run(fmt.Sprintf("DELETE FROM spread.jobs WHERE k = 'mail' AND c = %d", c))
			if c < 6 {
				run("SELECT count(*) FROM spread.jobs")
			}
		}
	}
	dynamo(t, nodes[0], "CreateTable", `{"TableName": "Carts", "BillingMode": "PAY_PER_REQUEST",
		"KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}], "AttributeDefinitions": [{"AttributeName": "pk", "AttributeType": "S"}]}`, nil)
	dynamo(t, nodes[0], "PutItem", `{"TableName": "Carts", "Item": {"pk": {"S": "USER#1"}, "v": {"S": "`+strings.Repeat("x", 2048)+`"}}}`, nil)
	dynamo(t, nodes[0], "GetItem", `{"TableName": "Carts", "Key": {"pk": {"S": "USER#1"}}}`, nil)

	hot := get[admin.HotKeys](t, nodes[2], "/api/hot")
	var keys []string
	for _, k := range hot.Keys {
		keys = append(keys, fmt.Sprintf("%s %s %s %.0f %.0f", k.API, k.Table, k.Key, k.Reads*hot.Seconds, k.Writes*hot.Seconds))
	}
	if want := []string{"cql spread.jobs k = 'mail' 120 240", "dynamodb Carts pk = 'USER#1' 1 1"}; !slices.Equal(keys, want) {
		t.Errorf("got %q and %q, want %q", keys, hot.Unreachable, want)
	}
	var found []string
	for _, f := range get[advice.Report](t, nodes[2], "/api/advice").Findings {
		found = append(found, f.Subject+" "+f.Rule)
	}
	if want := []string{"crowded shared-rack", "dynamodb shared-rack", "spread.jobs null-writes", "spread.jobs queue", "spread.jobs count", "spread.jobs consistency"}; !slices.Equal(found, want) {
		t.Errorf("got %q, want %q", found, want)
	}

	var largest []string
	for _, node := range nodes {
		api := admin.NewClient(node.AdminAddr(), nil)
		if err := api.Post(t.Context(), "/api/flush", admin.Tables{}, nil); err != nil {
			t.Fatal(err)
		}
		api.Close()
		for _, stats := range get[[]admin.TableStats](t, node, "/api/tablestats") {
			for _, p := range stats.Largest {
				largest = append(largest, p.Key)
			}
		}
	}
	if !slices.Contains(largest, "pk = 'USER#1'") {
		t.Errorf("the largest partitions are %q", largest)
	}

	if err := nodes[1].Close(); err != nil {
		t.Fatal(err)
	}
	if hot := get[admin.HotKeys](t, nodes[2], "/api/hot"); len(hot.Unreachable) != 1 || len(hot.Keys) != 2 {
		t.Errorf("with a node stopped: %+v", hot)
	}
}

func TestSeedRowsAreNotTraffic(t *testing.T) {
	node := anillotest.New(t, anillotest.CQL(`CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE k.t (id int PRIMARY KEY, v int);`+strings.Repeat("INSERT INTO k.t (id, v) VALUES (1, null);", 200)))
	if hot, report := get[admin.HotKeys](t, node, "/api/hot"), get[advice.Report](t, node, "/api/advice"); len(hot.Keys)+len(report.Findings) > 0 {
		t.Errorf("got %+v and %+v", hot, report)
	}
}

func TestAPartitionOfConditionalBatchesIsLeftWhole(t *testing.T) {
	node := anillotest.New(t, anillotest.CQL(`CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE k.events (source text, at timeuuid, v int, PRIMARY KEY (source, at))`))
	if found, _ := findings(t, node); !slices.Equal(found, []string{"k.events unbounded-partition"}) {
		t.Errorf("got %q", found)
	}
	session(t, node, coordinator.One)(`BEGIN BATCH INSERT INTO k.events (source, at) VALUES ('a', now()) IF NOT EXISTS;
		INSERT INTO k.events (source, at) VALUES ('a', now()); APPLY BATCH`)
	if found, _ := findings(t, node); found != nil {
		t.Errorf("after a conditional batch: %q", found)
	}
}
