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

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/tools/script"
)

// A prompt reads statements from the terminal.
type prompt struct {
	*shell
	editor *liner.State
	typed  string // the lines so far of a statement that has not ended
}

// runPrompt runs what is typed until EXIT or the end of input.
func (sh *shell) runPrompt(ctx context.Context, runner *script.Runner) error {
	ctx = context.WithoutCancel(ctx) // An interrupt ends only the statement that is running.
	signal.Reset(syscall.SIGTERM)
	p := &prompt{shell: sh, editor: liner.NewLiner()}
	defer p.editor.Close()
	p.editor.SetCtrlCAborts(true)
	p.editor.SetMultiLineMode(true)
	p.editor.SetTabCompletionStyle(liner.TabPrints)
	p.editor.SetWordCompleter(func(line string, at int) (head string, completions []string, tail string) {
		before := string([]rune(line)[:at])
		head = strings.TrimRightFunc(before, isNameRune)
		return head, p.complete(ctx, p.typed+line, before[len(head):]), line[len(before):]
	})
	if !sh.forgetful {
		defer keepHistory(p.editor)()
	}
	sh.prompt, sh.pauseAfter = p, promptPageSize

	fmt.Fprintln(sh.notices, "End a statement with a semicolon. Tab completes; HELP lists the shell's commands.")
	for reader := script.NewLineReader(p.readLine); ; {
		s, err := reader.Next()
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
		case errors.Is(err, errEndOfInput):
			return nil
		case err != nil:
			return err
		default:
			err = p.enter(ctx, runner, s)
		}
		if errors.Is(err, script.ErrExit) {
			return nil
		} else if err != nil {
			reader.Discard()
		}
	}
}

// errEndOfInput is Ctrl-D. Unlike the end of a file, it does not run a statement that lacks its semicolon.
var errEndOfInput = errors.New("end of input")

func (p *prompt) readLine(expecting script.Expecting) (string, error) {
	if expecting == script.Row {
		line, err := p.editor.Prompt(`row, or \. to end> `)
		if err != nil {
			return "", err
		}
		return line + "\n", nil
	}
	label := printable(p.language.label()) + "> "
	if expecting == script.NewStatement {
		p.typed = ""
	} else {
		label = fmt.Sprintf("%*s", len(label), "... ")
	}
	line, err := p.editor.Prompt(label)
	if errors.Is(err, io.EOF) {
		return "", errEndOfInput
	}
	p.typed += line + "\n"
	return line + "\n", err
}

// enter runs a statement, and reports its error.
func (p *prompt) enter(ctx context.Context, runner *script.Runner, s *script.Statement) error {
	if s.Command != "LOGIN" && !strings.Contains(strings.ToUpper(s.Text), "PASSWORD") {
		p.editor.AppendHistory(syntax.OneLine(s.Text) + ";")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	err := runner.Execute(ctx, s)
	switch {
	case err == nil || errors.Is(err, script.ErrExit):
	case ctx.Err() != nil:
		fmt.Fprintln(p.notices, "\nInterrupted. A write may still take effect.")
	default:
		fmt.Fprintln(p.notices, printable(err.Error()))
	}
	return err
}

// wantsMore asks whether to show the next page.
func (p *prompt) wantsMore() bool {
	answer, err := p.editor.Prompt("-- Enter for more, q to stop -- ")
	return err == nil && answer == ""
}

// history returns the last n statements before the one that is running.
func (p *prompt) history(n int) string {
	var history strings.Builder
	_, _ = p.editor.WriteHistory(&history) // A builder takes everything.
	lines := slices.Collect(strings.Lines(history.String()))
	lines = lines[:max(len(lines)-1, 0)]
	return strings.Join(lines[max(len(lines)-n, 0):], "")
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

// complete returns the commands, keywords and names that start with prefix.
func (p *prompt) complete(ctx context.Context, statement, prefix string) []string {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	keywords := strings.Join(script.Commands, " ") + " " + p.language.keywords()
	if prefix == strings.ToLower(prefix) {
		keywords = strings.ToLower(keywords)
	}
	words := append(strings.Fields(keywords), p.language.names(ctx, statement, prefix)...)
	words = slices.DeleteFunc(words, func(w string) bool { return !strings.HasPrefix(w, prefix) || printable(w) != w })
	slices.Sort(words)
	return slices.Compact(words)
}
