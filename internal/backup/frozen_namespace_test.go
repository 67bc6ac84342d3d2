package backup_test

import (
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
)

const frozenKey = "worker"

// writeFrozenNamespace gives a folder a namespace that has been restored once, and has a stream with one record.
func writeFrozenNamespace(t *testing.T, dir string) {
	n := start(t, anillo.Config{Dir: dir, DynamoNamespaces: true})
	n.accessKey = frozenKey
	anillotest.Advance(t, n.Node, 90*year)
	check(t, n.dynamo("CreateTable", `{"TableName": "bank", "BillingMode": "PAY_PER_REQUEST", "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
		"AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}], "StreamSpecification": {"StreamEnabled": true, "StreamViewType": "KEYS_ONLY"}}`, nil))
	check(t, n.dynamo("PutItem", `{"TableName": "bank", "Item": {"id": {"S": "own"}}}`, nil))
	anillotest.Scope{Namespace: frozenKey}.Save(t, n.Node)(t)
	check(t, n.Close())
}

func expectFrozenNamespace(t *testing.T, dir string, records int) {
	n := start(t, anillo.Config{Dir: dir, DynamoNamespaces: true})
	n.accessKey = frozenKey
	n.shows("ListTables", `{}`, `["bank","imported"]`)
	n.shows("Scan", `{"TableName": "bank"}`, `"Count":1`, `"own"`)
	if got := n.streamed(); got != records {
		t.Errorf("the namespace's stream has %d records", got)
	}
	check(t, n.Close())
}
