package sstable

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

// blobs returns partitions of one row with a random value.
func blobs(r *rand.Rand, partitions, valueBytes int) []row.Update {
	updates, value := make([]row.Update, partitions), make([]byte, valueBytes)
	for p := range updates {
		for i := range value {
			value[i] = byte(r.Uint32())
		}
		var b row.Builder
		b.Row([]byte{row.At})
		b.Cell(row.NewCell(1, value, r.Int64N(1<<24), 0, 0))
		updates[p] = row.Update{Key: key(p), Entries: b.Entries()}
	}
	return sorted(updates)
}

// A countingDisk has no page cache, and takes delay over each read.
type countingDisk struct {
	reads atomic.Int64
	delay time.Duration
}

func onCountingDisk(t *testing.T, updates []row.Update, o Options, cache *Cache) (*countingDisk, *Reader) {
	mem, d := vfs.NewMem(), new(countingDisk)
	must(Write(mem, testPath, row.Partitions(updates), o))
	return d, must(Open(vfs.Intercept(mem, func(op vfs.Op, _ string) error {
		if op == vfs.OpRead {
			d.reads.Add(1)
			time.Sleep(d.delay)
		}
		return nil
	}), testPath, cache))
}

// withIndexOnly returns a file whose index is cached, and to whose cursors the cache admits no data.
func withIndexOnly(t *testing.T, updates []row.Update) (*countingDisk, func(q *row.Query) *cursor) {
	disk, file := onCountingDisk(t, updates, defaults, NewCache(64<<20))
	for number := 0; must(file.data.leaf(t.Context(), number)).exists(); number++ {
		_, _ = file.frames.load(t.Context(), child{file.top, dictionaryChild}, dictionaryBlock) // a small file has none
	}
	return disk, func(q *row.Query) *cursor {
		disk.reads.Store(0)
		c := file.Cursor(t.Context(), q).(*cursor)
		bypassCache(c)
		return c
	}
}

func TestAReadOfOneRowReadsOneBlockAndUnpacksLittleOfIt(t *testing.T) {
	const rows = 20_000
	for name, updates := range map[string][]row.Update{"narrow": grid(rows, 1), "wide": grid(1, rows)} {
		disk, open := withIndexOnly(t, updates)
		for i := 0; i < rows; i += 97 {
			q := &row.Query{Key: key(i % len(updates)), Slices: []row.Slice{row.RowSlice(clustering(i/len(updates), row.At))}}
			c := open(q)
			it := row.Scan(c, q)
			it.NextPartition()
			c.Seek(nil) // as after a look ahead
			if it.Next() == nil || len(c.block.entries) > 3 || disk.reads.Load() != 1 {
				t.Fatalf("%s row %d took %d reads and %d entries", name, i, disk.reads.Load(), len(c.block.entries))
			}
			it.Close()
		}
	}
}

func TestAPartitionThatIsAbsentOrSmallTakesOneRead(t *testing.T) {
	const partitions = 40
	disk, open := withIndexOnly(t, grid(partitions, 150))
	for p := range 2 * partitions {
		for _, q := range []*row.Query{{}, {Reverse: true}, {Slices: []row.Slice{row.RowSlice(clustering(maxRow, row.At))}}} {
			q.Key = key(p)
			if must(drain(row.Scan(open(q), q), math.MaxInt)); disk.reads.Load() > 1 {
				t.Errorf("query %+v took %d reads", q, disk.reads.Load())
			}
		}
	}
}

func TestScansReadInLargePieces(t *testing.T) {
	disk, file := onCountingDisk(t, grid(1, 200_000), Options{BlockSize: 4096, FalsePositiveChance: 1}, NewCache(1<<20))
	backwards := &row.Query{Key: key(0), Reverse: true}
	for name, scan := range map[string]func(){
		"stream":    func() { must(readAll(file)) },
		"backwards": func() { must(drain(row.Scan(file.Cursor(t.Context(), backwards), backwards), math.MaxInt)) },
	} {
		disk.reads.Store(0)
		scan()
		if size := file.metadata.Size / disk.reads.Load(); size < maxWindowBytes/2 {
			t.Errorf("%s reads %d bytes at a time", name, size)
		}
	}
}

func TestASmallFileOpensWithOneRead(t *testing.T) {
	cache := NewCache(1 << 20)
	if disk, _ := onCountingDisk(t, grid(1, 1), defaults, cache); disk.reads.Load() != 1 || cache.Stats().Bytes != 0 {
		t.Errorf("it took %d reads, and the cache has %+v", disk.reads.Load(), cache.Stats())
	}
}

func TestOnlyAReadOfTheDiskLeavesItsConnection(t *testing.T) {
	left := false
	ctx, q := inline.With(t.Context(), func() { left = true }), &row.Query{Key: key(0)}
	_, inMemory := build(t, grid(1, 1), defaults, NewCache(0))
	_, onDisk := onCountingDisk(t, grid(1, 1), defaults, NewCache(1<<20))
	for i, step := range []struct {
		file   *Reader
		leaves bool
	}{{inMemory, false}, {onDisk, true}, {onDisk, false}} {
		left = false
		if must(drain(step.file.Cursor(ctx, q), 1)); left != step.leaves {
			t.Errorf("read %d: left is %v", i, left)
		}
	}
}

func TestReadsBeyondTheLimitWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, file := onCountingDisk(t, grid(1, 1), defaults, NewCache(0))
		disk.delay = time.Second
		disk.reads.Store(0)
		q := &row.Query{Key: key(0)}
		var readers sync.WaitGroup
		for range MaxDiskReads + 1 {
			readers.Go(func() { must(drain(file.Cursor(t.Context(), q), 1)) })
		}
		synctest.Wait()
		impatient, cancel := context.WithTimeout(t.Context(), disk.delay/2)
		defer cancel()
		if _, err := drain(file.Cursor(impatient, q), 1); !errors.Is(err, context.DeadlineExceeded) || disk.reads.Load() != MaxDiskReads {
			t.Errorf("%d reads are on the disk, and one more ends with %v", disk.reads.Load(), err)
		}
		readers.Wait()
	})
}
