package coordinator

import (
	"context"
	"errors"
	"sync"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// A localScan is a read of this node's replica alone, with the deadline of a replicated one.
type localScan struct {
	replica.Scan
	level Consistency
}

var localScans = sync.Pool{New: func() any { return new(localScan) }}

// readOwnCopy reads this node's replica alone. It returns nil if the route has been given up meanwhile.
func (c *Coordinator) readOwnCopy(ctx context.Context, r *route, q *row.Query) (row.Iterator, error) {
	it, err := c.replica.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	return c.admitScan(ctx, r, q, it), nil
}

// admitScan makes a local read end with ctx, or when it gets too slow. If the route has been given
// up, it closes the read and returns nil.
func (c *Coordinator) admitScan(ctx context.Context, r *route, q *row.Query, it row.Iterator) row.Iterator {
	if !c.epochHolds(r) {
		it.Close()
		return nil
	}
	if q.Point {
		return it
	}
	s := localScans.Get().(*localScan)
	s.Reset(ctx, it, c.cfg.ReadTimeout)
	s.level = r.level
	return s
}

func (s *localScan) Err() error { return slowAsTimeout(s.Scan.Err(), s.level) }

func (s *localScan) Close() {
	s.Scan.Close()
	*s = localScan{}
	localScans.Put(s)
}

func slowAsTimeout(err error, level Consistency) error {
	if errors.Is(err, replica.ErrSlowScan) {
		return &Timeout{Consistency: level, Required: 1}
	}
	return err
}
