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

// bounded makes a local read end with ctx, or when it gets too slow.
func (c *Coordinator) bounded(ctx context.Context, level Consistency, q *row.Query, it row.Iterator) row.Iterator {
	if q.Point {
		return it
	}
	s := localScans.Get().(*localScan)
	s.Reset(ctx, it, c.cfg.ReadTimeout)
	s.level = level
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
