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
		found = append(found, Finding{Problem: problem, Evidence: evidence, Fix: fix(q), remedy: newQuery})
	}
	return found
}

func fitsKey(typ *schema.Type) bool {
	return !typ.MultiCell() && !typ.HasDuration() && typ.Kind != schema.KindCounter
}

// keyable returns those of the named columns that can be part of a primary key.
func (t *table) keyable(names []string) (columns []*schema.Column) {
	for _, name := range names {
		if c := t.Column(name); c != nil && fitsKey(c.Type) {
			columns = append(columns, c)
		}
	}
	return columns
}

// elements returns a column for each element of a collection that the query looks for.
func (t *table) elements(q insight.Query) (columns []*schema.Column, collections []string) {
	for _, c := range only(t.Columns, func(c *schema.Column) bool { return c.Type.IsCollection() }) {
		before := len(columns)
		if slices.Contains(q.ContainsKey, c.Name) && fitsKey(c.Type.Elems[0].Freeze()) {
			columns = append(columns, t.newColumn(c.Name+"_key", c.Type.Elems[0].Freeze()))
		}
		if typ := c.Type.Elems[len(c.Type.Elems)-1].Freeze(); slices.Contains(q.Contains, c.Name) && fitsKey(typ) {
			columns = append(columns, t.newColumn(c.Name+"_element", typ))
		}
		if len(columns) > before {
			collections = append(collections, syntax.Quote(c.Name))
		}
	}
	return columns, collections
}

// firstDuty says that the table must be kept up to date: for each row, or each element of these collections.
func firstDuty(duty string, collections []string) []string {
	if len(collections) > 0 {
		duty += " Do so once for each element of " + strings.Join(collections, " and ") + "."
	}
	return []string{duty}
}

func by(columns []*schema.Column) string {
	suffix := "by"
	for _, c := range columns {
		suffix += "_" + c.Name
	}
	return suffix
}

// tableFor designs the table in which the query reads one slice of one partition. The old
// primary key ends the new one, so that no two rows fall together.
func (t *table) tableFor(q insight.Query) string {
	elements, collections := t.elements(q)
	equal, ranged := with(t.keyable(q.Equal), elements...), t.keyable(q.Range)
	restricts := len(q.Equal)+len(q.Range)+len(q.Contains)+len(q.ContainsKey) > 0
	d := design{
		duties:    firstDuty("Write each row to this table too, and query it instead.", collections),
		partition: equal, clustering: without(with(ranged, slices.Concat(t.PartitionKey, t.Clustering)...), equal),
	}
	named := without(with(equal, ranged...), t.PartitionKey)
	switch {
	case restricts && len(equal)+len(ranged) == 0, !q.Scans && slices.Equal(d.clustering, t.Clustering) && len(named) == 0:
		return "-- No key can hold a counter, a duration or a collection that is not frozen.\n" +
			"-- Keep what the query looks for as a plain value, and key a table by that."
	case len(equal) == 0:
		shard := t.newColumn("shard", schema.Int)
		d.partition, named = []*schema.Column{shard}, with([]*schema.Column{shard}, ranged...)
		d.duties = append(d.duties, fmt.Sprintf("Set %s to a hash of the key modulo a small number, and read each shard.", shard.Name))
	case len(named) == 0:
		named = equal
	}
	d.suffix = by(named)
	return t.rekeyed(d)
}

func (t *table) counterFor(q insight.Query) string {
	elements, collections := t.elements(q)
	key, total := with(t.keyable(q.Equal), elements...), t.newColumn("total", schema.Counter)
	d := design{
		suffix: "count_" + by(key), partition: key, others: []*schema.Column{total},
		duties: firstDuty(fmt.Sprintf("Add 1 to %s for each new row that the query would count, and take 1 for each that is deleted.", total.Name), collections),
	}
	if len(key) == 0 {
		d.suffix, d.partition = "count", []*schema.Column{t.newColumn("name", schema.Text)}
		d.duties = append(d.duties, fmt.Sprintf("Use one fixed %s, such as 'all'.", d.partition[0].Name))
	}
	return t.create(d)
}
