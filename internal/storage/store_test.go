package storage

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

func TestDirectoryIsLocked(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		_, err := Open(n.cfg)
		expectError(t, err, vfs.ErrLocked)
		must(t, n.Close())
		expectError(t, n.tryWrite(1, n.cell(0, "late", 1, 0)), ErrClosed)
		expectError(t, n.Flush(t.Context()), ErrClosed)
		must(t, n.open())
	})
}

func TestEmptyTablesCostNoIO(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.intercept(func(op vfs.Op, name string) error {
			if op != vfs.OpFree {
				t.Errorf("%s %s", op, name)
			}
			return nil
		})
		for i := range 100 {
			n.setTables(manual(fmt.Sprint(i)))
			n.expect(1)
			n.flush()
		}
		n.settle()
		n.intercept(nil)
	})
}

func TestDroppedTableStaysGone(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.put(1, 0, "flushed", 1)
		n.flush()
		n.put(1, 1, "logged", 1)
		q := &row.Query{Table: n.def.Storage, Key: key(1)}
		it, err := n.Read(t.Context(), q)
		must(t, err)

		n.setTables(n.def.Truncated(func() row.TableID { return row.TableID{1} }))
		n.settle()
		_, err = n.Read(t.Context(), q)
		expectError(t, err, ErrNoTable)
		if it.NextPartition(); bytes.Count(row.AppendEntries(nil, it), []byte("ed")) != 2 {
			t.Errorf("a read in progress was cut short: %v", it.Err())
		}
		it.Close()
		for range 2 {
			if n.settle(); len(n.filesOnDisk()) > 0 || n.Usage().MemtableBytes > 0 {
				t.Errorf("left: %v and %+v", n.filesOnDisk(), n.Usage())
			}
			n.expect(1)
			n.cutPower()
		}
	})
}

func TestTableNewerThanTheSchemaIsKept(t *testing.T) {
	old, created := manual("old"), manual("created")
	withNode(t, old, func(_ *testing.T, n *node) {
		n.setTables(created, old)
		n.put(1, 0, "flushed", 1)
		n.flush()
		n.put(1, 1, "logged", 1)
		n.cfg.Epoch, n.cfg.Tables = 1, []*schema.Table{old}
		n.cutPower()
		n.SetTables(1, n.cfg.Tables)
		n.flush()
		n.restart()
		n.setTables(created, old)
		n.expect(1, "flushed", "logged")
	})
}

func TestPeriodicSyncLosesOnlyToAPowerCut(t *testing.T) {
	withNode(t, manual("t"), func(_ *testing.T, n *node) {
		n.cfg.Sync = SyncPeriodic
		n.restart()
		n.put(1, 0, "synced at close", 1)
		n.restart()
		n.put(1, 1, "lost", 1)
		n.cutPower()
		n.expect(1, "synced at close")
	})
}

// TestConcurrentClients runs on real time, for the race detector. Each writer stamps
// a row of two tables at once; the second table must never be seen behind the first.
func TestConcurrentClients(t *testing.T) {
	const clients, writes = 4, 1500
	n := newNode(t, plainTable("first"), plainTable("second"))
	n.cfg.Memory, n.cfg.Sync = 256<<10, SyncPeriodic
	must(t, n.open())
	stamp := func(table, partition int) (timestamp int64) {
		err := n.visit(row.Query{Table: n.cfg.Tables[table].Storage, Key: key(partition)}, func(_ row.Key, r *row.Row) bool {
			timestamp = max(timestamp, r.Cells[0].Timestamp)
			return true
		})
		if err != nil {
			t.Error(err)
		}
		return timestamp
	}
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			for i := int64(1); i <= writes && !t.Failed(); i++ {
				var b row.Builder
				n.cell(int(i%7), strings.Repeat("x", 100), i, 0)(&b)
				u := row.Update{Table: n.cfg.Tables[0].Storage, Key: key(client), Entries: b.Entries()}
				_, err := n.Apply(t.Context(), row.Mutation{u, {Table: n.cfg.Tables[1].Storage, Key: u.Key, Entries: u.Entries}})
				other := (client + 1) % clients
				if own, first, second := stamp(0, client), stamp(0, other), stamp(1, other); err != nil || own != i || second < first {
					t.Errorf("write %d: error %v, read back %d; another's at %d and %d", i, err, own, first, second)
				}
			}
		})
	}
	all.Wait()
	n.restart()
	if got := stamp(1, 0); got != writes || n.Tail() < Position(10*n.budget.log) {
		t.Errorf("after a restart: write %d, and %d bytes of log", got, n.Tail())
	}
}

