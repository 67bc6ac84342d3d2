package storage

import (
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

func (n *node) tombstones() (count int64) {
	for _, f := range n.stats().Files {
		count += f.Tombstones
	}
	return count
}

// rewritesGarbage returns a table whose files are compacted only alone, for their tombstones.
func rewritesGarbage() *schema.Table {
	def := plainTable("t")
	def.Options.Compaction.TombstoneInterval, def.Options.Compaction.UncheckedTombstones = time.Second, true
	return def
}

func TestTombstoneServesItsGrace(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.put(1, 0, "deleted", 10)
		n.flush()
		n.deletePartition(1, 20)
		n.clock.Add(grace)
		n.compact()
		n.put(1, 0, "late", 15)
		n.expect(1)
		n.clock.Add(1)
		n.compact()
		if files := n.filesOnDisk(); len(files) > 0 {
			t.Errorf("left after the grace period: %v", files)
		}
		n.cutPower()
		n.expect(1)
	})
}

func TestTombstoneWaitsForRepair(t *testing.T) {
	var repaired atomic.Int64
	n := newNode(t, manual("t"))
	n.cfg.PurgeBefore = func(*schema.Table) int64 { return repaired.Load() }
	must(t, n.open())
	n.deletePartition(1, 20)
	n.clock.Add(10 * grace)
	for _, want := range []int64{1, 0} {
		if n.compact(); n.tombstones() != want {
			t.Errorf("repaired up to %d: %d tombstones, want %d", repaired.Load(), n.tombstones(), want)
		}
		repaired.Store(n.now())
	}
}

func TestTombstoneOutlivesWhatItCoversElsewhere(t *testing.T) {
	for _, place := range []string{"SSTable", "memtable"} {
		t.Run(place, func(t *testing.T) {
			withNode(t, rewritesGarbage(), func(t *testing.T, n *node) {
				n.deletePartition(1, 20)
				n.deletePartition(2, 20)
				n.flush()
				if n.put(1, 0, "covered", 20); place == "SSTable" {
					n.flush()
				}
				n.clock.Add(grace + 1)
				n.settle()
				if n.tombstones() != 1 {
					t.Errorf("%d tombstones are left, want only the one that covers something", n.tombstones())
				}
				n.expect(1)
				n.cutPower()
				n.expect(1)
			})
		})
	}
}

func TestReplayDoesNotReviveWhatWasPurged(t *testing.T) {
	other := manual("other")
	withNode(t, other, func(t *testing.T, n *node) {
		n.put(1, 0, "keeps the whole log on disk", 1)
		n.setTables(manual("t"), other)
		n.deletePartition(1, 20)
		n.put(1, 0, "covered", 10)
		n.clock.Add(grace + 1)
		n.compact()
		n.cutPower()
		if stats := n.stats(); len(stats.Files) > 0 || stats.MemtableBytes > 0 {
			t.Errorf("after replay: %d files, %d bytes of memtable", len(stats.Files), stats.MemtableBytes)
		}
	})
}

func TestDeletedCounterStaysDeleted(t *testing.T) {
	def := rewritesGarbage()
	columns := def.CopyColumns()
	columns[2].Type, columns[3].Type = schema.Counter, schema.Counter
	withNode(t, def.WithColumns(columns), func(_ *testing.T, n *node) {
		n.write(1, func(b *row.Builder) {
			b.Row(clustering(0))
			b.Cell(row.NewTombstone(firstColumn, row.Deletion{Timestamp: 10, DeletedAt: n.now()}))
		})
		n.flush()
		n.write(1, func(b *row.Builder) {
			b.Row(clustering(0))
			b.Increment(firstColumn, 20, 1)
		})
		n.flush()
		n.clock.Add(grace + 1)
		n.settle()
		n.expect(1)
	})
}

func TestExpiredWindowIsDeletedUnreadUnlessItShadows(t *testing.T) {
	def := plainTable("t")
	def.Options.Compaction.Strategy, def.Options.Compaction.Window = schema.TimeWindow, time.Hour
	withNode(t, def, func(t *testing.T, n *node) {
		for _, w := range []struct {
			partition int
			ttl       int64
		}{{1, 60}, {2, 0}, {2, 60}} {
			n.write(w.partition, n.cell(0, "value", n.now()*1e6, w.ttl))
			n.flush()
			n.clock.Add(1)
			n.intercept(func(op vfs.Op, name string) error {
				if op == vfs.OpRead && strings.HasSuffix(name, "-000001.sst") {
					t.Error("the expired file was read")
				}
				return nil
			})
			n.clock.Add(3600)
		}
		n.settle()
		var left []string
		for _, f := range n.stats().Files {
			left = append(left, filepath.Base(f.Path))
		}
		if len(left) != 2 || !slices.Equal(left, n.filesOnDisk()) || slices.Contains(left, "test.t-000001.sst") {
			t.Errorf("live files %v, on disk %v; want all but the first", left, n.filesOnDisk())
		}
		n.expect(2)
	})
}

func TestDroppedColumnIsCompactedAway(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.put(1, 0, "dropped", 1)
		n.flush()
		// Another column takes its name, and is dropped too.
		column := n.def.ColumnByID(firstColumn)
		def := n.def.WithoutColumn(column, 2)
		def = def.WithColumns(append(def.CopyColumns(), schema.Column{Name: column.Name, Type: column.Type, Kind: column.Kind}))
		n.setTables(def.WithoutColumn(def.Column(column.Name), 3))
		if n.compact(); len(n.filesOnDisk()) > 0 {
			t.Errorf("left: %v", n.filesOnDisk())
		}
	})
}
