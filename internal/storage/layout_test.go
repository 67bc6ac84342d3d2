package storage

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/vfs"
)

// withSmallFiles is withNode at a scale at which a few megabytes are a large table.
func withSmallFiles(t *testing.T, def *schema.Table, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, def)
		n.cfg.Memory, n.cfg.MinFileBytes, n.cfg.Sync = 256<<10, 32<<10, SyncPeriodic
		must(t, n.open())
		test(t, n)
	})
}

// load writes a kilobyte to each of the first partitions.
func (n *node) load(partitions int) {
	for p := range partitions {
		n.put(p, 0, noise(p, 1<<10), 1)
	}
	n.flush()
	n.settle()
}

func (n *node) giveUp(keys row.KeyRange) {
	n.t.Helper()
	must(n.t, n.Cleanup(n.t.Context(), map[row.TableID][]row.KeyRange{n.def.Storage: row.Union(keys).Complement()}))
}

// expectAllBut checks what load wrote.
func (n *node) expectAllBut(partitions int, gone row.KeyRange) {
	n.t.Helper()
	left := 0
	for p := range partitions {
		if gone.Contains(key(p)) {
			n.expect(p)
		} else {
			n.expect(p, noise(p, 1<<10))
			left++
		}
	}
	if got, err := n.values(row.Query{}); len(got) != left {
		n.t.Fatalf("a scan finds %d rows, want %d (error: %v)", len(got), left, err)
	}
}

func (n *node) countSSTableWrites() *atomic.Int64 {
	var created atomic.Int64
	n.onSSTables(vfs.OpCreate, func() error { created.Add(1); return nil })
	return &created
}

func fileBytes(stats TableStats) (size int64) {
	for _, f := range stats.Files {
		size += f.Size
	}
	return size
}

var (
	aThird = row.KeyRange{Start: row.TokenKey(math.MinInt64 / 3), End: row.TokenKey(math.MaxInt64 / 3)}
	noKeys = row.KeyRange{Start: row.TokenKey(0), End: row.TokenKey(0)}
)

func TestEveryStrategyRunsInLittleSpareSpace(t *testing.T) {
	const partitions = 8000
	strategies := []schema.Strategy{schema.SizeTiered, schema.Leveled, schema.TimeWindow}
	for _, strategy := range strategies[:shortUnderRace(len(strategies))] {
		def := plainTable("t")
		def.Options.Compaction.Strategy = strategy
		withSmallFiles(t, def, func(t *testing.T, n *node) {
			n.load(partitions)
			for _, f := range n.stats().Files {
				if !compaction.ShardAt(f.First, f.Depth).Keys().Contains(f.Last) || f.Size > 3*n.cfg.MinFileBytes {
					t.Fatalf("%v: file %d has %d bytes, and the keys %x to %x at depth %d", strategy, f.ID, f.Size, f.First, f.Last, f.Depth)
				}
			}
			n.mem.SetCapacity(fileBytes(n.stats()) * 115 / 100)
			for i, p := range rand.New(rand.NewPCG(1, 0)).Perm(partitions)[:partitions/5] {
				if n.put(p, 0, noise(p, 1<<10), 2); i%10 == 0 {
					synctest.Wait()
				}
			}
			n.compact()
			n.expectAllBut(partitions, noKeys)
		})
	}
}

func TestNewRowsAreNotRewrittenOverAndOverOnANearlyFullDisk(t *testing.T) {
	withSmallFiles(t, plainTable("t"), func(t *testing.T, n *node) {
		n.load(8000)
		before := n.stats()
		n.mem.SetCapacity(n.mem.Used() + fileBytes(before)/10)
		n.settle()
		if rewritten := n.stats().CompactedBytes - before.CompactedBytes; rewritten == 0 || rewritten > fileBytes(before)/2 {
			t.Errorf("%d of %d bytes were rewritten to look for space", rewritten, fileBytes(before))
		}
	})
}