func TestSnapshotPinsItsFiles(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.put(1, 0, "before", 1)
		snapshot, err := n.Snapshot(t.Context())
		must(t, err)
		files := snapshot.Files[n.def.Storage]
		if len(files) != 1 || files[0].Rows != 1 || snapshot.Position != n.Tail() {
			t.Fatalf("snapshot %+v", snapshot)
		}
		n.put(1, 1, "after", 1)
		n.compact()
		n.setTables(manual("other"))
		n.settle()
		if names := n.filesOnDisk(); len(names) != 1 || !strings.HasSuffix(files[0].Path, names[0]) {
			t.Errorf("on disk: %v, want only %s", names, files[0].Path)
		}
		snapshot.Close()
		if n.settle(); len(n.filesOnDisk()) > 0 {
			t.Errorf("left: %v", n.filesOnDisk())
		}
	})
}

func TestCleanupKeepsOnlyTheGivenRanges(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		order := []int{0, 1, 2, 3, 4, 5, 6, 7}
		slices.SortFunc(order, func(a, b int) int { return bytes.Compare(key(a), key(b)) })
		for i, p := range order {
			if n.put(p, 0, fmt.Sprint(i), 1); i%3 == 2 {
				n.flush()
			}
		}
		n.deletePartition(order[2], 2)
		at := func(i int) row.Key { return key(order[i]) }
		keep := []row.KeyRange{{Start: at(7)}, {Start: at(1), End: at(3)}, {Start: at(2), End: at(4)}}
		must(t, n.Cleanup(t.Context(), map[row.TableID][]row.KeyRange{n.def.Storage: keep}))
		n.cutPower()
		if got, err := n.values(row.Query{}); !slices.Equal(got, []string{"1", "3", "7"}) {
			t.Errorf("left: %v, %v", got, err)
		}
		must(t, n.Cleanup(t.Context(), map[row.TableID][]row.KeyRange{n.def.Storage: nil}))
		if len(n.filesOnDisk()) > 0 {
			t.Errorf("left: %v", n.filesOnDisk())
		}
	})
}

func TestReadsSkipFiles(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		expectFiles := func(why string, want int, q row.Query) {
			t.Helper()
			before := n.stats().FilesPerRead
			_, err := n.values(q)
			if after := n.stats().FilesPerRead; err != nil || after[want] != before[want]+1 {
				t.Errorf("%s: files per read went from %v to %v, want one more at %d (error: %v)", why, before, after, want, err)
			}
		}
		for window := range 4 {
			n.put(1, window, "value", int64(10*window))
			n.put(10+window, 0, "value", int64(10*window))
			n.flush()
		}
		expectFiles("nothing to go by", 4, row.Query{Key: key(1)})
		expectFiles("key", 1, row.Query{Key: key(12)})
		expectFiles("clustering", 2, row.Query{Key: key(1), Slices: []row.Slice{rows(2, 9)}})
		n.write(1, func(b *row.Builder) {
			n.cell(0, "whole row", 25, 0)(b)
			b.Marker(25, 0, 0)
			b.Cell(row.NewCell(secondColumn, nil, 25, 0, 0))
		})
		expectFiles("overwritten row", 1, row.Query{Key: key(1), Slices: []row.Slice{rows(0, 0)}})
		n.deletePartition(1, 10)
		expectFiles("deleted partition", 2, row.Query{Key: key(1)})
		if stats := n.stats(); stats.SampledReads != 5 || stats.Tombstones != 1 || stats.MaxTombstones != 1 {
			t.Errorf("tombstones per read: %+v", stats)
		}
	})
}

func TestLeveledTableSettlesIntoOneRun(t *testing.T) {
	const partitions = 2000
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		for i := range 3 * partitions {
			if n.put(i%partitions, 0, fmt.Sprint(i), int64(i)); i%200 == 199 {
				n.flush()
			}
		}
		def := plainTable("t")
		def.Options.Compaction.Strategy, def.Options.Compaction.SSTableBytes = schema.Leveled, 4<<10
		def.Options.Compression.BlockBytes = 1 << 10
		n.setTables(def)
		n.settle()
		n.restart()
		for p := range partitions {
			n.expect(p, fmt.Sprint(2*partitions+p))
		}
		stats := n.stats()
		var inRun int64
		for _, f := range stats.Files {
			inRun += int64(f.Level) * f.Size
		}
		if stats.FilesPerRead[1] < partitions*9/10 || len(stats.Files) < 5 || inRun < fileBytes(stats)*9/10 {
			t.Errorf("files per read %v in %d files, with %d bytes in level 1", stats.FilesPerRead, len(stats.Files), inRun)
		}
	})
}

