package storage

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/commitlog"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

// noise returns a value that does not compress.
func noise(seed, size int) string {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(value)
	return string(value)
}

// withMemory is withNode with a memory budget.
func withMemory(t *testing.T, def *schema.Table, memory int64, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, def)
		n.cfg.Memory = memory
		must(t, n.open())
		test(t, n)
	})
}

// fill writes a kilobyte to one partition after another, until a write is refused.
func (n *node) fill() (written int, err error) {
	for ; ; written++ {
		if err := n.tryWrite(written, n.cell(0, noise(written, 1<<10), 1, 0)); err != nil {
			return written, err
		}
		synctest.Wait()
	}
}

// onSSTables makes every call of one kind on an SSTable run hook first.
func (n *node) onSSTables(kind vfs.Op, hook func() error) {
	n.intercept(func(op vfs.Op, name string) error {
		if op == kind && strings.HasSuffix(name, fileSuffix) {
			return hook()
		}
		return nil
	})
}

// stallSSTables holds every call of one kind on an SSTable until resume is called, and counts those calls.
func (n *node) stallSSTables(kind vfs.Op) (calls *atomic.Int64, resume func()) {
	calls = new(atomic.Int64)
	stalled := make(chan struct{})
	n.onSSTables(kind, func() error {
		calls.Add(1)
		<-stalled
		return nil
	})
	return calls, func() { close(stalled) }
}

func TestFullDisk(t *testing.T) {
	remedies := map[string]func(*node){
		"more space": func(n *node) { n.mem.SetCapacity(math.MaxInt64) },
		"drop table": func(n *node) { n.setTables(plainTable("other")); n.settle() },
	}
	for name, remedy := range remedies {
		t.Run(name, func(t *testing.T) {
			withMemory(t, plainTable("t"), 1<<20, func(t *testing.T, n *node) {
				n.mem.SetCapacity(3 << 20)
				written, err := n.fill()
				expectError(t, err, ErrDiskFull)
				n.mem.SetCapacity(n.mem.Used() + 1<<10)
				n.restart()
				for p := range written {
					n.expect(p, noise(p, 1<<10))
				}
				n.expect(written)
				remedy(n)
				n.put(written, 0, "accepted", 1)
				n.cutPower()
				n.expect(written, "accepted")
			})
		})
	}
}

func TestFailingCommitsLeaveNoJournals(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.load(1)
		n.put(1, 0, "unflushed", 1)
		before, _ := n.mem.List(dataDir)
		n.intercept(func(op vfs.Op, name string) error {
			if op == vfs.OpCreate && name == n.path(manifestName+vfs.TempSuffix) {
				return syscall.ENOSPC
			}
			return nil
		})
		for range 3 {
			expectError(t, n.Flush(t.Context()), ErrDiskFull)
		}
		synctest.Wait()
		if after, _ := n.mem.List(dataDir); len(after) != len(before) {
			t.Errorf("the folder held %v, and now holds %v", before, after)
		}
		n.intercept(nil)
		n.cutPower()
		n.expect(0, noise(0, 1<<10))
		n.expect(1, "unflushed")
	})
}

func TestFailedSyncStopsWritesButNotReads(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.put(1, 0, "acknowledged", 1)
		n.intercept(func(op vfs.Op, _ string) error {
			if op != vfs.OpSync {
				return nil
			}
			n.intercept(nil)
			return syscall.EIO
		})
		for range 2 {
			expectError(t, n.tryWrite(2, n.cell(0, "refused", 1, 0)), commitlog.ErrSyncFailed)
		}
		n.expect(1, "acknowledged")
	})
}

func TestWritersWaitThenAreRefusedWhenFlushesStall(t *testing.T) {
	withMemory(t, manual("t"), 2<<20, func(t *testing.T, n *node) {
		_, resume := n.stallSSTables(vfs.OpCreate)
		started := time.Now()
		written, err := n.fill()
		if used := n.Usage().MemtableBytes; !errors.Is(err, ErrOverloaded) || used > n.budget.memtables*11/10 || time.Since(started) < maxStall {
			t.Errorf("after %v, with %d bytes in memtables: %v", time.Since(started), used, err)
		}
		waiting := make(chan error)
		go func() { waiting <- n.tryWrite(written, n.cell(0, "waits", 1, 0)) }()
		if time.Sleep(maxStall / 2); !n.Backlogged() {
			t.Error("a write is waiting, and the store is not backlogged")
		}
		resume()
		if err := <-waiting; err != nil || n.Backlogged() {
			t.Errorf("after the stall: %v, and backlogged is %t", err, n.Backlogged())
		}
	})
}

