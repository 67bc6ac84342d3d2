//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// The nodes are idle once they use no more than idleCPU in an idleWindow.
	idleWindow = 100 * time.Millisecond
	idleCPU    = 10 * time.Millisecond
	// failureRest keeps a client that is refused at once from spinning.
	failureRest = 10 * time.Millisecond
	// never is the lag of work that was not done when the wait ended.
	never = time.Duration(math.MaxInt64)
)

// An experiment is one load on a new cluster. Several rows may draw on it.
type experiment struct {
	name      string
	size      int           // of the cluster, if not clusterSize
	roundTrip time.Duration // between nodes
	lockProcs int           // if set, the GOMAXPROCS at which locks are profiled in place of the CPU
	run       func(*trial) (outcome, error)
}

// An outcome is what an experiment measured. Each fills in the fields that apply to it.
type outcome struct {
	rate            float64       // of acknowledged requests a second, with the time to drain counted
	cpu             time.Duration // of all nodes, for each acknowledged request
	median, slowest time.Duration // latencies
	lag             time.Duration // from the load's end until the work that it left was done
	metricPeak      time.Duration // the highest lag that a node reported, if hasMetric
	hasMetric       bool
	failed          int // requests
	firstFailure    error
	locks           contention
	broken          bool // a reply was wrong, or the experiment could not be run
}

// final reports whether further runs would tell nothing.
func (o outcome) final() bool { return o.broken || o.lag == never }

func (o outcome) String() string {
	if o.broken {
		return "broken"
	}
	text := fmt.Sprintf("%.0f a second, %v of CPU each", o.rate, o.cpu.Round(100*time.Nanosecond))
	if o.slowest > 0 {
		text += fmt.Sprintf(", median %v, slowest %v", o.median.Round(time.Microsecond), o.slowest.Round(time.Microsecond))
	}
	if o.lag == never {
		text += ", did not catch up"
	} else if o.lag > 0 {
		text += fmt.Sprintf(", caught up after %v", o.lag.Round(time.Millisecond))
	}
	if o.failed > 0 {
		text += fmt.Sprintf(", %d failed, such as %v", o.failed, o.firstFailure)
	}
	return text
}

// summarize takes the median of each figure, but the worst latency, and the failures of all runs.
func summarize(runs []outcome) outcome {
	last := runs[len(runs)-1]
	if last.final() {
		return last
	}
	sum := outcome{
		rate:   median(runs, func(o outcome) float64 { return o.rate }),
		cpu:    median(runs, func(o outcome) time.Duration { return o.cpu }),
		median: median(runs, func(o outcome) time.Duration { return o.median }),
		lag:    median(runs, func(o outcome) time.Duration { return o.lag }),

		metricPeak: median(runs, func(o outcome) time.Duration { return o.metricPeak }),
		hasMetric:  last.hasMetric,
	}
	for _, o := range runs {
		sum.locks.add(o.locks)
		sum.slowest = max(sum.slowest, o.slowest)
		sum.failed += o.failed
	}
	return sum
}

func median[T cmp.Ordered](runs []outcome, figure func(outcome) T) T {
	var figures []T
	for _, o := range runs {
		figures = append(figures, figure(o))
	}
	slices.Sort(figures)
	return figures[len(figures)/2]
}

// A trial is one run of an experiment on one build.
type trial struct {
	*options
	*experiment
	*cluster
	ctx      context.Context
	profiled bool

	began     time.Time
	cpuBefore time.Duration
	locks     contention
}

// begin ends the set-up: from here the nodes are far apart, and their CPU counts.
func (t *trial) begin() (err error) {
	t.network.setRoundTrip(t.roundTrip)
	switch {
	case t.lockProcs > 0:
		err = t.post("/locks/start")
	case t.profiled:
		err = t.post("/start")
	}
	if err != nil {
		return err
	}
	t.cpuBefore, err = t.cpu()
	t.began = time.Now()
	return err
}

// end returns the CPU time used since begin.
func (t *trial) end() (time.Duration, error) {
	after, err := t.cpu()
	if err == nil && t.profiled {
		err = t.saveProfiles(t.profiles, t.name)
	}
	return after - t.cpuBefore, err
}

// settle waits until the nodes are idle or the deadline has passed, and returns when they were last busy.
func (t *trial) settle(deadline time.Time) (time.Time, error) {
	before, err := t.cpu()
	for err == nil {
		busy := time.Now()
		time.Sleep(idleWindow)
		var after time.Duration
		after, err = t.cpu()
		if after-before <= idleCPU || busy.After(deadline) {
			return busy, err
		}
		before = after
	}
	return time.Time{}, err
}

// finish returns the CPU time for each request, with that of the background work that they caused.
func (t *trial) finish(requests int) (time.Duration, error) {
	if _, err := t.settle(time.Now().Add(t.maxWait)); err != nil {
		return 0, err
	}
	used, err := t.end()
	if err == nil && t.lockProcs > 0 {
		t.locks, err = t.contention(requests)
	}
	return used / time.Duration(max(requests, 1)), err
}

// A tally counts what became of a load's requests.
type tally struct {
	mu           sync.Mutex
	latencies    []time.Duration // of those acknowledged
	failed       int
	firstFailure error
	elapsed      time.Duration
}

func (t *tally) add(latency time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.failed++
		t.firstFailure = cmp.Or(t.firstFailure, err)
		return
	}
	t.latencies = append(t.latencies, latency)
}

func (t *tally) acknowledged() int { return len(t.latencies) }

func (t *tally) outcome() outcome {
	o := outcome{rate: float64(t.acknowledged()) / t.elapsed.Seconds(), failed: t.failed, firstFailure: t.firstFailure}
	if t.acknowledged() > 0 {
		slices.Sort(t.latencies)
		o.median = t.latencies[len(t.latencies)/2]
		o.slowest = t.latencies[len(t.latencies)-1]
	}
	return o
}

// checkApplied checks how many writes took effect. One that failed may have.
func (t *tally) checkApplied(applied int) error {
	if applied < t.acknowledged() || applied > t.acknowledged()+t.failed {
		return fmt.Errorf("%d writes took effect, but %d were acknowledged and %d failed", applied, t.acknowledged(), t.failed)
	}
	return nil
}

// drive has each client send one request after another, for the length of a load.
func (t *trial) drive(clients int, request func(client, i int) error) *tally {
	var counts tally
	var running sync.WaitGroup
	start := time.Now()
	for client := range clients {
		running.Go(func() {
			for i := 0; time.Since(start) < t.duration && t.ctx.Err() == nil; i++ {
				sent := time.Now()
				err := request(client, i)
				counts.add(time.Since(sent), err)
				if err != nil {
					time.Sleep(failureRest)
				}
			}
		})
	}
	running.Wait()
	counts.elapsed = time.Since(start)
	return &counts
}
