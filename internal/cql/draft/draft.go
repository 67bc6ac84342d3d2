// Package draft reads a schema and its queries with no server, for advice on them.
// The server's own planners check each statement, so what passes here runs there.
// One that they refuse is reported, and the rest are still judged.
package draft

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/ddl"
	"github.com/anillodb/anillo/internal/cql/modify"
	"github.com/anillodb/anillo/internal/cql/query"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/system"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/insight/advice"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	// defaultKeyspace holds the tables of a file that names no keyspace.
	defaultKeyspace = "app"
	// A keyspace that a file does not create is taken to have so many copies.
	assumedFactor = 3
	// anyDatacenter stands in until the file names a datacenter.
	anyDatacenter = "datacenter1"
)

// A Draft is a schema and the statements that an application will run on it.
type Draft struct {
	env      statement.Env
	state    metadata.State // its nodes stand for the datacenters that the schema names
	usage    insight.Usage
	keyspace string
	// level is the latest that a CONSISTENCY command set. Before the first it is ALL, which no rule faults.
	level coordinator.Consistency
	notes []string

	refused refusals
	// unknownCompaction has the tables whose strategy was refused. The default stands in for it, and is not judged.
	unknownCompaction map[string]bool
	// The files that define tables, and those that load or empty them. One that does both is a set-up script.
	defining, loading map[string]bool
	// wholeReads has each file's costly queries with no WHERE. In a set-up script they only show what it has loaded.
	wholeReads map[string][]*insight.Query
}

// New returns an empty draft.
func New() *Draft {
	return &Draft{
		env:   statement.Env{Virtual: system.New(system.Config{}), Now: time.Now},
		state: metadata.State{Schema: new(schema.Snapshot)},
		level: coordinator.All,

		unknownCompaction: map[string]bool{}, defining: map[string]bool{}, loading: map[string]bool{},
		wholeReads: map[string][]*insight.Query{},
	}
}

// Empty reports whether no statement has defined anything.
func (d *Draft) Empty() bool { return len(d.state.Schema.Keyspaces()) == 0 }

// Advise applies the rules to what has been read, and to any DynamoDB tables beside it.
func (d *Draft) Advise(items ...*advice.ItemTable) *advice.Report {
	for file, queries := range d.wholeReads {
		if d.defining[file] && d.loading[file] {
			continue
		}
		for _, q := range queries {
			d.usage.AddQuery(q, 1)
		}
	}
	report := advice.Check(&advice.Input{State: &d.state, Usage: &d.usage, Items: items})
	report.Findings = slices.DeleteFunc(report.Findings, func(f advice.Finding) bool {
		return f.Rule == "compaction" && d.unknownCompaction[f.Subject]
	})
	report.Notes = append(report.Notes, d.notes...)
	report.Refused = append(report.Refused, d.refused.list...)
	return report
}

// Add takes in one statement, or a CONSISTENCY command.
func (d *Draft) Add(at Place, text string) {
	if err := d.add(at, text); err != nil {
		d.refused.add(at, text, err)
	}
}

func (d *Draft) add(at Place, text string) (err error) {
	if words := strings.Fields(strings.TrimSuffix(text, ";")); len(words) > 0 && strings.EqualFold(words[0], "CONSISTENCY") {
		return d.setLevel(words[1:])
	}
	stmt, err := syntax.Parse(text)
	if err != nil {
		return err
	}
	switch s := stmt.(type) {
	case *syntax.Use:
		d.keyspace = s.Keyspace
		return d.assume(s.Keyspace)
	case *syntax.Select, *syntax.Insert, *syntax.Update, *syntax.Delete:
		return d.request(at, stmt)
	case *syntax.Batch:
		return d.request(at, s.Statements...)
	case *syntax.CreateRole, *syntax.AlterRole, *syntax.DropRole, *syntax.GrantRole, *syntax.GrantPermissions,
		*syntax.ListRoles, *syntax.ListPermissions, *syntax.Describe:
		return nil // They have no bearing on the model.
	case *syntax.Truncate:
		d.loading[at.File] = true
	case *syntax.CreateKeyspace:
		return d.defineKeyspace(s, s.Properties)
	case *syntax.AlterKeyspace:
		return d.defineKeyspace(s, s.Properties)
	case *syntax.CreateTable:
		d.defining[at.File] = true
		s.Properties = d.acceptedOptions(at, s.Table, s.Properties)
		err = d.assume(cmp.Or(s.Table.Keyspace, d.current()))
	case *syntax.AlterTable:
		if with, ok := s.Change.(*syntax.SetProperties); ok {
			with.Properties = d.acceptedOptions(at, s.Table, with.Properties)
		}
	case *syntax.CreateIndex:
		return d.defineWith(s, s.Properties)
	case *syntax.CreateType:
		err = d.assume(cmp.Or(s.Type.Keyspace, d.current()))
	}
	if err != nil {
		return err
	}
	return d.define(stmt)
}

func (d *Draft) setLevel(arguments []string) error {
	if len(arguments) != 1 {
		return errors.New("CONSISTENCY takes a level and a semicolon")
	}
	level, err := coordinator.ParseConsistency(arguments[0])
	if err == nil {
		d.level = level
	}
	return err
}

