package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/insight/advice"
)

// findingsError has an exit status of its own, so that CI can tell it from a failure to check.
type findingsError int

func (findingsError) ExitStatus() int { return 2 }

func (n findingsError) Error() string { return kit.Plural(int(n), "finding") + " to fix or waive" }

type adviseOptions struct {
	node                   *remote
	asJSON, ignoreMistakes bool
	parameters             map[string]string
	waivers                []string
}

func newAdvise() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "advise [FILE...]",
		Short: "Find the mistakes in a data model, and say how to fix them",
		Long: `Find the mistakes in a CQL or DynamoDB data model, and say how to fix them.

With no file it judges a live cluster by its schema, its data and its recent requests.
Files need no server: CQL schemas and queries, and the DynamoDB definitions and folders that
--init takes. In CQL, "CONSISTENCY ONE;" sets the level of what follows.

A CQL table's comment waives a finding with 'waive RULE: REASON', and a DynamoDB
table's tag anillo:waive:RULE does with the reason for its value.

A statement that Anillo refuses is reported, and the rest are still judged.
The exit status is 0 with no findings and 2 with some. It is 1 if a file has a mistake, such
as a typo, or if nothing could be checked. A feature that Anillo lacks is no mistake.`,
		Example: `  anillo advise
  anillo advise schema.cql queries.cql
  anillo advise template.yaml --init-param Stage=test`,
	}
	o := &adviseOptions{node: addRemote(cmd)}
	flags := cmd.Flags()
	flags.BoolVar(&o.asJSON, "json", false, "report as JSON")
	flags.BoolVar(&o.ignoreMistakes, "ignore-mistakes", false, "report the mistakes in files, but let only findings decide the exit status")
	flags.StringArrayVar(&o.waivers, "waive", nil, "let a finding stand, as `SUBJECT:RULE=REASON`; may be repeated")
	addInitParameters(flags, &o.parameters)
	cmd.RunE = o.run
	return cmd
}

func (o *adviseOptions) run(cmd *cobra.Command, files []string) error {
	report, failure := o.report(cmd, files)
	if report == nil {
		return failure
	}
	for _, waiver := range o.waivers {
		finding, reason, _ := strings.Cut(waiver, "=")
		subject, rule, ok := strings.Cut(finding, ":")
		if !ok || strings.TrimSpace(reason) == "" {
			return fmt.Errorf("--waive %q: it must be SUBJECT:RULE=REASON, such as 'Orders/byStatus:few-values=a few orders a day'", waiver)
		}
		report.Waive(subject, rule, reason)
	}
	if n := report.Mistakes(); n > 0 && !o.ignoreMistakes {
		failure = cmp.Or(failure, fmt.Errorf("%s in the files; all else was judged", kit.Plural(n, "mistake")))
	}
	if report.Open() > 0 {
		failure = cmp.Or(failure, error(findingsError(report.Open())))
	}
	if o.asJSON {
		return cmp.Or(kit.PrintJSON(cmd.OutOrStdout(), report), failure)
	}
	printRefused(cmd.ErrOrStderr(), report.Refused)
	for _, note := range report.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", oneLine(note))
	}
	printFindings(cmd.OutOrStdout(), report.Findings)
	if failure == nil {
		fmt.Fprintln(cmd.OutOrStdout(), "Nothing to fix.")
	}
	return failure
}

func (o *adviseOptions) report(cmd *cobra.Command, files []string) (*advice.Report, error) {
	switch {
	case len(files) > 0:
		return untilStopped(cmd.Context(), func() (*advice.Report, error) {
			return adviseOnFiles(cmd.Context(), files, o.parameters, cmd.InOrStdin())
		})
	case o.parameters != nil || o.ignoreMistakes:
		return nil, errors.New("--init-param and --ignore-mistakes are about files, and none is named")
	}
	return adviseOnCluster(cmd.Context(), o.node)
}

// untilStopped abandons a check when a signal comes. A read of a terminal or a pipe
// cannot be cancelled, and a check of files has nothing to clean up.
func untilStopped(ctx context.Context, check func() (*advice.Report, error)) (*advice.Report, error) {
	var report *advice.Report
	done := make(chan error, 1)
	go func() {
		var err error
		report, err = check()
		done <- err
	}()
	select {
	case err := <-done:
		return report, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func adviseOnCluster(ctx context.Context, node *remote) (*advice.Report, error) {
	api, err := node.admin()
	if err != nil {
		return nil, err
	}
	report := advice.NewReport()
	if err := api.Get(ctx, "/api/advice", report); err != nil {
		return nil, err
	}
	return report, nil
}
