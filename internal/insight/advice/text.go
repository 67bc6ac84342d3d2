package advice

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	day   = 24 * time.Hour
	week  = 7 * day
	month = 31 * day
	year  = 366 * day
)

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// wholeUnits returns d in the largest unit of which it has one, rounded down.
func wholeUnits(d time.Duration) (n int64, unit string) {
	switch {
	case d >= day:
		return int64(d / day), "day"
	case d >= time.Hour:
		return int64(d / time.Hour), "hour"
	}
	return max(1, int64(d/time.Minute)), "minute"
}

func span(d time.Duration) string { return plural(wholeUnits(d)) }

func size(bytes float64) string {
	switch {
	case bytes >= 1e9:
		return fmt.Sprintf("%.1f GB", bytes/1e9)
	case bytes >= 1e6:
		return fmt.Sprintf("%.1f MB", bytes/1e6)
	}
	return fmt.Sprintf("%.1f KB", bytes/1e3)
}

func list(columns []*schema.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = syntax.Quote(c.Name)
	}
	return strings.Join(names, ", ")
}

func primaryKey(partition, clustering []*schema.Column) string {
	if len(clustering) == 0 {
		return "PRIMARY KEY ((" + list(partition) + "))"
	}
	return "PRIMARY KEY ((" + list(partition) + "), " + list(clustering) + ")"
}

func (t *table) cqlName() string { return syntax.Quote(t.Keyspace) + "." + syntax.Quote(t.Name) }

// newColumn returns a column whose name the table does not use yet.
func (t *table) newColumn(name string, typ *schema.Type) *schema.Column {
	for t.Column(name) != nil {
		name += "2"
	}
	return &schema.Column{Name: name, Type: typ}
}

// A design is a table to create beside an existing one, since a primary key cannot be altered.
type design struct {
	suffix                string
	partition, clustering []*schema.Column
	others                []*schema.Column // those also in the key are passed over
	options               []string
}

// rekeyed designs a copy of the table with another key.
func (t *table) rekeyed(suffix string, partition, clustering []*schema.Column) string {
	d := design{suffix: suffix, partition: partition, clustering: clustering, others: t.Columns}
	if t.Options.DefaultTTL > 0 {
		d.options = append(d.options, fmt.Sprint("default_time_to_live = ", t.Options.DefaultTTL))
	}
	return t.create(d)
}

func (t *table) create(d design) string {
	var lines, order []string
	key := slices.Concat(d.partition, d.clustering)
	samePartitions := len(d.clustering) > 0 && len(without(t.PartitionKey, d.partition)) == 0
	for _, c := range slices.Concat(key, without(d.others, key)) {
		line := syntax.Quote(c.Name) + " " + c.Type.String()
		if c.Kind == schema.StaticColumn && samePartitions && !slices.Contains(key, c) {
			line += " static"
		}
		lines = append(lines, line)
	}
	for _, c := range d.clustering {
		order = append(order, syntax.Quote(c.Name)+map[bool]string{false: " ASC", true: " DESC"}[c.Descending])
	}
	if slices.ContainsFunc(d.clustering, func(c *schema.Column) bool { return c.Descending }) {
		d.options = slices.Insert(d.options, 0, "CLUSTERING ORDER BY ("+strings.Join(order, ", ")+")")
	}
	text := fmt.Sprintf("CREATE TABLE %s.%s (\n    %s,\n    %s\n)", syntax.Quote(t.Keyspace), syntax.Quote(t.Name+"_"+identifier(d.suffix)),
		strings.Join(lines, ",\n    "), primaryKey(d.partition, d.clustering))
	if len(d.options) > 0 {
		text += " WITH " + strings.Join(d.options, "\n  AND ")
	}
	return text + ";"
}

// identifier keeps what the name of a table may hold.
func identifier(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(text))
}

func without(columns, removed []*schema.Column) []*schema.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *schema.Column) bool { return slices.Contains(removed, c) })
}

func with(columns []*schema.Column, added ...*schema.Column) []*schema.Column {
	return slices.Concat(columns, without(added, columns))
}
