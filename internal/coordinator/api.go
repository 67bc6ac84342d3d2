package coordinator

import (
	"context"

	"github.com/anillodb/anillo/internal/row"
)

// Write applies a mutation on its replicas. It keeps no reference to m.
func (c *Coordinator) Write(ctx context.Context, level Consistency, m row.Mutation) error {
	panic("unwritten")
}

// Batch applies several mutations. If logged, all are applied in the end or none is.
func (c *Coordinator) Batch(ctx context.Context, level Consistency, mutations []row.Mutation, logged bool) error {
	panic("unwritten")
}

// Increment applies an update whose counter cells come from row.Builder.Increment.
func (c *Coordinator) Increment(ctx context.Context, level Consistency, u row.Update) error {
	panic("unwritten")
}

// Read returns what q selects, tombstones included. The iterator keeps ctx and q until it is closed.
func (c *Coordinator) Read(ctx context.Context, level Consistency, q *row.Query) (row.Iterator, error) {
	panic("unwritten")
}

// ReadSettled is a linearizable read of data that is written only by CAS with Commit at QUORUM.
func (c *Coordinator) ReadSettled(ctx context.Context, q *row.Query) (row.Iterator, error) {
	panic("unwritten")
}

// CAS describes a compare-and-set.
type CAS struct {
	Table row.TableID
	Key   row.Key
	// Item, if set, is the whole clustering of the one row to agree on, instead of the partition.
	Item           []byte
	Read           *row.Query
	Serial, Commit Consistency
	// Decide may be called more than once; the last call counts. It must not close current, block or call the coordinator.
	Decide func(current row.Iterator, timestamp int64) (row.Mutation, error)
}

// CAS runs a compare-and-set.
func (c *Coordinator) CAS(ctx context.Context, op CAS) error { panic("unwritten") }
