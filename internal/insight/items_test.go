package insight_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/insight/advice"
)

const ticketsTable = `{"TableName": "Tickets", "BillingMode": "PAY_PER_REQUEST",
	"KeySchema": [{"AttributeName": "deskId", "KeyType": "HASH"}, {"AttributeName": "n", "KeyType": "RANGE"}],
	"AttributeDefinitions": [{"AttributeName": "deskId", "AttributeType": "S"}, {"AttributeName": "n", "AttributeType": "N"},
		{"AttributeName": "colour", "AttributeType": "S"}, {"AttributeName": "topic", "AttributeType": "S"}],
	"LocalSecondaryIndexes": [{"IndexName": "local", "Projection": {"ProjectionType": "KEYS_ONLY"},
		"KeySchema": [{"AttributeName": "deskId", "KeyType": "HASH"}, {"AttributeName": "colour", "KeyType": "RANGE"}]}],
	"GlobalSecondaryIndexes": [
		{"IndexName": "byColour", "KeySchema": [{"AttributeName": "colour", "KeyType": "HASH"}], "Projection": {"ProjectionType": "KEYS_ONLY"}},
		{"IndexName": "byTopic", "KeySchema": [{"AttributeName": "topic", "KeyType": "HASH"}], "Projection": {"ProjectionType": "KEYS_ONLY"}}]}`

// fillTickets writes 550 items to one desk. Most have one colour and one topic, but there are 21 topics and only 2 colours.
func fillTickets(t *testing.T, node *anillo.Node) {
	var puts []string
	for n := range 550 {
		colour, topic := "red", "printer"
		if n < 20 {
			colour, topic = "blue", "topic-"+string(rune('a'+n))
		}
		puts = append(puts, fmt.Sprintf(`{"PutRequest": {"Item": {"deskId": {"S": "d"}, "n": {"N": "%d"}, "colour": {"S": %q}, "topic": {"S": %q}, "clerk": {"S": "a%d"}}}}`,
			n, colour, topic, n%50))
	}
	for batch := range slices.Chunk(puts, 25) {
		dynamo(t, node, "BatchWriteItem", `{"RequestItems": {"Tickets": [`+strings.Join(batch, ",")+`]}}`, nil)
	}
}

func findings(t *testing.T, node *anillo.Node) (found []string, report advice.Report) {
	t.Helper()
	report = get[advice.Report](t, node, "/api/advice")
	for _, f := range report.Findings {
		if f.Waived == "" {
			found = append(found, f.Subject+" "+f.Rule)
		}
	}
	return found, report
}

