package cli

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
)

func newHot() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hot",
		Short: "List the cluster's busiest partition keys of the last minute",
		Long: `List the cluster's busiest partition keys of the last minute, in both APIs.

RCU and WCU are DynamoDB's read and write capacity units a second, in the key's busiest
five seconds. A key is hot past 3,000 RCU or 1,000 WCU, and is then listed first.`,
		Example: `  anillo hot
  anillo hot --limit 5 --json`,
		Args: cobra.NoArgs,
	}
	node := addRemote(cmd)
	limit := cmd.Flags().IntP("limit", "n", admin.DefaultHotKeys, "list at most `N` keys")
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		api, err := node.admin()
		if err != nil {
			return err
		}
		var report admin.HotKeys
		if err := api.Get(cmd.Context(), fmt.Sprint("/api/hot?limit=", *limit), &report); err != nil {
			return err
		}
		for _, node := range report.Unreachable {
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s did not answer, so the requests sent to it are left out\n", node)
		}
		if *asJSON {
			return kit.PrintJSON(cmd.OutOrStdout(), report)
		}
		return printHotKeys(cmd.OutOrStdout(), report.Keys)
	}
	return cmd
}

func printHotKeys(out io.Writer, keys []admin.HotKey) error {
	if len(keys) == 0 {
		fmt.Fprintln(out, "No request has named a partition in the last minute.")
		return nil
	}
	w := kit.NewTable(out)
	fmt.Fprintln(w, "TABLE\tKEY\tSHARE\tREADS/S\tWRITES/S\tBYTES/S\tRCU\tWCU\tSTATUS")
	for _, k := range keys {
		fmt.Fprintf(w, "%s\t%s\t%.1f%%\t%s\t%s\t%s\t%s\t%s\t%s\n", k.Table, oneLine(k.Key), 100*k.Share,
			rate(k.Reads), rate(k.Writes), kit.Size(k.Bytes), rate(k.ReadUnits), rate(k.WriteUnits), heat(k.Hot, k.Suffixes))
	}
	return w.Flush()
}

func heat(hot bool, suffixes int) string {
	if !hot {
		return "ok"
	}
	return fmt.Sprintf("HOT: spread over at least %d suffixes", suffixes)
}

// rate shows decimals only where they matter.
func rate(n float64) string {
	if n >= 10 {
		n = math.Round(n)
	}
	return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64)
}

// oneLine escapes text that has control characters, which would break a table or drive the terminal.
func oneLine(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
