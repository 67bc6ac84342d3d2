// Package system computes the tables that drivers and tools read to learn about the cluster:
// system, system_schema, system_auth, system_views and system_virtual_schema.
//
// Nothing is stored. Each read makes its rows from one state of the metadata and hands them to the
// same SELECT code that serves stored tables.
package system

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cql/ddl"
	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// What a node tells drivers that it is. They choose their schema queries by the release.
const (
	ReleaseVersion = "5.0.9"
	CQLVersion     = "3.4.7"
)

// Config is where the tables get their facts. A table whose function is nil is empty.
type Config struct {
	Cluster   *cluster.Cluster
	Addresses *Addresses
	// Settings are the node's flags and their values, without secrets.
	Settings map[string]string
	// Clients returns the open CQL connections.
	Clients func() []Client
	// Size returns how much of a table this node holds.
	Size func(*schema.Table) Size
	// IndexBuilt reports whether an index covers all of this node's rows yet.
	IndexBuilt func(*schema.Index) bool
}

// Tables is the system keyspaces of one node. It implements [statement.Virtual].
type Tables struct{ config Config }

// New returns a node's system keyspaces.
func New(c Config) *Tables {
	c.Addresses = cmp.Or(c.Addresses, NewAddresses(nil))
	return &Tables{config: c}
}

// Keyspace returns the system keyspace with this name, or nil.
func (*Tables) Keyspace(name string) *schema.Keyspace { return catalog().schema.Keyspace(name) }

// Table returns the system table with this name, or nil.
func (*Tables) Table(keyspace, name string) *schema.Table {
	return catalog().schema.Table(keyspace, name)
}

// Read computes the rows of a system table that q selects.
func (s *Tables) Read(req *statement.Request, t *schema.Table, q *row.Query) (row.Iterator, error) {
	r := &read{Config: &s.config, req: req, state: s.config.Cluster.State(), builtIn: catalog().schema}
	r.table, r.query = t, q
	if fill := catalog().fill[t.ID]; fill != nil {
		fill(r)
	}
	return r.iterator(), nil
}

// Schema returns the definitions of the system keyspaces.
func Schema() *schema.Snapshot { return catalog().schema }

// IsVirtual reports whether Cassandra calls the keyspace virtual, and so describes it in
// system_virtual_schema instead of system_schema.
func IsVirtual(keyspace string) bool {
	return keyspace == "system_views" || keyspace == "system_virtual_schema"
}

// A read is one query of a system table.
type read struct {
	*Config
	rows
	req     *statement.Request
	state   *metadata.State
	builtIn *schema.Snapshot
}

// A definition is a system table: its name and columns as CQL, and the function that adds its rows.
// Collections are frozen, which the protocol does not show, so that each is one cell.
type definition struct {
	cql  string
	fill func(*read)
}

type builtIn struct {
	schema *schema.Snapshot
	fill   map[row.TableID]func(*read)
}

// catalog parses the definitions on first use. They are constants, so a fault in one is a bug.
var catalog = sync.OnceValue(func() builtIn {
	keyspaces := map[string][]definition{
		"system":                nodeTables(),
		"system_schema":         schemaTables(),
		"system_auth":           authTables(),
		"system_views":          viewTables(),
		"system_virtual_schema": virtualSchemaTables(),
	}
	var change schema.Change
	fill := map[row.TableID]func(*read){}
	for _, keyspace := range slices.Sorted(maps.Keys(keyspaces)) {
		change.Keyspaces = append(change.Keyspaces,
			&schema.Keyspace{Name: keyspace, Internal: true, Replication: schema.Replication{Class: schema.LocalReplication}})
		for _, d := range keyspaces[keyspace] {
			stmt := must(syntax.Parse("CREATE TABLE " + d.cql)).(*syntax.CreateTable)
			t := must(ddl.DefineTable(new(schema.Snapshot), keyspace, stmt, new(property.Notes)))
			change.Tables, fill[t.ID] = append(change.Tables, t), d.fill
		}
	}
	return builtIn{schema: must(new(schema.Snapshot).Apply(&change)), fill: fill}
})

func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("system: bad built-in table: %v", err))
	}
	return v
}
