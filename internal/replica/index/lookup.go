package index

import (
	"bytes"
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/row"
)

// maxGroup is how many candidates of one partition are checked and read at once.
const maxGroup = 128

// lookup is the iterator of a query with a Lookup. It yields the rows that match on this node,
// each with its partition's head and the tombstones around it.
type lookup struct {
	ctx        context.Context //nolint:containedctx // lives for one query
	query      *row.Query
	candidates finder
	checker    checker

	key  row.Key
	read row.Query
	rows row.Iterator // of the current group, or nil
	// again is set from a partition's second group on: its head has been yielded.
	again bool
	err   error
}

func (s *Set) newLookup(ctx context.Context, x *index, q *row.Query) *lookup {
	return &lookup{ctx: ctx, query: q, candidates: s.newFinder(x, q), checker: s.newChecker(x, q.Now)}
}

func (l *lookup) NextPartition() row.Key {
	l.closeRows()
	for finished := l.key; l.err == nil; {
		next := l.peek()
		if len(next) == 0 {
			break
		}
		if l.key, l.again = next[0].key, false; bytes.Equal(l.key, finished) {
			l.candidates.skipPartition(l.key)
		} else if l.openGroup() {
			return l.key
		}
	}
	return nil
}

func (l *lookup) Next() *row.Entry {
	for l.rows != nil {
		if e := l.rows.Next(); e != nil {
			if l.again && row.IsHead(e.Clustering) {
				continue
			}
			return e
		}
		l.closeRows()
		// A partition's terms all lead to the same rows, so one group of them is enough.
		l.again = l.checker.index.column.OfPartition() || l.openGroup()
	}
	return nil
}

func (l *lookup) peek() (next []candidate) {
	if l.err == nil {
		l.err = l.ctx.Err() // a run of stale postings yields nothing that the reader could stop at
	}
	if l.err == nil {
		next, l.err = l.candidates.peek(l.ctx)
	}
	return next
}

// openGroup starts to read the next matches in the current partition, if there are any.
func (l *lookup) openGroup() bool {
	for {
		next, n := l.peek(), 0
		// The postings of one row stay together, or it would be read twice.
		for n < len(next) && bytes.Equal(next[n].key, l.key) && (n < maxGroup || bytes.Equal(next[n].row, next[n-1].row)) {
			n++
		}
		if n == 0 {
			return false
		}
		group := l.candidates.take(n)
		if l.err = l.checker.check(l.ctx, group, l.query.Lookup.Terms); l.err == nil && l.openRows(group) {
			return true
		}
	}
}

func (l *lookup) openRows(group []candidate) bool {
	q := l.query
	if !slices.ContainsFunc(group, func(c candidate) bool { return c.matches }) {
		return false
	}
	l.read = row.Query{Table: q.Table, Key: l.key, Slices: q.Slices, Limit: q.Limit, Now: q.Now, Memory: q.Memory}
	if !l.checker.index.column.OfPartition() {
		l.read.Slices = rowSlices(group, func(c *candidate) bool { return c.matches })
	} else if q.Resumes(l.key) {
		l.read.Resume = q.Resume
	}
	if q.Resumes(l.key) {
		l.read.From = q.From
	}
	rows, err := l.checker.set.store.Read(l.ctx, &l.read)
	if l.err = err; err != nil {
		return false
	}
	if l.rows = rows; rows.NextPartition() == nil {
		l.closeRows()
	}
	return l.rows != nil
}

func (l *lookup) closeRows() {
	if l.rows != nil {
		l.err = l.Err()
		l.rows.Close()
		l.rows = nil
	}
}

func (l *lookup) Err() error {
	if l.err == nil && l.rows != nil {
		return l.rows.Err()
	}
	return l.err
}

func (l *lookup) Close() {
	l.closeRows()
	l.checker.flush(l.ctx)
}
