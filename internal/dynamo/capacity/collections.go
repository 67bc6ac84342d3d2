package capacity

import (
	"context"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

const (
	// MaxCollectionBytes is AWS's limit on the items of one partition key, with their local index entries.
	MaxCollectionBytes = 10 << 30
	// remeasureAfter bounds how long writes through other nodes go uncounted.
	remeasureAfter = 10 * time.Minute
	maxCollections = 100_000
)

// Collections estimates the sizes of item collections. Each is measured when
// first asked about, and then follows this node's writes.
type Collections struct {
	Store *store.Store
	Now   func() time.Time
	Limit int64 // the size from which a collection may not grow

	mu    sync.Mutex
	sizes map[meter]*measurement
}

type measurement struct {
	bytes int64
	at    time.Time
}

func collectionShare(t *catalog.Table, it item.Item) int64 {
	size := it.Size()
	for _, x := range t.Indexes {
		if x.Local {
			size += t.Entry(x, it).Size()
		}
	}
	return int64(size)
}

// Size returns the bytes under a partition key.
func (c *Collections) Size(ctx context.Context, t *catalog.Table, key item.Value) (int64, error) {
	m := meter{table: t.ID, key: key.Text}
	if size, known := c.adjust(m, 0); known {
		return size, nil
	}
	var size int64
	err := c.Store.Each(ctx, &store.Selection{Table: t, Partition: key}, func(stored item.Stored) (bool, error) {
		it, err := stored.Item()
		size += collectionShare(t, it)
		return true, err
	})
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sizes == nil || len(c.sizes) >= maxCollections {
		c.sizes = map[meter]*measurement{}
	}
	c.sizes[m] = &measurement{bytes: size, at: c.Now()}
	return size, nil
}

// Growth returns what a write adds to its item collection.
func Growth(t *catalog.Table, o store.Outcome) (int64, error) {
	change, err := store.NewChange(t, o)
	return collectionShare(t, change.New) - collectionShare(t, change.Old), err
}

// Note counts the Growth of a write under a partition key.
func (c *Collections) Note(t *catalog.Table, key item.Value, growth int64) {
	c.adjust(meter{table: t.ID, key: key.Text}, growth)
}

func (c *Collections) adjust(m meter, by int64) (size int64, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	latest := c.sizes[m]
	if latest == nil || c.Now().Sub(latest.at) > remeasureAfter {
		return 0, false
	}
	latest.bytes += by
	return latest.bytes, true
}
