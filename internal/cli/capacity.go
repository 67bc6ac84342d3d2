package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/insight/capacity"
)

func newCapacity() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "capacity {FILE | --table KEYSPACE.TABLE}",
		Short: "Find the keys that an expected load would make hot",
		Long: `Find the keys that an expected load would make hot. A file needs no server.

FILE is CSV, or - for standard input, with the columns partition_key, writes_per_sec,
item_size_kb and, optionally, reads_per_sec. A write costs one unit (WCU) for each started
KB, and a read one (RCU) for each started 4 KB. Rows with the same key add up.
A key is hot past 1,000 WCU or 3,000 RCU.`,
		Example: `  anillo capacity load.csv
  anillo capacity --table planning.load --json`,
		Args: cobra.MaximumNArgs(1),
	}
	node := addRemote(cmd)
	table := cmd.Flags().String("table", "", "read the same columns from `KEYSPACE.TABLE` on a node")
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var plan *capacity.Plan
		source := *table
		switch {
		case (len(args) == 1) == (source != ""):
			return errors.New("give either a CSV file or --table; see 'anillo capacity --help'")
		case source != "":
			plan, err = planFromTable(cmd.Context(), node, source)
		default:
			source = args[0]
			plan, err = planFromFile(source, cmd.InOrStdin())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		if *asJSON {
			return kit.PrintJSON(cmd.OutOrStdout(), plan.Keys())
		}
		return printCapacity(cmd.OutOrStdout(), plan.Keys())
	}
	return cmd
}

func planFromFile(path string, stdin io.Reader) (*capacity.Plan, error) {
	if path == "-" {
		return capacity.ReadCSV(stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // The caller names the file.
	}
	defer file.Close()
	return capacity.ReadCSV(file)
}

func planFromTable(ctx context.Context, node *remote, table string) (*capacity.Plan, error) {
	conn, err := node.cql(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	scan, err := conn.Prepare(ctx, "SELECT * FROM "+table)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, c := range scan.Columns {
		names = append(names, c.Name)
	}
	places, err := capacity.FindColumns(names)
	if err != nil {
		return nil, err
	}
	plan, params := new(capacity.Plan), protocol.Params{Consistency: uint16(coordinator.One), PageSize: scriptPageSize}
	for {
		page, err := conn.Execute(ctx, scan, &params)
		if err != nil {
			return nil, err
		}
		for _, row := range page.Rows {
			cell := func(column string) (string, error) {
				if i, ok := places[column]; ok && row[i] != nil {
					return value.Text(scan.Columns[i].Type, row[i]), nil
				}
				return "", nil
			}
			if err := plan.Add(cell); err != nil {
				key, _ := cell(capacity.KeyColumn)
				return nil, fmt.Errorf("the row of %q: %w", key, err)
			}
		}
		if params.PagingState = page.PagingState; params.PagingState == nil {
			return plan, nil
		}
	}
}

func printCapacity(out io.Writer, keys []capacity.Key) error {
	number := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	w, hot := kit.NewTable(out), 0
	fmt.Fprintln(w, "KEY\tWCU\tEXCESS\tRCU\tEXCESS\tSTATUS")
	for _, k := range keys {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", oneLine(k.Key),
			number(k.WriteUnits), number(k.WriteExcess), number(k.ReadUnits), number(k.ReadExcess), heat(k.Hot, k.Suffixes))
		if k.Hot {
			hot++
		}
	}
	fmt.Fprintf(w, "\n%d of %s would be hot.\n", hot, kit.Plural(len(keys), "key"))
	return w.Flush()
}
