package replica

import (
	"context"
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// scanStride is how many entries and partitions a Scan passes between looks at the clock.
	scanStride = 16
	// slowStride is how long a stride may take before each call of the next is timed.
	slowStride = 5 * time.Millisecond
	// scanPageSteps is the progress that is due within a Scan's patience, unless MaxPageBytes
	// come first: as much as a replica must find in the time that it has for a page.
	scanPageSteps = 1024
)

// ErrSlowScan ends a Scan whose source has taken too long over a page's worth of entries.
var ErrSlowScan = errors.New("the read made too little progress")

// A Scan is an iterator that ends when its context does, or when its source is too slow.
// Time that its reader spends between calls does not count.
type Scan struct {
	row.Iterator
	ctx      context.Context //nolint:containedctx // lives for one query
	patience time.Duration
	err      error

	strideBegan time.Time
	timed       bool // the last stride was slow, for the source's sake or the reader's

	// Since the last page's worth:
	steps, bytes int
	spent        time.Duration
}

// Reset starts the scan on a source, which it closes when it is closed.
func (s *Scan) Reset(ctx context.Context, source row.Iterator, patience time.Duration) {
	*s = Scan{Iterator: source, ctx: ctx, patience: patience}
}

// NextPartition implements row.Iterator.
func (s *Scan) NextPartition() row.Key {
	if !s.step() {
		return nil
	}
	if s.timed {
		defer s.charge(time.Now())
	}
	return s.Iterator.NextPartition()
}

// Next implements row.Iterator.
func (s *Scan) Next() *row.Entry {
	if !s.step() {
		return nil
	}
	if s.timed {
		defer s.charge(time.Now())
	}
	e := s.Iterator.Next()
	if e != nil {
		s.bytes += len(e.Body)
	}
	return e
}

// Err implements row.Iterator.
func (s *Scan) Err() error {
	if s.err != nil {
		return s.err
	}
	return s.Iterator.Err()
}

func (s *Scan) charge(began time.Time) { s.spent += time.Since(began) }

// step reports whether the scan may go on.
func (s *Scan) step() bool {
	s.steps++
	if s.err == nil && s.steps%scanStride == 0 {
		s.err = s.endStride()
	}
	return s.err == nil
}

func (s *Scan) endStride() error {
	now := time.Now()
	s.timed = !s.strideBegan.IsZero() && now.Sub(s.strideBegan) > slowStride
	s.strideBegan = now
	if s.spent > s.patience {
		return ErrSlowScan
	}
	paged := s.steps >= scanPageSteps || s.bytes >= MaxPageBytes
	if paged {
		s.steps, s.bytes, s.spent = 0, 0, 0
	}
	if paged || s.timed {
		inline.Leave(s.ctx) // only a connection that is being read can be seen to close
	}
	return s.ctx.Err()
}
