package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/cql/draft"
	"github.com/anillodb/anillo/internal/insight/advice"
)

// findingsError has an exit status of its own, so that CI can tell it from a failure to check.
type findingsError int

func (findingsError) ExitStatus() int { return 2 }

func (n findingsError) Error() string { return kit.Plural(int(n), "finding") + " to fix or waive" }

func newAdvise() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "advise [SCHEMA [QUERIES...]]",
		Short: "Find the mistakes in a data model, and say how to fix them",
		Long: `Find the mistakes in a CQL data model, and say how to fix them.

With no file it judges a live cluster by its schema, its data and its recent requests.
Files of CQL need no server. In them, "CONSISTENCY ONE;" sets the level of what follows.
A table's comment waives a finding with 'waive RULE: REASON'.

The exit status is 0 with no findings, 2 with some, and 1 if it could not check.`,
		Example: `  anillo advise
  anillo advise schema.cql queries.cql`,
	}
	node := addRemote(cmd)
	asJSON := cmd.Flags().Bool("json", false, "report as JSON")
	cmd.RunE = func(cmd *cobra.Command, files []string) (err error) {
		var report *advice.Report
		if len(files) > 0 {
			report, err = adviseOnFiles(files, cmd.InOrStdin())
		} else {
			report, err = adviseOnCluster(cmd.Context(), node)
		}
		switch {
		case err != nil:
		case *asJSON:
			err = kit.PrintJSON(cmd.OutOrStdout(), report)
		default:
			printAdvice(cmd.OutOrStdout(), cmd.ErrOrStderr(), report)
		}
		if err == nil && report.Open() > 0 {
			return findingsError(report.Open())
		}
		return err
	}
	return cmd
}

func adviseOnFiles(files []string, stdin io.Reader) (*advice.Report, error) {
	model := draft.New()
	for _, file := range files {
		script, err := readScript(file, stdin)
		if err != nil {
			return nil, err
		}
		if err := model.Read(file, script); err != nil {
			return nil, err
		}
	}
	return model.Advise()
}

func adviseOnCluster(ctx context.Context, node *remote) (*advice.Report, error) {
	api, err := node.admin()
	if err != nil {
		return nil, err
	}
	report := new(advice.Report)
	return report, api.Get(ctx, "/api/advice", report)
}

func printAdvice(out, notices io.Writer, report *advice.Report) {
	for _, note := range report.Notes {
		fmt.Fprintln(notices, "note:", note)
	}
	var lastFix string
	for _, f := range report.Findings {
		if f.Waived != "" {
			fmt.Fprintf(out, "%s: %s, waived: %s\n\n", f.Subject, f.Rule, oneLine(f.Waived))
			continue
		}
		fix := strings.ReplaceAll("\n"+f.Fix, "\n", "\n    ")
		if f.Subject+f.Fix == lastFix {
			fix = " the one above mends this too."
		}
		lastFix = f.Subject + f.Fix
		fmt.Fprintf(out, "%s: %s\n  %s\n  Evidence: %s\n  Fix:%s\n\n", f.Subject, f.Rule, f.Problem, oneLine(f.Evidence), fix)
	}
	if report.Open() == 0 {
		fmt.Fprintln(out, "Nothing to fix.")
	}
}
