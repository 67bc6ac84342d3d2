package testcontrol

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/schema"
)

// maxDelay is longer than any client's default timeout.
const maxDelay = Duration(2 * time.Minute)

// A Failure is what is made to go wrong with a request.
type Failure string

// The failures. Each door answers with its protocol's own error: see docs/failures.md.
const (
	Timeout        Failure = "timeout"
	Throttle       Failure = "throttle"
	Unavailable    Failure = "unavailable"
	TimeoutApplied Failure = "timeout-applied"
	PartialBatch   Failure = "partial-batch"
	Conflict       Failure = "conflict"
	StaleRead      Failure = "stale-read"
	IndexLag       Failure = "index-lag"
	Latency        Failure = "latency"
)

var failures = []Failure{Timeout, Throttle, Unavailable, TimeoutApplied, PartialBatch, Conflict, StaleRead, IndexLag, Latency}

// readsCopy reports whether the failure answers reads from a copy that was made when it was injected.
func (f Failure) readsCopy() bool { return f == StaleRead || f == IndexLag }

// A Duration is written as "200ms" in JSON.
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf(`delay is a duration such as "200ms", not %q`, text)
	}
	*d = Duration(parsed)
	return nil
}

// A Fault asks for a failure of the next Count requests that it matches and can affect.
type Fault struct {
	Failure Failure `json:"failure"`
	Count   int     `json:"count"`
	// Table is keyspace.table, or a table's name in any keyspace, or empty for any table.
	Table string `json:"table"`
	// Only is "read", "write", or empty for both.
	Only  string   `json:"only"`
	Delay Duration `json:"delay,omitzero"` // of Latency
	Scope
}

// Inject adds a fault, which the nodes that share the controls then act on. Node is any of them.
func (c *Controls) Inject(ctx context.Context, node Source, f Fault) (err error) {
	tables := node.Cluster.State().Schema
	if err := cmp.Or(f.check(), f.checkAPI(tables)); err != nil {
		return err
	}
	waiting := &waitingFault{Fault: f}
	if f.Failure.readsCopy() {
		if waiting.copy, err = node.copyFor(ctx, &f); err != nil {
			return err
		}
	}
	return c.faults.add(waiting)
}

func (f *Fault) check() error {
	reads, writes := f.Only == measure.Read.String(), f.Only == measure.Write.String()
	switch {
	case !slices.Contains(failures, f.Failure):
		return Refusef("failure is one of %q, not %q", failures, f.Failure)
	case f.Only != "" && !reads && !writes:
		return Refusef("only is %q, %q or left out, not %q", measure.Read, measure.Write, f.Only)
	case f.Count < 1:
		return Refusef("count must be at least 1")
	case f.Failure.readsCopy() && writes, f.Failure == TimeoutApplied && reads:
		return Refusef("%s cannot happen to a %s: leave out only", f.Failure, f.Only)
	case f.Failure != Latency && f.Delay != 0:
		return Refusef("%s takes no delay, and lasts for count requests; only %s does", f.Failure, Latency)
	case f.Failure == Latency && (f.Delay <= 0 || f.Delay > maxDelay):
		return Refusef(`%s needs a delay such as "200ms", above zero and at most %v`, Latency, time.Duration(maxDelay))
	}
	return nil
}

// checkAPI refuses what only the DynamoDB API has, if it is asked of CQL.
func (f *Fault) checkAPI(tables *schema.Snapshot) error {
	what := string(f.Failure)
	switch {
	case f.Failure == Conflict && f.Only == measure.Read.String():
		what = "the conflict of a read"
	case f.Failure != PartialBatch && f.Failure != IndexLag:
		return nil
	}
	if f.Keyspace != "" && f.Namespace == "" && !isDynamo(f.Keyspace) {
		return Refusef("%s is a failure of the DynamoDB API, and %s is a CQL keyspace", what, f.Keyspace)
	}
	named := f.tables(tables)
	if f.Table != "" && len(named) > 0 && !slices.ContainsFunc(named, func(t *schema.Table) bool { return isDynamo(t.Keyspace) }) {
		return Refusef("%s is a failure of the DynamoDB API, and %s is a CQL table", what, named[0])
	}
	return nil
}

func isDynamo(keyspace string) bool {
	_, ok := schema.NamespaceOf(keyspace)
	return ok
}

// tables returns those of a schema that the fault names.
func (f *Fault) tables(s *schema.Snapshot) []*schema.Table {
	return slices.DeleteFunc(s.Tables(), func(t *schema.Table) bool { return !f.names(t.Keyspace, t.Name) })
}

func (f *Fault) names(keyspace, table string) bool {
	if !f.Covers(keyspace) {
		return false
	}
	if isDynamo(keyspace) {
		keyspace = schema.DynamoKeyspace // whatever its namespace
	}
	return f.Table == "" || f.Table == table || f.Table == keyspace+"."+table
}
