//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/cli/kit"
)

// A line is one row of the table.
type line struct{ measure, figure, goal, met string }

func (l line) String() string {
	return "| " + strings.Join([]string{l.measure, l.figure, l.goal, l.met}, " | ") + " |"
}

// report adds a figure that has a goal.
func (t *trial) report(measure, figure, goal string, met bool) {
	l := line{measure, figure, goal, "no"}
	if met {
		l.met = "yes"
	}
	t.add(l)
}

// note adds a figure that has none.
func (t *trial) note(measure, figure string) { t.add(line{measure: measure, figure: figure}) }

func (t *trial) add(l line) {
	t.lines = append(t.lines, l)
	t.say("%s", l)
}

// say shows progress.
func (t *trial) say(format string, args ...any) {
	fmt.Fprintf(t.progress, "%s %s: %s\n", time.Now().Format(time.TimeOnly), t.name, fmt.Sprintf(format, args...))
}

func (s *sitting) print(w io.Writer) {
	limit := "in a cgroup of " + kit.Size(int64(s.limit))
	if s.noLimit {
		limit = "in NO cgroup, so the page cache has helped"
	}
	fmt.Fprintf(w, "%d rows of %d bytes on a lone node, and %d on each of three. Each has --memory %s, %s.\n\n",
		s.rowsOf(tiered), valueSize, s.rowsOf(replicated), &s.memory, limit)
	fmt.Fprintln(w, "| measure | measured | goal | met |\n|---|---|---|---|")
	for _, l := range s.lines {
		fmt.Fprintln(w, l)
	}
}

func ratio[N ~int | ~int64](a, b N) float64 { return float64(a) / float64(b) }

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }
