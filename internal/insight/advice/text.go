package advice

import (
	"fmt"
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
	quoted := make([]string, len(columns))
	for i, c := range columns {
		quoted[i] = syntax.Quote(c.Name)
	}
	return strings.Join(quoted, ", ")
}

func primaryKey(partition, clustering []*schema.Column) string {
	key := list(partition)
	if len(partition) > 1 {
		key = "(" + key + ")"
	}
	if len(clustering) > 0 {
		key += ", " + list(clustering)
	}
	return "PRIMARY KEY (" + key + ")"
}

func (t *table) cqlName() string { return syntax.Quote(t.Keyspace) + "." + syntax.Quote(t.Name) }
