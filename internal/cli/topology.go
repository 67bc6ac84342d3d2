package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
)

// moveReportInterval is how often a command that waits for a move asks how far it is.
const moveReportInterval = time.Second

func newDecommission() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decommission",
		Short: "Move a running node's data to the others, and stop it",
		Long: `Move a running node's data to the others. It serves until then, and then exits.

The move goes on if this command is interrupted, and after a restart of any node.`,
		Example: `  anillo decommission --host db4`,
		Args:    cobra.NoArgs,
	}
	node := addRemote(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := followMove(cmd, node, "/api/decommission", struct{}{}); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "The node has left the cluster. Its data folder can be deleted.")
		return nil
	}
	return cmd
}

func newRemoveNode() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "removenode HOST_ID|ADDRESS...",
		Short: "Give up lost nodes, and restore their copies on the others",
		Long: `Give up a node that is down for good, and restore its copies from the other replicas.
Data that only it held is lost. To put a new machine in its place instead, start
that with 'anillo serve --replace'. Name all lost nodes together: the move waits
for a node that is down and not given up, if it needs that node's data.

The move goes on if this command is interrupted, and after a restart of any node.`,
		Example: `  anillo removenode 127.0.0.3
  anillo removenode 5c9a0c7e-3f0b-4d55-9a43-0e6f1c2b7d18 --host db1`,
		Args: cobra.MinimumNArgs(1),
	}
	node := addRemote(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := followMove(cmd, node, "/api/removenode", admin.Removal{Nodes: args}); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Removed %s.\n", kit.Plural(len(args), "node"))
		return nil
	}
	return cmd
}

// followMove posts a request that is answered when a move ends, and reports progress meanwhile.
func followMove(cmd *cobra.Command, node *remote, path string, request any) error {
	api, err := node.admin()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- api.Post(cmd.Context(), path, request, nil) }()
	for last := ""; ; {
		select {
		case err := <-done:
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("interrupted, but the move goes on: see 'anillo status'")
			}
			return err
		case <-time.After(moveReportInterval):
		}
		var status admin.ClusterStatus
		if api.Get(cmd.Context(), "/api/cluster", &status) == nil && !status.Steady && describeProgress(status) != last {
			last = describeProgress(status)
			fmt.Fprintln(cmd.ErrOrStderr(), last)
		}
	}
}

func newRecover() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Restart the metadata log after most of its voters are lost for good",
		Long: `Restart the metadata log after most of its voters are lost for good.

Start every node that is left, and run this on one of them only. The log goes on
from the latest metadata that they have: a schema or role change that only the
lost nodes knew of is given up. Then remove or replace each lost node.

Never use it on nodes that are merely cut off from the rest: that splits the
cluster in two.`,
		Example: `  anillo recover --yes
  anillo removenode 127.0.0.2 127.0.0.3`,
		Args: cobra.NoArgs,
	}
	node := addRemote(cmd)
	confirmed := cmd.Flags().Bool("yes", false, "confirm that the voters that are down are lost, not just cut off")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*confirmed {
			return errors.New("recovery splits the cluster if the missing voters still run: make sure that they do not, then add --yes")
		}
		api, err := node.admin()
		if err != nil {
			return err
		}
		var status admin.ClusterStatus
		if err := api.Post(cmd.Context(), "/api/recover", struct{}{}, &status); err != nil {
			return err
		}
		fmt.Fprint(cmd.OutOrStdout(), "The metadata log runs again. Now replace the lost nodes, or remove them:\n  anillo removenode")
		for _, n := range status.Nodes {
			if !n.Up {
				fmt.Fprint(cmd.OutOrStdout(), " ", n.HostID)
			}
		}
		fmt.Fprintln(cmd.OutOrStdout())
		return nil
	}
	return cmd
}
