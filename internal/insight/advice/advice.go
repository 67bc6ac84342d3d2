// Package advice finds the mistakes in a data model, each with its evidence and its fix.
//
// Rules are pure functions of an Input, which comes from a live cluster or from files
// alone. They lean towards silence: a well-modelled schema must get no finding.
package advice

import (
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Input is what the rules judge.
type Input struct {
	State *metadata.State
	Usage *insight.Usage
	// Live says that State has real nodes and Usage counts requests. Otherwise it counts
	// the statements of a file, and one is enough for a finding.
	Live bool
	// Stored is what the nodes know of each table's data, by table id.
	Stored map[row.TableID]Stored

	// Items are the DynamoDB tables, and Collections has the largest partition of each.
	Items       []*ItemTable
	Collections map[insight.TableName]Partition

	byKey map[keyName][]*schema.Table // made on first use
}

// Stored is a table's cost on all nodes together, and its notable partitions.
type Stored struct {
	Reads, FilesRead             int64
	FlushedBytes, CompactedBytes int64
	Partitions                   []Partition
}

// A Partition is one that is large or busy. Either figure is zero if it is not known.
type Partition struct {
	Key    string // as a WHERE clause gives it
	Bytes  int64
	Growth float64 // bytes a second
}

// A table is the subject of the rules on tables.
type table struct {
	*schema.Table
	in     *Input
	usage  insight.TableUsage
	stored Stored
	// copiesSeries is set for a design that will hold the rows of a series, whatever its own key suggests.
	copiesSeries bool
}

type tableRule struct {
	name  string
	check func(*table) []Finding
}

var tableRules = []tableRule{
	{"unbounded-partition", unboundedPartition},
	{"large-partition", largePartition},
	{"few-values", fewPartitions},
	{"date-key", datePartitions},
	{"timestamp-collision", timestampCollision},
	{"null-writes", nullWrites},
	{"queue", queue},
	{"compaction", compaction},
	{"scan", scans},
	{"filter", filters},
	{"count", counts},
	{"consistency", consistency},
}

// Check applies every rule.
func Check(in *Input) *Report {
	r := NewReport()
	for _, k := range in.State.Schema.Keyspaces() {
		if k.Internal {
			// Every namespace lies on the nodes as the default one does.
			if namespace, _ := schema.NamespaceOf(k.Name); namespace == "" {
				r.Findings = append(r.Findings, sharedRack(in, k)...)
			}
			continue
		}
		r.Findings = append(r.Findings, simpleStrategy(in, k)...)
		r.Findings = append(r.Findings, sharedRack(in, k)...)
		for _, t := range k.SortedTables() {
			r.checkTable(&table{Table: t, in: in, usage: in.Usage.Table(t.ID), stored: in.Stored[t.ID]})
		}
	}
	r.checkItems(in)
	return r
}

func (r *Report) checkTable(t *table) {
	reasons := r.waivers(t)
	for _, rule := range tableRules {
		for _, f := range rule.check(t) {
			f.Rule = rule.name
			f.Subject = t.String()
			f.Waived = reasons[rule.name]
			if f.doubt != "" {
				r.noteDoubt(f, t.in.Live)
				continue
			}
			f.Afterwards = t.afterwards(f.remedy)
			f.Waiver = t.waiver(rule.name)
			r.Findings = append(r.Findings, f)
		}
	}
}

// minRequests is how many live requests make a habit, rather than someone at a shell.
const minRequests = 100

// often reports whether n requests are a habit, and at least this share of all.
func (t *table) often(n, all int64, share float64) bool {
	if !t.in.Live {
		return n > 0
	}
	return n >= minRequests && float64(n) >= share*float64(all)
}

// some counts requests, or in a file statements: "120 writes", "1 write in the file".
func (t *table) some(n int64, noun string) string {
	if t.in.Live {
		return plural(n, "recent "+noun)
	}
	return plural(n, noun) + " in the file"
}
