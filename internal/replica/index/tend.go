package index

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// A step of a build or a sweep is about a millisecond's work, and is followed by a pause for
	// the sake of clients. Each step reads afresh, so none pins a memtable or a file for long.
	stepEntries  = 1024
	stepPostings = 256
	stepPause    = time.Millisecond
	retryDelay   = 5 * time.Second
)

func (st *state) due() bool { return !st.built.Load() || st.unswept.Load() >= st.sweepAt.Load() }

// tend starts a worker if the index is due for a build or a sweep, and has none.
func (s *Set) tend(x *index) {
	if !x.due() || x.dormant() || x.tended.Load() || x.tended.Swap(true) {
		return
	}
	s.workers.Go(func(ctx context.Context) { s.work(ctx, x) })
}

func (s *Set) work(ctx context.Context, x *index) {
	for x.due() {
		err := s.inTurn(ctx, func() error {
			if x.built.Load() {
				return s.sweep(ctx, x)
			}
			return s.build(ctx, x)
		})
		if errors.Is(err, storage.ErrNoTable) || errors.Is(err, storage.ErrClosed) || ctx.Err() != nil {
			return
		}
		if err != nil {
			panics.Log(s.logger, err)
			s.logger.Error("work on an index failed and will be retried", "table", x.table.String(), "index", x.Name, "error", err)
			_ = wait.Sleep(ctx, retryDelay) // cut short only by Close, which the next round notices
		}
	}
	x.tended.Store(false)
	s.tend(x) // in case it fell due just now
}

func (s *Set) inTurn(ctx context.Context, work func() error) error {
	if err := s.turn.LockContext(ctx); err != nil {
		return err
	}
	defer s.turn.Unlock()
	return panics.Run(work)
}

// build posts the rows that the table had before the index.
func (s *Set) build(ctx context.Context, x *index) error {
	b := builder{set: s, index: x, key: x.builtTo}
	for {
		done, err := b.step(ctx)
		if err == nil && done {
			err = s.saveSize(ctx, x, b.postings)
			x.built.Store(err == nil)
		}
		if err != nil || done {
			return err
		}
		x.builtTo = bytes.Clone(b.key)
		if err := errors.Join(s.save(ctx, x, progressColumn, b.key), wait.Sleep(ctx, stepPause)); err != nil {
			return err
		}
	}
}

// builder is a build's position in the table.
type builder struct {
	set        *Set
	index      *index
	end        row.Key // the bound at which it stops, if that is not the table's end
	key        row.Key
	clustering []byte // the last one posted in that partition
	postings   int64
}

// step posts some whole rows, and reports whether it has reached its end.
func (b *builder) step(ctx context.Context) (done bool, err error) {
	x, now := b.index, b.set.store.ExpiryTime()
	q := &row.Query{Table: x.table.Storage, Range: row.KeyRange{Start: bytes.Clone(b.key), End: b.end}, Resume: bytes.Clone(b.clustering), Now: now}
	if x.column.Kind == schema.StaticColumn {
		q.Slices = []row.Slice{}
	}
	it, err := b.set.store.Read(ctx, q)
	if err != nil {
		return false, err
	}
	it = row.Purge(it, row.PurgeOptions{Now: now})
	defer it.Close()
	p := b.set.newPoster()
	defer p.release()

	entries := 0
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		if bucketOf(key) != p.bucket {
			b.postings += p.seal(x)
		}
		if b.key, b.clustering = append(b.key[:0], key...), b.clustering[:0]; entries >= stepEntries {
			return false, b.write(ctx, p)
		}
		for e := it.Next(); e != nil; e = it.Next() {
			// A read resumes only after a row, and gives the head again each time.
			if entries++; entries > stepEntries && isRow(b.clustering) && !bytes.Equal(e.Clustering, b.clustering) {
				return false, b.write(ctx, p)
			}
			b.clustering = append(b.clustering[:0], e.Clustering...)
			if p.add(x, key, e); p.pending >= 2*stepEntries { // within one huge collection
				if err := b.write(ctx, p); err != nil {
					return false, err
				}
			}
		}
	}
	return true, errors.Join(it.Err(), b.write(ctx, p))
}

func isRow(clustering []byte) bool { return !row.IsHead(clustering) && !row.IsBound(clustering) }

func (b *builder) write(ctx context.Context, p *poster) error {
	b.postings += p.seal(b.index)
	_, err := b.set.store.Apply(ctx, p.mutation)
	p.announce()
	p.mutation, p.arena = p.mutation[:0], p.arena[:0]
	return err
}

// sweep checks every posting.
func (s *Set) sweep(ctx context.Context, x *index) error {
	x.unswept.Store(0)
	var fresh int64
	for bucket := range buckets {
		for rest := row.Whole; ; {
			step, err := s.sweepStep(ctx, x, bucket, rest)
			if err != nil {
				return err
			}
			for _, c := range step {
				if c.fresh {
					fresh++
				}
			}
			if len(step) < stepPostings {
				break
			}
			rest.Start = boundAfter(step[len(step)-1].clustering)
			if err := wait.Sleep(ctx, stepPause); err != nil {
				return err
			}
		}
	}
	return s.saveSize(ctx, x, fresh)
}

// sweepStep checks the first postings of a slice, and returns them.
func (s *Set) sweepStep(ctx context.Context, x *index, bucket int, slice row.Slice) (step []candidate, err error) {
	c := s.newChecker(x, s.store.ExpiryTime())
	defer c.flush(ctx)
	err = s.scan(ctx, x, bucket, slice, func(p posting) bool {
		p.clustering = bytes.Clone(p.clustering)
		key, clustering := parsePlace(p.place())
		step = append(step, candidate{posting: p, key: key, row: clustering})
		return len(step) < stepPostings
	})
	for i := 0; i < len(step) && err == nil; i++ {
		err = c.check(ctx, step[i:i+1], row.Whole)
	}
	return step, err
}
