// Package describe answers DESCRIBE with CQL that recreates the schema, here or on Cassandra, and
// with the columns that cqlsh expects.
package describe

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// An element is one row of the answer: a keyspace, a type, a table or an index.
type element struct {
	keyspace, kind, name string
	// create returns its statement. It is called only for the page being sent, and not for a list of names.
	create func() string
}

// Prepare plans a DESCRIBE statement.
func Prepare(scope *statement.Scope, s *syntax.Describe) (statement.Prepared, error) {
	if s.Kind == syntax.DescribeCluster {
		return statement.Func(func(_ *statement.Request, res *statement.Result) error {
			describeCluster(scope, res)
			return nil
		}), nil
	}
	d := &describer{schema: scope.Schema, keyspace: cmp.Or(s.Name.Keyspace, scope.Keyspace), internals: s.Internals}
	p := &plan{version: scope.Schema.Version}
	p.Columns = textColumns("keyspace_name", "type", "name")
	if names, ok := d.list(s.Kind); ok {
		p.elements = names
		return p, nil
	}
	p.Columns = append(p.Columns, textColumns("create_statement")...)
	var err error
	p.elements, err = d.describe(s)
	return p, err
}

type plan struct {
	statement.Signature
	version  uint64
	elements []element
}

// Execute sends one page. Its paging state is the schema's version and the next row's position.
func (p *plan) Execute(req *statement.Request, res *statement.Result) error {
	start, end := 0, len(p.elements)
	if state := req.PagingState; state != nil {
		if len(state) != 16 || binary.BigEndian.Uint64(state) != p.version || binary.BigEndian.Uint64(state[8:]) > uint64(end) {
			return cqlerr.Invalid("The schema has changed since the previous page of the DESCRIBE statement result. " +
				"Please retry the DESCRIBE statement.")
		}
		start = int(binary.BigEndian.Uint64(state[8:]))
	}
	if req.PageSize > 0 && end-start > req.PageSize {
		end = start + req.PageSize
		res.PagingState = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.version), uint64(end))
	}
	res.Columns = p.Columns
	for _, e := range p.elements[start:end] {
		values := [][]byte{[]byte(syntax.Quote(e.keyspace)), []byte(e.kind), []byte(syntax.Quote(e.name))}
		if len(p.Columns) > len(values) {
			values = append(values, []byte(e.create()))
		}
		res.AddRow(values...)
	}
	return nil
}

func textColumns(names ...string) []statement.Column {
	columns := make([]statement.Column, len(names))
	for i, name := range names {
		columns[i] = statement.Column{Keyspace: "system", Table: "describe", Name: name, Type: schema.Text}
	}
	return columns
}

// describeCluster adds, in a session with a keyspace, the replicas of the range that ends at each token.
func describeCluster(scope *statement.Scope, res *statement.Result) {
	res.Columns = textColumns("cluster", "partitioner", "snitch")
	state := scope.Env.Cluster.State()
	values := [][]byte{[]byte(state.Name()), []byte("Murmur3Partitioner"), []byte("GossipingPropertyFileSnitch")}
	if placement := state.Placement(scope.Keyspace); placement != nil {
		addresses := schema.ListOf(schema.Text)
		ownership := schema.MapOf(schema.Text, addresses)
		var entries [][][]byte
		for _, r := range placement.Ranges() {
			var nodes [][]byte
			for _, id := range r.Read {
				nodes = append(nodes, []byte(state.Node(id).Address))
			}
			if r.Range.End != math.MaxInt64 {
				entries = append(entries, [][]byte{strconv.AppendInt(nil, r.Range.End, 10), addresses.AppendValue(nil, nodes...)})
			}
		}
		slices.SortFunc(entries, func(a, b [][]byte) int { return slices.Compare(a[0], b[0]) })
		res.Columns = append(res.Columns, statement.Column{Keyspace: "system", Table: "describe", Name: "range_ownership", Type: ownership})
		values = append(values, ownership.AppendValue(nil, slices.Concat(entries...)...))
	}
	res.AddRow(values...)
}
