package statement

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/anillodb/anillo/internal/coordinator"
)

// Result is a statement's answer. The zero value is the void result. Setting
// Columns makes it a result with rows.
type Result struct {
	Columns []Column
	// Rows holds RowCount rows in wire form: each value after its length.
	Rows     []byte
	RowCount int
	// PagingState is non-nil if another page may follow.
	PagingState []byte

	Keyspace string        // set by USE
	Change   *SchemaChange // set by DDL that changed something

	// These are what the result still waits for, and are set only if the request set MayPend.
	Pending coordinator.Pending // a write
	Rest    Rest                // or a read
}

// Rest is what remains of a statement whose read has been sent to the replicas.
type Rest interface {
	// Notify is [coordinator.PendingRead.Notify].
	Notify(f func(ready bool))
	// Finish waits for the read and fills in the result. It must be called once.
	Finish() error
}

// Waits reports whether the result may not be shown until Finish has succeeded.
func (r *Result) Waits() bool { return r.Rest != nil || !r.Pending.Done() }

// Notify calls f once, on any goroutine, when Finish is due. If f is passed true, Finish will not block.
func (r *Result) Notify(f func(ready bool)) {
	if r.Rest != nil {
		r.Rest.Notify(f)
	} else {
		r.Pending.Notify(f)
	}
}

// Finish completes the result. It is passed what Notify reported.
func (r *Result) Finish(ctx context.Context, ready bool) error {
	write, rest := r.Pending, r.Rest
	r.Pending = coordinator.Pending{}
	r.Rest = nil
	switch {
	case rest != nil:
		return rest.Finish()
	case ready:
		return nil
	}
	return write.Wait(ctx)
}

// Add appends the next value of the current row; nil is null.
func (r *Result) Add(value []byte) {
	if value == nil {
		r.Rows = binary.BigEndian.AppendUint32(r.Rows, math.MaxUint32)
		return
	}
	r.Rows = append(binary.BigEndian.AppendUint32(r.Rows, uint32(len(value))), value...)
}

// EndRow completes the current row.
func (r *Result) EndRow() { r.RowCount++ }

// AddRow appends a whole row.
func (r *Result) AddRow(values ...[]byte) {
	for _, v := range values {
		r.Add(v)
	}
	r.EndRow()
}

// SchemaChange names what a DDL statement did. The server derives the events
// that it pushes to clients from the metadata log, not from this.
type SchemaChange struct {
	Kind     ChangeKind
	Target   Target
	Keyspace string
	Name     string // of the table or type
}

// ChangeKind is what happened to a schema object, as the protocol spells it.
type ChangeKind string

// The kinds of schema change.
const (
	Created ChangeKind = "CREATED"
	Updated ChangeKind = "UPDATED"
	Dropped ChangeKind = "DROPPED"
)

// Target is a kind of schema object, as the protocol spells it.
type Target string

// The kinds of schema object. A change to an index updates its table.
const (
	TargetKeyspace Target = "KEYSPACE"
	TargetTable    Target = "TABLE"
	TargetType     Target = "TYPE"
)
