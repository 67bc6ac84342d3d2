package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

func where(relations []string) string {
	if len(relations) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(relations, " AND ")
}

func (g *generator) query() string {
	t := g.table
	if g.chance(5) {
		columns := slices.Concat(t.partition, t.static[:g.IntN(len(t.static)+1)])
		return "SELECT DISTINCT " + names(columns) + " FROM " + t.name + where(g.partitionRestrictions()) + g.limit("LIMIT", 30)
	}
	aggregates := g.chance(15)
	text := "SELECT " + g.selection(aggregates) + " FROM " + t.name

	relations := g.partitionRestrictions()
	keyed := len(relations) > 0 && !strings.HasPrefix(relations[0], "token")
	needsFiltering := false
	if keyed && g.chance(65) || g.chance(15) {
		relations, needsFiltering = append(relations, g.clusteringRestrictions()...), !keyed
	}
	for percent := 20 + 30*min(1, len(t.indexes)); g.chance(percent); percent = 25 {
		relations, needsFiltering = append(relations, g.filter(pick(g, pick(g, t.nonKey()...), pick(g, t.all()...)))), true
	}
	text += where(relations)

	if key := t.key(); aggregates && g.chance(60) || g.chance(3) {
		text += " GROUP BY " + names(key[:len(t.partition)+g.IntN(len(t.clustering)+1)])
	}
	if len(t.clustering) > 0 && (keyed && g.chance(35) || g.chance(1)) {
		text += " ORDER BY " + t.clustering[0].name + pick(g, " ASC", " DESC")
	}
	text += g.limit("PER PARTITION LIMIT", 12) + g.limit("LIMIT", 25)
	if needsFiltering && g.chance(85-30*min(1, len(t.indexes))) {
		text += " ALLOW FILTERING"
	}
	return text
}

func (g *generator) limit(keyword string, percent int) string {
	if !g.chance(percent) {
		return ""
	}
	n := 1 + g.Int32N(5)
	return " " + keyword + " " + g.bindOr(value.Int(n), fmt.Sprint(n))
}

func (g *generator) selection(aggregates bool) string {
	switch {
	case aggregates:
		return g.some(1, 3, g.aggregate)
	case g.chance(50):
		return pick(g, "*", "*", "*", "*", "JSON *")
	}
	// Markers in selectors are rare in practice, and Cassandra types few of them.
	defer func(binds bool) { g.binds = binds }(g.binds)
	g.binds = false
	return g.some(1, 4, g.selector)
}

func isNumber(t *schema.Type) bool {
	return slices.Contains([]schema.Kind{
		schema.KindTinyint, schema.KindSmallint, schema.KindInt, schema.KindBigint, schema.KindVarint,
		schema.KindFloat, schema.KindDouble, schema.KindDecimal, schema.KindCounter,
	}, t.Kind)
}

func (g *generator) aggregate() string {
	switch c := pick(g, g.table.all()...); {
	case g.chance(25):
		return pick(g, "count(*)", c.name)
	case isNumber(c.Type):
		return pick(g, "sum", "avg", "min", "max") + "(" + c.name + ")"
	default:
		return pick(g, "count", "min", "max") + "(" + c.name + ")"
	}
}

func (g *generator) selector() string {
	t := g.table
	c := pick(g, t.all()...)
	switch {
	case g.chance(40):
		return c.name
	case g.chance(8):
		return pick(g, "token("+names(t.partition)+")", "toJson("+c.name+")", "("+c.name+", 1)", "["+c.name+"] AS boxed")
	case !t.conditional && !t.counters && g.chance(25):
		return pick(g, "writetime", "maxwritetime") + "(" + pick(g, t.nonKey()...).name + ")"
	case c.Kind == schema.KindUser || (c.Kind == schema.KindMap || c.Kind == schema.KindSet) && g.chance(40):
		part, _ := g.part(c)
		return part
	case (c.Kind == schema.KindMap || c.Kind == schema.KindSet) && g.chance(50):
		return c.name + "[" + pick(g, "", g.term(c.Elems[0], 4)) + ".." + g.term(c.Elems[0], 4) + "]"
	case c.Kind == schema.KindMap:
		return pick(g, "map_keys", "map_values", "collection_count") + "(" + c.name + ")"
	case c.IsCollection():
		return pick(g, "collection_count", "collection_min", "collection_max") + "(" + c.name + ")"
	case isNumber(c.Type):
		return g.numeric(c)
	case c.IsNative():
		return pick(g, "cast("+c.name+" AS text)", c.Kind.String()+"_as_blob("+c.name+")")
	default:
		return c.name
	}
}

