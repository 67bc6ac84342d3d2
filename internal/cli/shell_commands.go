package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/bulk"
)

const shellHelp = `Besides CQL there are:
  CONSISTENCY [LEVEL]         show or set the consistency level
  SERIAL CONSISTENCY LEVEL    set the level of IF: SERIAL or LOCAL_SERIAL
  TRACING ON|OFF              show the path of each request
  PAGING ROWS|OFF             pause after so many rows, at a prompt
  FORMAT TABLE|CSV|JSON       print rows so
  SOURCE 'FILE'               run a file's statements
  HELP, EXIT`

// maxSourceDepth stops a file that runs itself.
const maxSourceDepth = 16

var errExit = errors.New("exit")

// command returns the shell's own command that text is, or nil if it is not one.
func (sh *shell) command(ctx context.Context, text string) func() error {
	words := strings.Fields(text)
	if len(words) == 0 {
		return nil
	}
	argument := strings.TrimSpace(strings.TrimSpace(text)[len(words[0]):])
	switch strings.ToUpper(words[0]) {
	case "CONSISTENCY":
		return func() error { return sh.setConsistency(argument) }
	case "SERIAL":
		return func() error { return sh.setSerial(words[len(words)-1]) }
	case "TRACING":
		return func() error { return sh.setTracing(argument) }
	case "PAGING":
		return func() error { return sh.setPaging(argument) }
	case "FORMAT":
		return func() error { return sh.setFormat(argument) }
	case "SOURCE":
		return func() error { return sh.source(ctx, strings.Trim(argument, "'")) }
	case "COPY":
		return func() error { return errors.New("there is no COPY: use 'anillo import' or 'anillo export'") }
	case "HELP":
		return func() error {
			_, err := fmt.Fprintln(sh.out, shellHelp)
			return err
		}
	case "EXIT", "QUIT":
		return func() error { return errExit }
	}
	return nil
}

func (sh *shell) setConsistency(name string) error {
	if name == "" {
		_, err := fmt.Fprintln(sh.out, sh.consistency)
		return err
	}
	level, err := coordinator.ParseConsistency(name)
	if err == nil {
		sh.consistency = level
	}
	return err
}

func (sh *shell) setSerial(name string) error {
	level, err := coordinator.ParseConsistency(name)
	if err != nil || !level.IsSerial() {
		return errors.New("SERIAL CONSISTENCY takes SERIAL or LOCAL_SERIAL")
	}
	sh.serial = level
	return nil
}

func (sh *shell) setTracing(state string) error {
	on := strings.EqualFold(state, "ON")
	if !on && !strings.EqualFold(state, "OFF") {
		return errors.New("TRACING takes ON or OFF")
	}
	sh.tracing = on
	return nil
}

func (sh *shell) setPaging(rows string) error {
	switch n, err := strconv.Atoi(rows); {
	case strings.EqualFold(rows, "OFF"):
		sh.pageSize, sh.paused = scriptPageSize, false
	case err == nil && n > 0:
		sh.pageSize, sh.paused = n, true
	default:
		return errors.New("PAGING takes a number of rows, or OFF")
	}
	return nil
}

func (sh *shell) setFormat(name string) error {
	format, err := bulk.ParseFormat(name)
	if err != nil && !strings.EqualFold(name, "table") {
		return fmt.Errorf("the format is table, csv or json, not %q", name)
	}
	sh.format = format
	return nil
}

func (sh *shell) source(ctx context.Context, file string) error {
	if file == "" {
		return errors.New("SOURCE takes the name of a file")
	}
	if sh.sources == maxSourceDepth {
		return fmt.Errorf("SOURCE is nested more than %d deep", maxSourceDepth)
	}
	script, err := readScript(file, strings.NewReader(""))
	if err != nil {
		return err
	}
	sh.sources++
	defer func() { sh.sources-- }()
	return sh.runScript(ctx, script, file)
}

// printTrace prints among the notices, so that it does not get into JSON or CSV.
func (sh *shell) printTrace(ctx context.Context, id []byte) error {
	events, err := sh.query(ctx, "SELECT source_elapsed AS microseconds, source, activity FROM system_traces.events WHERE session_id = ?",
		&protocol.Params{Consistency: uint16(coordinator.One), Values: [][]byte{id}}, false)
	if err != nil {
		return fmt.Errorf("reading the trace: %w", err)
	}
	return (&tablePrinter{out: sh.notices}).print(events)
}
