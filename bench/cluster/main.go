//go:build linux

// Cluster measures three durable nodes on loopback, of this build and of the
// released one in the same sitting, and prints a Markdown table of figures and
// goals. README.md says what each row measures.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

const defaultRuns = 3

type options struct {
	rows     []row
	builds   []*build // this one, then the released one if there is one
	base     netip.Addr
	duration time.Duration // of a load
	maxWait  time.Duration // for the work that a load leaves behind
	runs     int
	items    int // of a table with expiry
	profiles string
	head     string // of the table
	progress io.Writer
}

// A build is a server under test, with what has been measured of it.
type build struct {
	name     string
	binary   string // empty for this tree, which this program has linked in
	outcomes map[*experiment]outcome
}

func main() {
	if os.Getenv(asNode) != "" {
		os.Exit(runNode())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, table, progress io.Writer) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	o.progress = progress
	var failures []error
	lines := []string{o.head}
	for _, r := range o.rows {
		for _, e := range r.needs {
			failures = append(failures, o.measure(ctx, e))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		lines = append(lines, r.format(o))
	}
	fmt.Fprintln(table, strings.Join(lines, "\n"))
	return errors.Join(failures...)
}

func parse(args []string) (*options, error) {
	var o options
	flags := flag.NewFlagSet("cluster", flag.ExitOnError)
	binary := flags.String("binary", "", "the server to measure (default: this tree)")
	released := flags.String("released", "", "the released server, to measure beside it")
	only := flags.String("only", "", "these rows alone, with commas between; * matches any text: "+rowNames(rows))
	seconds := flags.Float64("seconds", 3, "length of each load")
	flags.IntVar(&o.runs, "runs", 0, "runs of which the median counts (default 3, or 1 with -only)")
	flags.IntVar(&o.items, "items", 20_000, "items in the table of the expiry rows")
	flags.DurationVar(&o.maxWait, "wait", 20*time.Second, "longest wait for streams, indexes and expiry to catch up")
	flags.TextVar(&o.base, "base", netip.MustParseAddr("127.0.99.1"), "the first of six loopback addresses to use")
	flags.StringVar(&o.profiles, "profile", "", "save each node's CPU profile in this folder (this tree only)")
	procs := flags.Int("locks", 0, "in place of those rows, profile the waits for locks at this GOMAXPROCS (this tree only)")
	err := flags.Parse(args)
	switch {
	case err != nil:
		return nil, err
	case flags.NArg() > 0 || *seconds <= 0 || o.runs < 0 || o.items <= 0:
		return nil, errors.New("there are no arguments, and -seconds, -runs and -items must be positive: see -help")
	case !o.base.Is4() || !o.base.IsLoopback() || o.base.As4()[3] > 255-2*clusterSize:
		return nil, fmt.Errorf("-base %s does not begin six IPv4 loopback addresses", o.base)
	case o.profiles != "" && *binary != "":
		return nil, errors.New("only this tree can be profiled: leave out -binary")
	case *procs > 0 && *binary+*released != "":
		return nil, errors.New("only this tree's locks can be profiled: leave out -binary and -released")
	}
	o.duration = time.Duration(*seconds * float64(time.Second))
	if o.runs == 0 {
		o.runs = defaultRuns
		if *only != "" {
			o.runs = 1
		}
	}
	o.builds = []*build{{"this build", *binary, map[*experiment]outcome{}}}
	if *released != "" {
		o.builds = append(o.builds, &build{"released", *released, map[*experiment]outcome{}})
	}
	o.head, o.rows = tableHead, rows
	if *procs > 0 {
		o.head, o.rows = lockHead, lockRows(*procs)
	}
	o.rows, err = selectRows(o.rows, cmp.Or(*only, "*"))
	return &o, err
}

// measure runs an experiment on each build, unless an earlier row has. The builds take turns, so
// that a change in the machine's speed falls on both.
func (o *options) measure(ctx context.Context, e *experiment) error {
	if _, done := o.builds[0].outcomes[e]; done {
		return nil
	}
	var failures []error
	runs := map[*build][]outcome{}
	for range o.runs {
		for _, b := range o.builds {
			if slices.ContainsFunc(runs[b], outcome.final) || ctx.Err() != nil {
				continue
			}
			got, err := o.runOnce(ctx, e, b)
			if err != nil {
				failures = append(failures, fmt.Errorf("%s, %s: %w", e.name, b.name, err))
				got = outcome{broken: true}
			}
			fmt.Fprintf(o.progress, "%s, %s: %s\n", e.name, b.name, got)
			runs[b] = append(runs[b], got)
		}
	}
	for b, outcomes := range runs {
		b.outcomes[e] = summarize(outcomes)
	}
	return errors.Join(failures...)
}

// runOnce gives the experiment a new cluster, so that no backlog of one falls on the next.
func (o *options) runOnce(ctx context.Context, e *experiment, b *build) (outcome, error) {
	c, err := startCluster(ctx, b.binary, o.base, e)
	if err != nil {
		return outcome{}, err
	}
	defer c.close()
	t := &trial{options: o, experiment: e, cluster: c, ctx: ctx, profiled: o.profiles != "" && b.binary == ""}
	got, err := e.run(t)
	got.locks = t.locks
	return got, err
}
