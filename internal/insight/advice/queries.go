package advice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/schema"
)

// minRuns is how many runs of a costly query make it part of the application.
const minRuns = 10

func scans(t *table) []Finding {
	return t.costly("A query reads every partition on every node, so it slows as the table grows.", t.tableFor,
		func(q insight.Query) bool { return q.Scans && !q.Counts })
}

func filters(t *table) []Finding {
	return t.costly("A query reads rows only to throw them away, so its cost does not follow the size of its answer.", t.tableFor,
		func(q insight.Query) bool { return q.Filters && !q.Scans && !q.Counts })
}

func counts(t *table) []Finding {
	return t.costly("A query counts rows by reading them all.", t.counterFor, func(q insight.Query) bool { return q.Counts })
}

func (t *table) costly(problem string, fix func(insight.Query) string, matches func(insight.Query) bool) (found []Finding) {
	for _, q := range t.in.Usage.Queries(t.ID) {
		if !matches(q) || t.in.Live && q.Runs < minRuns {
			continue
		}
		evidence := q.Text
		if t.in.Live {
			evidence += " has had " + t.some(q.Runs, "run") + "."
		}
		found = append(found, Finding{Problem: problem, Evidence: evidence, Fix: fix(q)})
	}
	return found
}

// keyable returns those of the named columns that can be part of a primary key.
func (t *table) keyable(names []string) (columns []*schema.Column) {
	for _, name := range names {
		if c := t.Column(name); c != nil && !c.Type.MultiCell() && !c.Type.HasDuration() && c.Type.Kind != schema.KindCounter {
			columns = append(columns, c)
		}
	}
	return columns
}

func by(columns []*schema.Column) string { return "by_" + strings.ReplaceAll(list(columns), ", ", "_") }

// tableFor designs the table in which the query reads one slice of one partition. The old
// primary key ends the new one, so that no two rows fall together.
func (t *table) tableFor(q insight.Query) string {
	const write = "-- Write each row to this table too, and query it instead.\n"
	equal, ranged, oldKey := t.keyable(q.Equal), t.keyable(q.Range), slices.Concat(t.PartitionKey, t.Clustering)
	if len(q.Contains) > 0 && len(equal) == 0 {
		element := t.newColumn("element", schema.Text)
		if c := t.Column(q.Contains[0]); c != nil && c.Type.IsCollection() {
			element.Type = c.Type.Elems[len(c.Type.Elems)-1].Freeze()
		}
		return fmt.Sprintf("-- Write a row here for each element of %s that is looked for, and query it instead.\n%s",
			syntax.Quote(q.Contains[0]), t.create(design{suffix: "by_" + q.Contains[0], partition: []*schema.Column{element}, clustering: oldKey}))
	}
	if len(equal) == 0 {
		shard := t.newColumn("shard", schema.Int)
		return fmt.Sprintf("%s-- Set %s to a hash of the key modulo a small number, and read each shard.\n%s",
			write, shard.Name, t.rekeyed(by(with([]*schema.Column{shard}, ranged...)), []*schema.Column{shard}, with(ranged, oldKey...)))
	}
	named := without(with(equal, ranged...), t.PartitionKey)
	if len(named) == 0 {
		named = equal
	}
	return write + t.rekeyed(by(named), equal, without(with(ranged, oldKey...), equal))
}

func (t *table) counterFor(q insight.Query) string {
	key, total := t.keyable(q.Equal), t.newColumn("total", schema.Counter)
	if len(key) == 0 {
		key = []*schema.Column{t.newColumn("name", schema.Text)}
	}
	return fmt.Sprintf("-- Add 1 to %s for each new row, and take 1 for each that is deleted.\n%s",
		total.Name, t.create(design{suffix: "count_" + by(key), partition: key, others: []*schema.Column{total}}))
}
