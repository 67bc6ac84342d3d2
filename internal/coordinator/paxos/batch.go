package paxos

import (
	"bytes"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// A batch ends at either of these sizes.
const (
	MaxBatchRequests = 512
	maxBatchBytes    = 1 << 20
)

// ErrBeyondPage means that a request needs more of the partition than its batch has read.
var ErrBeyondPage = errors.New("the request reads beyond its batch's page")

// Shareable reports whether a query of one partition can be answered from a Batch.
func Shareable(q *row.Query) bool {
	return !q.Reverse && len(q.Resume) == 0 && len(q.From.Clustering) == 0 && q.Lookup == nil
}

// Covers reports whether a shareable query selects all the rows that another does.
func Covers(q, other *row.Query) bool {
	if q.Slices == nil || other.Slices == nil {
		return q.Slices == nil && other.Slices == nil
	}
	for _, wanted := range other.Slices {
		i, _ := slices.BinarySearchFunc(q.Slices, wanted.End, func(s row.Slice, end []byte) int { return bytes.Compare(s.End, end) })
		if i == len(q.Slices) || bytes.Compare(q.Slices[i].Start, wanted.Start) > 0 {
			return false
		}
	}
	return true
}

// Union returns a shareable query that covers the first of some, and as many of the next as it
// can. A few rows are never widened to a whole partition, which may be large.
func Union(queries []*row.Query) row.Query {
	union := *queries[0]
	var added []row.Slice
	for _, q := range queries[1:] {
		if (q.Slices == nil) != (union.Slices == nil) {
			break
		}
		if !Covers(&union, q) {
			added = append(added, q.Slices...)
		}
	}
	if len(added) > 0 {
		union.Slices = row.Coalesce(append(added, union.Slices...))
		union.Limit = 0
		union.Point = false
	}
	return union
}

// A Batch decides requests for one partition in order, each on the data as those before have left it.
type Batch struct {
	table row.TableID
	key   row.Key

	entries []byte           // of the page, with all of written but unmerged
	end     replica.Position // of the page

	written  []byte // to the partition that is read
	unmerged []byte
	others   row.Mutation
	size     int
}

// NewBatch returns a batch on the first page of a shareable query.
func NewBatch(q *row.Query, page *replica.Page) Batch {
	b := Batch{table: q.Table, key: q.Key, end: page.Next}
	if len(page.Partitions) > 0 {
		b.entries = page.Partitions[0].Entries
	}
	return b
}

// Full reports whether the batch should take no more requests.
func (b *Batch) Full() bool { return b.size >= maxBatchBytes }

// Read returns what a covered query now selects, or ErrBeyondPage. The iterator keeps q, and nothing of another request.
func (b *Batch) Read(q *row.Query) (row.Iterator, error) {
	if !b.holdsAll(q) {
		return nil, ErrBeyondPage
	}
	return b.scan(q), nil
}

func (b *Batch) holdsAll(q *row.Query) bool {
	switch {
	case b.end.End():
		return true
	case q.Slices == nil || b.end.InRow():
		return false
	}
	return len(q.Slices) == 0 || bytes.Compare(q.Slices[len(q.Slices)-1].End, b.end.Bound) <= 0
}

func (b *Batch) scan(q *row.Query) row.Iterator {
	if len(b.unmerged) > 0 {
		b.entries = row.MergeEntries(nil, b.entries, b.unmerged)
		b.unmerged = nil
	}
	return row.Scan(row.NewCursor(q.Key, b.entries), q)
}

// Decide shows decide what a covered query selects, and adds what it writes. After an error, be it
// decide's own, its panic or ErrBeyondPage, the batch is as it was.
func (b *Batch) Decide(q *row.Query, timestamp int64, decide replica.Decider) error {
	current := b.scan(q)
	defer current.Close()
	if !b.holdsAll(q) {
		current = &partial{Iterator: current, key: b.key, end: b.end}
	}
	return b.DecideOn(current, timestamp, decide)
}

// DecideOn is Decide for a request that has its own way to read, and so is alone in its batch.
func (b *Batch) DecideOn(current row.Iterator, timestamp int64, decide replica.Decider) error {
	var m row.Mutation
	err := panics.Run(func() (err error) {
		m, err = decide(current, timestamp)
		return err
	})
	switch {
	case current.Err() != nil:
		return current.Err()
	case err != nil || len(m) == 0:
		return err
	}
	if err := m.Validate(); err != nil {
		return err
	}
	b.add(m)
	return nil
}

func (b *Batch) add(m row.Mutation) {
	b.size += m.Size()
	for _, u := range m {
		if u.Table != b.table || !bytes.Equal(u.Key, b.key) {
			b.others = append(b.others, u)
			continue
		}
		b.unmerged = merged(b.unmerged, u.Entries)
		b.written = merged(b.written, u.Entries)
	}
}

func merged(a, b []byte) []byte {
	if len(a) == 0 {
		return b
	}
	return row.MergeEntries(nil, a, b)
}

// Size returns how many bytes the requests so far have written.
func (b *Batch) Size() int { return b.size }

// Value returns the one mutation of all the requests, encoded. It is empty if they write nothing.
func (b *Batch) Value() []byte {
	m := make(row.Mutation, 0, 4)
	if len(b.written) > 0 {
		m = append(m, row.Update{Table: b.table, Key: b.key, Entries: b.written})
	}
	m = append(m, b.others...)
	if len(m) == 0 {
		return nil
	}
	const overhead = 32 // of each update: its table and two lengths
	return row.AppendMutation(make([]byte, 0, m.Size()+overhead*len(m)), m)
}

// partial fails a reader that reaches the end of a page which the partition goes on after.
type partial struct {
	row.Iterator
	key     row.Key
	end     replica.Position
	overrun bool
}

func (p *partial) Next() *row.Entry {
	e := p.Iterator.Next()
	if e == nil || !p.end.Beyond(replica.PositionOf(p.key, e), false) {
		p.overrun = true
	}
	if p.overrun {
		return nil
	}
	return e
}

func (p *partial) Err() error {
	if p.overrun {
		return ErrBeyondPage
	}
	return p.Iterator.Err()
}
