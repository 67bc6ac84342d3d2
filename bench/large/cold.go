//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/cli/kit"
)

const (
	maxDiskReads  = 1.2 // for each read, which is "about one"
	minShareOfFio = 0.8
	// maxForeign is how far the disk's bytes may pass the server's before the disk's count is in doubt.
	maxForeign = 1.1
	pageSize   = 4096
)

// coldReads is a round of point reads of uniform keys.
type coldReads struct {
	count    int64
	rate     float64
	used     usage
	disk     diskReads
	refusals string
	data     int64 // the bytes of the table's files
}

func (c coldReads) cpuEach() time.Duration { return c.used.cpu / time.Duration(c.count) }

func (c coldReads) diskReadsEach() float64 { return ratio(c.disk.requests, c.count) }

func (c coldReads) describeDisk() string {
	text := fmt.Sprintf("%.2f, and %s", c.diskReadsEach(), kit.Size(c.used.read/c.count))
	if ratio(c.disk.bytes, c.used.read) > maxForeign {
		text += fmt.Sprintf(" (too high: other processes read %s meanwhile)", kit.Size(c.disk.bytes-c.used.read))
	}
	return text
}

func (c coldReads) describeCPU() string {
	return fmt.Sprintf("%.1f µs, at %.0f a second; %s", c.cpuEach().Seconds()*1e6, c.rate, c.refusals)
}

// readCold runs one round on the one running server.
func (t *trial) readCold(rows ledger) (c coldReads, err error) {
	text() // is made once, and not in the round's time
	before, err := diskReadsUnder(t.dir)
	if err != nil {
		return c, err
	}
	reads := rows.traffic(rows.readFor(t.duration), load.One)
	reads.depth = t.depth
	began := time.Now()
	c.used, err = usedBy(t.running, func() error { return reads.run(t.ctx, t.addrs()...) })
	if err != nil {
		return c, err
	}
	c.count = reads.acknowledged.Load()
	if c.count == 0 {
		return c, errors.New("no read was made: raise -duration")
	}
	c.rate = float64(c.count) / time.Since(began).Seconds()
	c.refusals = reads.refusals()
	after, err := diskReadsUnder(t.dir)
	c.disk = diskReads{after.requests - before.requests, after.bytes - before.bytes}
	t.say("disk reads for each read: %s; CPU: %s", c.describeDisk(), c.describeCPU())
	return c, err
}

func measureColdReads(t *trial) error {
	if err := t.startClone(); err != nil {
		return err
	}
	s := t.running[0]
	rows := t.newLedger()
	// The first round brings in the indexes and filters, and fills the caches.
	if _, err := t.readCold(rows); err != nil {
		return err
	}
	c, err := t.readCold(rows)
	if err != nil {
		return err
	}
	sstables := list(s.dir).sstables()
	c.data = sstables.total()
	t.cold = &c
	t.report("cold point reads: disk reads for each", fmt.Sprintf("%s, from %d SSTables", c.describeDisk(), len(sstables)),
		"about one", c.diskReadsEach() <= maxDiskReads)
	t.note("cold point reads: CPU for each", c.describeCPU())
	if err := t.reportMemory("cold reads", s); err != nil {
		return err
	}
	if c.disk.requests == 0 {
		return errors.New("no read went to the disk: raise -size")
	}

	size := max(int64(math.Round(ratio(c.disk.bytes, c.disk.requests)/pageSize)), 1) * pageSize
	fio, err := t.fio(sstables, size)
	if err != nil {
		return err
	}
	// A read that a cache has answered is none of the disk's.
	rate := c.rate * min(c.diskReadsEach(), 1)
	t.report(fmt.Sprintf("cold point reads: rate at depth %d", t.depth),
		fmt.Sprintf("%s: %.0f a second that reach the disk, and %.0f of fio's of %s", percent(rate/fio), rate, fio, kit.Size(size)),
		"80% of fio's", rate >= minShareOfFio*fio)
	return nil
}

// fio returns the rate of direct random reads of one size from the SSTables.
func (t *trial) fio(sstables files, size int64) (float64, error) {
	dir := filepath.Join(t.dir, "fio")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return 0, err
	}
	// It reads all files equally often, so a small one would stay in the device's own cache.
	largest := slices.Max(slices.Collect(maps.Values(sstables)))
	for path, length := range sstables {
		if length < largest/8 {
			continue
		}
		if err := os.Link(path, filepath.Join(dir, filepath.Base(path))); err != nil {
			return 0, err
		}
	}
	printed, err := output(exec.CommandContext(t.ctx, "fio", "--readonly", "--output-format=json", "--name=cold", "--thread",
		"--opendir="+dir, "--file_service_type=random", "--rw=randread", "--norandommap", "--direct=1", "--ioengine=libaio",
		fmt.Sprint("--bs=", size), fmt.Sprint("--iodepth=", t.depth), "--time_based", fmt.Sprintf("--runtime=%dms", t.duration.Milliseconds())))
	if err != nil {
		return 0, err
	}
	var report struct {
		Jobs [1]struct{ Read struct{ IOPS float64 } }
	}
	printed = printed[max(bytes.IndexByte(printed, '{'), 0):] // notes come before the report
	if err := json.Unmarshal(printed, &report); err != nil {
		return 0, fmt.Errorf("fio's report: %w: %.200s", err, printed)
	}
	return report.Jobs[0].Read.IOPS, nil
}