func (d *Draft) qualified(table syntax.Name) string {
	return cmp.Or(table.Keyspace, d.current()) + "." + table.Name
}

// current returns the keyspace of a name that has none. Applications often leave it to their connection.
func (d *Draft) current() string {
	if all := d.state.Schema.Keyspaces(); d.keyspace == "" && len(all) == 1 {
		return all[0].Name
	}
	return cmp.Or(d.keyspace, defaultKeyspace)
}

func (d *Draft) scope() *statement.Scope {
	return &statement.Scope{Env: &d.env, Schema: d.state.Schema, Keyspace: d.current()}
}

// assume creates a keyspace that the files use but do not create.
func (d *Draft) assume(keyspace string) (err error) {
	if d.scope().HasKeyspace(keyspace) {
		return nil
	}
	replication := schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{anyDatacenter: assumedFactor}}
	d.notes = append(d.notes, fmt.Sprintf("No keyspace %s is created, so it is taken to have %d copies in one datacenter.", keyspace, assumedFactor))
	d.state.Schema, err = d.state.Schema.Apply(&schema.Change{Keyspaces: []*schema.Keyspace{{Name: keyspace, Replication: replication}}})
	return err
}

func (d *Draft) defineKeyspace(stmt syntax.Statement, properties []syntax.Property) error {
	for _, p := range properties {
		if p.Name == "replication" {
			d.learnDatacenters(p.Map)
		}
	}
	return d.defineWith(stmt, properties)
}

// defineWith is define for a statement that a foreign option may be the undoing of.
func (d *Draft) defineWith(stmt syntax.Statement, properties []syntax.Property) error {
	err := d.define(stmt)
	if err != nil && slices.ContainsFunc(properties, isForeignOption) {
		return foreignError{err}
	}
	return err
}

func (d *Draft) learnDatacenters(replication map[string]string) {
	for name := range replication {
		known := slices.ContainsFunc(d.state.Nodes, func(n *metadata.Node) bool { return n.DC == name })
		if name != "class" && name != "replication_factor" && !known {
			d.state.Nodes = append(d.state.Nodes, &metadata.Node{DC: name})
		}
	}
}

// define changes the schema by a statement or, if that is refused, by its stand-in.
func (d *Draft) define(stmt syntax.Statement) error {
	err := d.rehearse(stmt)
	if other := standIn(stmt); err != nil && other != nil {
		_ = d.rehearse(other) // The first error is the one to report.
	}
	return err
}

func (d *Draft) rehearse(stmt syntax.Statement) error {
	state := d.state
	if len(state.Nodes) == 0 {
		state.Nodes = []*metadata.Node{{DC: anyDatacenter}}
	}
	next, err := ddl.Rehearse(d.scope(), stmt, &state)
	if err == nil {
		d.state.Schema = next
	}
	return err
}

// request counts one run of a statement that reads or writes, or of the statements of a batch.
func (d *Draft) request(at Place, statements ...syntax.Statement) error {
	for _, stmt := range statements {
		if err := d.count(at, stmt, len(statements)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Draft) count(at Place, stmt syntax.Statement, batched int) (err error) {
	var plan statement.Prepared
	scope := d.scope()
	s, reads := stmt.(*syntax.Select)
	if reads {
		plan, err = query.Prepare(scope, s)
	} else {
		plan, err = modify.Prepare(scope, stmt)
	}
	if err != nil {
		return err
	}
	signature := plan.Describe()
	if _, inserts := stmt.(*syntax.Insert); inserts && len(scope.Variables) == 0 {
		d.loading[at.File] = true
	}
	table := slices.Concat(signature.Writes, signature.Reads)[0]
	traits := signature.Traits | writtenTraits(stmt)
	if conditional := !reads && len(signature.Reads) > 0; conditional {
		traits |= modify.GuardTraits(table, batched)
	}
	var counts insight.TableUsage
	counts.Count(!reads, d.level, traits, 1)
	d.usage.AddTable(table.ID, &counts)
	switch {
	case signature.Costly == nil:
	case len(s.Where) == 0:
		d.wholeReads[at.File] = append(d.wholeReads[at.File], signature.Costly)
	default:
		d.usage.AddQuery(signature.Costly, 1)
	}
	return nil
}

// writtenTraits returns the traits that a server learns from a request's values, as far as
// the text shows them. Setting a column to null by UPDATE is taken to be meant as a delete.
func writtenTraits(stmt syntax.Statement) (traits insight.Traits) {
	var using syntax.Using
	switch s := stmt.(type) {
	case *syntax.Insert:
		if using = s.Using; slices.ContainsFunc(s.Values, isNull) {
			traits |= insight.Null
		}
	case *syntax.Update:
		using = s.Using
	}
	if using.TTL != nil {
		traits |= insight.Expiring
	}
	return traits
}

func isNull(t syntax.Term) bool {
	literal, ok := t.(*syntax.Literal)
	return ok && literal.Kind == syntax.Null
}