func (g *generator) numeric(c column) string {
	other := pick(g, g.table.all()...)
	switch {
	case g.chance(40):
		return "cast(" + c.name + " AS " + pick(g, "tinyint", "int", "bigint", "varint", "float", "double", "decimal", "text") + ")"
	case g.chance(20):
		return pick(g, "-"+c.name, "abs("+c.name+")", "round("+c.name+")")
	case isNumber(other.Type):
		return c.name + pick(g, " + ", " - ", " * ", " / ", " % ") + other.name
	default:
		return c.name + pick(g, " + ", " * ", " / ") + pick(g, "2", "-3")
	}
}

// equalities restricts each column to a value, or with the given chance, to a few.
func (g *generator) equalities(columns []column, percentIn int) (relations []string) {
	for _, c := range columns {
		if g.chance(percentIn) {
			relations = append(relations, c.name+" IN ("+g.some(0, 3, func() string { return g.term(c.Type, c.few) })+")")
		} else {
			relations = append(relations, c.name+" = "+g.term(c.Type, c.few))
		}
	}
	return relations
}

func (g *generator) partitionRestrictions() []string {
	t := g.table
	switch {
	case g.chance(60):
		return g.equalities(t.partition, 20)
	case g.chance(25):
		return g.bounds("token("+names(t.partition)+")", func() string {
			if g.chance(50) {
				return g.term(schema.Bigint, 8)
			}
			return "token" + g.tuple(t.partition)
		})
	default:
		return nil
	}
}

func (g *generator) bounds(subject string, term func() string) (relations []string) {
	for _, operator := range pick(g, []string{">"}, []string{"<"}, []string{">", "<"}) {
		relations = append(relations, subject+" "+operator+pick(g, " ", "= ")+term())
	}
	return relations
}

func (g *generator) tuple(columns []column) string {
	terms := make([]string, len(columns))
	for i, c := range columns {
		terms[i] = g.term(c.Type, c.few)
	}
	return "(" + strings.Join(terms, ", ") + ")"
}

// clusteringRestrictions fixes a prefix of the clustering columns, and may bound what follows it.
func (g *generator) clusteringRestrictions() []string {
	clustering := g.table.clustering
	fixed := g.IntN(len(clustering) + 1)
	relations, rest := g.equalities(clustering[:fixed], 20), clustering[fixed:]
	if len(rest) == 0 || g.chance(15) {
		return relations
	}
	if g.chance(55) {
		return append(relations, g.bounds(rest[0].name, func() string { return g.term(rest[0].Type, rest[0].few) })...)
	}
	rest = rest[:1+g.IntN(len(rest))]
	subject, tuple := "("+names(rest)+")", func() string { return g.tuple(rest) }
	switch {
	case g.chance(70):
		return append(relations, g.bounds(subject, tuple)...)
	case g.chance(50):
		return append(relations, subject+" = "+tuple())
	default:
		return append(relations, subject+" IN ("+g.some(1, 3, tuple)+")")
	}
}

func (g *generator) filter(c column) string {
	switch {
	case c.Kind == schema.KindMap && g.chance(30):
		return c.name + " CONTAINS KEY " + g.term(c.Elems[0], 4)
	case c.Kind == schema.KindMap && g.chance(40):
		part, t := g.part(c)
		return part + " = " + g.term(t, 4)
	case c.IsCollection() && (c.MultiCell() || g.chance(50)):
		return c.name + " CONTAINS " + g.term(c.Elems[len(c.Elems)-1], 4)
	case g.chance(60):
		return g.equalities([]column{c}, 15)[0]
	default:
		return strings.Join(g.bounds(c.name, func() string { return g.term(c.Type, c.few) }), " AND ")
	}
}
