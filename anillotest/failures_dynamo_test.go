package anillotest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
)

// An itemSession takes JSON with single quotes, and a PartiQL string between backquotes.
type itemSession struct {
	*testing.T
	node *anillo.Node
}

var quotes = strings.NewReplacer("'", `"`, "`", "'")

func (s itemSession) want(operation, body string, parts ...string) {
	s.Helper()
	got := dynamo(s.T, s.node, operation, quotes.Replace(body))
	for _, part := range parts {
		if !strings.Contains(got, quotes.Replace(part)) {
			s.Fatalf("%s %s:\n got %s\nwant %s", operation, body, got, part)
		}
	}
}

func (s itemSession) wantCount(table string, n int) {
	s.Helper()
	s.want("Scan", "{'TableName':'"+table+"','ConsistentRead':true}", fmt.Sprintf("'Count':%d,", n))
}

func key(n int) string { return fmt.Sprintf("{'p':{'S':'a'},'s':{'N':'%d'}}", n) }

func order(n int, state string) string {
	return fmt.Sprintf("{'p':{'S':'a'},'s':{'N':'%d'},'state':{'S':'%s'},'v':{'S':'%[2]s'}}", n, state)
}

func put(table string, n int, state string) string {
	return "{'TableName':'" + table + "','Item':" + order(n, state) + "}"
}

func list(format func(int) string, numbers ...int) string {
	var members []string
	for _, n := range numbers {
		members = append(members, format(n))
	}
	return "[" + strings.Join(members, ",") + "]"
}

func putRequest(n int) string { return "{'PutRequest':{'Item':" + order(n, "new") + "}}" }

func TestDynamoFailures(t *testing.T) {
	onEachSize(t, func(t *testing.T, controlled, node *anillo.Node, _ int) {
		const (
			state = "{'AttributeName':'state','KeyType':'%s'}],'Projection':{'ProjectionType':'KEYS_ONLY'}}]"
			table = `{'TableName':'%s','BillingMode':'PAY_PER_REQUEST','KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'s','KeyType':'RANGE'}],
				'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'S'},{'AttributeName':'s','AttributeType':'N'},{'AttributeName':'state','AttributeType':'S'}],
				'LocalSecondaryIndexes':[{'IndexName':'local','KeySchema':[{'AttributeName':'p','KeyType':'HASH'},` + state + `,
				'GlobalSecondaryIndexes':[{'IndexName':'global','KeySchema':[` + state + `}`
		)
		for _, name := range []string{"orders", "audit"} {
			itemSession{t, node}.want("CreateTable", fmt.Sprintf(table, name, "RANGE", "HASH"), "TableArn")
		}
		for name, steps := range map[string]func(itemSession, *anillo.Node){
			"partial": partialBatches, "conflict": conflicts, "applied": appliedTimeouts, "stale": staleItems, "lag": laggingIndex, "refused": refusedBatches,
		} {
			t.Run(name, func(t *testing.T) {
				anillotest.Reset(t, controlled)
				steps(itemSession{t, node}, controlled)
				wantLeft(t, controlled, 0)
			})
		}
	})
}

func insertStatement(n int) string {
	return fmt.Sprintf("{'Statement':'INSERT INTO orders VALUE {`p`:`a`,`s`:%d}'}", n)
}

