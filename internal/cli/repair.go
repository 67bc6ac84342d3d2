package cli

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// repairReportInterval is how often a running repair's progress is shown.
	repairReportInterval = 2 * time.Second
	// maxReportedTables is for how many tables it is shown each time.
	maxReportedTables = 5
)

func newRepair() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair [KEYSPACE [TABLE]]",
		Short: "Make all replicas agree, copying only what differs",
		Long: `Make all replicas agree, copying only what differs.

One run through any node covers the whole ring, and all nodes share the work. It
reads only what has changed since the last repair, unless --full is given.

A range that has a replica down is left, and the others are repaired. The command
then says what is left, and fails. The cluster also repairs each table on its own
schedule, and takes up what was left: see --repair-interval.`,
		Example: `  anillo repair
  anillo repair shop orders --host db1
  anillo repair shop --full`,
		Args: cobra.MaximumNArgs(2),
	}
	node := addRemote(cmd)
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	full := cmd.Flags().Bool("full", false, "read everything, to find damage that nothing has noticed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		running, stop := context.WithCancel(cmd.Context())
		var reporter sync.WaitGroup
		reporter.Go(func() { reportRepairs(running, api, cmd.ErrOrStderr()) })
		var report admin.Repairs
		err = api.Post(running, "/api/repair", admin.RepairRequest{Tables: tablesOf(args), Full: *full}, &report)
		stop()
		reporter.Wait()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return kit.PrintJSON(cmd.OutOrStdout(), report)
		}
		for _, t := range report.Tables {
			if t.StreamedBytes > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "%s.%s: replicas lacked %s\n", t.Keyspace, t.Table, kit.Size(t.StreamedBytes))
			}
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Repaired %s.\n", kit.Plural(len(report.Tables), "table"))
		return nil
	}
	return cmd
}

// reportRepairs shows how far the node's repairs have come, until ctx ends.
func reportRepairs(ctx context.Context, api *admin.Client, out io.Writer) {
	for wait.Sleep(ctx, repairReportInterval) == nil {
		// If the node is in trouble, the repair's own request will say so.
		var running admin.Repairs
		_ = api.Get(ctx, "/api/repair", &running)
		for i, t := range running.Tables {
			if i == maxReportedTables {
				fmt.Fprintf(out, "and %d more\n", len(running.Tables)-i)
				break
			}
			fmt.Fprintf(out, "%s.%s: %3.0f%%, %s copied\n", t.Keyspace, t.Table, 100*t.Done, kit.Size(t.StreamedBytes))
		}
	}
}
