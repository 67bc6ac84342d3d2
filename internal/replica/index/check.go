package index

import (
	"bytes"
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// maxStale is how many deletions of postings are gathered for one write.
const maxStale = 256

// candidate is a posting, and what a check against the table made of it.
type candidate struct {
	posting
	key row.Key
	row []byte // the clustering in the table

	fresh   bool // the row has the posting's term
	matches bool // the row has one of the terms that are looked for
}

// checker holds postings against the table, and deletes those that are stale.
type checker struct {
	set     *Set
	index   *index
	now     int64
	horizon int64 // only postings stamped before it are deleted

	extractor extractor
	query     row.Query
	stale     row.Builder
	count     int // of stale
	bucket    int // of stale
}

// newChecker returns a checker that judges expiry at now.
func (s *Set) newChecker(x *index, now int64) checker {
	c := checker{set: s, index: x, now: now}
	// What a client sees as expired at some time to come is still alive for others.
	if now <= s.store.ExpiryTime() {
		c.horizon = s.clock.horizon()
	}
	return c
}

// rowSlices returns the slices that hold the rows of candidates.
func rowSlices(group []candidate, keep func(*candidate) bool) []row.Slice {
	selected := make([]row.Slice, 0, len(group))
	for i := range group {
		if keep(&group[i]) {
			selected = append(selected, row.RowSlice(group[i].row))
		}
	}
	return row.Coalesce(selected)
}

// check judges candidates of one partition, which are in the order of their places.
func (c *checker) check(ctx context.Context, group []candidate, terms row.Slice) error {
	x := c.index
	c.query = row.Query{Table: x.table.Storage, Key: group[0].key, Now: c.now}
	if x.column.Kind == schema.StaticColumn {
		c.query.Slices = []row.Slice{}
	} else if !x.column.OfPartition() {
		c.query.Slices = rowSlices(group, func(*candidate) bool { return true })
	}
	it, err := c.set.store.Read(ctx, &c.query)
	if err != nil {
		return err
	}
	// Once purged, all that is not a tombstone is alive.
	it = row.Purge(it, row.PurgeOptions{Now: c.now})
	if it.NextPartition() != nil {
		c.judge(it, group, terms)
	}
	err = it.Err()
	it.Close()
	if err != nil {
		return err
	}
	for i := range group {
		if !group[i].fresh {
			c.delete(ctx, &group[i])
		}
	}
	return nil
}

func (c *checker) judge(it row.Iterator, group []candidate, terms row.Slice) {
	x := c.index
	for e := it.Next(); e != nil; e = it.Next() {
		found, same := c.extractor.extract(x, c.query.Key, e), group
		if len(found) == 0 {
			continue
		}
		if !x.column.OfPartition() {
			same = ofRow(group, e.Clustering)
		}
		for _, term := range found {
			matches := within(term, terms)
			for i := range same {
				same[i].fresh = same[i].fresh || bytes.Equal(term, same[i].term())
				same[i].matches = same[i].matches || matches
			}
		}
		if x.column.Kind == schema.PartitionKeyColumn {
			return // one live cell proves the key
		}
	}
}

// ofRow returns the candidates that name a row.
func ofRow(group []candidate, clustering []byte) []candidate {
	from, _ := slices.BinarySearchFunc(group, clustering, func(c candidate, target []byte) int { return bytes.Compare(c.row, target) })
	to := from
	for to < len(group) && bytes.Equal(group[to].row, clustering) {
		to++
	}
	return group[from:to]
}

// within reports whether a term lies between two bounds.
func within(term []byte, bounds row.Slice) bool {
	var buf [64]byte
	at := append(append(buf[:0], term...), row.At)
	return holds(bounds, at)
}

func holds(s row.Slice, clustering []byte) bool {
	return bytes.Compare(s.Start, clustering) < 0 && bytes.Compare(clustering, s.End) < 0
}

func (c *checker) delete(ctx context.Context, stale *candidate) {
	if stale.stamp >= c.horizon {
		return
	}
	if bucket := bucketOf(stale.key); bucket != c.bucket || c.count == maxStale {
		c.flush(ctx)
		c.bucket = bucket
	}
	c.stale.Row(stale.clustering)
	c.stale.DeleteRow(row.Deletion{Timestamp: stale.stamp, DeletedAt: c.set.clock.now().Unix()})
	c.count++
}

// flush writes the deletions gathered so far. They only save later lookups work, so a failure,
// as on a full disk, is no reason to fail this one.
func (c *checker) flush(ctx context.Context) {
	if c.count == 0 {
		return
	}
	_, _ = c.set.store.Apply(ctx, row.Mutation{
		c.index.stateUpdate(horizonColumn, nil, c.horizon),
		{Table: c.index.Storage, Key: appendBucketKey(nil, c.bucket), Entries: c.stale.Entries()},
	})
	c.stale.Reset()
	c.count = 0
}
