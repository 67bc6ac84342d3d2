package describe

import (
	"cmp"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/system"
	"github.com/anillodb/anillo/internal/schema"
)

// A describer finds the elements that a statement asks about.
type describer struct {
	schema *schema.Snapshot
	// keyspace is the one that the statement names, or else the session's, or empty.
	keyspace  string
	internals bool
}

func (d *describer) allKeyspaces() []*schema.Keyspace {
	all := append(system.Schema().Keyspaces(), d.schema.Keyspaces()...)
	slices.SortFunc(all, func(a, b *schema.Keyspace) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (d *describer) find(keyspace string) *schema.Keyspace {
	return cmp.Or(d.schema.Keyspace(keyspace), system.Schema().Keyspace(keyspace))
}

// list answers the plural forms, which give names only.
func (d *describer) list(kind syntax.DescribeKind) (names []element, isList bool) {
	for _, k := range d.allKeyspaces() {
		inScope := d.keyspace == "" || d.keyspace == k.Name
		switch {
		case kind == syntax.DescribeKeyspaces:
			names = append(names, keyspaceElement(k))
		case kind == syntax.DescribeTables && inScope:
			for _, t := range tablesOf(k) {
				names = append(names, d.tableElement(t))
			}
		case kind == syntax.DescribeTypes && inScope:
			for _, t := range k.SortedTypes() {
				names = append(names, typeElement(t))
			}
		}
	}
	return names, slices.Contains([]syntax.DescribeKind{
		syntax.DescribeKeyspaces, syntax.DescribeTables, syntax.DescribeTypes, syntax.DescribeFunctions, syntax.DescribeAggregates,
	}, kind)
}

func (d *describer) describe(s *syntax.Describe) ([]element, error) {
	if s.Kind == syntax.DescribeSchema {
		var elements []element
		for _, k := range d.allKeyspaces() {
			if s.Full || !k.Internal && k.Name != "system_traces" {
				elements = append(elements, d.keyspaceElements(k)...)
			}
		}
		return elements, nil
	}
	name := s.Name.Name
	// A bare name is a keyspace if there is one, and otherwise something in the session's.
	if s.Kind == syntax.DescribeAny && s.Name.Keyspace == "" && (d.keyspace == "" || d.find(name) != nil) {
		d.keyspace, name = name, ""
	}
	if d.keyspace == "" {
		return nil, cqlerr.Invalid("No keyspace specified and no current keyspace")
	}
	k := d.find(d.keyspace)
	switch {
	case k == nil:
		return nil, cqlerr.Invalid("'%s' not found in keyspaces", d.keyspace)
	case s.Only:
		return []element{keyspaceElement(k)}, nil
	case name == "":
		return d.keyspaceElements(k), nil
	default:
		return d.member(k, s.Kind, name)
	}
}

// member describes something in a keyspace.
func (d *describer) member(k *schema.Keyspace, kind syntax.DescribeKind, name string) ([]element, error) {
	indexed, x := k.Index(name)
	switch {
	case k.Tables.Get(name) != nil && (kind == syntax.DescribeTable || kind == syntax.DescribeAny):
		return d.tableElements(k.Tables.Get(name)), nil
	case x != nil && (kind == syntax.DescribeIndex || kind == syntax.DescribeAny):
		return []element{indexElement(indexed, x)}, nil
	case k.Types.Get(name) != nil && (kind == syntax.DescribeType || kind == syntax.DescribeAny):
		return []element{typeElement(k.Types.Get(name))}, nil
	}
	notFound := map[syntax.DescribeKind]string{
		syntax.DescribeAny:       "'%s' not found in keyspace '%s'",
		syntax.DescribeTable:     "Table '%s' not found in keyspace '%s'",
		syntax.DescribeIndex:     "Table for existing index '%s' not found in '%s'",
		syntax.DescribeType:      "User defined type '%s' not found in '%s'",
		syntax.DescribeView:      "Materialized view '%s' not found in '%s'",
		syntax.DescribeFunction:  "User defined function '%s' not found in '%s'",
		syntax.DescribeAggregate: "User defined aggregate '%s' not found in '%s'",
	}
	return nil, cqlerr.Invalid(notFound[kind], name, k.Name)
}

// keyspaceElements returns all that is in a keyspace, each after what it depends on.
func (d *describer) keyspaceElements(k *schema.Keyspace) []element {
	elements := []element{keyspaceElement(k)}
	listed := map[string]bool{}
	var listTypes func(t *schema.Type)
	listTypes = func(t *schema.Type) {
		if t.Kind == schema.KindUser && listed[t.Name] {
			return
		}
		for _, elem := range t.Elems {
			listTypes(elem)
		}
		if t.Kind == schema.KindUser {
			elements, listed[t.Name] = append(elements, typeElement(k.Types.Get(t.Name))), true
		}
	}
	for _, t := range k.SortedTypes() {
		listTypes(t)
	}
	for _, t := range tablesOf(k) {
		elements = append(elements, d.tableElements(t)...)
	}
	return elements
}

// compareNames sorts as Cassandra's DESCRIBE does, ignoring case.
func compareNames(a, b string) int { return cmp.Compare(strings.ToLower(a), strings.ToLower(b)) }

func tablesOf(k *schema.Keyspace) []*schema.Table {
	tables := k.SortedTables()
	slices.SortStableFunc(tables, func(a, b *schema.Table) int { return compareNames(a.Name, b.Name) })
	return tables
}

func (d *describer) tableElements(t *schema.Table) []element {
	elements := []element{d.tableElement(t)}
	byName := func(a, b *schema.Index) int { return compareNames(a.Name, b.Name) }
	for _, x := range slices.SortedFunc(slices.Values(t.Indexes), byName) {
		elements = append(elements, indexElement(t, x))
	}
	return elements
}

func keyspaceElement(k *schema.Keyspace) element {
	return element{k.Name, "keyspace", k.Name, func() string { return createKeyspace(k) }}
}

func typeElement(t *schema.Type) element {
	return element{t.Keyspace, "type", t.Name, func() string { return createType(t) }}
}

func (d *describer) tableElement(t *schema.Table) element {
	return element{t.Keyspace, "table", t.Name, func() string { return CreateTable(t, d.internals) }}
}

func indexElement(t *schema.Table, x *schema.Index) element {
	return element{t.Keyspace, "index", x.Name, func() string { return createIndex(t, x) }}
}
