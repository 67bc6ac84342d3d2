package cli

import (
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
)

func newTableStats() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tablestats [KEYSPACE [TABLE]]",
		Short: "Show how a node stores each table, and what reading it costs",
		Long: `Show how a node stores each table and index, and what reading it costs.

Partitions, rows and tombstones are those in SSTables, counted once for each file that
has them. Reads and compactions are counted from the node's start. Tombstones include
deleted partitions and replaced collections, which a read's warning leaves out.`,
		Example: `  anillo tablestats shop
  anillo tablestats shop orders --json`,
		Args: cobra.MaximumNArgs(2),
	}
	node := addRemote(cmd)
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		selected := tablesOf(args)
		query := url.Values{"keyspace": {selected.Keyspace}, "table": {selected.Table}}
		var tables []admin.TableStats
		if err := api.Get(cmd.Context(), "/api/tablestats?"+query.Encode(), &tables); err != nil {
			return err
		}
		if *asJSON {
			return kit.PrintJSON(cmd.OutOrStdout(), tables)
		}
		w := kit.NewTable(cmd.OutOrStdout())
		for i := range tables {
			if i > 0 {
				fmt.Fprintln(w)
			}
			printTableStats(w, &tables[i])
		}
		return w.Flush()
	}
	return cmd
}

func printTableStats(w io.Writer, t *admin.TableStats) {
	line := func(label, format string, args ...any) {
		fmt.Fprintf(w, "  %s\t%s\n", label, fmt.Sprintf(format, args...))
	}
	switch {
	case t.Building:
		fmt.Fprintf(w, "%s, index %s (building: a query that needs it scans the table)\n", t.Table, t.Index)
	case t.Index != "":
		fmt.Fprintf(w, "%s, index %s\n", t.Table, t.Index)
	default:
		fmt.Fprintln(w, t.Table)
	}
	line("Memtables", "%s", kit.Size(t.MemtableBytes))
	line("SSTables", "%d, %s (%s uncompressed)", t.SSTables, kit.Size(t.Bytes), kit.Size(t.RawBytes))
	for _, g := range t.Groups {
		line("  "+g.Name, "%d, %s", g.SSTables, kit.Size(g.Bytes))
	}
	if t.GivenUpBytes > 0 {
		line("  given up", "about %s, in ranges that have moved ('anillo compact' frees it)", kit.Size(t.GivenUpBytes))
	}
	for _, path := range t.Damaged {
		line("  damaged", "%s (run 'anillo scrub')", path)
	}
	line("Contents", "%s, %s, %s", kit.Plural(int(t.Partitions), "partition"), kit.Plural(int(t.Rows), "row"), kit.Plural(int(t.Tombstones), "tombstone"))
	line("Compaction", "%s, %d running, backlog %.0f%%", t.Strategy, t.Compactions, 100*t.Backlog)
	line("Written", "%s by flushes, %s by compactions", kit.Size(t.FlushedBytes), kit.Size(t.CompactedBytes))
	line("Reads", "%d of one partition, %d of a range", t.Reads, t.Scans)
	if t.Reads > 0 {
		line("SSTables per read", "%s", formatShares(t.SSTablesPerRead, t.Reads))
		line("Tombstones per read", "%.1f on average, %d at most", t.TombstonesPerRead, t.MaxTombstones)
	}
	line("Bloom filters", "%s, %s", kit.Size(t.FilterBytes), kit.Plural(int(t.FalsePositives), "false positive"))
	label := "Largest partitions"
	for _, p := range t.Largest {
		line(label, "%s, %s: %.200s", kit.Size(p.Bytes), kit.Plural(int(p.Rows), "row"), p.Key)
		label = ""
	}
}

// formatShares formats a histogram whose last count includes all above it.
func formatShares(counts []int64, total int64) string {
	var shares []string
	for i, n := range counts {
		label := fmt.Sprint(i)
		if i == len(counts)-1 {
			label += " or more"
		}
		if n > 0 {
			shares = append(shares, fmt.Sprintf("%s in %.1f%%", label, 100*float64(n)/float64(total)))
		}
	}
	return strings.Join(shares, ", ")
}
