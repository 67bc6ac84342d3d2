package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/schema"
)

func (g *generator) write() string {
	switch {
	case g.table.conditional && g.chance(30):
		return pick(g, g.insert, g.update, g.update, g.delete)(true)
	case g.chance(8):
		kind := pick(g, "", "UNLOGGED ")
		if g.table.counters {
			kind = "COUNTER "
		}
		text := "BEGIN " + kind + "BATCH "
		for range 1 + g.IntN(3) {
			text += g.modification() + "; "
		}
		return text + "APPLY BATCH"
	default:
		return g.modification()
	}
}

func (g *generator) modification() string {
	if g.table.counters {
		// What follows the deletion of a counter is undefined in Cassandra, so none is deleted.
		return g.update(false)
	}
	return pick(g, g.insert, g.insert, g.insert, g.update, g.update, g.update, g.delete)(false)
}

// using sometimes goes back in time, so that ties and shadowed writes occur. No two TTLs are
// close, or the servers' clocks would decide which cell expires later.
func (g *generator) using(ttl, conditional bool) string {
	var clauses []string
	if ttl && !g.table.counters && g.chance(10) {
		clauses = append(clauses, fmt.Sprint("TTL ", 100_000+1000*g.count))
	}
	if !conditional && !g.table.counters && g.chance(15) {
		clauses = append(clauses, fmt.Sprint("TIMESTAMP ", g.s.timestamp-10*g.Int64N(40)))
	}
	if clauses == nil {
		return ""
	}
	return " USING " + strings.Join(clauses, " AND ")
}

// target picks the columns that a write changes, and the key columns that it must then give.
func (g *generator) target() (key, cells []column) {
	t := g.table
	if len(t.static) > 0 && g.chance(15) {
		return t.partition, g.subset(t.static, 50)
	}
	return t.key(), g.subset(t.nonKey(), 50)
}

func (g *generator) insert(conditional bool) string {
	key, cells := g.target()
	if g.chance(5) {
		cells = nil
	}
	var terms []string
	for _, c := range key {
		terms = append(terms, g.term(c.Type, c.few))
	}
	for _, c := range cells {
		terms = append(terms, g.nullable(c.Type))
	}
	text := fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", g.table.name, names(slices.Concat(key, cells)), strings.Join(terms, ", "))
	if conditional {
		text += " IF NOT EXISTS"
	}
	return text + g.using(true, conditional)
}

func (g *generator) update(conditional bool) string {
	key, cells := g.target()
	var assignments []string
	for _, c := range cells {
		assignments = append(assignments, g.assignment(c))
	}
	return "UPDATE " + g.table.name + g.using(true, conditional) + " SET " + strings.Join(assignments, ", ") +
		where(g.equalities(key, 8)) + g.conditions(conditional)
}

func (g *generator) assignment(c column) string {
	self := c.name + " = " + c.name
	switch {
	case c.Kind == schema.KindCounter:
		return self + pick(g, " + ", " - ") + g.term(c.Type, c.few)
	case !c.MultiCell() || g.chance(20):
		return c.name + " = " + g.nullable(c.Type)
	case c.Kind != schema.KindSet && (c.Kind == schema.KindUser || g.chance(30)):
		part, t := g.part(c)
		return part + " = " + g.nullable(t)
	case c.Kind == schema.KindList && g.chance(30):
		return c.name + " = " + g.term(c.Type, c.few) + " + " + c.name
	case g.chance(70):
		return self + " + " + g.term(c.Type, c.few)
	case c.Kind == schema.KindMap:
		return self + " - " + g.term(schema.SetOf(c.Elems[0]), c.few)
	default:
		return self + " - " + g.term(c.Type, c.few)
	}
}

// part names a field of a user type or an element of a collection, and returns its type.
func (g *generator) part(c column) (string, *schema.Type) {
	switch c.Kind {
	case schema.KindUser:
		i := g.IntN(len(c.Elems))
		return c.name + "." + c.FieldNames[i], c.Elems[i]
	case schema.KindList:
		return c.name + "[" + g.term(schema.Int, 3) + "]", c.Elems[0]
	default:
		return c.name + "[" + g.term(c.Elems[0], 4) + "]", c.Elems[len(c.Elems)-1]
	}
}

func (g *generator) delete(conditional bool) string {
	t := g.table
	if g.chance(50) {
		key, cells := g.target()
		var parts []string
		for _, c := range cells {
			part := c.name
			if c.MultiCell() && g.chance(50) {
				part, _ = g.part(c)
			}
			parts = append(parts, part)
		}
		return "DELETE " + strings.Join(parts, ", ") + " FROM " + t.name + g.using(false, conditional) +
			where(g.equalities(key, 8)) + g.conditions(conditional)
	}
	text := "DELETE FROM " + t.name + g.using(false, conditional)
	if conditional || g.chance(30) {
		return text + where(g.equalities(t.key(), 8)) + g.conditions(conditional)
	}
	return text + where(append(g.equalities(t.partition, 5), g.clusteringRestrictions()...))
}

func (g *generator) conditions(conditional bool) string {
	if !conditional {
		return ""
	}
	if g.chance(25) {
		return " IF EXISTS"
	}
	var conditions []string
	for _, c := range g.subset(g.table.nonKey(), 15) {
		subject, t := c.name, c.Type
		if (c.Kind == schema.KindList || c.Kind == schema.KindMap || c.Kind == schema.KindUser) && g.chance(30) {
			subject, t = g.part(c)
		}
		if g.chance(15) {
			conditions = append(conditions, subject+" IN ("+g.some(0, 3, func() string { return g.nullable(t) })+")")
		} else {
			conditions = append(conditions, subject+pick(g, " = ", " = ", " != ", " != ", " < ", " >= ")+g.nullable(t))
		}
	}
	return " IF " + strings.Join(conditions, " AND ")
}
