package advice

import (
	"slices"

	"github.com/anillodb/anillo/internal/schema"
)

// CQL partition keys that crowd a table's writes onto a few replicas.

// accumulating are the things of which an application has ever more.
var accumulating = slices.Concat(people, works, occasions, happenings, words("account task ticket"))

// holdsMany reports whether a partition is meant for many rows, and could be split.
func (t *table) holdsMany() bool {
	tellsThingsApart := func(c *schema.Column) bool {
		if isTime(c) { // A row for each day or hour is a summary.
			return c.Type.Kind != schema.KindDate && !nameOf(c.Name).isBucket()
		}
		// Other ids are as often those of a fixed catalogue.
		return c.Type.Kind == schema.KindUUID || nameOf(c.Name).is(accumulating)
	}
	return slices.ContainsFunc(t.Clustering, tellsThingsApart) && !t.IsCounter() && !t.keptWhole() && !namesSummary(t.Name)
}

// hasFewValues leaves a time series to the rule that gives it buckets. A queue needs one partition for its order.
func (t *table) hasFewValues() bool {
	isKind := func(c *schema.Column) bool {
		return c.Type.Kind == schema.KindBoolean || namesKind(c.Name) && c.Type.Kind != schema.KindUUID
	}
	few := len(only(t.PartitionKey, isKind)) == len(t.PartitionKey)
	return few && t.holdsMany() && !t.surelyUnbounded() && !slices.Contains(subjectOf(t.Name), "queue")
}

// followsDate reports whether all of a stream goes to the partition of the present day or hour.
func (t *table) followsDate() bool {
	isPeriod := func(c *schema.Column) bool { return nameOf(c.Name).last() == "year" || namesToday(nameOf(c.Name)) }
	dated := len(only(t.PartitionKey, isPeriod)) == len(t.PartitionKey)
	return dated && subjectOf(t.Name).is(streams) && t.pace() == machinePace && t.holdsMany()
}

func fewPartitions(t *table) []Finding {
	if !t.hasFewValues() {
		return nil
	}
	return []Finding{{
		Problem:  "The partition key has few values, so the whole table lies in a few large partitions, on a few replicas.",
		Evidence: primaryKey(t.PartitionKey, t.Clustering) + " has a partition key that, going by its name or type, most rows share.",
		Fix:      t.sharded(shards),
		remedy:   newTable,
	}}
}

func datePartitions(t *table) []Finding {
	if !t.followsDate() {
		return nil
	}
	return []Finding{{
		Problem:  "The partition key follows the date, so all writes go to one partition and its replicas, however many nodes there are.",
		Evidence: primaryKey(t.PartitionKey, t.Clustering) + " has nothing but the time in its partition key.",
		Fix:      t.sharded(shards),
		remedy:   newTable,
	}}
}
