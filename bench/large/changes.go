//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/cli/kit"
)

const (
	// One row in changedOneIn changes before a repair or an incremental backup.
	changedOneIn = 100
	maxReadShare = 0.05
)

// changeOnePercent writes the nth hundredth of the scattered rows, and lets the nodes settle.
func (t *trial) changeOnePercent(rows ledger, nth int, level load.Consistency) error {
	count := len(rows) / changedOneIn
	if err := rows.traffic(rows.change(nth*count, (nth+1)*count), level).run(t.ctx, t.addrs()...); err != nil {
		return err
	}
	return t.settle()
}

// A reading is what a command has made the nodes read.
type reading struct {
	usage
	data int64
	took time.Duration
}

func (r reading) share() float64 { return ratio(r.read, r.data) }

func (r reading) String() string {
	return fmt.Sprintf("%s of %s from the disk (all read calls, sockets too: %s), in %s with %s of the nodes' CPU",
		percent(r.share()), kit.Size(r.data), percent(ratio(r.returned, r.data)), seconds(r.took), seconds(r.cpu))
}

// readBy runs a command with none of the nodes' files in the page cache.
func (t *trial) readBy(args ...string) (r reading, err error) {
	for _, s := range t.running {
		r.data += list(s.dir).sstables().total()
		if err := evict(s.dir); err != nil {
			return r, err
		}
	}
	var byCommand int64
	began := time.Now()
	r.usage, err = usedBy(t.running, func() (err error) {
		byCommand, err = t.command(append(args, "--host", t.running[0].IP)...)
		return err
	})
	r.took = time.Since(began)
	r.read += byCommand
	return r, err
}

func measureBackup(t *trial) error {
	if err := t.startClone(); err != nil {
		return err
	}
	repo := filepath.Join(t.dir, "repo")
	full, err := t.readBy("backup", "create", "--repo", repo)
	if err != nil {
		return err
	}
	t.note("a full backup reads", full.String())
	rows := t.newLedger()
	if err := t.changeOnePercent(rows, 0, load.One); err != nil {
		return err
	}
	before := list(repo).total()
	if err := evict(repo); err != nil {
		return err
	}
	incremental, err := t.readBy("backup", "create", "--repo", repo, "--kind", "incremental")
	if err != nil {
		return err
	}
	if err := t.checkRestore(repo, rows); err != nil {
		return err
	}
	t.report("an incremental backup, after 1% has changed, reads",
		fmt.Sprintf("%s; it stores %s", incremental, percent(ratio(list(repo).total()-before, incremental.data))),
		"under 5% of the data", incremental.share() < maxReadShare)
	return nil
}

// checkRestore reads the changed rows, and a sample of the others, from the restored backup.
func (t *trial) checkRestore(repo string, rows ledger) error {
	if err := t.stop(t.running...); err != nil {
		return err
	}
	t.say("restoring")
	dir := filepath.Join(t.dir, "restored")
	if _, err := t.command("backup", "restore", "--repo", repo, "--data", dir); err != nil {
		return err
	}
	if err := t.start([]string{dir}); err != nil {
		return err
	}
	return rows.traffic(rows.readBack(0, len(rows)/changedOneIn+sampledRows), load.One).run(t.ctx, t.addrs()...)
}

// Repair is not held to a rate, and no hint does its work.
var repairFlags = []string{"--repair-rate=16GiB", "--hint-window=-1s"}

func measureRepair(t *trial) error {
	if err := t.startClone(repairFlags...); err != nil {
		return err
	}
	first, err := t.readBy("repair", "large")
	if err != nil {
		return err
	}
	t.note("the first repair reads", first.String())
	rows := t.newLedger()
	if err := t.changeOnePercent(rows, 0, load.All); err != nil {
		return err
	}
	second, err := t.readBy("repair", "large")
	if err != nil {
		return err
	}
	t.report("repair, after 1% has changed, reads", second.String(), "under 5% of the data", second.share() < maxReadShare)
	return t.repairMissed(rows)
}

// repairMissed has the last node miss another 1%, and checks that repair alone brings it them.
func (t *trial) repairMissed(rows ledger) error {
	const last = replicas - 1
	dir := t.running[last].dir
	if err := t.stop(t.running[last]); err != nil {
		return err
	}
	if err := t.changeOnePercent(rows, 1, load.Quorum); err != nil {
		return err
	}
	if _, err := t.launchNode(last, dir, repairFlags...); err != nil {
		return err
	}
	if err := t.awaitSteady(maxStart); err != nil {
		return err
	}
	third, err := t.readBy("repair", "large")
	if err != nil {
		return err
	}
	if err := t.stop(t.running[:last]...); err != nil {
		return err
	}
	if err := rows.traffic(rows.readBack(0, 2*len(rows)/changedOneIn), load.One).run(t.ctx, t.addrs()...); err != nil {
		return err
	}
	t.report("repair, after one replica has missed 1%, reads", third.String(), "under 5% of the data", third.share() < maxReadShare)
	return nil
}
