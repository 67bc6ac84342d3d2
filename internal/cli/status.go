package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/cluster/metadata"
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [KEYSPACE]",
		Short: "Show each node's state, load and ownership",
		Long: `Show each node's state, load, ownership and version, as one node sees them, and
what is wrong with any: its disk, its clock or a link to a peer.

OWNS is a node's share of its datacenter's ring or, given a keyspace, the share
of that keyspace which it holds a copy of.`,
		Example: `  anillo status
  anillo status shop --host db2 --json`,
		Args: cobra.MaximumNArgs(1),
	}
	node := addRemote(cmd)
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		var status admin.ClusterStatus
		if err := api.Get(cmd.Context(), "/api/cluster?"+url.Values{"keyspace": args}.Encode(), &status); err != nil {
			return err
		}
		if *asJSON {
			return kit.PrintJSON(cmd.OutOrStdout(), status)
		}
		return printStatus(cmd.OutOrStdout(), status)
	}
	return cmd
}

func printStatus(w io.Writer, status admin.ClusterStatus) error {
	slices.SortStableFunc(status.Nodes, func(a, b admin.NodeStatus) int { return cmp.Compare(a.DC, b.DC) })
	table := kit.NewTable(w)
	fmt.Fprintln(table, "ADDRESS\tSTATUS\tSTATE\tLOAD\tOWNS\tDATACENTER\tRACK\tMETADATA\tHOST ID")
	voters, votersUp := 0, 0
	for _, n := range status.Nodes {
		load := "?"
		if n.Up || n.Version != "" {
			load = kit.Size(n.Load)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.1f%%\t%s\t%s\t%s\t%s\n",
			cmp.Or(n.Address, n.CQLAddress), describeStatus(&n), n.State, load, 100*n.Owns, n.DC, n.Rack, n.Role, n.HostID)
		if n.Role != "learner" {
			if voters++; n.Up || n.Version != "" {
				votersUp++
			}
		}
	}
	fmt.Fprintln(table)
	printVersions(table, status)
	printTroubles(table, status)
	for _, left := range status.Unrepaired {
		fmt.Fprintf(table, "Repair has yet to cover %s.\n", left)
	}
	if status.Move != "" {
		fmt.Fprintf(table, "\n%s\n", describeProgress(status))
	}
	if voters > 0 && votersUp <= voters/2 {
		fmt.Fprintf(table, "\nMetadata voters up: %d of %d, so schema and ring changes wait. If the rest are lost for good, see 'anillo recover --help'.\n",
			votersUp, voters)
	}
	return table.Flush()
}

// describeStatus tells a node that has taken itself out, and still answers, from one that is down.
func describeStatus(n *admin.NodeStatus) string {
	if !n.Up && n.Health != "" {
		return "out"
	}
	return upOrDown(n.Up)
}

func printVersions(w io.Writer, status admin.ClusterStatus) {
	fmt.Fprintf(w, "The cluster is at feature level %d.\n", status.FeatureLevel.OrFirst())
	running := map[string][]string{}
	for _, n := range status.Nodes {
		if n.Version == "" {
			continue
		}
		binary := fmt.Sprintf("Version %s, for levels up to %d", n.Version, n.MaxLevel)
		if n.HoldLevel != 0 {
			binary += fmt.Sprintf(", holding level %d", n.HoldLevel)
		}
		running[binary] = append(running[binary], cmp.Or(n.Address, n.CQLAddress))
	}
	for _, binary := range slices.Sorted(maps.Keys(running)) {
		fmt.Fprintf(w, "%s: %s.\n", binary, strings.Join(running[binary], ", "))
	}
	if slices.ContainsFunc(status.Nodes, func(n admin.NodeStatus) bool { return status.Home != "" && n.DC != status.Home }) {
		fmt.Fprintf(w, "The home of the DynamoDB tables is %s.\n", status.Home)
	}
}

func printTroubles(w io.Writer, status admin.ClusterStatus) {
	for _, n := range status.Nodes {
		name := cmp.Or(n.Address, n.CQLAddress)
		for trouble := range strings.Lines(n.Health) {
			fmt.Fprintf(w, "%s: %s.\n", name, strings.TrimSpace(trouble))
		}
		if n.Gaps > 0 {
			fmt.Fprintf(w, "%s is copying %s, lost to disk damage, from the other replicas.\n", name, kit.Plural(n.Gaps, "token range"))
		}
		if n.GapTrouble != "" {
			fmt.Fprintf(w, "%s cannot copy them all yet: %s.\n", name, strings.ReplaceAll(n.GapTrouble, "\n", "; "))
		}
		if len(n.Relayed) > 0 {
			fmt.Fprintf(w, "%s reaches %s only through other nodes: check the network between them.\n", name, strings.Join(n.Relayed, ", "))
		}
	}
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}

// describeProgress says in one line how far a move is, and what it is waiting for.
func describeProgress(status admin.ClusterStatus) string {
	text := cmp.Or(status.Move, "Waiting for the move to begin")
	for _, n := range status.Nodes {
		switch {
		case n.Trouble != "":
			text += fmt.Sprintf("; %s: %s", n.Address, n.Trouble)
		case n.StreamedBytes < n.ExpectedBytes:
			text += fmt.Sprintf("; %s has %.0f%% (%s of about %s)", n.Address, 100*n.Streamed, kit.Size(n.StreamedBytes), kit.Size(n.ExpectedBytes))
		case n.Streamed > 0 && n.Streamed < 1:
			text += fmt.Sprintf("; %s has %.0f%%", n.Address, 100*n.Streamed)
		case !n.Up && n.State != metadata.Removing && n.State != metadata.Replaced:
			text += fmt.Sprintf("; %s is down (start it, or remove it if it is lost)", n.Address)
		}
	}
	return text + "."
}
