package store

import (
	"context"
	"math"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// A census reads up to this many rows or bytes.
	censusRows  = 20_000
	censusBytes = 16 << 20
	// It extrapolates only from at least this many partitions.
	censusPartitions = 100
)

// Census returns the number and size of the items of a table, or of its index x
// if that is not nil. For a small one they are exact. For a large one they are
// scaled up from the start of the ring, over which partitions fall at random.
func (s *Store) Census(ctx context.Context, t *catalog.Table, x *catalog.Index) (items, size int64, err error) {
	rows, partitions, token := 0, 0, int64(math.MinInt64)
	unfinished := func() bool { return rows >= censusRows || size >= censusBytes }
	err = s.eachState(ctx, &row.Query{Table: storageOf(t, x)}, false, func(p place, current state) (bool, error) {
		if rows++; p.key.Token() != token {
			partitions, token = partitions+1, p.key.Token()
		}
		if len(current.item) > 0 {
			items, size = items+1, size+int64(current.item.Size())
		}
		return !unfinished(), nil
	})
	if unfinished() && partitions >= censusPartitions {
		share := (float64(token) - math.MinInt64) / (1 << 64)
		items, size = int64(float64(items)/share), int64(float64(size)/share)
	}
	return items, size, err
}
