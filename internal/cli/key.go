package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cli/kit"
)

func newKey() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Manage the access keys of DynamoDB clients",
		Long: `On a node with --auth, a DynamoDB client signs its requests with an access key, and has the
permissions of the key's role. A role manages its own keys, and a superuser everyone's.`,
		Example: `  anillo key create app --user admin
  anillo key list --user admin`,
	}
	cmd.AddCommand(newKeyCreate(), newKeyList(), newKeyDelete())
	return cmd
}

func newKeyCreate() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create ROLE",
		Short:   "Make an access key, and show its secret this once",
		Example: `  export $(anillo key create app --user admin)`,
		Args:    cobra.ExactArgs(1),
	}
	node, asJSON := addRemote(cmd), cmd.Flags().Bool("json", false, "report as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		var key auth.AccessKey
		if err := api.Post(cmd.Context(), "/api/keys/create", admin.KeyRequest{Role: args[0]}, &key); err != nil {
			return err
		}
		if *asJSON {
			return kit.PrintJSON(cmd.OutOrStdout(), key)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "AWS_ACCESS_KEY_ID=%s\nAWS_SECRET_ACCESS_KEY=%s\n", key.ID, key.Secret)
		return nil
	}
	return cmd
}

func newKeyList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List access keys, without their secrets", Args: cobra.NoArgs}
	node, asJSON := addRemote(cmd), cmd.Flags().Bool("json", false, "report as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		var keys []auth.AccessKey
		if err := api.Get(cmd.Context(), "/api/keys", &keys); err != nil {
			return err
		}
		if *asJSON {
			return kit.PrintJSON(cmd.OutOrStdout(), keys)
		}
		table := kit.NewTable(cmd.OutOrStdout())
		fmt.Fprintln(table, "ID\tROLE\tCREATED")
		for _, key := range keys {
			fmt.Fprintf(table, "%s\t%s\t%s\n", key.ID, key.Role, key.Created.Format(time.RFC3339))
		}
		return table.Flush()
	}
	return cmd
}

func newKeyDelete() *cobra.Command {
	cmd := &cobra.Command{Use: "delete ID", Short: "Revoke an access key", Args: cobra.ExactArgs(1)}
	node := addRemote(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		if err := api.Post(cmd.Context(), "/api/keys/delete", admin.KeyRequest{ID: args[0]}, nil); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Deleted %s.\n", args[0])
		return nil
	}
	return cmd
}
