package cli

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
)

func newEndpoints() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "endpoints KEYSPACE TABLE VALUE...",
		Short: "Show a partition's token and replicas",
		Long:  "Show a partition's token and replicas. Give one value, without CQL's quotes, for each column of the partition key.",
		Example: `  anillo endpoints shop orders 42
  anillo endpoints app events acme 2026-09`,
		Args: cobra.MinimumNArgs(3),
	}
	node := addRemote(cmd)
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		var found admin.Endpoints
		query := url.Values{"keyspace": args[:1], "table": args[1:2], "key": args[2:]}
		if err := api.Get(cmd.Context(), "/api/endpoints?"+query.Encode(), &found); err != nil {
			return err
		}
		if *asJSON {
			return kit.PrintJSON(cmd.OutOrStdout(), found)
		}
		table := kit.NewTable(cmd.OutOrStdout())
		fmt.Fprintf(table, "Token %d\n\nADDRESS\tSTATUS\tDATACENTER\tRACK\tSERVES\n", found.Token)
		for _, r := range found.Replicas {
			serves := "reads and writes"
			if r.Pending {
				serves = "writes, while the range moves"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.Address, upOrDown(r.Up), r.DC, r.Rack, serves)
		}
		return table.Flush()
	}
	return cmd
}
