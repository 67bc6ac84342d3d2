package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/sheet"
	"github.com/anillodb/anillo/internal/tools/bulk"
	"github.com/anillodb/anillo/internal/tools/client"
)

// So many rows are fetched, and lined up as a table, at a time.
const (
	scriptPageSize = 1000
	promptPageSize = 100
)

func newShell() *cobra.Command {
	var script, file, keyspace, level, format string
	sh := &shell{pageSize: scriptPageSize}
	cmd := &cobra.Command{
		Use:   "shell",
		Short: "Run CQL statements",
		Long:  "Run CQL statements at a prompt; or from -e, -f or standard input, stopping at the first error.\n\n" + shellHelp,
		Example: `  anillo shell
  anillo shell -e "SELECT * FROM shop.orders LIMIT 10"
  anillo shell -f schema.cql --host db1`,
		Args: cobra.NoArgs,
	}
	node, flags := addRemote(cmd), cmd.Flags()
	flags.StringVarP(&script, "execute", "e", "", "run the statements in `CQL`")
	flags.StringVarP(&file, "file", "f", "", "run the statements in `FILE`")
	flags.StringVarP(&keyspace, "keyspace", "k", "", "start in `KEYSPACE`")
	flags.StringVar(&level, "consistency", "ONE", "the consistency `LEVEL`")
	flags.StringVar(&format, "format", "table", "print rows in the `FORMAT` table, csv or json")
	asJSON := flags.Bool("json", false, "the same as --format json")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cmd.MarkFlagsMutuallyExclusive("execute", "file")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		ctx := cmd.Context()
		sh.out, sh.notices = cmd.OutOrStdout(), cmd.ErrOrStderr()
		if *asJSON {
			format = "json"
		}
		if err := errors.Join(sh.setConsistency(level), sh.setFormat(format)); err != nil {
			return err
		}
		sh.dial, sh.keyspace = node.cql, keyspace
		defer sh.disconnect()
		if err := sh.connect(ctx); err != nil {
			return err
		}
		if !flags.Changed("execute") && file == "" && isTerminal(cmd.InOrStdin()) {
			return sh.prompt(ctx)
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

// readScript reads a file, or standard input, in any encoding that has its byte-order mark.
func readScript(path string, stdin io.Reader) (string, error) {
	if path != "" && path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		stdin = file
	}
	content, err := io.ReadAll(sheet.Text(stdin))
	return string(content), err
}

// shell runs statements on one connection and prints their results.
type shell struct {
	dial         func(context.Context) (*client.Conn, error)
	conn         *client.Conn // nil once it is lost
	tracing      bool
	consistency  coordinator.Consistency
	serial       coordinator.Consistency // zero for the server's default
	format       bulk.Format             // empty for a table
	pageSize     int
	paused       bool // between pages, at a prompt
	keyspace     string
	sources      int // how many SOURCE commands are running
	out, notices io.Writer
	// more, at a prompt, asks whether to fetch the next page.
	more func() bool
}

// connect opens a connection, in the shell's keyspace, unless there is one.
func (sh *shell) connect(ctx context.Context) (err error) {
	if sh.conn != nil {
		return nil
	}
	if sh.conn, err = sh.dial(ctx); err != nil || sh.keyspace == "" {
		return err
	}
	keyspace := sh.keyspace
	sh.keyspace = "" // It may have been dropped.
	return sh.run(ctx, "USE "+syntax.Quote(keyspace))
}

func (sh *shell) disconnect() {
	if sh.conn != nil {
		_ = sh.conn.Close() // Nothing is left to send.
		sh.conn = nil
	}
}

// query runs a statement, on a new connection if the last was lost.
func (sh *shell) query(ctx context.Context, text string, params *protocol.Params, traced bool) (*client.Result, error) {
	if err := sh.connect(ctx); err != nil {
		return nil, err
	}
	sh.conn.Tracing = traced
	res, err := sh.conn.Query(ctx, text, params)
	if e, ok := errors.AsType[*cqlerr.Error](err); ok {
		return nil, fmt.Errorf("%s: %w", e.Code, e)
	} else if err != nil {
		sh.disconnect()
	}
	return res, err
}

// runScript stops at the first error, which names its line if there are several.
func (sh *shell) runScript(ctx context.Context, script, file string) error {
	for line, text := range syntax.Statements(script) {
		switch err := sh.run(ctx, text); {
		case err == nil:
		case errors.Is(err, errExit):
			return nil
		case file != "":
			return fmt.Errorf("%s:%d: %w", file, line, err)
		case strings.Contains(strings.TrimSpace(script), "\n"):
			return fmt.Errorf("line %d: %w", line, err)
		default:
			return err
		}
	}
	return nil
}

// run runs one of the shell's commands or one statement, and prints its pages.
func (sh *shell) run(ctx context.Context, text string) error {
	if command := sh.command(ctx, text); command != nil {
		if first, _, more := strings.Cut(strings.TrimSpace(text), "\n"); more {
			return fmt.Errorf("%s needs a semicolon", strings.TrimSpace(first))
		}
		return command()
	}
	params := protocol.Params{Consistency: uint16(sh.consistency), Serial: uint16(sh.serial), PageSize: sh.pageSize}
	printer := sh.printerFor(text)
	for {
		res, err := sh.query(ctx, text, &params, sh.tracing)
		if err != nil {
			return err
		}
		for _, warning := range res.Warnings {
			fmt.Fprintln(sh.notices, "warning:", warning)
		}
		if sh.keyspace = cmp.Or(res.Keyspace, sh.keyspace); res.Columns != nil {
			err = printer(res)
		}
		if err == nil && res.TraceID != nil {
			err = sh.printTrace(ctx, res.TraceID)
		}
		if err != nil || res.PagingState == nil || sh.paused && sh.more != nil && !sh.more() {
			return err
		}
		params.PagingState = res.PagingState
	}
}

func (sh *shell) printerFor(text string) func(*client.Result) error {
	switch {
	case sh.format != "":
		return (&bulk.Writer{Out: sh.out, Format: sh.format}).Write
	case strings.HasPrefix(strings.ToUpper(text), "DESC"):
		return (&tablePrinter{out: sh.out}).printDescription
	default:
		return (&tablePrinter{out: sh.out}).print
	}
}
