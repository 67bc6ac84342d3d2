package advice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// maxNameStem leaves room for a number within the 222 characters of a table's name.
const maxNameStem = 216

// A design is a table to create beside an existing one, since a primary key cannot be altered.
type design struct {
	suffix                string
	duties                []string // what the application must do
	partition, clustering []*schema.Column
	others                []*schema.Column // those also in the key are passed over
	options               []string
}

// newColumn returns a column whose name the table does not use yet.
func (t *table) newColumn(name string, typ *schema.Type) *schema.Column {
	for t.Column(name) != nil {
		name += "2"
	}
	return &schema.Column{Name: name, Type: typ}
}

// addBucket ends the design's partition key with a period of time.
func (t *table) addBucket(d *design, p period) {
	column := t.newColumn(p.name, schema.Date)
	if p.length < day {
		column.Type = schema.Timestamp
	}
	d.partition = with(d.partition, column)
	d.duties = append(d.duties, fmt.Sprintf("Set %s to the start of the row's %s, and read the buckets that a range covers.", column.Name, p.name))
	if len(t.Static) > 0 {
		d.duties = append(d.duties, "Each bucket has static columns of its own, and a conditional batch cannot span two.")
	}
}

// addShard ends the design's partition key with one of so many numbers.
func (t *table) addShard(d *design, count int) {
	column := t.newColumn("shard", schema.Int)
	d.partition = with(d.partition, column)
	d.duties = append(d.duties, fmt.Sprintf("Set %s to a hash of the row's key modulo %d, and read all shards to list a partition.", column.Name, count))
}

// sharded creates a copy of the table with each partition split in so many.
func (t *table) sharded(count int) string {
	d := design{suffix: "sharded", partition: t.PartitionKey, clustering: t.Clustering}
	t.addShard(&d, count)
	return t.rekeyed(d)
}

// rekeyed creates a copy of the table with the design's key. It mends whatever the
// rules would fault in the copy, so that taking advice never brings more.
func (t *table) rekeyed(d design) string {
	judged := func() *table {
		return &table{in: t.in, usage: t.usage, copiesSeries: t.series(), Table: &schema.Table{
			Keyspace: t.Keyspace, Name: t.Name + "_" + d.suffix, Columns: t.Columns,
			PartitionKey: d.partition, Clustering: d.clustering, Options: t.Options,
			Regular: without(t.Columns, slices.Concat(d.partition, d.clustering, t.keptStatic(d))),
		}}
	}
	if buckets := only(t.PartitionKey, isBucket); judged().unbounded() && len(buckets) > 0 {
		d.partition, d.clustering = with(d.partition, buckets...), without(d.clustering, buckets)
		d.duties = append(d.duties, fmt.Sprintf("Read each %s that the query covers.", list(buckets)))
	} else if judged().unbounded() {
		t.addBucket(&d, t.bestBucket())
	}
	if judged().hasFewValues() || judged().followsDate() {
		t.addShard(&d, shards)
	}
	if judged().collides() {
		id := t.newColumn("event_id", schema.UUID)
		d.clustering, d.duties = with(d.clustering, id), append(d.duties, fmt.Sprintf("Give each event a new %s.", id.Name))
	} else if judged().series() && judged().byTimestampAlone() {
		d.duties = append(d.duties, "Two rows of one millisecond overwrite each other. If that can happen here, end the key with a uuid.")
	}
	d.others = t.Columns
	if t.ttl() > 0 {
		d.options = append(d.options, fmt.Sprint("default_time_to_live = ", t.Options.DefaultTTL))
	}
	if strategy := judged().suitedStrategy(); strategy != "" {
		d.options = append(d.options, compactionOption(strategy))
	}
	return t.create(d)
}

// keptStatic returns the static columns, unless the design mixes the rows of several partitions.
func (t *table) keptStatic(d design) []*schema.Column {
	if len(d.clustering) == 0 || len(without(t.PartitionKey, d.partition)) > 0 {
		return nil
	}
	return t.Static
}

func (t *table) create(d design) string {
	var text strings.Builder
	for _, duty := range d.duties {
		fmt.Fprintf(&text, "-- %s\n", strings.Join(strings.Fields(duty), " ")) // A quoted name may hold a line break.
	}
	fmt.Fprintf(&text, "CREATE TABLE %s.%s (\n", syntax.Quote(t.Keyspace), syntax.Quote(t.newName(d.suffix)))
	key := slices.Concat(d.partition, d.clustering)
	for _, c := range with(key, d.others...) {
		fmt.Fprintf(&text, "    %s %s", syntax.Quote(c.Name), c.Type)
		if slices.Contains(t.keptStatic(d), c) && !slices.Contains(key, c) {
			text.WriteString(" static")
		}
		text.WriteString(",\n")
	}
	fmt.Fprintf(&text, "    %s\n)", primaryKey(d.partition, d.clustering))
	if slices.ContainsFunc(d.clustering, func(c *schema.Column) bool { return c.Descending }) {
		var order []string
		for _, c := range d.clustering {
			order = append(order, syntax.Quote(c.Name)+map[bool]string{false: " ASC", true: " DESC"}[c.Descending])
		}
		d.options = slices.Insert(d.options, 0, "CLUSTERING ORDER BY ("+strings.Join(order, ", ")+")")
	}
	if len(d.options) > 0 {
		text.WriteString(" WITH " + strings.Join(d.options, "\n  AND "))
	}
	return text.String() + ";"
}

// newName returns a valid name that no table of the keyspace has.
func (t *table) newName(suffix string) string {
	stem := t.Name + "_" + strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(suffix))
	stem = stem[:min(len(stem), maxNameStem)]
	name := stem
	for n := 2; t.in.State.Schema.Keyspace(t.Keyspace).Tables.Get(name) != nil; n++ {
		name = fmt.Sprint(stem, "_", n)
	}
	return name
}

func only(columns []*schema.Column, keep func(*schema.Column) bool) []*schema.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *schema.Column) bool { return !keep(c) })
}

func without(columns, removed []*schema.Column) []*schema.Column {
	return only(columns, func(c *schema.Column) bool { return !slices.Contains(removed, c) })
}

func with(columns []*schema.Column, added ...*schema.Column) []*schema.Column {
	return slices.Concat(columns, without(added, columns))
}
