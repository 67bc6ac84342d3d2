package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/schema"
)

type column struct {
	name string
	*schema.Type
	// few is how many of its type's samples the column takes.
	few int
}

type table struct {
	name                                   string
	partition, clustering, static, regular []column
	descending                             []string
	counters                               bool
	// conditional tables take writes with IF, whose timestamps differ from server to server.
	conditional bool
	// indexes holds the end of each CREATE INDEX.
	indexes []string
}

func (t *table) key() []column    { return slices.Concat(t.partition, t.clustering) }
func (t *table) nonKey() []column { return slices.Concat(t.static, t.regular) }
func (t *table) all() []column    { return slices.Concat(t.key(), t.nonKey()) }

func (g *generator) newTable(name string) *table {
	t := &table{name: name, counters: g.chance(6)}
	t.conditional = !t.counters && g.chance(25)
	columns := func(prefix string, n, few int, newType func() *schema.Type) (made []column) {
		for i := range n {
			made = append(made, column{name: fmt.Sprint(prefix, i), Type: newType(), few: few})
		}
		return made
	}
	cellType := g.cellType
	if t.counters {
		cellType = func() *schema.Type { return schema.Counter }
	}
	partitionColumns, clusteringColumns := pick(g, 1, 1, 2), pick(g, 0, 1, 1, 2, 2, 3)
	t.partition = columns("p", partitionColumns, 5-partitionColumns, g.keyType)
	t.clustering = columns("c", clusteringColumns, 7-clusteringColumns, g.keyType)
	if clusteringColumns > 0 {
		t.static = columns("s", pick(g, 0, 0, 1, 2), 8, cellType)
	}
	t.regular = columns("v", 1+g.IntN(4), 8, cellType)
	if !t.counters && g.chance(25) {
		t.indexes = g.indexes(t)
	}
	return t
}

func (g *generator) nativeType() *schema.Type {
	for {
		t := pick(g, pick(g, schema.Natives...), pick(g, schema.Natives...), schema.Int, schema.Text)
		if t.Kind != schema.KindCounter && t.Kind != schema.KindDuration {
			return t
		}
	}
}

func (g *generator) keyType() *schema.Type {
	if g.chance(85) {
		return g.nativeType()
	}
	return g.compositeType().Freeze()
}

func (g *generator) cellType() *schema.Type {
	switch {
	case g.chance(45):
		return g.compositeType()
	case g.chance(10):
		return pick(g, schema.Duration, schema.VectorOf(schema.Float, 2))
	default:
		return g.keyType()
	}
}

func (g *generator) compositeType() *schema.Type {
	return pick(g,
		func() *schema.Type { return schema.ListOf(g.keyType()) },
		func() *schema.Type { return schema.SetOf(g.keyType()) },
		func() *schema.Type { return schema.MapOf(g.keyType(), g.keyType()) },
		func() *schema.Type { return pick(g, pairType, schema.TupleOf(g.keyType(), g.keyType())) },
	)()
}

func (g *generator) indexes(t *table) (indexes []string) {
	using := pick(g, "", " USING 'sai'")
	for _, c := range t.all()[1:] {
		target := c.name
		switch {
		case g.chance(50) || c.Kind == schema.KindVector:
			continue
		case c.IsCollection() && !c.MultiCell():
			target = "FULL(" + c.name + ")"
		case c.Kind == schema.KindMap:
			target = pick(g, "KEYS", "VALUES", "ENTRIES") + "(" + c.name + ")"
		}
		indexes = append(indexes, "("+target+")"+using)
	}
	return indexes
}

// create returns the statements that make the table and its indexes.
func (g *generator) create() []statement {
	t := g.table
	var lines, order []string
	for _, c := range t.all() {
		line := c.name + " " + c.String()
		if slices.Contains(t.static, c) {
			line += " static"
		}
		lines = append(lines, line)
	}
	key := append([]string{"(" + names(t.partition) + ")"}, columnNames(t.clustering)...)
	text := fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", t.name, strings.Join(lines, ", "), strings.Join(key, ", "))
	for _, c := range t.clustering {
		direction := pick(g, " ASC", " ASC", " DESC")
		if order = append(order, c.name+direction); direction == " DESC" {
			t.descending = append(t.descending, c.name)
		}
	}
	if order != nil {
		text += " WITH CLUSTERING ORDER BY (" + strings.Join(order, ", ") + ")"
	}
	made := []statement{{text: text, writes: true}}
	for _, index := range t.indexes {
		made = append(made, statement{text: "CREATE INDEX ON " + t.name + " " + index, writes: true})
	}
	return made
}

func columnNames(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	return names
}

func names(columns []column) string { return strings.Join(columnNames(columns), ", ") }

// subset returns some of the columns, at least one, in order.
func (g *generator) subset(columns []column, percent int) []column {
	kept := pick(g, columns...)
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return c != kept && !g.chance(percent) })
}
