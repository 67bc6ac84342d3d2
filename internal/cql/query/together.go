package query

import (
	"errors"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// maxOpenPartitions is how many partitions of an IN list are asked for at once.
const maxOpenPartitions = 16

// A pending read is a partition whose first page has been fetched, or has failed.
type pending struct {
	query  row.Query
	source row.Iterator
	err    error
}

// readInTurn reads partitions of this node one by one, which is the cheapest way while they are in
// memory. Once the request has had to wait, it reads the rest together, so that they overlap on the disk.
func (x *execution) readInTurn(keys []row.Key) error {
	var left *atomic.Bool
	if outer := x.req.Context; len(keys) > 1 && !x.plan.virtual {
		x.req.Context, left = inline.Watch(outer)
		defer func() { x.req.Context = outer }()
	}
	for i := 0; i < len(keys) && !x.done; i++ {
		if left != nil && left.Load() {
			return x.readTogether(keys[i:])
		}
		x.query.Key = keys[i]
		before := len(x.res.Rows)
		err := x.read()
		x.watch(len(x.res.Rows) - before)
		if err != nil {
			return err
		}
		x.query.Resume = nil
	}
	return nil
}

// readTogether reads partitions that may be on other nodes. It passes them on in
// order, but pays one round trip for each group and not for each partition.
func (x *execution) readTogether(keys []row.Key) error {
	for len(keys) > 0 && !x.done {
		// Most partitions that are asked for have a row, so a nearly full page needs few.
		n := min(len(keys), maxOpenPartitions, max(min(x.limit, x.pageEnd)-x.returned, 1))
		if x.req.Memory.Narrowed() {
			n = 1
		}
		err := x.readPending(x.openAll(keys[:n]))
		if n > 1 && errors.Is(err, budget.ErrShort) {
			x.req.Memory.Narrow()
		}
		if err != nil {
			return err
		}
		keys = keys[n:]
	}
	return nil
}

func (x *execution) openAll(keys []row.Key) []pending {
	reads := make([]pending, len(keys))
	for i, key := range keys {
		r := &reads[i]
		r.query = x.query
		r.query.Key, x.query.Resume = key, nil // only the first partition is resumed
		x.hintLimit(&r.query)
	}
	errs := wait.All(x.req.Context, len(reads), func(i int) (err error) {
		if x.req.Stale != nil {
			reads[i].source = x.req.Stale(&reads[i].query)
			return nil
		}
		reads[i].source, err = x.plan.env.Coordinator.Read(x.req.Context, x.req.Consistency, &reads[i].query)
		return err
	})
	for i, err := range errs {
		reads[i].err = err
	}
	return reads
}

// readPending closes every read. One that the page has no room for cannot fail it.
func (x *execution) readPending(reads []pending) error {
	defer func() {
		for i := range reads {
			if reads[i].err == nil {
				reads[i].source.Close()
			}
		}
	}()
	for i := 0; i < len(reads) && !x.done; i++ {
		if reads[i].err != nil {
			return reads[i].err
		}
		if err := x.readFrom(reads[i].source); err != nil {
			return err
		}
	}
	return nil
}
