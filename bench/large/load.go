//go:build linux

package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/cli/kit"
)

const (
	tenths = 10
	// sampledRows are read back after a load. The overwrite's check reads them all.
	sampledRows = 20_000

	minSustained = 0.8
	maxSpare     = 0.15
)

// A filling is how a load went.
type filling struct {
	rates    [tenths]float64 // rows a second
	refusals string
}

// fill creates the table of the part's dataset, and writes every row to every replica.
func (t *trial) fill() (filling, error) {
	if err := t.execute(t.uses.schema()...); err != nil {
		return filling{}, err
	}
	rows := t.newLedger()
	t.say("loading %d rows", len(rows))
	text() // is made once, and not in the first tenth's time
	var ends [tenths + 1]time.Time
	tenth := len(rows) / tenths
	writes := rows.traffic(rows.fill(), load.All)
	writes.onAcknowledged = func(count int) {
		if count%tenth == 0 {
			ends[count/tenth] = time.Now()
			t.say("%d%%", 100/tenths*count/tenth)
		}
	}
	ends[0] = time.Now()
	err := writes.run(t.ctx, t.addrs()...)
	f := filling{refusals: writes.refusals()}
	for i := range f.rates {
		f.rates[i] = float64(tenth) / ends[i+1].Sub(ends[i]).Seconds()
	}
	return f, err
}

func measureLoad(t *trial) error {
	if err := t.start(t.loading()); err != nil {
		return err
	}
	s := t.running[0]
	var peak int64
	stopSampling := sample(func() { peak = max(peak, s.diskUse()) })
	defer stopSampling()
	filled, err := t.fill()
	if err != nil {
		return err
	}
	if err := t.settle(); err != nil {
		return err
	}
	stopSampling()
	rows := t.newLedger()
	if err := rows.traffic(rows.readBack(0, sampledRows), load.One).run(t.ctx, s.cql()); err != nil {
		return err
	}

	sustained := filled.rates[tenths-1] / filled.rates[0]
	t.report("writes in the last tenth of the load, "+t.uses.title,
		fmt.Sprintf("%s of the first; rows a second in each: %.0f; %s", percent(sustained), filled.rates, filled.refusals),
		"80% of the first tenth's", sustained >= minSustained)
	settled := list(s.dir).sstables().total()
	spare := ratio(peak, settled) - 1
	t.report("spare disk at the load's peak, "+t.uses.title,
		fmt.Sprintf("%s: %s with the log, for %s of settled SSTables", percent(spare), kit.Size(peak), kit.Size(settled)),
		"15% of the data", spare <= maxSpare)
	if err := t.reportMemory("the load, "+t.uses.title, s); err != nil {
		return err
	}
	return t.store()
}

// reportMemory adds a node's peak since it started.
func (t *trial) reportMemory(during string, s *server) error {
	_, mebibytes, err := load.Cost([]int{s.PID()})
	if err != nil {
		return err
	}
	peak := int64(mebibytes * (1 << 20))
	allowed := int64(t.memory)*5/4 + allocated(t.binary)
	t.report("resident memory in "+during, kit.Size(peak), "`--memory` and a quarter, plus the program: "+kit.Size(allowed), peak <= allowed)
	return nil
}

// measureOverwrite overwrites rows on a volume that has little more room than their first versions take.
func measureOverwrite(t *trial) error {
	dirs, err := t.loaded()
	if err != nil {
		return err
	}
	data := list(dirs[0]).sstables().total()
	capacity := int64(float64(data) * (1 + maxSpare))
	dir, err := t.onVolume(dirs[0], capacity)
	if err != nil {
		return err
	}
	if err := t.start([]string{dir}); err != nil {
		return err
	}
	s := t.running[0]
	leastFree := capacity
	stopSampling := sample(func() {
		free, err := freeSpace(dir)
		if err == nil {
			leastFree = min(leastFree, free)
		}
	})
	defer stopSampling()

	rows := t.newLedger()
	count := int(t.overwrite * float64(len(rows)))
	t.say("overwriting %d rows", count)
	writes := rows.traffic(rows.change(0, count), load.One)
	began := time.Now()
	used, unfinished := usedBy(t.running, func() error { return writes.run(t.ctx, s.cql()) })
	took := time.Since(began)
	stopSampling()
	if unfinished != nil && !errors.Is(unfinished, errStalled) {
		return unfinished
	}

	// What is read back must come from the volume, and the node must be able to start on it.
	t.kill()
	s, err = t.launchNode(0, dir)
	if err != nil {
		return err
	}
	if err := t.awaitCQL(s); err != nil {
		return err
	}
	if err := rows.checkAll(t.ctx, s.cql(), load.One); err != nil {
		return err
	}
	figure := fmt.Sprintf("stopped after %d of %d rows", writes.acknowledged.Load(), count)
	if unfinished == nil {
		figure = fmt.Sprintf("%d rows at %.0f a second, and %.1f bytes written for each byte of them",
			count, float64(count)/took.Seconds(), ratio(used.written, int64(count)*valueSize))
	}
	t.report("overwrites on a volume 15% larger than the data, "+t.uses.title,
		fmt.Sprintf("%s; none lost; at least %s of %s free; %s", figure, kit.Size(leastFree), kit.Size(capacity), writes.refusals()),
		"finishes, with no write lost", unfinished == nil)
	return unfinished
}

// awaitCQL waits until a server takes connections, healthy or not.
func (t *trial) awaitCQL(s *server) error {
	return t.await(maxStart, func() error {
		conn, err := load.Dial(s.cql())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
