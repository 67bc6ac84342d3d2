// Lsm loads the storage engine with far more data than its memory budget, and
// reports what docs/storage.md tabulates: peak memory, the load rate by tenths,
// restart time, and write, read and space amplification.
//
//	go run ./bench/lsm -strategy leveled -workload update
//
// A run takes one strategy, because peak memory belongs to the process.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"time"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	tenths       = 10
	reads        = 100_000
	pollInterval = 50 * time.Millisecond
)

var strategies = map[string]schema.Strategy{"tiered": schema.SizeTiered, "leveled": schema.Leveled, "window": schema.TimeWindow}

func main() {
	var (
		strategy  = flag.String("strategy", "tiered", "compaction strategy: tiered, leveled or window")
		kind      = flag.String("workload", "update", "insert (new keys), update (each key four times) or series (expiring time series)")
		megabytes = flag.Int64("load", 5000, "megabytes to write")
		rate      = flag.Float64("rate", 0, "megabytes a second to write; 0 is as fast as the engine takes them")
		memory    = flag.Int64("memory", 256, "memory budget in MiB")
		fileSize  = flag.Int64("sstable", 160, "size of a leveled SSTable in MiB")
		parent    = flag.String("dir", os.TempDir(), "where to make the data directory")
	)
	flag.Parse()
	w, known := newWorkload(*kind, *megabytes*1e6/valueBytes)
	w.rate = *rate
	options := &w.table.Options.Compaction
	options.Strategy, options.SSTableBytes = strategies[*strategy], *fileSize<<20
	if _, ok := strategies[*strategy]; !ok || !known || w.writes < tenths*sensors {
		flag.Usage()
		os.Exit(2)
	}
	debug.SetMemoryLimit(*memory << 20 * 5 / 4) // as anillo serve does
	fmt.Printf("%s, %s workload, %d MB with %d MiB of memory\n", options.Strategy, *kind, *megabytes, *memory)

	dir, err := os.MkdirTemp(*parent, "anillo-lsm-")
	if err == nil {
		cfg := storage.Config{
			FS: vfs.OS, Dir: dir, Sync: storage.SyncPeriodic, Memory: *memory << 20, Now: w.now, Tables: []*schema.Table{w.table},
			NewFormats: func() bool { return true },
		}
		err = errors.Join(run(context.Background(), cfg, w), os.RemoveAll(dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lsm:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cfg storage.Config, w *workload) error {
	store, err := storage.Open(cfg)
	if err != nil {
		return err
	}
	stopWatching := watchDisk(filepath.Join(cfg.Dir, "sstables"))
	err = load(ctx, store, w)
	var settled storage.TableStats
	if err == nil {
		settled, err = settle(ctx, store, w)
	}
	peak := stopWatching()
	if err = errors.Join(err, store.Close()); err != nil {
		return err
	}

	started := time.Now()
	if store, err = storage.Open(cfg); err != nil {
		return err
	}
	fmt.Printf("restart               %v\n", time.Since(started).Round(100*time.Microsecond))
	err = errors.Join(amplification(ctx, store, w, settled, peak), store.Close())
	status, _ := os.ReadFile("/proc/self/status") // only Linux has it
	if match := regexp.MustCompile(`VmHWM:\s*(.*)`).FindSubmatch(status); match != nil {
		fmt.Printf("peak resident memory  %s\n", match[1])
	}
	return err
}

func load(ctx context.Context, store *storage.Store, w *workload) error {
	var rates [tenths]float64
	for tenth := range rates {
		started := time.Now()
		for i := range w.writes / tenths {
			if w.rate > 0 {
				time.Sleep(time.Duration(float64(i*valueBytes)/w.rate)*time.Microsecond - time.Since(started))
			}
			if _, err := store.Apply(ctx, w.next()); err != nil {
				return err
			}
		}
		rates[tenth] = float64(w.writes/tenths*valueBytes) / 1e6 / time.Since(started).Seconds()
	}
	fmt.Printf("MB/s by tenths        %.0f (last / second: %.2f)\n", rates, rates[tenths-1]/rates[1])
	return nil
}

// settle flushes, and waits until no compaction has been running for a second.
func settle(ctx context.Context, store *storage.Store, w *workload) (stats storage.TableStats, err error) {
	err = store.Flush(ctx)
	for quietSince := time.Now(); err == nil && time.Since(quietSince) < time.Second; time.Sleep(pollInterval) {
		if stats, err = store.Stats(w.table.Storage); stats.Compactions > 0 {
			quietSince = time.Now()
		}
	}
	return stats, err
}

// watchDisk samples a directory's size until the returned function is called, which gives the peak.
func watchDisk(dir string) (stop func() int64) {
	result := make(chan int64)
	go func() {
		var peak int64
		for {
			var size int64
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				if info, err := entry.Info(); err == nil { // a compaction may just have deleted it
					size += info.Size()
				}
			}
			peak = max(peak, size)
			select {
			case result <- peak:
				return
			case <-time.After(pollInterval):
			}
		}
	}()
	return func() int64 { return <-result }
}

// amplification reads from the settled table, then compacts it fully to learn how small it can be.
func amplification(ctx context.Context, store *storage.Store, w *workload, settled storage.TableStats, peak int64) error {
	for range reads {
		if err := w.read(ctx, store); err != nil {
			return err
		}
	}
	if err := store.Compact(ctx, w.table.Storage); err != nil {
		return err
	}
	compacted, err := store.Stats(w.table.Storage)
	var filesRead int64
	for files, count := range compacted.FilesPerRead {
		filesRead += int64(files) * count
	}
	live := size(compacted)
	fmt.Printf("write amplification   %.1f (SSTable bytes written / flushed)\n", 1+float64(settled.CompactedBytes)/float64(settled.FlushedBytes))
	fmt.Printf("read amplification    %.2f SSTables a read, of %d; %.0f%% of reads take one\n",
		float64(filesRead)/reads, len(settled.Files), 100*float64(compacted.FilesPerRead[1])/reads)
	fmt.Printf("space amplification   %.2f settled, %.2f at the peak (of %.0f MB fully compacted)\n", size(settled)/live, float64(peak)/live, live/1e6)
	return err
}

func size(stats storage.TableStats) (bytes float64) {
	for _, f := range stats.Files {
		bytes += float64(f.Size)
	}
	return bytes
}
