package cli

import (
	"fmt"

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
	node := addRemote(cmd)
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	cmd.Args = cobra.MaximumNArgs(2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		var report admin.Maintained
		if err := api.Post(cmd.Context(), path, tablesOf(args), &report); err != nil {
			return err
		}
		if *asJSON {
			return kit.PrintJSON(cmd.OutOrStdout(), report)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s %s.\n", done, kit.Plural(len(report.Tables), "table"))
		return nil
	}
	return cmd
}

// tablesOf reads the arguments [KEYSPACE [TABLE]].
func tablesOf(args []string) admin.Tables {
	args = append(args[:len(args):len(args)], "", "")
	return admin.Tables{Keyspace: args[0], Table: args[1]}
}
