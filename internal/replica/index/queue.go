package index

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// maxLate is how many postings behind its cursor a lane keeps. With more, the cursor goes back to the first.
const maxLate = 256

// A Queue reads a derived index in the order of its numbers, from a cursor, so that it passes each
// posting and each tombstone once. A posting that is written behind the cursor is not lost, but may
// come twice. The cursor is kept in memory alone. A Queue serves one goroutine.
type Queue struct {
	set   *Set
	index *index
	lanes [buckets]lane
}

// An Entry is a row that a queue has yielded.
type Entry struct {
	Key        row.Key
	Clustering []byte
	posting    posting
}

// OpenQueue returns a queue of the derived index with this storage id, which must be closed.
// While the index is being built, rows come as the build finds them.
func (s *Set) OpenQueue(id row.TableID) (*Queue, error) {
	x := s.catalog.Load().byID.Get(id)
	if x == nil || x.derive == nil {
		return nil, storage.ErrNoTable
	}
	q := &Queue{set: s, index: x}
	x.queues.edit(func(all []*Queue) []*Queue { return append(all, q) })
	return q, nil
}

// Close ends the queue.
func (q *Queue) Close() {
	q.index.queues.edit(func(all []*Queue) []*Queue {
		return slices.DeleteFunc(all, func(other *Queue) bool { return other == q })
	})
}

// Take returns the next rows whose numbers are from first to last, both included. It takes an equal
// share of limit from each part of the ring, and returns none only if none is left. Rows whose keys
// are not wanted are passed for good. With an error it still returns the rows that it has passed.
func (q *Queue) Take(ctx context.Context, first, last int64, limit int, wanted func(row.Key) bool) ([]Entry, error) {
	numbers := row.Slice{Start: numberBound(first, row.Before), End: numberBound(last, row.After)}
	share := max(limit/buckets, 1)
	var taken []Entry
	for bucket := range buckets {
		for full := len(taken) + share; len(taken) < full; {
			next, err := q.next(ctx, bucket, numbers, full-len(taken))
			entries := entriesOf(next, wanted)
			if err != nil {
				return append(taken, entries...), err
			}
			if len(next) == 0 {
				break
			}
			entries, err = q.Current(ctx, entries)
			taken = append(taken, entries...)
			if err != nil {
				return taken, err
			}
		}
	}
	return taken, nil
}

func entriesOf(postings []posting, wanted func(row.Key) bool) (entries []Entry) {
	for _, p := range postings {
		if key, clustering := parsePlace(p.place()); wanted(key) {
			entries = append(entries, Entry{key, clustering, p})
		}
	}
	return entries
}

// next returns some postings of a bucket: late ones if there are any, or else those after the cursor.
func (q *Queue) next(ctx context.Context, bucket int, numbers row.Slice, limit int) ([]posting, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l := &q.lanes[bucket]
	next := l.open(numbers, limit)
	if len(next) > 0 {
		return next, nil
	}
	err := q.set.scan(ctx, q.index, bucket, row.Slice{Start: l.cursor, End: numbers.End}, func(p posting) bool {
		p.clustering = bytes.Clone(p.clustering)
		next = append(next, p)
		return len(next) < limit
	})
	switch {
	case err == nil && len(next) < limit:
		l.cursor = numbers.End
	case len(next) > 0:
		l.cursor = boundAfter(next[len(next)-1].clustering)
	}
	return next, err
}

// Current returns the entries whose rows still have their numbers on this node, in the same memory,
// and deletes the postings of the others. After an error it keeps those that it has not judged.
func (q *Queue) Current(ctx context.Context, entries []Entry) ([]Entry, error) {
	c := q.set.newChecker(q.index, q.set.store.ExpiryTime())
	defer c.flush(ctx)
	current := entries[:0]
	for i, e := range entries {
		group := []candidate{{posting: e.posting, key: e.Key, row: e.Clustering}}
		if err := c.check(ctx, group, row.Whole); err != nil {
			return append(current, entries[i:]...), err
		}
		if group[0].fresh {
			current = append(current, e)
		}
	}
	return current, nil
}

// A lane is a queue's position in one bucket.
type lane struct {
	cursor []byte // a bound; only the reader uses it

	mu      sync.Mutex
	reading row.Slice // what the cursor may have passed; the zero value holds nothing
	late    []posting // written there since
	rewind  []byte    // if it is set, a bound before late postings for which there was no room
}

// hear takes note of a posting that has been written, if the cursor may be beyond it.
func (l *lane) hear(p posting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !holds(l.reading, p.clustering) || l.rewind != nil && bytes.Compare(l.rewind, p.clustering) < 0 {
		return
	}
	p.clustering = bytes.Clone(p.clustering)
	l.late = append(l.late, p)
	if len(l.late) > maxLate {
		lowest := slices.MinFunc(l.late, func(a, b posting) int { return bytes.Compare(a.clustering, b.clustering) })
		l.rewind = row.AppendBound(nil, lowest.clustering, row.Before)
		l.late = nil
	}
}

// open tells writers what is about to be read, puts the cursor within that, and takes some late postings.
func (l *lane) open(numbers row.Slice, limit int) []posting {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rewind != nil && bytes.Compare(l.rewind, l.cursor) < 0 {
		l.cursor = l.rewind
	}
	l.rewind = nil
	// Numbers that go by a clock fall when it is set back.
	if bytes.Compare(l.cursor, numbers.Start) < 0 || bytes.Compare(numbers.Start, l.reading.Start) < 0 {
		l.cursor = numbers.Start
	}
	if bytes.Compare(l.cursor, numbers.End) > 0 {
		l.cursor = numbers.End
	}
	l.reading = numbers

	// The cursor will come to the others.
	passed := row.Slice{Start: numbers.Start, End: l.cursor}
	l.late = slices.DeleteFunc(l.late, func(p posting) bool { return !holds(passed, p.clustering) })
	taken := slices.Clone(l.late[:min(limit, len(l.late))])
	l.late = slices.Delete(l.late, 0, len(taken))
	return taken
}

// A queueList is the open queues of an index. Writers read it without a lock.
type queueList struct {
	mu   sync.Mutex // orders edits
	list atomic.Pointer[[]*Queue]
}

func (l *queueList) all() []*Queue {
	if list := l.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (l *queueList) edit(change func([]*Queue) []*Queue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.list.Store(new(change(slices.Clone(l.all()))))
}