func TestAJobIsPlannedByOneDefinitionOfItsTable(t *testing.T) {
	leveled := plainTable("t")
	leveled.Options.Compaction.Strategy = schema.Leveled
	leveled.Options.Compaction.SSTableBytes = 4 << 10
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, manual("t"))
		var alterDue atomic.Bool
		// The compactor asks about the clock while it plans, which is the moment for an ALTER to overtake it.
		n.cfg.ClockChecked = func() bool {
			if alterDue.CompareAndSwap(true, false) {
				n.SetTables(3, []*schema.Table{leveled})
			}
			return true
		}
		must(t, n.open())
		for round := range 4 {
			for p := range 100 {
				n.put(p, 0, noise(p, 256), int64(round))
			}
			n.flush()
		}
		n.settle()

		alterDue.Store(true)
		n.SetTables(2, []*schema.Table{manual("t")})
		n.settle()
		if alterDue.Load() {
			t.Fatal("the table was not altered")
		}
		for _, f := range n.stats().Files {
			if f.Size > 2*leveled.Options.Compaction.SSTableBytes {
				t.Errorf("file %d has %d bytes", f.ID, f.Size)
			}
		}
	})
}

// A version 1 manifest and log record, which must stay readable.
const (
	frozenManifest = "ANMF\x00\x00\x00\x01\xef\x4c\x3f\x79" + `{"replay_from":84,"last_file":2,"tables":[` +
		`{"id":"01000000-0000-0000-0000-000000000000","epoch":3,"flushed":84,"files":[{"id":1,"name":"ks.t-000001.sst","level":2}]}]}`
	frozenRecord = "01" + "0000000000000005" + "03" + "01" + "01000000000000000000000000000000" + "016b" + "0165"
)

func TestFrozenFormats(t *testing.T) {
	fs := vfs.NewMem()
	read := func(data string) (*manifest, error) {
		must(t, vfs.WriteFile(fs, manifestName, []byte(data)))
		return readManifest(fs, manifestName)
	}
	m, err := read(frozenManifest)
	must(t, err)
	if data, _ := m.encode(); string(data) != frozenManifest {
		t.Errorf("the manifest was read as %q", data)
	}
	for want, data := range map[string]string{
		"manifest has format version 3": strings.Replace(frozenManifest, "\x01", "\x03", 1),
		"manifest is damaged":           strings.Replace(frozenManifest, "84", "85", 1),
		"is not a manifest":             "",
	} {
		if _, err := read(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}

	var r record
	data, _ := hex.DecodeString(frozenRecord)
	if must(t, r.decode(data)); r.arrival != 5 || r.epoch != 3 || string(r.mutation[0].Key) != "k" || !bytes.Equal(r.append(nil), data) {
		t.Errorf("the record was read as %+v", r)
	}
}

// A version 2 manifest and its journal, whose last line was never committed.
const (
	frozenJournal = `{"id":"01000000-0000-0000-0000-000000000000","epoch":3,"flushed":40,"files":[{"id":1,"name":"ks.t-000001.sst"}]}
{"id":"02000000-0000-0000-0000-000000000000","epoch":3,"flushed":84,"files":[{"id":2,"name":"ks.u-000002.sst","depth":1,` +
		`"keep":[["","EAAAAAAAAAA="]],"live":700}],"arrivals":[{"up_to":84,"oldest":5}]}
{"id":"01000000-0000-0000-0000-000000000000","epoch":0,"flushed":0,"files":null,"dropped":true}
{"id":"02000000-0000-0000-0000-000000000000","epoch":3,"flu`
	frozenPointer = "ANMF\x00\x00\x00\x02\xb8\xb1\xc2\xde" + `{"replay_from":84,"last_file":2,"journal":{"number":7,"bytes":409,"crc":3018454700}}`
)

func TestFrozenJournal(t *testing.T) {
	fs := vfs.NewMem()
	must(t, errors.Join(vfs.WriteFile(fs, manifestName, []byte(frozenPointer)), vfs.WriteFile(fs, "manifest-000007", []byte(frozenJournal))))
	m, err := readManifest(fs, manifestName)
	must(t, err)
	tables, err := (&journal{fs: fs, journalExtent: m.Journal}).read()
	must(t, err)
	const want = "[{02000000-0000-0000-0000-000000000000 3 84 [{2 ks.u-000002.sst 0 1 [[[] [16 0 0 0 0 0 0 0]]] 700}] [{84 5}] false}]"
	if got := fmt.Sprint(tables); got != want || m.ReplayFrom != 84 || m.LastFile != 2 {
		t.Errorf("the manifest was read as %+v, with the tables %s", m, got)
	}
}

func TestASnapshotWithNothingToFlushNamesAPositionThatACrashKeeps(t *testing.T) {
	idle := manual("idle")
	withNode(t, idle, func(t *testing.T, n *node) {
		n.setTables(manual("busy"), idle)
		var unsynced row.Builder
		n.cell(0, "value", 1, 0)(&unsynced)
		_, err := n.Apply(t.Context(), row.Mutation{{Table: n.def.Storage, Key: key(1), Entries: unsynced.Entries()}})
		must(t, err)
		snapshot, err := n.Snapshot(t.Context(), idle.Storage)
		must(t, err)
		snapshot.Close()
		n.cutPower()
		if n.Recovered() < snapshot.Position {
			t.Errorf("the log ends at %d, so new writes would pass for part of a snapshot at %d", n.Recovered(), snapshot.Position)
		}
	})
}
