package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/tools/bulk"
	"github.com/anillodb/anillo/internal/tools/script"
)

const shellHelp = `Besides statements there are these commands. Only COPY needs a semicolon.
  CONSISTENCY [LEVEL]         show or set the consistency level
  DESCRIBE ...                show the schema
  SOURCE 'FILE'               run a file's statements
  FORMAT TABLE|CSV|JSON       print rows so
  EXPAND ON|OFF               print each value on a line of its own
  PAGING ROWS|ON|OFF          pause after so many rows, at a prompt
  CAPTURE 'FILE'|OFF          append rows to a file
  ELAPSED ON|OFF              show how long each statement takes
  HISTORY [N], CLEAR, HELP, EXIT
For CQL only:
  COPY TABLE [(COLUMN, ...)] FROM 'FILE'|STDIN [WITH OPTION = VALUE AND ...];
  COPY TABLE [(COLUMN, ...)] TO 'FILE'|STDOUT [WITH OPTION = VALUE AND ...];
  SERIAL CONSISTENCY [LEVEL]  show or set the level of IF: SERIAL or LOCAL_SERIAL
  TRACING ON|OFF              show the path of each request
  LOGIN ROLE ['PASSWORD']     go on as another role
  SHOW VERSION|HOST|SESSION ID`

const (
	scriptPageSize = 1000
	promptPageSize = 100
	historyShown   = 50
)

// A language is the side of the shell that talks to the server.
type language interface {
	script.Session
	Close()
	// The rest is for the prompt: its label, and the words that Tab may complete.
	label() string
	keywords() string
	names(ctx context.Context, statement, prefix string) []string
}

// shell runs the commands that concern the screen, and leaves the rest to its language.
type shell struct {
	language     language
	out, notices io.Writer
	prompt       *prompt // nil in a script
	forgetful    bool    // whether the prompt keeps no history

	format     bulk.Format // empty for a table
	expanded   bool
	timed      bool
	pauseAfter int      // rows, at a prompt; 0 for never
	capture    *os.File // takes rows in place of out
}

// Execute implements [script.Session].
func (sh *shell) Execute(ctx context.Context, s *script.Statement) (err error) {
	switch s.Command {
	case "FORMAT":
		return sh.setFormat(s.Argument())
	case "EXPAND":
		return s.Switch(&sh.expanded, sh.out)
	case "ELAPSED":
		return s.Switch(&sh.timed, sh.out)
	case "PAGING":
		return sh.setPaging(s.Argument())
	case "CAPTURE":
		return sh.setCapture(s.Argument())
	case "HISTORY":
		return sh.showHistory(s.Argument())
	case "HELP":
		return sh.println(shellHelp)
	case "UNICODE":
		return sh.println("Text is read and printed as UTF-8. Tables show control characters as escapes.")
	case "CLEAR":
		if isTerminal(sh.out) {
			_, err = io.WriteString(sh.out, "\x1b[H\x1b[2J")
		}
		return err
	}
	start := time.Now()
	err = sh.language.Execute(ctx, s)
	if sh.timed && (s.Command == "" || s.Command == "COPY") {
		fmt.Fprintf(sh.notices, "(%v elapsed)\n", time.Since(start).Round(time.Microsecond))
	}
	return err
}

// Enter implements [script.Session]. A capture that a file starts ends with it.
func (sh *shell) Enter(source *script.Statement) func() {
	capturing := sh.capture != nil
	leave := sh.language.Enter(source)
	return func() {
		leave()
		if !capturing {
			sh.endCapture()
		}
	}
}

func (sh *shell) close() {
	sh.endCapture()
	if sh.language != nil {
		sh.language.Close()
	}
}

func (sh *shell) println(v any) error {
	_, err := fmt.Fprintln(sh.out, v)
	return err
}

// results is where rows go.
func (sh *shell) results() io.Writer {
	if sh.capture != nil {
		return sh.capture
	}
	return sh.out
}

func (sh *shell) newTable() *tablePrinter {
	return &tablePrinter{out: sh.results(), expanded: sh.expanded}
}

func (sh *shell) pageSize() int { return cmp.Or(sh.pauseAfter, scriptPageSize) }

// wantsMore is called between pages.
func (sh *shell) wantsMore() bool {
	return sh.prompt == nil || sh.pauseAfter == 0 || sh.capture != nil || sh.prompt.wantsMore()
}

func (sh *shell) setPaging(rows string) error {
	switch n, err := strconv.Atoi(rows); {
	case rows == "" && sh.pauseAfter == 0:
		return sh.println("OFF")
	case rows == "":
		return sh.println(sh.pauseAfter)
	case strings.EqualFold(rows, "ON"):
		sh.pauseAfter = cmp.Or(sh.pauseAfter, promptPageSize)
	case strings.EqualFold(rows, "OFF"):
		sh.pauseAfter = 0
	case err == nil && n >= 0 && n <= math.MaxInt32:
		sh.pauseAfter = n
	default:
		return errors.New("PAGING takes a number of rows, ON or OFF")
	}
	return nil
}

func (sh *shell) setFormat(name string) error {
	format, _ := bulk.ParseFormat(name)
	if format != bulk.CSV && format != bulk.JSON && !strings.EqualFold(name, "table") {
		return fmt.Errorf("the format is table, csv or json, not %q", name)
	}
	sh.format = format
	return nil
}

func (sh *shell) setCapture(path string) error {
	switch {
	case path == "" && sh.capture == nil:
		return sh.println("OFF")
	case path == "":
		return sh.println(printable(sh.capture.Name()))
	case strings.EqualFold(path, "OFF"):
		sh.endCapture()
		return nil
	}
	file, err := os.OpenFile(script.ExpandHome(path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		sh.endCapture()
		sh.capture = file
	}
	return err
}

func (sh *shell) endCapture() {
	if sh.capture == nil {
		return
	}
	if err := sh.capture.Close(); err != nil {
		fmt.Fprintln(sh.notices, "warning:", printable(err.Error()))
	}
	sh.capture = nil
}

// showHistory shows nothing in a script, which has none.
func (sh *shell) showHistory(count string) error {
	n, err := strconv.Atoi(cmp.Or(count, strconv.Itoa(historyShown)))
	if err != nil || n < 0 {
		return errors.New("HISTORY takes a number of statements")
	}
	if sh.prompt != nil {
		_, err = io.WriteString(sh.out, sh.prompt.history(n))
	}
	return err
}