func TestWhatWasGivenUpIsFreedOnANearlyFullDiskOfNewRows(t *testing.T) {
	const partitions = 2500
	withSmallFiles(t, plainTable("t"), func(t *testing.T, n *node) {
		n.load(partitions)
		sliver := row.KeyRange{Start: row.TokenKey(0), End: row.TokenKey(math.MaxInt64 / 100)}
		n.giveUp(sliver)
		n.mem.SetCapacity(n.mem.Used() + n.reserve() + fileBytes(n.stats())/25)
		n.settle()
		for _, f := range n.stats().Files {
			if kept := f.Kept(f.Size); kept < f.Size*9/10 {
				t.Errorf("only %d of the %d bytes of file %d count", kept, f.Size, f.ID)
			}
		}
		n.expectAllBut(partitions, sliver)
	})
}

func TestSmallRunsHaveTighterFilters(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.load(2000)
		n.load(100)
		files := n.stats().Files
		bits := func(f FileStats) int64 { return 8 * f.FilterSize / f.Partitions }
		if large, small := bits(files[0]), bits(files[1]); large > 10 || small < 14 {
			t.Errorf("the large file has %d bits a key, and the small one %d", large, small)
		}
	})
}

func TestGivingUpARangeRewritesNothing(t *testing.T) {
	const partitions = 3000
	withSmallFiles(t, plainTable("t"), func(t *testing.T, n *node) {
		n.load(partitions)
		before, created := fileBytes(n.stats()), n.countSSTableWrites()
		n.giveUp(aThird)
		n.settle()
		n.expectAllBut(partitions, aThird)
		n.cutPower()
		n.expectAllBut(partitions, aThird)
		if after := fileBytes(n.stats()); created.Load() > 0 || after > before*8/10 {
			t.Errorf("%d files were written, and %d of %d bytes are left", created.Load(), after, before)
		}
		var rows int64
		for _, f := range n.stats().Files {
			rows += f.Kept(f.Rows)
		}
		if rows < partitions*6/10 || rows > partitions*7/10 {
			t.Errorf("two thirds of %d rows are estimated as %d", partitions, rows)
		}
		n.compact()
		n.expectAllBut(partitions, aThird)
		if slices.ContainsFunc(n.stats().Files, func(f FileStats) bool { return f.Keep != nil }) {
			t.Error("a trimmed file is left after a compaction")
		}
	})
}

func TestCleanupLeavesATableWithNothingToLose(t *testing.T) {
	for _, held := range []bool{false, true} {
		withNode(t, manual("t"), func(t *testing.T, n *node) {
			must(t, n.Close())
			n.mem = vfs.NewMem()
			n.held.Store(held)
			must(t, n.open())
			for p := range 200 {
				if !aThird.Contains(key(p)) {
					n.put(p, 0, "value", 1)
				}
				if p == 100 {
					n.flush()
				}
			}
			n.intercept(func(op vfs.Op, name string) error {
				if op == vfs.OpCreate {
					t.Errorf("held %t: %s was written", held, name)
				}
				return nil
			})
			n.giveUp(aThird)
			n.intercept(nil)
		})
	}
}

func TestCleanupOvertakesARunningCompaction(t *testing.T) {
	const partitions = 100
	for name, start := range map[string]func(*node){
		"background": func(n *node) { n.setTables(plainTable("t")) },
		"operator's": func(n *node) { go n.compact() },
	} {
		withNode(t, manual("t"), func(t *testing.T, n *node) {
			for range 4 {
				n.load(partitions)
			}
			_, resume := n.stallSSTables(vfs.OpSync)
			start(n)
			synctest.Wait()
			n.giveUp(aThird)
			resume()
			n.settle()
			n.expectAllBut(partitions, aThird)
			if files := n.filesOnDisk(); len(files) != 1 {
				t.Errorf("%s compaction left %v", name, files)
			}
		})
	}
}

