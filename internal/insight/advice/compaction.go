package advice

import (
	"fmt"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/schema"
)

const (
	// A TTL should span about idealWindows time windows, and at most maxWindows.
	idealWindows = 30
	maxWindows   = 90
	// deleteShare is the share of writes from which deletes keep time windows from expiring whole.
	deleteShare = 0.1

	// A table must have had so many reads, or flushed so many bytes, for its costs to count.
	minReads        = 1000
	minFlushedBytes = 100e6
	// The costs from which the other strategy is cheaper.
	maxFilesPerRead = 3
	maxRewrites     = 8
)

func compaction(t *table) []Finding {
	var problem, evidence, options string
	switch t.Options.Compaction.Strategy {
	case schema.TimeWindow:
		problem, evidence, options = t.unfitWindows()
	case schema.SizeTiered, schema.Leveled:
		problem, evidence, options = t.unfitMerging()
	}
	if problem == "" {
		return nil
	}
	return []Finding{{Problem: problem, Evidence: evidence, Fix: fmt.Sprintf("ALTER TABLE %s WITH %s;", t.cqlName(), compactionOption(options))}}
}

func compactionOption(options string) string { return "compaction = {'class': " + options + "}" }

// suitedStrategy returns the options for a table like this one, or "" for the default.
func (t *table) suitedStrategy() string {
	switch now, appended := t.Options.Compaction, t.series() && !t.deletesOften(); {
	case appended && t.ttl() > 0:
		return windowsFor(t.ttl())
	case appended && now.Strategy == schema.TimeWindow:
		return windowsOf(now.Window)
	case now.Strategy == schema.Leveled:
		return quoted(schema.Leveled)
	}
	return ""
}

func quoted(s schema.Strategy) string { return "'" + s.String() + "'" }

func windowsFor(ttl time.Duration) string { return windowsOf(ttl / idealWindows) }

func windowsOf(length time.Duration) string {
	n, unit := wholeUnits(length)
	return fmt.Sprintf("%s, 'compaction_window_unit': '%sS', 'compaction_window_size': %d", quoted(schema.TimeWindow), strings.ToUpper(unit), n)
}

func (t *table) deletesOften() bool {
	return t.often(t.usage.RowDeletes, t.usage.Writes.Total(), deleteShare)
}

func (t *table) unfitWindows() (problem, evidence, options string) {
	switch window := t.Options.Compaction.Window; {
	case t.deletesOften():
		return "Time windows are never merged with each other, so a tombstone never meets the older row that it deletes.",
			fmt.Sprintf("Rows are deleted in %d of %s.", t.usage.RowDeletes, t.some(t.usage.Writes.Total(), "write")), quoted(schema.SizeTiered)
	case t.ttl() == 0 && t.usage.Expiring == 0 && len(t.Clustering) == 0:
		return "Time windows suit rows that are written once and expire. Here SSTables pile up, and a read may need any of them.",
			"The table has no default TTL and no clustering column.", quoted(schema.SizeTiered)
	case t.ttl()/maxWindows > window:
		return "The time windows are too short for the TTL, and each is at least one SSTable.",
			fmt.Sprintf("A TTL of %s spans %d windows of %s.", span(t.ttl()), t.ttl()/window, span(window)), windowsFor(t.ttl())
	case t.ttl() >= time.Hour && window > t.ttl():
		return "The time windows are too long for the TTL, so expired rows stay on disk until their whole window has expired.",
			fmt.Sprintf("The TTL is %s and a window is %s.", span(t.ttl()), span(window)), windowsFor(t.ttl())
	}
	return "", "", ""
}

func (t *table) unfitMerging() (problem, evidence, options string) {
	strategy, cost := t.Options.Compaction.Strategy, t.stored
	reads, writes := t.usage.Reads.Total(), t.usage.Writes.Total()
	switch {
	case t.streams() && t.ttl() > 0 && !t.deletesOften():
		return "An expiring time series is rewritten again and again, where time windows would drop each SSTable whole.",
			fmt.Sprintf("Rows are ordered by %s and live for %s, under %s.", t.moment().Name, span(t.ttl()), strategy), windowsFor(t.ttl())
	case strategy == schema.SizeTiered && reads > writes && cost.Reads >= minReads && cost.FilesRead > maxFilesPerRead*cost.Reads:
		return "The table is mostly read, and size-tiered compaction leaves its partitions spread over many SSTables.",
			fmt.Sprintf("A read needs %.1f SSTables on average, with %s to %s.", float64(cost.FilesRead)/float64(cost.Reads), t.some(reads, "read"), plural(writes, "write")),
			quoted(schema.Leveled)
	case strategy == schema.Leveled && writes > 10*reads && cost.FlushedBytes >= minFlushedBytes && cost.CompactedBytes > maxRewrites*cost.FlushedBytes:
		return "The table is mostly written, and leveled compaction rewrites it often for the sake of few reads.",
			fmt.Sprintf("Each byte has been rewritten %d times, with %s to %s.", cost.CompactedBytes/cost.FlushedBytes, t.some(writes, "write"), plural(reads, "read")),
			quoted(schema.SizeTiered)
	}
	return "", "", ""
}
