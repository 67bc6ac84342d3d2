// Package cli is the anillo command: a file for each subcommand. All but serve
// and demo are clients of a running node.
//
// Results go to standard output and everything else to standard error. A
// failure is one line that names the cause and, where there is one, the next step.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Main runs the command line in os.Args and returns the exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "anillo:", err)
		return 1
	}
	return 0
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "anillo",
		Short: "A wide-column database that speaks CQL and the DynamoDB API",
		Long: `Anillo is a wide-column database that speaks CQL and the DynamoDB API.

Every flag can also be set in the environment: --cql-port is ANILLO_CQL_PORT.`,
		Example: `  anillo serve
  anillo shell -e "SELECT release_version FROM system.local"`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return applyEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.AddCommand(
		newServe(),
		newDemo(),
		newShell(),
		newImport(),
		newExport(),
		newStatus(),
		newHealth(),
		newEndpoints(),
		newDecommission(),
		newRemoveNode(),
		newRecover(),
		newFlush(),
		newCompact(),
		newKey(),
		newRepair(),
		newTableStats(),
		newVerify(),
		newScrub(),
		newSSTable(),
		newVersion(),
	)
	return root
}

// applyEnvironment gives each flag that was not set its ANILLO_ variable's value.
func applyEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "ANILLO_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if text := os.Getenv(name); text != "" && !f.Changed && f.Name != "help" {
			if err := flags.Set(f.Name, text); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(errs...)
}

// secret reads a secret from a file if one is named, or else from the
// environment. Secrets are never flags, which other users of a machine can see.
func secret(file, variable string) (string, error) {
	if file == "" {
		return os.Getenv(variable), nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	text := strings.TrimRight(string(content), "\r\n")
	if text == "" {
		return "", fmt.Errorf("%s is empty", file)
	}
	return text, nil
}

func printJSON(w io.Writer, report any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// plural returns a count and its noun: "1 table", "2 tables".
func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
