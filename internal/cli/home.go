package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
)

func newHome() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "home DATACENTER",
		Short: "Move the DynamoDB tables to a datacenter",
		Long: `Move the DynamoDB tables to a datacenter, whose racks then share their three copies.
If it has fewer than three nodes, other datacenters keep the rest.
'anillo status' shows the present home.

The move goes on if this command is interrupted, and after a restart of any node.`,
		Example: `  anillo home west`,
		Args:    cobra.ExactArgs(1),
	}
	node := addRemote(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := followMove(cmd, node, "/api/home", admin.Home{Datacenter: args[0]}); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The home of the DynamoDB tables is %s.\n", args[0])
		return nil
	}
	return cmd
}
