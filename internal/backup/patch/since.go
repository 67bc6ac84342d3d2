package patch

import (
	"math"

	"github.com/anillodb/anillo/internal/row"
)

// longAgo is the time of a deletion that only serves to filter.
const longAgo = 1

// Since is [row.Purge] of a forward iterator, which also drops all that has a timestamp below oldest.
// That must be math.MinInt64 for counters, whose cells take the timestamp of their latest shard.
func Since(source row.Iterator, oldest int64, options row.PurgeOptions) row.Iterator {
	if oldest > math.MinInt64 {
		source = &covered{Iterator: source, by: row.Deletion{Timestamp: oldest - 1, DeletedAt: longAgo}}
		options.Before = max(options.Before, longAgo+1)
	}
	return row.Purge(source, options)
}

// covered begins every partition with a deletion, unless it has a later one.
type covered struct {
	row.Iterator
	by       row.Deletion
	begun    bool
	deletion row.Entry
	held     *row.Entry // the entry that the deletion went ahead of
}

func (c *covered) NextPartition() row.Key {
	c.begun = false
	c.held = nil
	return c.Iterator.NextPartition()
}

func (c *covered) Next() *row.Entry {
	if held := c.held; held != nil {
		c.held = nil
		return held
	}
	e := c.Iterator.Next()
	if c.begun || e == nil {
		return e
	}
	c.begun = true
	if e.Kind() != row.PartitionEntry {
		c.held = e
	} else if own, _ := row.CutDeletion(e.Body); own.Timestamp > c.by.Timestamp {
		return e
	}
	c.deletion.Body = row.AppendDeletion(c.deletion.Body[:0], c.by)
	return &c.deletion
}
