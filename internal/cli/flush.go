package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
)

func newFlush() *cobra.Command {
	return maintenance("/api/flush", "Flushed", &cobra.Command{
		Use:   "flush [KEYSPACE [TABLE]]",
		Short: "Write a node's memtables to SSTables",
		Example: `  anillo flush
  anillo flush shop orders --host db1`,
	})
}

func newCompact() *cobra.Command {
	return maintenance("/api/compact", "Compacted", &cobra.Command{
		Use:   "compact [KEYSPACE [TABLE]]",
		Short: "Flush, then merge each table's SSTables and drop purgeable tombstones",
		Example: `  anillo compact
  anillo compact shop orders`,
	})
}

// maintenance completes a command that asks a node to work on some tables.
func maintenance(path, done string, cmd *cobra.Command) *cobra.Command {
	print := func(w io.Writer, report admin.Maintained) {
		fmt.Fprintf(w, "%s %s.\n", done, kit.Plural(len(report.Tables), "table"))
	}
	return tablesCommand(path, print, cmd, func(admin.Maintained) error { return nil })
}

// tablesCommand completes a command that posts the tables of its arguments to a node, and
// prints the report. verdict gives its outcome.
func tablesCommand[R any](path string, print func(io.Writer, R), cmd *cobra.Command, verdict func(R) error) *cobra.Command {
	node := addRemote(cmd)
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	cmd.Args = cobra.MaximumNArgs(2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		var report R
		if err := api.Post(cmd.Context(), path, tablesOf(args), &report); err != nil {
			return err
		}
		if !*asJSON {
			print(cmd.OutOrStdout(), report)
		} else if err := kit.PrintJSON(cmd.OutOrStdout(), report); err != nil {
			return err
		}
		return verdict(report)
	}
	return cmd
}

// tablesOf reads the arguments [KEYSPACE [TABLE]].
func tablesOf(args []string) admin.Tables {
	args = append(args[:len(args):len(args)], "", "")
	return admin.Tables{Keyspace: args[0], Table: args[1]}
}
