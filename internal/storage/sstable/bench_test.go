package sstable

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

func onDisk(b *testing.B, updates []row.Update, cacheBytes int64) *Reader {
	path := filepath.Join(b.TempDir(), testPath)
	must(Write(vfs.OS, path, row.Partitions(updates), defaults))
	r := must(Open(vfs.OS, path, NewCache(cacheBytes)))
	b.Cleanup(func() { r.Close() })
	b.ReportAllocs()
	return r
}

func skim(it row.Iterator, limit int) {
	for it.NextPartition() != nil {
		for n := 0; n < limit && it.Next() != nil; n++ {
		}
	}
	it.Close()
}

func BenchmarkPointRead(b *testing.B) {
	updates := grid(500_000, 1)
	for _, cacheBytes := range []int64{256 << 20, 2 << 20} {
		b.Run(fmt.Sprintf("cache=%dMiB", cacheBytes>>20), func(b *testing.B) {
			r, q := onDisk(b, updates, cacheBytes), new(row.Query)
			for i := 0; b.Loop(); i = (i + 123_457) % len(updates) {
				if q.Key = updates[i].Key; r.MayContain(b.Context(), q.Key) {
					skim(row.Scan(r.Cursor(b.Context(), q), q), 2)
				}
			}
		})
	}
}

func BenchmarkSliceOf100(b *testing.B) {
	const rows = 200_000
	updates := grid(1, rows)
	for _, reverse := range []bool{false, true} {
		b.Run(fmt.Sprintf("reverse=%v", reverse), func(b *testing.B) {
			r, q := onDisk(b, updates, 256<<20), &row.Query{Key: key(0), Reverse: reverse}
			for i := 0; b.Loop(); i = (i + 123_457) % rows {
				q.Resume = clustering(i, row.At)
				skim(row.Scan(r.Cursor(b.Context(), q), q), 100)
			}
		})
	}
}

func BenchmarkRewrite(b *testing.B) {
	r, path := onDisk(b, grid(50_000, 10), 1<<20), filepath.Join(b.TempDir(), testPath)
	b.SetBytes(r.Metadata().RawSize)
	for b.Loop() {
		it := r.Stream(row.KeyRange{})
		must(Write(vfs.OS, path, it, defaults))
		it.Close()
	}
}

// BenchmarkTinyFile writes and opens files of one row in memory, and reports what an open one holds.
func BenchmarkTinyFile(b *testing.B) {
	mem, cache, updates := vfs.NewMem(), NewCache(1<<20), grid(1, 1)
	b.ReportAllocs()
	for b.Loop() {
		must(Write(mem, testPath, row.Partitions(updates), defaults))
		must(0, must(Open(mem, testPath, cache)).Close())
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	files, before := make([]*Reader, 10_000), heap()
	for i := range files {
		files[i] = must(Open(mem, testPath, cache))
	}
	b.ReportMetric((heap()-before)/float64(len(files)), "B/open-file")
	runtime.KeepAlive(files)
}
