// Package statement is the contract between the CQL server and the packages
// that plan and run each family of statements.
//
// A statement is planned once, in a [Scope], against one schema snapshot. The
// [Prepared] plan is immutable and is run by many goroutines at once, each with
// its own [Request] and [Result]. The server plans it again when the schema
// changes, so a plan may keep pointers into its snapshot.
package statement

import (
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/schema"
)

// Prepared is a planned statement.
type Prepared interface {
	// Describe returns the plan's signature. Embedding a Signature provides the method.
	Describe() *Signature
	// Execute runs the plan. It leaves res untouched for a void result.
	Execute(req *Request, res *Result) error
}

// Signature is what the server needs to know of a plan before it runs it. The
// statement's variables are collected by its Scope.
type Signature struct {
	// Columns are the result's columns, or nil if the statement returns no rows
	// or, like a conditional write, only knows its columns once it has run.
	Columns []Column
	// PartitionKey holds, for each partition key column, the index of the
	// variable that gives its value. It is nil unless variables give them all.
	PartitionKey []int
	// Reads and Writes are the tables on which the server demands the SELECT
	// and the MODIFY permission. Statements that need other permissions check
	// Request.Role themselves.
	Reads, Writes []*schema.Table
	// Scans is set for a SELECT that does not name its rows, and is given up when its client goes.
	Scans bool
	// Traits are those that every run of a SELECT, INSERT, UPDATE or DELETE has.
	Traits insight.Traits
	// Costly is the shape of a SELECT that scans, filters or counts, or else nil.
	Costly *insight.Query
}

// Describe returns s.
func (s *Signature) Describe() *Signature { return s }

// Column describes a result column or a variable.
type Column = protocol.Column

// Func is a plan with an empty signature.
type Func func(req *Request, res *Result) error

// Describe returns an empty signature.
func (Func) Describe() *Signature { return &Signature{} }

// Execute calls f.
func (f Func) Execute(req *Request, res *Result) error { return f(req, res) }
