package storage

import (
	"encoding/binary"
	"flag"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

var fullSize = flag.Bool("full-size", false, "make the huge partitions 32 times larger: 1 GB, 100,000 range tombstones, a million elements")

// TestHugePartitions writes, pages both ways, compacts and deletes partitions that
// are far larger than the memory budget, on a real disk, and watches the heap.
func TestHugePartitions(t *testing.T) {
	scale := 1
	if *fullSize {
		scale = 32
	}
	value := []byte(noise(0, 1000))
	shapes := []struct {
		name        string
		writes      int
		entriesEach int
		build       func(b *row.Builder, i int)
	}{
		{"rows", 31_250, 1, func(b *row.Builder, i int) {
			b.Row(clustering(i))
			b.Cell(row.NewCell(firstColumn, value, 1, 0, 0))
		}},
		{"range tombstones", 3125, 2, func(b *row.Builder, i int) {
			b.DeleteRange(rows(3*i, 3*i+1), row.Deletion{Timestamp: int64(i), DeletedAt: startTime})
		}},
		{"map", 31_250, 1, func(b *row.Builder, i int) {
			b.Row(clustering(0))
			b.Element(binary.BigEndian.AppendUint32(nil, uint32(i)), row.NewCell(mapColumn, value[:200], 1, 0, 0))
		}},
	}
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			n, peak := openOnDisk(t, 16<<20)
			writes := shape.writes * scale
			for i := range writes {
				n.write(1, func(b *row.Builder) { shape.build(b, i*7919%writes) }) // a prime stride visits all
			}
			for _, reverse := range []bool{false, true} {
				if got := n.countEntries(reverse); got != writes*shape.entriesEach {
					t.Errorf("read %d entries, want %d (reverse: %v)", got, writes*shape.entriesEach, reverse)
				}
				n.compact()
			}
			n.deletePartition(1, int64(writes))
			n.clock.Add(grace + 1)
			if n.compact(); len(n.stats().Files) > 0 || peak.Load() > n.cfg.Memory*3/2 { // with room for garbage made during a collection
				t.Errorf("%d files are left, and the heap grew by %d bytes", len(n.stats().Files), peak.Load())
			}
			t.Logf("the live heap grew by at most %d of %d bytes", peak.Load(), n.cfg.Memory)
		})
	}
}

// openOnDisk also returns by how much the live heap has grown at most, as seen at each file call.
func openOnDisk(t *testing.T, memory int64) (*node, *atomic.Int64) {
	live := func() int64 {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	runtime.GC()
	dir, base, peak := t.TempDir(), live(), new(atomic.Int64)
	n := newNode(t, richTable("t"))
	n.cfg.Dir, n.cfg.Memory, n.cfg.Sync = dir, memory, SyncPeriodic
	n.cfg.FS = vfs.Intercept(vfs.OS, func(vfs.Op, string) error {
		if grown := live() - base; grown > peak.Load() {
			peak.Store(grown)
		}
		return nil
	})
	var err error
	n.Store, err = Open(n.cfg)
	must(t, err)
	return n, peak
}

// countEntries reads partition 1 in pages that end between rows.
func (n *node) countEntries(reverse bool) (count int) {
	const pageSize = 1000
	q := row.Query{Table: n.def.Storage, Key: key(1), Reverse: reverse}
	for more := true; more; {
		it, err := n.Read(n.t.Context(), &q)
		must(n.t, err)
		it.NextPartition()
		var last []byte
		more = false
		for e := it.Next(); e != nil && !more; e = it.Next() {
			count++
			more, last = count%pageSize == 0 && e.Kind() != row.ElementEntry, append(last[:0], e.Clustering...)
		}
		must(n.t, it.Err())
		it.Close()
		q.Resume = last
	}
	return count
}
