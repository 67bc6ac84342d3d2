package advice

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/schema"
)

// What a CQL table's definition says of how its partitions grow.

func isTime(c *schema.Column) bool {
	switch c.Type.Kind {
	case schema.KindTimestamp, schema.KindTimeUUID, schema.KindDate:
		return true
	case schema.KindBigint, schema.KindText: // Many applications keep a time as a number since 1970, or spelt out.
		return namesMoment(c.Name) && !nameOf(c.Name).isBucket()
	}
	return false
}

func isBucket(c *schema.Column) bool {
	return nameOf(c.Name).isBucket() || c.Type.Kind == schema.KindDate || c.Type.Kind == schema.KindTimestamp
}

// isID reports whether a timeuuid is there to be unique, rather than for its time.
func isID(c *schema.Column) bool {
	return c.Type.Kind == schema.KindTimeUUID && nameOf(c.Name).identifies()
}

func isNumber(c *schema.Column) bool {
	switch c.Type.Kind {
	case schema.KindFloat, schema.KindDouble, schema.KindDecimal, schema.KindInt, schema.KindBigint, schema.KindSmallint:
		return true
	}
	return false
}

func names(columns []*schema.Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// moment returns the first clustering column that is a time, or nil.
func (t *table) moment() *schema.Column {
	if i := slices.IndexFunc(t.Clustering, isTime); i >= 0 {
		return t.Clustering[i]
	}
	return nil
}

// daily reports whether a date is the last of the clustering columns, and the only time among them.
func (t *table) daily() bool {
	m := t.moment()
	return m != nil && m.Type.Kind == schema.KindDate && m == t.Clustering[len(t.Clustering)-1]
}

// bucket reports whether the partition key has a bucket, and its length if the key tells it.
func (t *table) bucket() (length time.Duration, ok bool) {
	for _, c := range only(t.PartitionKey, isBucket) {
		ok = true
		named := slices.IndexFunc(periods, func(p period) bool { return strings.Contains(strings.ToLower(c.Name), p.name) })
		switch {
		case named >= 0:
			length = min(cmp.Or(length, horizon), periods[named].length)
		case c.Type.Kind == schema.KindDate:
			length = min(cmp.Or(length, horizon), day)
		}
	}
	return length, ok
}

// timed reports whether the key is that of a time series, and not a list of things that have a time.
func (t *table) timed() bool {
	m := t.moment()
	switch {
	case m == nil || t.listsEntities():
		return false
	case isID(m):
		// Where the partition's id is a timeuuid too, that is just how things and their parts are named.
		return !nameOf(m.Name).is(occasions) && !slices.ContainsFunc(t.PartitionKey, isID) || t.subjectIsStream()
	}
	return !nameOf(m.Name).mentions(deadlines) // Such rows go when their time comes.
}

func (t *table) subjectIsStream() bool {
	return paceOf(t.Name, nil) == machinePace && t.pace() == machinePace
}

func (t *table) pace() pace {
	p := paceOf(t.Name, names(t.PartitionKey))
	if p == unknownPace && t.measures() {
		return machinePace
	}
	return p
}

// measures reports whether most of what a row holds is numbers, other than ids.
func (t *table) measures() bool {
	isMeasure := func(c *schema.Column) bool { return isNumber(c) && !nameOf(c.Name).identifies() }
	return 2*len(only(t.Regular, isMeasure)) > len(t.Regular)
}

// series reports whether a partition gains rows for as long as the clock runs.
func (t *table) series() bool {
	if !t.timed() {
		return false
	}
	if p := t.pace(); p != unknownPace || t.copiesSeries {
		return p == machinePace || t.copiesSeries
	}
	// A time that comes after other columns is more often a detail of the key than its point.
	m := t.moment()
	return m == t.Clustering[0] && namesMoment(m.Name) && (m.Type.Kind != schema.KindDate || len(only(t.Clustering, isTime)) > 1)
}

// keyIs reports whether a column of the partition key names a thing of the vocabulary.
func (t *table) keyIs(v vocabulary) bool { return anyIs(names(t.PartitionKey), v) }

// keptWhole reports whether the application relies on a partition as the unit of its conditional writes.
func (t *table) keptWhole() bool { return t.usage.GuardsPartition > 0 }

func (t *table) ttl() time.Duration { return time.Duration(t.Options.DefaultTTL) * time.Second }