func TestCompactionGoesOnBesideAnOperatorsCommand(t *testing.T) {
	withNode(t, plainTable("t"), func(t *testing.T, n *node) {
		n.load(10)
		stalled := make(chan struct{})
		var once atomic.Bool
		n.onSSTables(vfs.OpSync, func() error {
			if once.CompareAndSwap(false, true) {
				<-stalled
			}
			return nil
		})
		go n.compact()
		synctest.Wait()
		for range 20 {
			n.load(10)
		}
		if files := len(n.stats().Files); files > 4 {
			t.Errorf("%d files have piled up", files)
		}
		close(stalled)
		n.settle()
	})
}

func TestFlushesAndCompactionsRunSideBySide(t *testing.T) {
	withSmallFiles(t, manual("t"), func(t *testing.T, n *node) {
		n.cfg.Memory = 0
		n.restart()
		for range 3 {
			n.load(150)
		}
		for p := range 150 {
			n.put(p, 0, noise(p, 1<<10), 1)
		}
		for _, work := range []struct {
			start func()
			want  int64
		}{{func() { go n.flush() }, minFlushWorkers}, {func() { n.setTables(plainTable("t")) }, minJobs}} {
			waiting, resume := n.stallSSTables(vfs.OpSync)
			work.start()
			if synctest.Wait(); waiting.Load() < work.want {
				t.Errorf("%d files of one table are written at once, want %d", waiting.Load(), work.want)
			}
			resume()
			n.settle()
		}
	})
}

func TestNarrowMergesLeaveHalfTheSlotsWhileATableIsWritten(t *testing.T) {
	withSmallFiles(t, manual("t"), func(t *testing.T, n *node) {
		n.cfg.Memory = 0
		n.restart()
		for range 4 {
			n.load(150)
		}
		n.put(0, 0, noise(0, 1<<10), 1)
		n.change(func() { n.compactor.limit = 4 })
		waiting, resume := n.stallSSTables(vfs.OpSync)
		n.setTables(plainTable("t"))
		if synctest.Wait(); waiting.Load() != 2 {
			t.Errorf("%d merges run at once, want 2", waiting.Load())
		}
		resume()
		n.settle()
		if waiting.Load() < 4 {
			t.Errorf("only %d merges ran in all", waiting.Load())
		}
	})
}

func TestAdoptKeepsOnlyTheGivenRanges(t *testing.T) {
	const partitions = 100
	for _, held := range []bool{false, true} {
		withNode(t, manual("t"), func(t *testing.T, n *node) {
			n.load(partitions)
			contents, err := vfs.ReadFile(n.mem, n.stats().Files[0].Path)
			must(t, errors.Join(err, n.Close()))
			n.mem = vfs.NewMem()
			n.held.Store(held)
			must(t, errors.Join(n.open(), vfs.WriteFile(n.mem, "orphan", contents)))
			mark := n.Tail()
			orphan := Orphan{Path: "orphan", Keep: row.Union(aThird).Complement()}
			must(t, n.Adopt(t.Context(), map[row.TableID][]Orphan{n.def.Storage: {orphan}}))
			for range 2 {
				n.expectAllBut(partitions, aThird)
				if oldest := n.OldestSince(n.def.Storage, mark); oldest > 1 {
					t.Errorf("held %t: the adopted writes are of time 1, not %d", held, oldest)
				}
				n.cutPower()
			}
		})
	}
}

func TestOldestSince(t *testing.T) {
	seed := firstSeed(t)
	withNode(t, plainTable("t"), func(t *testing.T, n *node) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var marks []Position
		var timestamps []int64
		for i := range int64(200) {
			marks = append(marks, n.Tail())
			timestamp := 100*i - rng.Int64N(8)/7*rng.Int64N(1000)
			timestamps = append(timestamps, timestamp)
			deletion := row.Deletion{Timestamp: timestamp, DeletedAt: n.now()}
			n.write(int(i), []func(*row.Builder){
				n.cell(0, "value", timestamp, 0),
				func(b *row.Builder) { b.DeletePartition(deletion) },
				func(b *row.Builder) { b.DeleteRange(rows(0, 1), deletion) },
				func(b *row.Builder) { b.Row(clustering(0)); b.DeleteRow(deletion) },
			}[rng.IntN(4)])
			if got := n.OldestSince(n.def.Storage, marks[i]); got != timestamp {
				t.Fatalf("the memtable has a write of time %d, not %d", timestamp, got)
			}
			if n.flush(); rng.IntN(20) == 0 {
				n.cutPower()
			}
			if got := n.OldestSince(n.def.Storage, n.Tail()); got != math.MaxInt64 {
				t.Fatalf("nothing has come since the flush, and the answer is %d", got)
			}
		}
		for i, mark := range marks {
			age := len(marks) - i
			want, least := slices.Min(timestamps[i:]), slices.Min(timestamps[max(i-age, 0):])
			if got := n.OldestSince(n.def.Storage, mark); got > want || got < least {
				t.Errorf("%d flushes back: %d, want %d, and no less than %d", age, got, want, least)
			}
		}
	})
}

