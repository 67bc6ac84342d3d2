//go:build linux

package main

import (
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/anillodb/anillo/bench/node"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// Servers are quiet once they stay under quietCPU and quietBytes of disk I/O for a quietWindow.
	quietWindow = 2 * time.Second
	quietCPU    = quietWindow / 10
	quietBytes  = 256 << 10
)

// usage is what the kernel has counted of some processes.
type usage struct {
	cpu           time.Duration
	read, written int64 // bytes from and to the disk
	// returned is the bytes of all read calls, whether from the disk, the page cache or a socket.
	returned int64
}

func usageOf(servers ...*server) (u usage, err error) {
	for _, s := range servers {
		process, err := procfs.NewProc(s.PID())
		if err != nil {
			return u, err
		}
		counts, err := process.IO()
		if err != nil {
			return u, err
		}
		u.read += int64(counts.ReadBytes)
		u.written += int64(counts.WriteBytes)
		u.returned += int64(counts.RChar)
	}
	u.cpu, err = node.CPU(nodesOf(servers))
	return u, err
}

// usedBy returns what the servers use while work runs.
func usedBy(servers []*server, work func() error) (usage, error) {
	before, err := usageOf(servers...)
	if err != nil {
		return usage{}, err
	}
	if err := work(); err != nil {
		return usage{}, err
	}
	after, err := usageOf(servers...)
	return usage{after.cpu - before.cpu, after.read - before.read, after.written - before.written, after.returned - before.returned}, err
}

// awaitQuiet waits until the running servers have done their background work.
func (t *trial) awaitQuiet() error {
	return t.await(t.maxWait, func() error {
		used, err := usedBy(t.running, func() error { return wait.Sleep(t.ctx, quietWindow) })
		if err == nil && (used.cpu > quietCPU || used.read+used.written > quietBytes) {
			return fmt.Errorf("still busy: %v of CPU and %s of I/O in %v", used.cpu, kit.Size(used.read+used.written), quietWindow)
		}
		return err
	})
}

// diskReads is what a block device has read, for all processes.
type diskReads struct{ requests, bytes int64 }

func diskReadsUnder(dir string) (diskReads, error) {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return diskReads{}, err
	}
	counters, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	if err != nil {
		return diskReads{}, fmt.Errorf("-dir must lie directly on a block device: %w", err)
	}
	var requests, merged, sectors int64
	_, err = fmt.Sscan(string(counters), &requests, &merged, &sectors)
	return diskReads{requests, sectors * 512}, err
}