func partialBatches(s itemSession, node *anillo.Node) {
	anillotest.PartialBatch(s, node, 4, anillotest.Requests{Table: "orders"})
	s.want("PutItem", put("audit", 0, "new"), "{}")
	s.want("BatchWriteItem", "{'RequestItems':{'orders':"+list(putRequest, 0)+"}}", "'UnprocessedItems':{}")
	s.want("BatchWriteItem", "{'RequestItems':{'orders':"+list(putRequest, 1, 2, 3)+"}}", "'UnprocessedItems':{'orders':"+list(putRequest, 3)+"}")
	s.want("BatchWriteItem", "{'RequestItems':{'orders':"+list(putRequest, 4, 5)+",'audit':"+list(putRequest, 1)+"}}",
		"'UnprocessedItems':{'orders':"+list(putRequest, 4, 5)+"}")
	s.wantCount("orders", 3)
	s.wantCount("audit", 2)
	s.want("BatchGetItem", "{'RequestItems':{'orders':{'ConsistentRead':true,'Keys':"+list(key, 1, 2)+"}}}",
		"'Responses':{'orders':["+order(1, "new")+"]}", "'UnprocessedKeys':{'orders':{'Keys':"+list(key, 2)+",'ConsistentRead':true")
	s.want("BatchExecuteStatement", "{'Statements':"+list(insertStatement, 6, 7)+"}", "[{'TableName':'orders'},{'Error':{'Code':'ProvisionedThroughputExceeded'")
	s.wantCount("orders", 4)
}

func refusedBatches(s itemSession, node *anillo.Node) {
	both := "{'RequestItems':{'orders':" + list(putRequest, 1, 2) + ",'audit':" + list(putRequest, 1) + "}}"
	anillotest.Throttle(s, node, 3, anillotest.Requests{Table: "orders"})
	s.want("BatchWriteItem", both, "#ProvisionedThroughputExceededException")
	s.want("BatchExecuteStatement", "{'Statements':"+list(insertStatement, 1, 2, 3)+"}", "request'}},{'Error'", "},{'TableName':'orders'}]")
	anillotest.Unavailable(s, node, 2, anillotest.Requests{Table: "dynamodb.orders"})
	s.want("BatchWriteItem", both, "#ServiceUnavailable")
	s.want("BatchExecuteStatement", "{'Statements':"+list(insertStatement, 4)+"}", "#ServiceUnavailable")
	s.wantCount("orders", 1)
	s.wantCount("audit", 0)
}

func conflicts(s itemSession, node *anillo.Node) {
	anillotest.Conflict(s, node, 5, anillotest.Requests{Table: "orders"})
	get := func(table string) string { return "{'TableName':'" + table + "','Key':" + key(1) + "}" }
	s.want("GetItem", get("orders"), "{}")
	s.want("PutItem", put("orders", 1, "new"), "#TransactionConflictException")
	s.want("TransactWriteItems", "{'TransactItems':[{'Put':"+put("audit", 1, "new")+"},{'Put':"+put("orders", 1, "new")+"},{'Delete':{'TableName':'orders','Key':"+key(2)+"}}]}",
		"#TransactionCanceledException", "[None, TransactionConflict, None]", "[{'Code':'None'},{'Code':'TransactionConflict','Message'")
	s.want("TransactGetItems", "{'TransactItems':[{'Get':"+get("orders")+"},{'Get':"+get("audit")+"}]}", "[TransactionConflict, None]")
	s.want("ExecuteTransaction", "{'TransactStatements':"+list(insertStatement, 1)+"}", "[TransactionConflict]")
	s.want("BatchExecuteStatement", "{'Statements':"+list(insertStatement, 1, 2)+"}", "[{'Error':{'Code':'TransactionConflict'")
	s.wantCount("orders", 1)
	s.wantCount("audit", 0)
}

func appliedTimeouts(s itemSession, node *anillo.Node) {
	const failed = "#InternalServerError"
	add := "{'TableName':'orders','Key':" + key(1) + ",'UpdateExpression':'ADD n :one','ExpressionAttributeValues':{':one':{'N':'1'}}}"
	anillotest.TimeOutApplied(s, node, 7, anyRequest)
	s.want("UpdateItem", add, failed)
	s.want("UpdateItem", add, failed)
	s.want("ExecuteStatement", insertStatement(1), "#DuplicateItemException")
	for range 2 {
		s.want("TransactWriteItems", "{'ClientRequestToken':'once','TransactItems':[{'Update':"+add+"}]}", failed)
	}
	s.want("GetItem", "{'TableName':'orders','ConsistentRead':true,'Key':"+key(1)+"}", "'n':{'N':'3'}")
	s.want("BatchWriteItem", "{'RequestItems':{'orders':"+list(putRequest, 2, 3)+"}}", failed)
	s.want("BatchExecuteStatement", "{'Statements':"+list(insertStatement, 4, 5)+"}", failed)
	s.want("ExecuteStatement", insertStatement(6), failed)
	s.wantCount("orders", 6)
}

