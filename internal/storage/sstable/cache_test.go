package sstable

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

func TestConcurrentReadsStayWithinTheCache(t *testing.T) {
	const capacity = 64 << 10
	r, cache := seeded(t), NewCache(capacity)
	updates := randomPartitions(r, 100)
	_, file := build(t, updates, Options{Codec: schema.Zstd, BlockSize: 512, FalsePositiveChance: 1}, cache)
	var wg sync.WaitGroup
	for range 4 {
		r := rand.New(rand.NewPCG(r.Uint64(), 0))
		wg.Go(func() {
			for range 200 {
				checkQuery(t, r, file, updates)
			}
		})
	}
	wg.Wait()
	if s := cache.Stats(); s.Bytes > capacity || s.Bytes < capacity/2 || s.Loads <= s.Blocks {
		t.Errorf("a full cache of %d bytes has %+v", capacity, s)
	}
	if err := file.Close(); err != nil || cache.Stats().Bytes != 0 {
		t.Errorf("a closed file leaves %+v: %v", cache.Stats(), err)
	}
}

func TestCacheKeepsHotBlocksThroughAScan(t *testing.T) {
	updates, cache := grid(20_000, 1), NewCache(256<<10)
	_, file := build(t, updates, Options{BlockSize: 1024, FalsePositiveChance: 1}, cache)
	hot := updates[0].Key
	must(drain(file.Cursor(t.Context(), &row.Query{Key: hot}), 1))
	for i := 0; i < len(updates); i += 10 {
		must(drain(file.Cursor(t.Context(), &row.Query{Key: updates[i].Key}), 1))
		before := cache.Stats().Loads
		if must(drain(file.Cursor(t.Context(), &row.Query{Key: hot}), 1)); cache.Stats().Loads != before {
			t.Fatalf("the hot block was evicted after %d keys", i)
		}
	}
}

func TestLongScanLeavesTheCacheAlone(t *testing.T) {
	cache := NewCache(1 << 20)
	_, file := build(t, grid(20_000, 1), Options{BlockSize: 1024, FalsePositiveChance: 1}, cache)
	must(readAll(file))
	must(drain(file.RangeCursor(t.Context(), row.KeyRange{}), 1))
	if s := cache.Stats(); cache.data.blocks != rangeFills || cache.index.blocks > 2 {
		t.Errorf("the cache has %+v", s)
	}
}

func TestIndexesStayCachedAheadOfData(t *testing.T) {
	const capacity, tries = 512 << 10, 20_000
	r, cache := seeded(t), NewCache(capacity)
	updates := blobs(r, 20_000, 200)
	disk, file := onCountingDisk(t, updates, defaults, cache)
	readSome := func() {
		for range tries {
			if q := (&row.Query{Key: updates[r.IntN(len(updates))].Key}); file.MayContain(t.Context(), q.Key) {
				must(drain(file.Cursor(t.Context(), q), 1))
			}
		}
	}
	readSome()
	must(drain(file.RangeCursor(t.Context(), row.KeyRange{}), 1))
	disk.reads.Store(0)
	readSome()
	if reads := disk.reads.Load(); reads > tries {
		t.Errorf("%d point reads took %d from the disk", tries, reads)
	}
	const maxBytesPerBlock = 36
	blocks := int64(must(file.data.last(t.Context())).lastLeaf() + 1)
	// The few index blocks above the filter, and the root, are within the allowance for rounding.
	if size := cache.Stats().IndexBytes - dictionaryBytes - file.metadata.FilterSize*9/8; size > blocks*maxBytesPerBlock {
		t.Errorf("the index of %d blocks takes %d bytes", blocks, size)
	}
}

func TestIndexesThatAreNotReadLeaveInTheEnd(t *testing.T) {
	r, cache := seeded(t), NewCache(256<<10)
	updates, o := grid(20_000, 1), Options{BlockSize: 512, FalsePositiveChance: 0.01, NewFormat: true}
	_, idle := build(t, updates, o, cache)
	_, busy := build(t, updates, o, cache)
	for _, u := range updates {
		idle.MayContain(t.Context(), u.Key)
	}
	for range 100_000 {
		must(drain(busy.Cursor(t.Context(), &row.Query{Key: updates[r.IntN(len(updates))].Key}), 1))
	}
	if idle.top.cachedChildren != 0 {
		t.Error("the filter of the idle file is still cached")
	}
}
