package advice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/syntax"
)

const (
	// The shares of a table's writes from which nulls, and row deletes, are its way of working.
	nullShare  = 0.1
	queueShare = 0.25
)

func nullWrites(t *table) []Finding {
	writes := t.usage.Writes.Total()
	if !t.often(t.usage.Nulls, writes, nullShare) {
		return nil
	}
	columns := slices.Concat(t.PartitionKey, t.Clustering, t.Regular[:min(1, len(t.Regular))])
	return []Finding{{
		Problem:  "Each null that is written is a tombstone, which is stored and read until compaction purges it.",
		Evidence: fmt.Sprintf("Nulls are in %d of %s.", t.usage.Nulls, t.some(writes, "write")),
		Fix: fmt.Sprintf("-- Name only the columns that have a value, or bind the others as unset.\nINSERT INTO %s (%s) VALUES (%s?);",
			t.cqlName(), list(columns), strings.Repeat("?, ", len(columns)-1)),
		remedy: newRequests,
	}}
}

func queue(t *table) []Finding {
	u := &t.usage
	if len(t.Clustering) == 0 || !t.often(u.RowDeletes, u.Writes.Total(), queueShare) || !t.often(u.FromStart, u.Reads.Total(), queueShare) {
		return nil
	}
	// A file does not say how often rows are deleted, so there it takes a queue's shape too.
	if m := t.moment(); !t.in.Live && (m == nil || m.Descending) {
		return nil
	}
	var conditions []string
	for _, c := range t.PartitionKey {
		conditions = append(conditions, syntax.Quote(c.Name)+" = ?")
	}
	first := t.Clustering[0]
	where := strings.Join(conditions, " AND ") + " AND " + syntax.Quote(first.Name)
	after, upTo := ">", "<="
	if first.Descending {
		after, upTo = "<", ">="
	}
	return []Finding{{
		Problem: "The table is used as a queue: each read steps over the tombstones of the rows already taken.",
		Evidence: fmt.Sprintf("Rows are deleted one by one in %d of %s, and %d of %s begin at the start of a partition.",
			u.RowDeletes, t.some(u.Writes.Total(), "write"), u.FromStart, t.some(u.Reads.Total(), "read")),
		Fix: fmt.Sprintf("-- Read on from the last row taken, and now and then delete all before it with one tombstone.\n"+
			"SELECT * FROM %[1]s WHERE %[2]s %[3]s ? LIMIT 100;\nDELETE FROM %[1]s WHERE %[2]s %[4]s ?;", t.cqlName(), where, after, upTo),
		remedy: newRequests,
	}}
}
