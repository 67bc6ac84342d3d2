package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/inline"
)

const (
	// lockShards is the number of maps over which Locks spreads its keys.
	lockShards = 64
	// lockPatience is how long a request waits for others on the same key.
	lockPatience = 5 * time.Second
)

// ErrBusy reports that a key stayed locked for too long. Nothing was applied.
var ErrBusy = errors.New("timed out waiting for other requests on the same key")

// Locks is a set of first-come, first-served locks, one for each 64-bit key.
// A free lock costs no memory, and taking it allocates nothing. Unlike a mutex,
// a lock may be held across I/O. The zero value is ready for use.
type Locks struct {
	shards [lockShards]lockShard
}

type lockShard struct {
	mu sync.Mutex
	// held has an entry for each held lock: the queue of those who wait for it.
	held map[uint64][]chan struct{}
}

// Lock takes the lock for key. It gives up with ErrBusy after waiting for
// patience, and with ctx's error when that ends.
func (l *Locks) Lock(ctx context.Context, key uint64, patience time.Duration) error {
	s := &l.shards[key%lockShards]
	s.mu.Lock()
	queue, taken := s.held[key]
	if !taken {
		if s.held == nil {
			s.held = make(map[uint64][]chan struct{})
		}
		s.held[key] = nil
		s.mu.Unlock()
		return nil
	}
	granted := make(chan struct{})
	s.held[key] = append(queue, granted)
	s.mu.Unlock()

	inline.Leave(ctx)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	err := ErrBusy
	select {
	case <-granted:
		return nil
	case <-timer.C:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if !s.leaveQueue(key, granted) {
		return nil
	}
	return err
}

// with runs f under the lock for key, which a panic releases too.
func (l *Locks) with(ctx context.Context, key uint64, f func() error) error {
	if err := l.Lock(ctx, key, lockPatience); err != nil {
		return err
	}
	defer l.Unlock(key)
	return f()
}

// leaveQueue reports false if the waiter has been granted the lock meanwhile.
func (s *lockShard) leaveQueue(key uint64, waiter chan struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.held[key], waiter)
	if i >= 0 {
		s.held[key] = slices.Delete(s.held[key], i, i+1)
	}
	return i >= 0
}

// Unlock passes the lock for key to the next in its queue.
func (l *Locks) Unlock(key uint64) {
	s := &l.shards[key%lockShards]
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := s.held[key]
	if len(queue) == 0 {
		delete(s.held, key)
		return
	}
	close(queue[0])
	s.held[key] = queue[1:]
}

// drain waits until every lock that is held now has been released once.
func (l *Locks) drain(ctx context.Context) error {
	for i := range l.shards {
		s := &l.shards[i]
		s.mu.Lock()
		keys := slices.Collect(maps.Keys(s.held))
		s.mu.Unlock()
		for _, key := range keys {
			if err := l.Lock(ctx, key, lockPatience); err != nil {
				return err
			}
			l.Unlock(key)
		}
	}
	return nil
}
