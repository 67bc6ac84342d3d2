// Package cqltest runs statement tests: text files of CQL and the output
// expected of it. A file starts in an empty keyspace named cqltest.
//
//	cql
//	CREATE TABLE t (k int PRIMARY KEY, v text);
//	INSERT INTO t (k, v) VALUES (1, 'a');
//	SELECT * FROM t;
//	----
//	k | v
//	1 | 'a'
//
// The commands are:
//
//	cql      runs statements, and prints rows, warnings and errors
//	prepare  prints a statement's variables, partition key and columns
//	execute  prepares the first statement, and runs it once for each line after
//	         it; a line holds values between bars: text, null, unset or hex:00ff
//	flush    writes memtables to SSTables
//	compact  flushes, and merges each table's SSTables into one
//
// cql and execute take page=N, which also marks where pages end; types, which
// adds the columns' types; and consistency=LEVEL.
package cqltest

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

// Target is the server that a file runs against.
type Target struct {
	Address string
	// Maintain runs "flush" or "compact". If it is nil, they do nothing.
	Maintain func(command string) error
	// FlushAlways flushes after every statement, which must change no output.
	FlushAlways bool
	// Foreign compares errors by class only and ignores warnings, whose wording
	// differs on another kind of server.
	Foreign bool
	// Replicas is the keyspace's replication factor. Zero means 1. With more,
	// statements run at QUORUM, so that they see the writes before them.
	Replicas int
}

const setup = `DROP KEYSPACE IF EXISTS cqltest;
CREATE KEYSPACE cqltest WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d};
USE cqltest`

// Run runs the file at path. With -rewrite it replaces the expected output.
func Run(t *testing.T, path string, target Target) {
	t.Helper()
	conn, err := client.Dial(t.Context(), target.Address, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, text := range syntax.Statements(fmt.Sprintf(setup, max(target.Replicas, 1))) {
		if _, err := conn.Query(t.Context(), text, &protocol.Params{Consistency: uint16(coordinator.One)}); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
		c := &command{Target: target, t: t, d: d, conn: conn}
		c.run()
		if target.Foreign && withoutWording(c.out.String()) == withoutWording(d.Expected) {
			return d.Expected
		}
		return c.out.String()
	})
}

var wording = regexp.MustCompile(`(?m)^warning: .*\n|^(error: \w+).*`)

func withoutWording(output string) string { return wording.ReplaceAllString(output, "$1") }

// command is one block of a file.
type command struct {
	Target
	t    *testing.T
	d    *datadriven.TestData
	conn *client.Conn
	out  strings.Builder
}

func (c *command) run() {
	ctx := c.t.Context()
	switch c.d.Cmd {
	case "cql":
		for _, text := range syntax.Statements(c.d.Input) {
			c.printPages(nil, func(p *protocol.Params) (*client.Result, error) { return c.conn.Query(ctx, text, p) })
		}
	case "prepare":
		for _, text := range syntax.Statements(c.d.Input) {
			if s, err := c.conn.Prepare(ctx, text); c.succeeded(err) {
				fmt.Fprintf(&c.out, "variables: %s\npartition key: %v\ncolumns: %s\n", heading(s.Variables, true), s.PartitionKey, heading(s.Columns, true))
			}
		}
	case "execute":
		text, lines, _ := strings.Cut(c.d.Input, ";\n")
		s, err := c.conn.Prepare(ctx, text)
		if !c.succeeded(err) {
			return
		}
		for line := range strings.Lines(lines) {
			c.printPages(c.parseValues(line, s.Variables), func(p *protocol.Params) (*client.Result, error) { return c.conn.Execute(ctx, s, p) })
		}
	case "flush", "compact":
		c.maintain(c.d.Cmd)
	default:
		c.d.Fatalf(c.t, "unknown command %q", c.d.Cmd)
	}
}

func (c *command) maintain(what string) {
	if c.Maintain == nil {
		return
	}
	if err := c.Maintain(what); err != nil {
		c.d.Fatalf(c.t, "%s: %v", what, err)
	}
}

// succeeded prints err if it is the server's answer, and fails the test on any other.
func (c *command) succeeded(err error) bool {
	if e, ok := errors.AsType[*cqlerr.Error](err); ok {
		fmt.Fprintf(&c.out, "error: %s: %s\n", e.Code, strings.ReplaceAll(e.Message, "\n", " "))
	} else if err != nil {
		c.d.Fatalf(c.t, "%v", err)
	}
	return err == nil
}

func (c *command) printPages(values [][]byte, fetch func(*protocol.Params) (*client.Result, error)) {
	level, params := "ONE", protocol.Params{Values: values}
	if c.Replicas > 1 {
		level = "QUORUM"
	}
	c.d.MaybeScanArgs(c.t, "page", &params.PageSize)
	c.d.MaybeScanArgs(c.t, "consistency", &level)
	consistency, err := coordinator.ParseConsistency(level)
	if err != nil {
		c.d.Fatalf(c.t, "%v", err)
	}
	params.Consistency = uint16(consistency)
	for first := true; first || params.PagingState != nil; first = false {
		res, err := fetch(&params)
		if !c.succeeded(err) {
			return
		}
		c.printPage(res, first)
		params.PagingState = res.PagingState
	}
	if c.FlushAlways {
		c.maintain("flush")
	}
}

func (c *command) printPage(res *client.Result, first bool) {
	for _, warning := range res.Warnings {
		fmt.Fprintf(&c.out, "warning: %s\n", warning)
	}
	switch {
	case res.Columns == nil:
	case first:
		fmt.Fprintln(&c.out, heading(res.Columns, c.d.HasArg("types")))
	case len(res.Rows) > 0: // A server may or may not end with an empty page.
		fmt.Fprintln(&c.out, "-- next page")
	}
	for _, row := range res.Rows {
		cells := make([]string, len(row))
		for i, v := range row {
			if cells[i] = "null"; v != nil {
				cells[i] = value.Literal(res.Columns[i].Type, v)
			}
		}
		fmt.Fprintln(&c.out, strings.Join(cells, " | "))
	}
}

func heading(columns []protocol.Column, types bool) string {
	if len(columns) == 0 {
		return "none"
	}
	names := make([]string, len(columns))
	for i, c := range columns {
		if names[i] = c.Name; types {
			names[i] += " " + c.Type.String()
		}
	}
	return strings.Join(names, " | ")
}

func (c *command) parseValues(line string, variables []protocol.Column) [][]byte {
	fields := strings.Split(line, "|")
	if len(fields) != len(variables) {
		c.d.Fatalf(c.t, "%q has %d values for %d variables", line, len(fields), len(variables))
	}
	values := make([][]byte, len(fields))
	for i, field := range fields {
		var err error
		switch field = strings.TrimSpace(field); {
		case field == "null":
		case field == "unset":
			values[i] = value.Unset
		case strings.HasPrefix(field, "hex:"):
			values[i], err = hex.AppendDecode([]byte{}, []byte(field[len("hex:"):]))
		default:
			values[i], err = value.Parse(variables[i].Type, field)
		}
		if err != nil {
			c.d.Fatalf(c.t, "value %q: %v", field, err)
		}
	}
	return values
}