func TestWritersAreSlowedSmoothlyWhenCompactionIsBehind(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		var before time.Duration
		for round := range 4 {
			n.setTables(manual("t"))
			for p := range 30 {
				n.put(p, 0, "value", 1)
				n.flush()
			}
			n.change(func() { n.compactor.limit = 0 }) // as if other tables had every worker
			n.setTables(plainTable("t"))
			started := time.Now()
			for range 100 {
				n.put(0, 0, noise(0, 10<<10), 1)
			}
			took := time.Since(started)
			if slowed := took > before; slowed != (round > 0) {
				t.Errorf("with %d files a megabyte takes %v, after %v", len(n.stats().Files), took, before)
			}
			before = took
		}
		n.change(func() { n.compactor.limit = minJobs })
		if n.settle(); n.stats().Backlog > 0 {
			t.Errorf("still behind, with %d files", len(n.stats().Files))
		}
	})
}

func TestIdleTableDoesNotHoldTheLog(t *testing.T) {
	idle := manual("idle")
	withMemory(t, idle, 1<<20, func(t *testing.T, n *node) {
		n.put(1, 0, "idle", 1)
		n.setTables(manual("busy"), idle)
		for i := range 5000 {
			n.put(1, 0, noise(0, 1<<10), int64(i))
			synctest.Wait()
		}
		if n.mem.Used() > 2*n.budget.log {
			t.Errorf("%d bytes on disk for two rows", n.mem.Used())
		}
	})
}

func TestReplayStaysInsideASmallerBudget(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		for p := range 3000 {
			n.put(p, 0, noise(p, 1<<10), 1)
		}
		n.cfg.Memory = 1 << 20
		n.cutPower()
		if got, err := n.values(row.Query{}); len(got) != 3000 || len(n.stats().Files) < 5 {
			t.Errorf("%d rows in %d files (error: %v)", len(got), len(n.stats().Files), err)
		}
	})
}

func TestDamageGivesAnErrorThatNamesTheFile(t *testing.T) {
	for name, offset := range map[string]func(size int) int{
		"block":  func(size int) int { return size / 2 },
		"footer": func(size int) int { return size - 1 },
	} {
		t.Run(name, func(t *testing.T) {
			withNode(t, manual("t"), func(t *testing.T, n *node) {
				for file := range 5 {
					n.put(1, file, noise(file, 8<<10), 1)
					n.flush()
				}
				path := n.stats().Files[0].Path
				data, _ := vfs.ReadFile(n.mem, path)
				data[offset(len(data))] ^= 1
				must(t, vfs.WriteFile(n.mem, path, data))
				n.restart()
				n.setTables(plainTable("t"))
				n.settle()
				n.settle()

				_, err := n.values(row.Query{Key: key(1)})
				if corrupt, ok := errors.AsType[*sstable.CorruptError](err); !ok || corrupt.Path != path {
					t.Errorf("read: %v", err)
				}
				if files := n.stats().Files; len(files) != 2 || !files[0].Damaged {
					t.Errorf("compaction should merge all but the damaged file, and left %+v", files)
				}
			})
		})
	}
}

func TestMissingManifestIsNotAnEmptyStore(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.put(1, 0, "value", 1)
		n.flush()
		must(t, errors.Join(n.Close(), n.mem.Remove(n.path(manifestName))))
		if err := n.open(); err == nil || !strings.Contains(err.Error(), "no manifest") {
			t.Errorf("open: %v", err)
		}
	})
}

func TestWritesAreDurableAfterTheLogWasRemoved(t *testing.T) {
	idle := manual("idle")
	withNode(t, idle, func(t *testing.T, n *node) {
		n.put(1, 0, "keeps replay at the start of the log", 1)
		n.setTables(manual("t"), idle)
		n.put(1, 0, "flushed", 1)
		must(t, errors.Join(n.Flush(t.Context(), n.def.Storage), n.Close()))
		segments, _ := n.mem.List(n.path(logDir))
		must(t, errors.Join(n.mem.Remove(n.path(logDir, segments[0])), n.open()))
		n.put(1, 1, "new", 1)
		n.cutPower()
		n.expect(1, "flushed", "new")
	})
}

func TestCompactionGivesWayToClients(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		for p := range 40 {
			n.put(p, 0, noise(p, 100<<10), 1)
		}
		timeCompaction := func() time.Duration {
			started := time.Now()
			n.compact()
			return time.Since(started)
		}
		alone := timeCompaction()
		n.onSSTables(vfs.OpRead, func() error {
			_, err := n.values(row.Query{Key: key(-1), Slices: []row.Slice{}}) // a read that needs no file
			return err
		})
		if beside := timeCompaction(); alone > pacePause || beside < 10*pacePause {
			t.Errorf("a compaction slept for %v alone and %v beside reads", alone, beside)
		}
	})
}