const (
	queryOrders = "{'TableName':'orders','KeyConditionExpression':'p = :p','ExpressionAttributeValues':{':p':{'S':'a'}}"
	scanGlobal  = "{'TableName':'orders','IndexName':'global'}"
)

// changeOrders has three orders, injects a failure, and leaves two others.
func changeOrders(s itemSession, inject func()) {
	s.want("BatchWriteItem", "{'RequestItems':{'orders':"+list(putRequest, 1, 2, 3)+"}}", "'UnprocessedItems':{}")
	inject()
	s.want("PutItem", put("orders", 1, "paid"), "{}")
	s.want("TransactWriteItems", "{'TransactItems':[{'Put':"+put("orders", 4, "paid")+"},{'Delete':{'TableName':'orders','Key':"+key(2)+"}}]}", "{}")
	s.want("DeleteItem", "{'TableName':'orders','Key':"+key(3)+"}", "{}")
}

func staleItems(s itemSession, node *anillo.Node) {
	changeOrders(s, func() { anillotest.StaleRead(s, node, 9, anillotest.Requests{Table: "orders"}) })
	old := func(n int) string { return order(n, "new") }
	s.wantCount("orders", 2)
	s.want("GetItem", "{'TableName':'orders','Key':"+key(1)+",'ConsistentRead':true}", order(1, "paid"))
	s.want("GetItem", "{'TableName':'orders','Key':"+key(1)+"}", old(1))
	s.want("BatchGetItem", "{'RequestItems':{'orders':{'Keys':"+list(key, 2, 3, 4)+"}}}", "'orders':"+list(old, 2, 3))
	s.want("Scan", "{'TableName':'orders'}", list(old, 1, 2, 3))
	s.want("Query", queryOrders+",'ScanIndexForward':false,'Limit':1}", list(old, 3), "'LastEvaluatedKey':"+key(3))
	s.want("Query", queryOrders+",'ScanIndexForward':false,'ExclusiveStartKey':"+key(3)+"}", list(old, 2, 1))
	s.want("Query", queryOrders+",'IndexName':'local','Select':'ALL_ATTRIBUTES'}", list(old, 1, 2, 3))
	s.want("Scan", scanGlobal, "'Count':3,")
	s.want("ExecuteStatement", "{'Statement':'SELECT * FROM orders WHERE p = `a` AND s IN [1, 4]'}", list(old, 1))
	s.want("BatchExecuteStatement", "{'Statements':[{'Statement':'SELECT * FROM orders WHERE p = `a` AND s = 2'}]}", old(2))
}

func laggingIndex(s itemSession, node *anillo.Node) {
	changeOrders(s, func() { anillotest.IndexLag(s, node, 2, anyRequest) })
	s.want("Query", queryOrders+",'IndexName':'local','ConsistentRead':true}", "'Count':2,")
	s.want("Scan", "{'TableName':'orders'}", "'Count'")
	wantLeft(s.T, node, 2)
	s.want("Scan", scanGlobal, "'Count':3,")
	s.want("ExecuteStatement", "{'Statement':'SELECT s FROM \\\"orders\\\".\\\"global\\\" WHERE state = `paid`'}", "'Items':[]")
	// In a cluster the index has some lag of its own.
	eventually(func() bool {
		got := dynamo(s.T, s.node, "Scan", quotes.Replace(scanGlobal))
		return strings.Count(got, "paid") == 2 && !strings.Contains(got, "new")
	})
}
