package anillotest

import (
	"testing"
	"time"

	"github.com/anillodb/anillo"
)

// Reset empties every table, index and stream of node's cluster, and cancels the
// failures that have yet to happen. Tables, roles and the clock stay as they are.
func Reset(t testing.TB, node *anillo.Node) {
	t.Helper()
	Scope{}.Reset(t, node)
}

// Save keeps the schema, data, streams and clock of node's cluster, and returns a function
// that puts them back, any number of times until t ends. Both need every node to be running.
func Save(t testing.TB, node *anillo.Node) (restore func(testing.TB)) {
	t.Helper()
	return Scope{}.Save(t, node)
}

// Advance moves the clock of node's cluster forward. Rows past their TTL are gone
// at once. DynamoDB items are deleted within seconds.
func Advance(t testing.TB, node *anillo.Node, by time.Duration) {
	t.Helper()
	Scope{}.Advance(t, node, by)
}

// ResetClock returns the clock of node's cluster to real time.
func ResetClock(t testing.TB, node *anillo.Node) {
	t.Helper()
	Scope{}.ResetClock(t, node)
}

// Stop closes a node, and returns when the others have noticed.
func Stop(t testing.TB, node *anillo.Node) {
	t.Helper()
	m := find(t, node)
	m.stop(t)
	m.group.settle(t)
}

// Restart stops a node if it is running, and starts it again with the same data
// and addresses. It returns the new node when the others have noticed.
func Restart(t testing.TB, node *anillo.Node) *anillo.Node {
	t.Helper()
	m := find(t, node)
	m.stop(t)
	m.group.settle(t)
	m.start(t)
	m.group.settle(t)
	return m.node
}

// Isolate cuts a node off from the others, though not from clients, until rejoin
// is called. Both return when every node has noticed.
func Isolate(t testing.TB, node *anillo.Node) (rejoin func()) {
	t.Helper()
	m := find(t, node)
	m.link.setCut(true)
	m.group.settle(t)
	return func() {
		t.Helper()
		m.link.setCut(false)
		m.group.settle(t)
	}
}
