package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/peterh/liner"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
)

// prompt reads statements from the terminal until EXIT or the end of input.
func (sh *shell) prompt(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx) // An interrupt ends only the statement that is running.
	signal.Reset(syscall.SIGTERM)
	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	editor.SetTabCompletionStyle(liner.TabPrints)
	defer keepHistory(editor)()

	var typed string // the lines so far of a statement that has not ended
	editor.SetWordCompleter(func(line string, at int) (head string, completions []string, tail string) {
		before := string([]rune(line)[:at])
		head = strings.TrimRightFunc(before, isNameRune)
		return head, sh.complete(ctx, typed+line, before[len(head):]), line[len(before):]
	})
	sh.pageSize, sh.paused, sh.more = promptPageSize, true, func() bool {
		answer, err := editor.Prompt("-- Enter for more, q to stop -- ")
		return err == nil && answer == ""
	}
	fmt.Fprintln(sh.notices, "End a statement with a semicolon. Tab completes; HELP lists the shell's commands.")
	for {
		label := strings.TrimSuffix("anillo:"+printable(sh.keyspace), ":") + "> "
		if typed != "" {
			label = fmt.Sprintf("%*s", len(label), "... ")
		}
		line, err := editor.Prompt(label)
		if errors.Is(err, liner.ErrPromptAborted) {
			typed = ""
			continue
		}
		if err == nil {
			typed, err = sh.enter(ctx, editor, typed+line)
		}
		if errors.Is(err, errExit) || errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// enter runs the statements that text completes, and returns what is left of it.
// It reports their errors itself, and returns only errExit.
func (sh *shell) enter(ctx context.Context, editor *liner.State, text string) (rest string, err error) {
	if sh.command(ctx, text) != nil {
		text = strings.TrimRight(text, "; ") + ";"
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	statements, rest := syntax.Split(text + "\n")
	for _, statement := range statements {
		if !strings.Contains(strings.ToUpper(statement), "PASSWORD") {
			editor.AppendHistory(syntax.OneLine(statement) + ";")
		}
		switch err := sh.run(ctx, statement); {
		case err == nil:
			continue
		case errors.Is(err, errExit):
			return "", err
		case ctx.Err() != nil:
			fmt.Fprintln(sh.notices, "\nInterrupted. A write may still take effect.")
		default:
			fmt.Fprintln(sh.notices, printable(err.Error()))
		}
		return "", nil
	}
	return rest, nil
}

// keepHistory loads the history, and returns the function that saves it. The shell works without one.
func keepHistory(editor *liner.State) (save func()) {
	home, err := os.UserHomeDir()
	if err != nil {
		return func() {}
	}
	path := filepath.Join(home, ".anillo_history")
	old, _ := os.ReadFile(path)
	_, _ = editor.ReadHistory(strings.NewReader(string(old)))
	return func() {
		var history strings.Builder
		_, _ = editor.WriteHistory(&history)
		_ = os.WriteFile(path, []byte(history.String()), 0o600)
	}
}

func isNameRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(`_."`, r)
}

const completedWords = `ADD ALLOW ALTER AND APPLY ASC BATCH BEGIN BY CLUSTERING CONSISTENCY CONTAINS CREATE DELETE DESC DESCRIBE DISTINCT DROP
EXISTS EXIT FILTERING FORMAT FROM GRANT GROUP HELP IF IN INDEX INSERT INTO JSON KEY KEYSPACE KEYSPACES LIMIT LOCAL_QUORUM NOT ORDER PAGING
PARTITION PRIMARY QUORUM REVOKE ROLE SELECT SERIAL SET SOURCE STATIC TABLE TABLES TIMESTAMP TRACING TRUNCATE TTL TYPE UPDATE USE USING VALUES WHERE WITH`

// complete returns the keywords, keyspaces and tables that start with prefix,
// and such columns of the tables that the statement names.
func (sh *shell) complete(ctx context.Context, statement, prefix string) []string {
	words := strings.Fields(completedWords)
	if prefix == strings.ToLower(prefix) {
		words = strings.Fields(strings.ToLower(completedWords))
	}
	// A name may be typed in any case, unless it has quotes.
	named := strings.FieldsFunc(statement+" "+strings.ToLower(statement), func(r rune) bool { return !isNameRune(r) })
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	one := &protocol.Params{Consistency: uint16(coordinator.One)}
	keyspaces, err := sh.query(ctx, "SELECT keyspace_name FROM system_schema.keyspaces", one, false)
	if err != nil {
		return nil
	}
	columns, err := sh.query(ctx, "SELECT keyspace_name, table_name, column_name FROM system_schema.columns", one, false)
	if err != nil {
		return nil
	}
	for _, k := range keyspaces.Rows {
		words = append(words, syntax.Quote(string(k[0])))
	}
	for _, c := range columns.Rows {
		keyspace, table := syntax.Quote(string(c[0])), syntax.Quote(string(c[1]))
		spellings := []string{keyspace + "." + table}
		if strings.Contains(prefix, ".") {
			words = append(words, spellings[0])
		}
		if string(c[0]) == sh.keyspace {
			words, spellings = append(words, table), append(spellings, table)
		}
		if slices.ContainsFunc(spellings, func(s string) bool { return slices.Contains(named, s) }) {
			words = append(words, syntax.Quote(string(c[2])))
		}
	}
	words = slices.DeleteFunc(words, func(w string) bool { return !strings.HasPrefix(w, prefix) || printable(w) != w })
	slices.Sort(words)
	return slices.Compact(words)
}
