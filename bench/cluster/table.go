//go:build linux

package main

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	tableHead = "| row | what | released | this build | ratio | goal | met |\n|---|---|---|---|---|---|---|"
	maxLag    = 5 * time.Second
	// maxIdleCPU is what background work may add to a second of all nodes with no requests.
	maxIdleCPU = 10 * time.Millisecond
	// noise is how far a figure may rise and still count as level.
	noise = 1.1
)

// A row is one line of the table. One without a goal has only its name and its figure.
type row struct {
	name, title, goal string
	needs             []*experiment
	// figure reads one build's outcomes, which are in the order of needs.
	figure func(o *options, outcomes []outcome) figure
	// maxRatio, if it is set, is the goal: this build's value over the released one's.
	maxRatio float64
}

type figure struct {
	text  string
	value float64 // of which the ratio is taken; 0 if there is none
	met   bool
}

func rowNames(rows []row) string {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	return strings.Join(names, ", ")
}

func selectRows(rows []row, patterns string) ([]row, error) {
	var selected []row
	for pattern := range strings.SplitSeq(patterns, ",") {
		before := len(selected)
		for _, r := range rows {
			if matches, _ := path.Match(pattern, r.name); matches {
				selected = append(selected, r)
			}
		}
		if len(selected) == before {
			return nil, fmt.Errorf("no row %q: there are %s", pattern, rowNames(rows))
		}
	}
	return selected, nil
}

func (r row) figureOf(o *options, b *build) figure {
	var outcomes []outcome
	for _, e := range r.needs {
		outcomes = append(outcomes, b.outcomes[e])
	}
	if slices.ContainsFunc(outcomes, func(o outcome) bool { return o.broken }) {
		return figure{text: "broken"}
	}
	f := r.figure(o, outcomes)
	failed := 0
	for i, got := range outcomes {
		if i == 0 || r.name != r.needs[0].name { // the failures of a baseline have their own row
			failed += got.failed
		}
	}
	if failed > 0 {
		f.text += fmt.Sprintf("; %s failed", grouped(float64(failed)))
		f.met = false
	}
	return f
}

func (r row) format(o *options) string {
	this := r.figureOf(o, o.builds[0])
	if r.goal == "" {
		return "| " + r.name + " | " + this.text + " |"
	}
	var released figure
	if len(o.builds) > 1 {
		released = r.figureOf(o, o.builds[1])
	}
	ratio := ""
	if this.value > 0 && released.value > 0 {
		ratio = fmt.Sprintf("%.2f", this.value/released.value)
	}
	met := "no"
	switch {
	case r.maxRatio > 0 && ratio == "":
		met = ""
	case this.met && (r.maxRatio == 0 || this.value <= r.maxRatio*released.value):
		met = "yes"
	}
	return "| " + strings.Join([]string{r.name, r.title, released.text, this.text, ratio, r.goal, met}, " | ") + " |"
}

// grouped writes a whole number with commas.
func grouped(x float64) string {
	digits := fmt.Sprintf("%.0f", x)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func micros(d time.Duration) string {
	const fewDigits = 100 * time.Microsecond
	if d < fewDigits {
		return fmt.Sprintf("%.1f", d.Seconds()*1e6)
	}
	return grouped(d.Seconds() * 1e6)
}

// cpuRow's goal is the released build's CPU time over a divisor.
func cpuRow(title string, e *experiment, divisor float64) row {
	return row{
		name: e.name, title: title + ", CPU", goal: fmt.Sprintf("ratio %.2f", 1/divisor), needs: []*experiment{e}, maxRatio: 1 / divisor,
		figure: func(_ *options, got []outcome) figure {
			return figure{fmt.Sprintf("%s µs (%s/s)", micros(got[0].cpu), grouped(got[0].rate)), got[0].cpu.Seconds(), true}
		},
	}
}

// rateFigure gives a rate, which is only a bound if the work never caught up.
func rateFigure(got outcome, goal float64) figure {
	if got.lag == never {
		return figure{text: "under " + grouped(got.rate) + "/s"}
	}
	return figure{grouped(got.rate) + "/s", got.rate, got.rate >= goal}
}

func rateRow(title string, e *experiment, goal float64) row {
	return row{
		name: e.name, title: title, goal: grouped(goal) + "/s, none failed", needs: []*experiment{e},
		figure: func(_ *options, got []outcome) figure { return rateFigure(got[0], goal) },
	}
}

// shareRow's goal is a percentage of the same build's rate in another experiment.
func shareRow(title string, e, baseline *experiment, percent float64) row {
	return row{
		name: e.name, title: title, goal: fmt.Sprintf("%.0f%% of %s, none failed", percent, baseline.name), needs: []*experiment{e, baseline},
		figure: func(_ *options, got []outcome) figure {
			f := rateFigure(got[0], got[1].rate*percent/100)
			f.text += fmt.Sprintf(" (%.0f%%)", 100*got[0].rate/got[1].rate)
			return f
		},
	}
}

// tripsRow gives latencies in round trips. What is left over from whole ones is the nodes' own time.
func tripsRow(title string, e *experiment) row {
	return row{
		name: e.name, title: "round trips of a conditional write: " + title, goal: "usually 1, at most 2", needs: []*experiment{e},
		figure: func(_ *options, got []outcome) figure {
			usual := float64(got[0].median) / float64(e.roundTrip)
			most := float64(got[0].slowest) / float64(e.roundTrip)
			return figure{fmt.Sprintf("%.1f, at most %.1f", usual, most), usual, usual < 2 && most < 3}
		},
	}
}

func lagRow(title string, e *experiment) row {
	return row{
		name: e.name, title: title, goal: fmt.Sprintf("under %.0f s", maxLag.Seconds()), needs: []*experiment{e},
		figure: func(o *options, got []outcome) figure {
			lag := got[0].lag
			f := figure{fmt.Sprintf("%.1f s", lag.Seconds()), lag.Seconds(), lag < maxLag}
			if lag == never {
				f = figure{text: fmt.Sprintf("over %.0f s", o.maxWait.Seconds())}
			}
			if got[0].hasMetric {
				f.text += fmt.Sprintf(" (the metric's peak: %.1f s)", got[0].metricPeak.Seconds())
			}
			return f
		},
	}
}

// idleRow reads an outcome whose CPU time is that of a second.
func idleRow(title string, e *experiment) row {
	return row{
		name: e.name, title: title, goal: fmt.Sprintf("under %d ms a second", maxIdleCPU.Milliseconds()), needs: []*experiment{e},
		figure: func(_ *options, got []outcome) figure {
			return figure{fmt.Sprintf("%.0f ms a second", got[0].cpu.Seconds()*1e3), got[0].cpu.Seconds(), got[0].cpu < maxIdleCPU}
		},
	}
}

// clientsRow compares the CPU time of a request with 10, 100 and 1,000 clients.
func clientsRow(name, title string, hundred *experiment, with func(clients int) *experiment) row {
	return row{
		name: name, title: title + ", CPU at 10, 100 and 1,000 clients", goal: "does not rise", needs: []*experiment{with(10), hundred, with(maxClients)},
		figure: func(_ *options, got []outcome) figure {
			text := fmt.Sprintf("%s; %s; %s µs", micros(got[0].cpu), micros(got[1].cpu), micros(got[2].cpu))
			return figure{text, got[2].cpu.Seconds(), max(got[1].cpu, got[2].cpu).Seconds() <= noise*got[0].cpu.Seconds()}
		},
	}
}
