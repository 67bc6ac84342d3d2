// Package advice finds the mistakes in a data model, each with its evidence and its fix.
//
// Rules are pure functions of an Input, which comes from a live cluster or from files
// alone. They lean towards silence: a well-modelled schema must get no finding.
package advice

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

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

// A Report is the findings, by keyspace and table.
type Report struct {
	Findings []Finding `json:"findings"`
	// Notes say what could not be checked.
	Notes []string `json:"notes"`
}

// A Finding is one mistake.
type Finding struct {
	Rule     string `json:"rule"`
	Subject  string `json:"subject"` // a keyspace or a table
	Problem  string `json:"problem"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"` // CQL, with comments for what the application must do
	// Waived is the reason that the table's comment gives for letting it stand.
	Waived string `json:"waived,omitzero"`
}

// Open returns how many findings are not waived.
func (r *Report) Open() (n int) {
	for _, f := range r.Findings {
		if f.Waived == "" {
			n++
		}
	}
	return n
}

// A table is the subject of the rules on tables.
type table struct {
	*schema.Table
	in     *Input
	usage  insight.TableUsage
	stored Stored
}

type tableRule struct {
	name  string
	check func(*table) []Finding
}

var tableRules = []tableRule{
	{"unbounded-partition", unboundedPartition},
	{"large-partition", largePartition},
	{"timestamp-collision", timestampCollision},
	{"null-writes", nullWrites},
	{"queue", queue},
	{"compaction", compaction},
	{"scan", scans},
	{"filter", filters},
	{"count", counts},
	{"consistency", consistency},
}

// Check applies every rule to the CQL keyspaces, and that on racks to the DynamoDB tables too.
func Check(in *Input) *Report {
	r := &Report{Findings: []Finding{}, Notes: []string{}}
	for _, k := range in.State.Schema.Keyspaces() {
		if k.Internal {
			r.Findings = append(r.Findings, sharedRack(in, k)...)
			continue
		}
		r.Findings = slices.Concat(r.Findings, simpleStrategy(in, k), sharedRack(in, k))
		for _, t := range k.SortedTables() {
			r.checkTable(&table{t, in, in.Usage.Table(t.ID), in.Stored[t.ID]})
		}
	}
	return r
}

func (r *Report) checkTable(t *table) {
	reasons := r.waivers(t)
	for _, rule := range tableRules {
		for _, f := range rule.check(t) {
			f.Rule, f.Subject, f.Waived = rule.name, t.String(), reasons[rule.name]
			r.Findings = append(r.Findings, f)
		}
	}
}

// waiver matches "waive RULE: REASON". A reason ends at a semicolon or with its line.
var waiver = regexp.MustCompile(`(?m)\b[Ww]aive +([a-z-]+) *(?::([^;\n]*)|;|$)`)

// waivers returns the reason for each rule that a table waives, and notes those without effect.
func (r *Report) waivers(t *table) map[string]string {
	reasons := map[string]string{}
	for _, match := range waiver.FindAllStringSubmatch(t.Options.Comment, -1) {
		name, reason := match[1], strings.TrimSpace(match[2])
		switch {
		case !slices.ContainsFunc(tableRules, func(rule tableRule) bool { return rule.name == name }):
			r.Notes = append(r.Notes, fmt.Sprintf("The comment of %s waives %s, which is not a rule about tables.", t, name))
		case reason == "":
			r.Notes = append(r.Notes, fmt.Sprintf("The comment of %s gives no reason, so it waives nothing. Write 'waive %s: REASON'.", t, name))
		default:
			reasons[name] = reason
		}
	}
	return reasons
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
