//go:build linux

// Large measures a node that holds far more than its memory, through the real binary and CQL, and
// prints a Markdown table of figures and goals. README.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A part is one measurement, which can run alone.
type part struct {
	name string
	uses *dataset
	run  func(*trial) error
}

// parts are in the order that keeps the least data on the disk at once.
var parts = []part{
	{"load-tiered", tiered, measureLoad},
	{"cold", tiered, measureColdReads},
	{"backup", tiered, measureBackup},
	{"overwrite-tiered", tiered, measureOverwrite},
	{"cassandra", cassandraRows, measureCassandra},
	{"load-leveled", leveled, measureLoad},
	{"overwrite-leveled", leveled, measureOverwrite},
	{"load-window", window, measureLoad},
	{"overwrite-window", window, measureOverwrite},
	{"repair", replicated, measureRepair},
	{"join", replicated, measureJoin},
	{"tables", nil, measureTables},
}

// A sitting is one run of the program.
type sitting struct {
	*options
	progress io.Writer
	scratch  string // is removed at the end
	build    string // tells one binary's kept data from another's
	lines    []line
	cold     *coldReads // once they have been measured
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a reader that has gone must not cut the clean-up short
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "large:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, table, progress io.Writer) (err error) {
	o, err := parse(args)
	if err != nil {
		return err
	}
	s := &sitting{options: o, progress: progress}
	s.scratch, err = os.MkdirTemp(o.dir, "anillo-large-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.scratch)) }()
	if err := s.findBinary(ctx); err != nil {
		return err
	}
	var failures []error
	var times []string
	for i, p := range o.parts {
		began := time.Now()
		failure := s.runPart(ctx, p)
		if ctx.Err() != nil {
			failures = append(failures, fmt.Errorf("%s was interrupted", p.name), failure)
			break
		}
		if failure != nil {
			fmt.Fprintf(progress, "%s failed: %v\n", p.name, failure)
			s.lines = append(s.lines, line{measure: p.name, figure: "failed", met: "no"})
			failures = append(failures, fmt.Errorf("%s failed", p.name))
		}
		times = append(times, fmt.Sprint(p.name, " ", time.Since(began).Round(time.Second)))
		if p.uses != nil && !slices.ContainsFunc(o.parts[i+1:], func(later part) bool { return later.uses == p.uses }) {
			failures = append(failures, os.RemoveAll(filepath.Join(s.scratch, s.folderName(p.uses))))
		}
	}
	s.print(table)
	fmt.Fprintf(table, "\nTook: %s.\n", strings.Join(times, ", "))
	return errors.Join(failures...)
}

// findBinary builds this tree, unless another binary is named.
func (s *sitting) findBinary(ctx context.Context) error {
	if s.binary != "" {
		s.build = fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(s.binary)))
		return nil
	}
	s.build = "tree"
	s.binary = filepath.Join(s.scratch, "anillo")
	_, err := output(exec.CommandContext(ctx, "go", "build", "-o", s.binary, module+"/cmd/anillo"))
	return err
}

func (s *sitting) runPart(ctx context.Context, p part) error {
	t := &trial{sitting: s, ctx: ctx, part: p, dir: filepath.Join(s.scratch, p.name)}
	if err := os.Mkdir(t.dir, 0o755); err != nil {
		return err
	}
	t.onExit(func() error { return os.RemoveAll(t.dir) })
	defer t.close() // in case of a panic
	failure := p.run(t)
	if failure != nil && ctx.Err() == nil {
		failure = t.explain(failure)
	}
	return errors.Join(failure, t.close())
}

// output runs a command, and returns what it printed.
func output(cmd *exec.Cmd) ([]byte, error) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s%s", cmd, err, printed, &complaints)
	}
	return printed, nil
}
