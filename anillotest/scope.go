package anillotest

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// Namespaces gives each access key its own DynamoDB tables, which begin as a copy of those of [Init].
func Namespaces() Option {
	return Configure(func(c *anillo.Config) { c.DynamoNamespaces = true })
}

// A Scope limits controls to a CQL keyspace, a DynamoDB namespace or one of each, so that
// parallel tests can share a node. The zero value is everything.
type Scope struct {
	Keyspace string
	// Namespace is an access key of a node with [Namespaces].
	Namespace string
}

// Reset is [Reset] for the scope.
func (s Scope) Reset(t testing.TB, node *anillo.Node) {
	t.Helper()
	m := find(t, node)
	check(t, m.isolation.Reset(t.Context(), testcontrol.Scope(s)))
	m.group.settle(t)
}

// Save is [Save] for the scope.
func (s Scope) Save(t testing.TB, node *anillo.Node) (restore func(testing.TB)) {
	t.Helper()
	m := find(t, node)
	name := uuid.NewString()
	check(t, m.isolation.Save(t.Context(), name, testcontrol.Scope(s)))
	t.Cleanup(func() { m.group.forget(name) })
	return func(t testing.TB) {
		t.Helper()
		// The test's context has ended by the time that its clean-up runs.
		check(t, m.isolation.Restore(context.WithoutCancel(t.Context()), name, testcontrol.Scope(s)))
		m.group.settle(t)
	}
}

// Advance is [Advance] for the scope.
func (s Scope) Advance(t testing.TB, node *anillo.Node, by time.Duration) {
	t.Helper()
	m := find(t, node)
	check(t, m.isolation.Check(testcontrol.Scope(s)))
	check(t, m.group.controls.Advance(testcontrol.Scope(s), by))
}

// ResetClock is [ResetClock] for the scope.
func (s Scope) ResetClock(t testing.TB, node *anillo.Node) {
	t.Helper()
	m := find(t, node)
	check(t, m.isolation.Check(testcontrol.Scope(s)))
	m.group.controls.SetClock(testcontrol.Scope(s), testcontrol.Clock{})
}

// FailuresLeft is [FailuresLeft] for the failures whose [Requests] name the scope, or a part of it.
func (s Scope) FailuresLeft(t testing.TB, node *anillo.Node) (count int) {
	t.Helper()
	for _, f := range find(t, node).group.controls.Faults(testcontrol.Scope(s)) {
		count += min(f.Count-f.Struck, math.MaxInt-count)
	}
	return count
}

// CancelFailures is [CancelFailures] for those same failures.
func (s Scope) CancelFailures(t testing.TB, node *anillo.Node) {
	t.Helper()
	find(t, node).group.controls.ClearFaults(testcontrol.Scope(s))
}
