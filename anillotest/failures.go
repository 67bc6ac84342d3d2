package anillotest

import (
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// Requests selects reads and writes of either API. The zero value selects all.
type Requests struct {
	// Table is a table's name, with or without its keyspace.
	Table string
	// Only is "read" or "write".
	Only string
}

// TimeOut makes the next count matching requests to node's cluster fail at once,
// with no effect: in CQL with a read or write timeout, in DynamoDB with
// InternalServerError. Each retry by a driver is a request.
func TimeOut(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, testcontrol.Timeout, count, matching)
}

// Throttle is like [TimeOut], but the errors are Overloaded and
// ProvisionedThroughputExceededException.
func Throttle(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, testcontrol.Throttle, count, matching)
}

func inject(t testing.TB, node *anillo.Node, failure testcontrol.Failure, count int, matching Requests) {
	t.Helper()
	check(t, find(t, node).group.controls.Inject(testcontrol.Fault{Failure: failure, Count: count, Table: matching.Table, Only: matching.Only}))
}
