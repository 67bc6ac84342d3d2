package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/buildinfo"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
	"github.com/anillodb/anillo/internal/tools/script"
)

// cqlshVersion is that of the cqlsh whose command line and output are followed.
const cqlshVersion = "6.2.2"

const cqlshUsage = `Usage: cqlsh [options] [host [port]]

This is Anillo's shell, with the command line of cqlsh. It connects to $CQLSH_HOST and $CQLSH_PORT, or
127.0.0.1 and 9042. It exits with 1 if it cannot connect, and with 2 if a statement has failed.

`

// isCqlsh reports whether the program was started under the name cqlsh.
func isCqlsh(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return strings.TrimSuffix(name, ".exe") == "cqlsh"
}

// A cqlshFailure is a failed statement or a mistake in the command line, for which cqlsh exits with 2.
type cqlshFailure struct{ error }

func (cqlshFailure) ExitStatus() int { return 2 }

func newCqlsh() *cobra.Command {
	return &cobra.Command{
		Use: "cqlsh", Args: cobra.ArbitraryArgs, DisableFlagParsing: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			f := new(cqlshFlags)
			flags := f.define()
			switch err = f.parse(flags, args); {
			case err != nil:
				err = cqlshFailure{fmt.Errorf("%w; see 'cqlsh --help'", err)}
			case f.help:
				_, err = io.WriteString(cmd.OutOrStdout(), cqlshUsage+flags.FlagUsages())
			case f.version:
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "cqlsh %s | Anillo %s\n", cqlshVersion, buildinfo.Version())
			default:
				err = f.run(cmd)
			}
			return err
		},
	}
}

func (f *cqlshFlags) run(cmd *cobra.Command) error {
	ctx, stdin := cmd.Context(), cmd.InOrStdin()
	sh := &shell{out: cmd.OutOrStdout(), notices: cmd.ErrOrStderr(), forgetful: f.noHistory}
	defer sh.close()
	if err := f.open(ctx, sh); err != nil {
		return err
	}
	failures := 0
	runner := &script.Runner{Session: sh, GoOn: func(err error) bool {
		failures++
		if own, ok := errors.AsType[cqlshError](err); ok {
			err = own
		}
		fmt.Fprintln(sh.notices, printable(err.Error()))
		return true
	}}
	var err error
	switch {
	case f.text != "":
		err = runner.Run(ctx, script.NewTextReader(f.text, stdin))
	case f.file != "":
		err = runner.RunFile(ctx, f.file)
	case isTerminal(stdin):
		return sh.runPrompt(ctx, runner)
	default:
		err = runner.Run(ctx, script.NewReader(stdin, ""))
	}
	if err == nil && failures > 0 {
		return cqlshFailure{fmt.Errorf("%s failed", kit.Plural(failures, "statement"))}
	}
	return err
}

// open connects the shell.
func (f *cqlshFlags) open(ctx context.Context, sh *shell) error {
	output := cqlshOutput{cqlOutput: cqlOutput{sh}}
	rc := script.ExpandHome("~/.cassandra/cqlshrc")
	if _, err := os.Stat(rc); err == nil {
		output.Warn(nil, rc+" is not read")
	}
	config, err := f.tlsConfig()
	if err != nil {
		return err
	}
	if f.user != "" && f.password == "" {
		if !isTerminal(os.Stdin) {
			return errors.New("with no terminal to ask at, --username needs --password")
		}
		if f.password, err = output.Password(); err != nil {
			return err
		}
	}
	options := client.Options{Version: protocol.Version(f.protocolVersion), User: f.user, Password: f.password, TLS: config}
	output.session = &script.CQL{
		Dial: func(ctx context.Context, login *script.Login) (*client.Conn, error) {
			return f.dial(ctx, options, login)
		},

		Address: f.address, Keyspace: f.keyspace, Consistency: coordinator.One, ScopedSource: true, Timeout: time.Duration(f.requestTimeout) * time.Second,
	}
	output.session.Output = output
	sh.language = cqlshSession{cqlSession{output.session}, sh}
	if f.debug {
		fmt.Fprintf(sh.notices, "Connecting to %s with protocol v%d, TLS %v, and timeouts of %d s to connect and %d s for a reply\n",
			f.address, f.protocolVersion, f.ssl, f.connectTimeout, f.requestTimeout)
	}
	if err := output.session.Connect(ctx); err != nil {
		return fmt.Errorf("Connection error: Unable to connect to %s: %w", f.address, err)
	}
	return f.checkCQLVersion(ctx, output.session)
}

func (f *cqlshFlags) dial(ctx context.Context, options client.Options, login *script.Login) (*client.Conn, error) {
	if login != nil {
		options.User, options.Password = login.User, login.Password
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(f.connectTimeout)*time.Second)
	defer cancel()
	conn, err := client.Dial(ctx, f.address, options)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("no answer within %d s", f.connectTimeout)
	}
	return conn, err
}

// checkCQLVersion is kinder than cqlsh, which wants the server's very version: a later CQL 3 has all of an earlier one.
func (f *cqlshFlags) checkCQLVersion(ctx context.Context, session *script.CQL) error {
	if f.cqlVersion == "" {
		return nil
	}
	res, err := session.Query(ctx, "SELECT cql_version FROM system.local")
	if err != nil {
		return err
	}
	for _, row := range res.Rows {
		wanted, served := versionNumbers(f.cqlVersion), versionNumbers(string(row[0]))
		if wanted[0] != served[0] || slices.Compare(wanted, served) > 0 {
			return fmt.Errorf("--cqlversion %s is not supported by the server, which has %s", f.cqlVersion, row[0])
		}
	}
	return nil
}

func versionNumbers(version string) []int {
	n := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2]) // those that are missing stay zero
	return n
}

// cqlshSession is cqlSession with cqlsh's words for errors.
type cqlshSession struct {
	cqlSession
	sh *shell
}

func (c cqlshSession) Execute(ctx context.Context, s *script.Statement) error {
	err := c.CQL.Execute(ctx, s)
	if err == nil || c.sh.prompt != nil {
		return withCode(err)
	}
	return cqlshError{s, err}
}

// A cqlshError is a statement's error, which names its own line.
type cqlshError struct {
	statement *script.Statement
	err       error
}

func (e cqlshError) Error() string {
	text := e.err.Error()
	if refusal, ok := errors.AsType[*cqlerr.Error](e.err); ok {
		class := refusal.Code.String()
		if refusal.Code == cqlerr.CodeSyntax {
			class = "SyntaxException"
		}
		text = class + ": " + text
	}
	return fmt.Sprintf("%s:%d:%s", cmp.Or(e.statement.File, "<stdin>"), e.statement.Line, text)
}
