package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newHealth() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "health",
		Short:   "Exit with 0 if a node accepts requests",
		Long:    "Ask a node's /health, which needs no login. It is for images that have no HTTP client.",
		Example: `  anillo health --host db1`,
		Args:    cobra.NoArgs,
	}
	node := addRemote(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		if err := api.Get(cmd.Context(), "/health", new(any)); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Ready.")
		return nil
	}
	return cmd
}
