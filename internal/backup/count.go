package backup

import (
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

const countCacheBytes = 1 << 20

// CountFiles counts the rows that are alive in some SSTables at the second now.
func CountFiles(ctx context.Context, fs vfs.FS, paths []string, now int64) (int64, error) {
	cache := sstable.NewCache(countCacheBytes)
	var files []*sstable.Reader
	for _, path := range paths {
		f, err := sstable.Open(fs, path, cache)
		if err != nil {
			return 0, err
		}
		defer f.Close()
		files = append(files, f)
	}
	sources := make([]row.Iterator, len(files))
	for i, f := range files {
		sources[i] = f.Stream(row.KeyRange{})
	}
	return CountRows(ctx, row.Merge(false, sources...), now)
}

// CountRows counts live rows as SELECT does, and closes the iterator.
func CountRows(ctx context.Context, it row.Iterator, now int64) (n int64, err error) {
	defer it.Close()
	var rows row.Reader
	rows.Reset(it, row.ReadOptions{Now: now, Wanted: func(row.ColumnID, []byte) bool { return false }})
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
