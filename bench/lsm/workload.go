package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	valueBytes  = 1000
	valueColumn = 3
	sensors     = 1000
	recentRows  = 10 // what a read of a series asks for

	// The load is spread over simulated time, so that windows close and rows expire.
	startSeconds = 1_800_000_000
	spanSeconds  = 20 * 24 * 60 * 60
	seriesTTL    = spanSeconds / 2
)

// A workload writes rows of random, incompressible values.
type workload struct {
	table      *schema.Table
	writes     int64
	partitions int64
	series     bool
	rate       float64 // in MB/s; zero for no limit

	written atomic.Int64
	random  *rand.ChaCha8
	value   [valueBytes]byte
	builder row.Builder
	update  [1]row.Update
}

func newWorkload(kind string, writes int64) (w *workload, ok bool) {
	w = &workload{writes: writes, series: kind == "series", random: rand.NewChaCha8([32]byte{})}
	w.table = schema.NewTable(schema.FixedID("bench", kind), "bench", kind,
		schema.Column{Name: "p", Type: schema.Bigint, Kind: schema.PartitionKeyColumn},
		schema.Column{Name: "c", Type: schema.Bigint, Kind: schema.ClusteringColumn},
		schema.Column{Name: "v", Type: schema.Blob, Kind: schema.RegularColumn})
	w.table.Options.GCGraceSeconds = 0
	w.partitions, ok = map[string]int64{"insert": writes, "update": writes / 4, "series": sensors}[kind]
	return w, ok
}

func (w *workload) now() time.Time {
	return time.Unix(startSeconds+w.written.Load()*spanSeconds/w.writes, 0)
}

func partitionKey(dst []byte, n int64) row.Key {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(n))
	return row.AppendKey(dst, raw[:])
}

func clustering(n int64, end byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{0x40}, uint64(n)), end)
}

// next returns the next write, valid until the one after. Every partition is written
// once in turn; after that a series goes round again, and updates pick at random.
func (w *workload) next() row.Mutation {
	n, now := w.written.Add(1)-1, w.now()
	partition, position, ttl := n%w.partitions, int64(0), int64(0)
	if w.series {
		position, ttl = n/w.partitions, seriesTTL
	} else if n >= w.partitions {
		partition = int64(w.random.Uint64() % uint64(w.partitions))
	}
	_, _ = w.random.Read(w.value[:]) // never fails
	w.builder.Reset()
	w.builder.Row(clustering(position, row.At))
	w.builder.Cell(row.NewCell(valueColumn, w.value[:], now.UnixMicro()+n%1e6, ttl, now.Unix()))
	u := &w.update[0]
	u.Table, u.Key, u.Entries = w.table.Storage, partitionKey(u.Key[:0], partition), w.builder.Entries()
	return w.update[:]
}

// read fetches a random partition's row, or the latest rows of a series, and checks that they are there.
func (w *workload) read(ctx context.Context, store *storage.Store) error {
	q := row.Query{Table: w.table.Storage, Key: partitionKey(nil, int64(w.random.Uint64()%uint64(w.partitions))), Now: w.now().Unix()}
	want := 1
	if w.series {
		want = recentRows
		q.Slices = []row.Slice{{Start: clustering(w.writes/w.partitions-recentRows, row.Before), End: row.Whole.End}}
	}
	it, err := store.Read(ctx, &q)
	if err != nil {
		return err
	}
	defer it.Close()
	var r row.Reader
	r.Reset(it, row.ReadOptions{Now: q.Now})
	got := 0
	for r.NextPartition(); r.Next() != nil; {
		got++
	}
	if got != want {
		err = fmt.Errorf("partition %x has %d rows, want %d", q.Key.Raw(), got, want)
	}
	return errors.Join(err, r.Err())
}
