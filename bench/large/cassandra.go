//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/anillodb/anillo/internal/cli/kit"
)

const (
	// cassandraSettings spare time and disk during the load, and do not bear on reads.
	cassandraSettings = "compaction_throughput: 0MiB/s\ncommitlog_total_space: 1GiB"
	// The JVM is warm once its compiler threads take under compilerIdle of a core, or of its own CPU
	// time if that is less, and a read costs at least levelled of what it did in the round before.
	compilerIdle = 0.03
	levelled     = 0.95
	maxCPUShare  = 0.2
)

func measureCassandra(t *trial) error {
	if t.stored() == nil {
		if err := t.loadCassandra(); err != nil {
			return err
		}
	}
	// It runs on the dataset itself, since it does not leave all its files unchanged. No row changes.
	s, err := t.startCassandra(t.stored()[0])
	if err != nil {
		return err
	}
	if err := t.awaitQuiet(); err != nil {
		return err
	}
	if err := evict(s.dir); err != nil {
		return err
	}
	c, warm, err := t.readUntilWarm(s)
	if err != nil {
		return err
	}
	c.data = list(filepath.Join(s.dir, "data", "large")).total()
	cpu := c.describeCPU()
	if !warm {
		cpu += " (too high: the JVM was not yet warm)"
	}
	t.note("Cassandra's cold point reads: disk reads for each", c.describeDisk())
	t.note("Cassandra's cold point reads: CPU for each", cpu)
	if t.cold == nil {
		t.note("Cassandra's disk", kit.Size(c.data))
		return t.stop(s)
	}
	share := ratio(t.cold.cpuEach(), c.cpuEach())
	t.report("cold point reads: CPU beside Cassandra's", percent(share), "a fifth", warm && share <= maxCPUShare)
	t.report("disk for the same rows",
		fmt.Sprintf("%s: %s, and Cassandra's %s", percent(ratio(t.cold.data, c.data)), kit.Size(t.cold.data), kit.Size(c.data)),
		"less than Cassandra's", t.cold.data < c.data)
	return t.stop(s)
}

// loadCassandra ends with a clean stop, which flushes.
func (t *trial) loadCassandra() error {
	if _, err := t.startCassandra(t.loading()[0]); err != nil {
		return err
	}
	if _, err := t.fill(); err != nil {
		return err
	}
	if err := t.awaitQuiet(); err != nil {
		return err
	}
	return t.store()
}

func (t *trial) startCassandra(dir string) (*server, error) {
	root, err := output(exec.CommandContext(t.ctx, "go", "list", "-m", "-f", "{{.Dir}}", module))
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(strings.TrimSpace(string(root)), "bench", "cassandra", "cassandra"), dir)
	cmd.Env = append(os.Environ(),
		"NET="+strings.TrimSuffix(t.base.String(), ".1"), "JMX=0", fmt.Sprintf("HEAP=%dM", t.heap>>20), "SETTINGS="+cassandraSettings)
	// Until it is read from, it has ample room for its memtables and buffers outside the heap.
	s, err := t.launch(cmd, 0, dir, int64(2*t.heap+t.limit)+1<<30)
	if err != nil {
		return nil, err
	}
	return s, t.awaitCQL(s)
}

// readUntilWarm returns the first warm round of reads, or else the last for which there was time.
func (t *trial) readUntilWarm(s *server) (c coldReads, warm bool, err error) {
	process, err := procfs.NewProc(s.PID())
	if err != nil {
		return c, false, err
	}
	rows := t.newLedger()
	deadline := time.Now().Add(t.maxWait)
	previous := time.Duration(math.MaxInt64)
	for !warm && time.Now().Before(deadline) {
		if err := t.limitPageCache(s, process); err != nil {
			return c, false, err
		}
		before := compilerSeconds(process)
		c, err = t.readCold(rows)
		if err != nil {
			return c, false, err
		}
		compiling := 0.0
		for thread, after := range compilerSeconds(process) {
			compiling += after - before[thread]
		}
		warm = compiling < compilerIdle*min(t.duration, c.used.cpu).Seconds() && ratio(c.cpuEach(), previous) >= levelled
		previous = c.cpuEach()
	}
	return c, warm, nil
}

// limitPageCache leaves Cassandra, which caches files in the page cache alone, as much of that as
// an Anillo node has memory in all.
func (t *trial) limitPageCache(s *server, process procfs.Proc) error {
	if t.noLimit {
		return nil
	}
	status, err := process.NewStatus()
	if err != nil {
		return err
	}
	return s.cgroup.set(s.cgroup.limit, int64(status.RssAnon)+int64(t.limit))
}

// compilerSeconds returns the CPU time of each of a JVM's compiler threads, which come and go.
func compilerSeconds(process procfs.Proc) map[int]float64 {
	spent := map[int]float64{}
	threads, _ := procfs.AllThreads(process.PID)
	for _, thread := range threads {
		stat, err := thread.Stat()
		if err == nil && strings.Contains(stat.Comm, "CompilerThre") {
			spent[thread.PID] = stat.CPUTime()
		}
	}
	return spent
}