func TestACommitWritesOnlyItsOwnTable(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		var tables []*schema.Table
		for i := range 500 {
			tables = append(tables, manual(fmt.Sprint(i)))
		}
		n.setTables(tables...)
		for _, n.def = range tables {
			n.put(1, 0, "value", 1)
		}
		n.flush()
		n.load(1) // starts a journal with them all
		before := n.journal.journalExtent
		n.load(1)
		if after := n.journal.journalExtent; after.Number != before.Number || after.Bytes-before.Bytes > before.Bytes/100 {
			t.Errorf("the journal went from %+v to %+v", before, after)
		}
	})
}

func TestDamagedJournalStopsTheStart(t *testing.T) {
	for name, harm := range map[string]func([]byte) []byte{
		"cut short": func(b []byte) []byte { return b[:bytes.LastIndexByte(b[:len(b)-1], '\n')+1] },
		"changed":   func(b []byte) []byte { return bytes.Replace(b, []byte(`"id":1,`), []byte(`"id":2,`), 1) },
	} {
		withNode(t, manual("t"), func(t *testing.T, n *node) {
			n.load(1)
			path := n.path(n.journal.name())
			contents, err := vfs.ReadFile(n.mem, path)
			must(t, errors.Join(err, n.Close(), vfs.WriteFile(n.mem, path, harm(contents))))
			if err := n.open(); err == nil || !strings.Contains(err.Error(), path+" is damaged") {
				t.Errorf("%s: %v", name, err)
			}
			if files, _ := n.mem.List(dataDir + "/" + tablesDir); len(files) != 1 {
				t.Errorf("%s: the SSTables are now %v", name, files)
			}
		})
	}
}

func TestHeldStoreWritesWhatTheFirstReleaseReadsAndIsCutLater(t *testing.T) {
	const partitions = 1000
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, plainTable("t"))
		n.cfg.Memory, n.cfg.MinFileBytes = 256<<10, 32<<10
		n.held.Store(true)
		must(t, n.open())
		n.load(partitions)
		n.giveUp(aThird)
		n.compact()
		m, err := readManifest(n.mem, n.path(manifestName))
		if must(t, err); m.version() != listingManifest || len(m.Tables[0].Files) != 1 {
			t.Fatalf("the manifest is %+v", m)
		}
		n.held.Store(false)
		n.compact()
		n.held.Store(true) // as if the node had yet to hear again of the rise
		n.restart()
		n.giveUp(aThird)
		n.expectAllBut(partitions, aThird)
		if files := len(n.stats().Files); files < 16 {
			t.Errorf("the table has %d files", files)
		}
	})
}

func TestFullMemtableIsFollowedByAnother(t *testing.T) {
	if !*fullSize {
		t.Skip("takes 2 GiB of memory; run with -full-size")
	}
	n := newNode(t, manual("t"))
	n.cfg.Memory, n.cfg.Sync = 16<<30, SyncPeriodic
	must(t, n.open())
	value := strings.Repeat("x", 1<<20)
	for c := range 1200 {
		n.put(1, c, value, 1)
	}
	must(t, n.await(t.Context(), func() bool { return n.fileBytes.Load() > 0 }))
	if got, err := n.values(row.Query{Key: key(1)}); len(got) != 1200 {
		t.Errorf("%d rows (error: %v)", len(got), err)
	}
}