func TestDynamoDBTablesAreJudgedLive(t *testing.T) {
	nodes := anillotest.NewCluster(t, 3)
	dynamo(t, nodes[0], "CreateTable", ticketsTable, nil)
	for range 20 {
		dynamo(t, nodes[0], "Scan", `{"TableName": "Tickets"}`, nil)
	}
	if found, report := findings(t, nodes[0]); found != nil {
		t.Errorf("with no items: %+v", report)
	}

	fillTickets(t, nodes[0])
	const (
		clerk = `"FilterExpression": "clerk = :a", "ExpressionAttributeValues": {":a": {"S": "a7"}`
		query = `{"TableName": "Tickets", "KeyConditionExpression": "deskId = :d", ` + clerk + `, ":d": {"S": "d"}}}`
	)
	dynamo(t, nodes[0], "Scan", `{"TableName": "Tickets"}`, nil) // an export
	// No node sees enough by itself for a finding.
	for i := range 12 {
		node := nodes[i%3]
		dynamo(t, node, "Scan", `{"TableName": "Tickets", `+clerk+`}}`, nil)
		dynamo(t, node, "Scan", `{"TableName": "Tickets", "IndexName": "byTopic", "Limit": 100}`, nil)
		dynamo(t, node, "Scan", `{"TableName": "Tickets", "IndexName": "byColour", "Segment": 0, "TotalSegments": 2}`, nil)
		dynamo(t, node, "ExecuteStatement", `{"Statement": "SELECT n FROM Tickets WHERE deskId = 'd' AND colour = 'red'"}`, nil)
		if i%2 == 0 {
			dynamo(t, node, "Query", query, nil)
		} else {
			dynamo(t, node, "ExecuteStatement", `{"Statement": "SELECT n FROM Tickets WHERE deskId = 'd' AND clerk = 'a7'"}`, nil)
		}
	}
	found, report := findings(t, nodes[2])
	if want := []string{"Tickets growing-collection", "Tickets scan", "Tickets filter", "Tickets/byColour few-values"}; !slices.Equal(found, want) {
		t.Fatalf("want %q, got %+v", want, report)
	}
	if evidence := report.Findings[3].Evidence; !strings.Contains(evidence, `2 values`) {
		t.Errorf("the evidence is %s", evidence)
	}

	// The server takes each fix, and what it makes brings no finding.
	for _, i := range []int{1, 2, 3} {
		operation, body := asRequest(report.Findings[i].Fix)
		dynamo(t, nodes[0], operation, strings.Replace(body, `"by-`, fmt.Sprintf(`"fix%d-`, i), 1), nil)
	}
	operation, body := asRequest(report.Findings[0].Fix)
	dynamo(t, nodes[0], operation, body, nil)
	var described struct{ Table struct{ TableArn string } }
	dynamo(t, nodes[0], "DescribeTable", `{"TableName": "Tickets"}`, &described)
	dynamo(t, nodes[0], "TagResource", `{"ResourceArn": "`+described.Table.TableArn+`", "Tags": [{"Key": "anillo:waive:scan", "Value": "a report"}]}`, nil)
	if after, report := findings(t, nodes[0]); !slices.Equal(after, slices.Delete(found, 1, 2)) {
		t.Errorf("after the fixes and a waiver: %+v", report)
	}
}

func TestEveryNamespaceIsJudged(t *testing.T) {
	node := anillotest.New(t, anillotest.Namespaces())
	for _, worker := range []string{"w1", "w2", "w3"} {
		dynamoAs(t, node, worker, "CreateTable", strings.ReplaceAll(ticketsTable, "topic", "status"), nil)
	}
	if found, report := findings(t, node); !slices.Equal(found, []string{"Tickets/byTopic few-values"}) || !strings.Contains(report.Findings[0].Evidence, "3 namespaces") {
		t.Errorf("got %+v", report)
	}
	dynamoAs(t, node, "w2", "PutItem", `{"TableName": "Tickets", "Item": {"deskId": {"S": "d"}, "n": {"N": "1"}, "status": {"S": "open"}}}`, nil)
	var keys []string
	for _, k := range get[admin.HotKeys](t, node, "/api/hot").Keys {
		keys = append(keys, k.API+" "+k.Table+" "+k.Key)
	}
	slices.Sort(keys)
	if want := []string{"dynamodb w2:Tickets deskId = 'd'", "dynamodb w2:Tickets/byTopic status = 'open'"}; !slices.Equal(keys, want) {
		t.Errorf("the hot keys are %q, want %q", keys, want)
	}
}

// asRequest turns a command of the AWS CLI into its request.
func asRequest(command string) (operation, body string) {
	camel := func(name string) (joined string) {
		for word := range strings.SplitSeq(name, "-") {
			joined += strings.ToUpper(word[:1]) + word[1:]
		}
		return joined
	}
	var members []string
	for _, option := range regexp.MustCompile(`--([a-z-]+) (?:'(.*)'|(\S+))`).FindAllStringSubmatch(command, -1) {
		value := option[2]
		if value == "" {
			value = `"` + option[3] + `"`
		}
		members = append(members, fmt.Sprintf("%q: %s", camel(option[1]), value))
	}
	return camel(regexp.MustCompile(`aws dynamodb (\S+)`).FindStringSubmatch(command)[1]), "{" + strings.Join(members, ", ") + "}"
}
