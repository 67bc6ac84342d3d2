package sstables

import (
	"context"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

// A Tally sums up all that an SSTable holds. It depends on no clock, and on no other file.
type Tally struct {
	Partitions int64  `json:"partitions"`
	Entries    int64  `json:"entries"`
	Digest     uint64 `json:"digest,string"`
}

func (t Tally) String() string {
	return fmt.Sprintf("%d entries in %d partitions, with the digest %016x", t.Entries, t.Partitions, t.Digest)
}

// TallyFile reads a whole SSTable, and so also proves its checksums.
func TallyFile(ctx context.Context, fs vfs.FS, path string) (t Tally, err error) {
	it := Read(ctx, fs, []Part{{Path: path, Keys: row.AllKeys()}})
	defer it.Close()
	digest := xxhash.New()
	var encoded []byte
	add := func(e *row.Entry) {
		encoded = row.AppendEntry(encoded[:0], e)
		_, _ = digest.Write(encoded) // a digest takes anything
	}
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		t.Partitions++
		add(&row.Entry{Path: key})
		for e := it.Next(); e != nil; e = it.Next() {
			t.Entries++
			add(e)
		}
	}
	t.Digest = digest.Sum64()
	return t, it.Err()
}

// CountRows counts the rows that SELECT would find at the second now, and closes the iterator.
func CountRows(ctx context.Context, it row.Iterator, now int64) (n int64, err error) {
	defer it.Close()
	var rows row.Reader
	rows.Reset(it, row.ReadOptions{Now: now, Wanted: func(row.ColumnID, []byte, int) bool { return false }})
	for ctx.Err() == nil && rows.NextPartition() != nil {
		before := n
		for rows.Next() != nil {
			n++
		}
		if n == before && rows.Static() != nil {
			n++
		}
	}
	return n, errors.Join(rows.Err(), ctx.Err())
}
