package anillotest

import (
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// Requests selects reads and writes of either API. The zero value selects all.
type Requests struct {
	// Table is a table's name, with or without its keyspace.
	Table string
	// Only is "read" or "write".
	Only string
	// Keyspace and Namespace, if either is set, select only that CQL keyspace and
	// the DynamoDB tables of that access key.
	Keyspace, Namespace string
}

// TimeOut makes the next count matching requests to node's cluster fail at once,
// with no effect: in CQL with a read or write timeout, in DynamoDB with
// InternalServerError. Each retry by a driver is a request.
func TimeOut(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, matching.fault(testcontrol.Timeout, count))
}

// Throttle is like [TimeOut], but the errors are Overloaded and
// ProvisionedThroughputExceededException.
func Throttle(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, matching.fault(testcontrol.Throttle, count))
}

// Unavailable is like [TimeOut], but the errors are Unavailable and a 503.
func Unavailable(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, matching.fault(testcontrol.Unavailable, count))
}

// TimeOutApplied is like [TimeOut], but for writes, which are applied before they
// time out. One whose condition fails is answered as usual, and does not count.
func TimeOutApplied(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, matching.fault(testcontrol.TimeoutApplied, count))
}

// PartialBatch makes the next count DynamoDB batches of several members leave some
// unprocessed: those that match, or the later half if all do.
func PartialBatch(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, matching.fault(testcontrol.PartialBatch, count))
}

// Conflict makes the next count DynamoDB transactions and single writes fail as if
// a transaction held an item. In CQL, conditional writes time out as under contention.
func Conflict(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, matching.fault(testcontrol.Conflict, count))
}

// StaleRead makes the next count eventually consistent reads, which in CQL are those
// at ONE and LOCAL_ONE, see the matching tables as they are now. Call it before the
// writes that they are to miss.
func StaleRead(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, matching.fault(testcontrol.StaleRead, count))
}

// IndexLag is like [StaleRead], but only for reads of DynamoDB's global indexes.
func IndexLag(t testing.TB, node *anillo.Node, count int, matching Requests) {
	t.Helper()
	inject(t, node, matching.fault(testcontrol.IndexLag, count))
}

// Latency holds back the replies to the next count matching requests, which take
// effect at once, by a delay of up to two minutes.
func Latency(t testing.TB, node *anillo.Node, count int, matching Requests, delay time.Duration) {
	t.Helper()
	f := matching.fault(testcontrol.Latency, count)
	f.Delay = testcontrol.Duration(delay)
	inject(t, node, f)
}

// FailuresLeft returns how many requests the failures of node's cluster have yet to
// strike. At zero, the code under test has met them all.
func FailuresLeft(t testing.TB, node *anillo.Node) int {
	t.Helper()
	return Scope{}.FailuresLeft(t, node)
}

// CancelFailures ends the failures that have yet to happen, and keeps the data.
func CancelFailures(t testing.TB, node *anillo.Node) {
	t.Helper()
	Scope{}.CancelFailures(t, node)
}

func (r Requests) fault(failure testcontrol.Failure, count int) testcontrol.Fault {
	scope := testcontrol.Scope{Keyspace: r.Keyspace, Namespace: r.Namespace}
	return testcontrol.Fault{Failure: failure, Count: count, Table: r.Table, Only: r.Only, Scope: scope}
}

func inject(t testing.TB, node *anillo.Node, f testcontrol.Fault) {
	t.Helper()
	check(t, find(t, node).isolation.Inject(t.Context(), f))
}
