package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/client"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
)

// shellPageSize is how many rows are fetched, and lined up as a table, at a time.
const shellPageSize = 1000

func newShell() *cobra.Command {
	var script, file, keyspace, level string
	sh := &shell{}
	cmd := &cobra.Command{
		Use:   "shell",
		Short: "Run CQL statements",
		Long:  "Run CQL statements from -e, from -f, or from standard input, stopping at the first error.",
		Example: `  anillo shell -e "SELECT * FROM shop.orders LIMIT 10"
  anillo shell -f schema.cql --host db1`,
		Args: cobra.NoArgs,
	}
	node, flags := addRemote(cmd), cmd.Flags()
	flags.StringVarP(&script, "execute", "e", "", "run the statements in `CQL`")
	flags.StringVarP(&file, "file", "f", "", "run the statements in `FILE`")
	flags.StringVarP(&keyspace, "keyspace", "k", "", "start in `KEYSPACE`")
	flags.StringVar(&level, "consistency", "ONE", "the consistency `LEVEL`")
	flags.BoolVar(&sh.json, "json", false, "print each row as a line of JSON")
	cmd.MarkFlagsMutuallyExclusive("execute", "file")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx := cmd.Context()
		sh.out, sh.notices = cmd.OutOrStdout(), cmd.ErrOrStderr()
		if sh.consistency, err = coordinator.ParseConsistency(level); err != nil {
			return err
		}
		if sh.conn, err = node.cql(ctx); err != nil {
			return err
		}
		defer sh.conn.Close()
		if keyspace != "" {
			if err := sh.run(ctx, "USE "+syntax.Quote(keyspace)); err != nil {
				return err
			}
		}
		if !flags.Changed("execute") {
			if script, err = readScript(file, cmd.InOrStdin()); err != nil {
				return err
			}
		}
		return sh.runScript(ctx, script, file)
	}
	return cmd
}

func readScript(file string, stdin io.Reader) (string, error) {
	if file == "" || file == "-" {
		content, err := io.ReadAll(stdin)
		return string(content), err
	}
	content, err := os.ReadFile(file)
	return string(content), err
}

// shell runs statements on one connection and prints their results.
type shell struct {
	conn         *client.Conn
	consistency  coordinator.Consistency
	json         bool
	out, notices io.Writer
}

// runScript stops at the first error, which names its line if file is not empty.
func (sh *shell) runScript(ctx context.Context, script, file string) error {
	for line, text := range syntax.Statements(script) {
		err := sh.run(ctx, text)
		if err != nil && file != "" {
			return fmt.Errorf("%s:%d: %w", file, line, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// run runs one statement, and prints all of its pages.
func (sh *shell) run(ctx context.Context, text string) error {
	params := protocol.Params{Consistency: uint16(sh.consistency), PageSize: shellPageSize}
	printer := sh.printerFor(text)
	for {
		res, err := sh.conn.Query(ctx, text, &params)
		if e, ok := errors.AsType[*cqlerr.Error](err); ok {
			return fmt.Errorf("%s: %w", e.Code, e)
		} else if err != nil {
			return err
		}
		for _, warning := range res.Warnings {
			fmt.Fprintln(sh.notices, "warning:", warning)
		}
		if res.Columns == nil {
			return nil
		}
		if err := printer(res); err != nil || res.PagingState == nil {
			return err
		}
		params.PagingState = res.PagingState
	}
}

func (sh *shell) printerFor(text string) func(*client.Result) error {
	switch {
	case sh.json:
		return func(page *client.Result) error { return printJSONRows(sh.out, page) }
	case strings.HasPrefix(strings.ToUpper(text), "DESC"):
		return func(page *client.Result) error { return printDescription(sh.out, page) }
	default:
		return (&tablePrinter{out: sh.out}).print
	}
}
