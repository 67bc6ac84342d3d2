package query

import (
	"fmt"
	"strings"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// name returns what Cassandra calls the result column of a selector. Drivers
// derive field names from it.
func (s *selection) name(t syntax.Term) string {
	switch t := t.(type) {
	case *syntax.Call:
		if t.Name.Name == "count_rows" || t.Name.Name == "countrows" {
			return "count"
		}
		return "system." + t.Name.Name + "(" + s.names(t.Args) + ")"
	case *syntax.Cast:
		target := schema.Native(t.Type.Name.Name)
		if of, err := s.compile(t.Term); err == nil && of.Type().Equal(target) {
			return s.name(t.Term)
		}
		return fmt.Sprintf("cast(%s as %s)", s.name(t.Term), target)
	case *syntax.TypeHint:
		return "(" + t.Type.String() + ")" + s.name(t.Term)
	case *syntax.Arithmetic:
		return fmt.Sprintf("%s %c %s", s.name(t.Left), t.Op, s.name(t.Right))
	case *syntax.Negation:
		return "-" + s.name(t.Term)
	case *syntax.Field:
		return s.name(t.Of) + "." + t.Name
	case *syntax.ListLiteral:
		return "[" + s.names(t.Elems) + "]"
	case *syntax.SetLiteral:
		return "{" + s.names(t.Elems) + "}"
	case *syntax.TupleLiteral:
		return "(" + s.names(t.Elems) + ")"
	case *syntax.MapLiteral:
		entries := make([]string, len(t.Keys))
		for i, key := range t.Keys {
			entries[i] = s.name(key) + ": " + s.name(t.Values[i])
		}
		return "{" + strings.Join(entries, ", ") + "}"
	}
	return t.String()
}

func (s *selection) names(terms []syntax.Term) string {
	names := make([]string, len(terms))
	for i, t := range terms {
		names[i] = s.name(t)
	}
	return strings.Join(names, ", ")
}
