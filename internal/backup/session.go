package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/wait"
)

const (
	// sessionLifetime is how long a node keeps what a silent driver has asked for.
	sessionLifetime = 5 * time.Minute
	maxSessions     = 256
)

var errNoSession = errors.New("the node no longer knows of this backup or restore: it was restarted, or kept waiting too long")

func newSessionID() string { return strings.ToLower(rand.Text()[:12]) }

// sessions holds what must be undone if the process that drives a backup or a restore dies.
type sessions struct {
	mu     sync.Mutex
	live   map[string]*session
	closed bool
	undone sync.WaitGroup
}

type session struct {
	value    any
	undo     func()
	lifetime time.Duration
	expiry   *time.Timer
}

// begin keeps a value until the session ends, or has not been used for its
// lifetime. Then undo runs, as it does at once if begin fails.
func (s *sessions) begin(id string, lifetime time.Duration, value any, undo func()) error {
	s.mu.Lock()
	if s.closed || len(s.live) >= maxSessions || s.live[id] != nil {
		s.mu.Unlock()
		undo()
		return errors.New("the node is stopping, or has too many backups and restores under way")
	}
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[string]*session{}
	}
	s.undone.Add(1)
	s.live[id] = &session{value, undo, lifetime, time.AfterFunc(lifetime, func() { s.end(id) })}
	return nil
}

// find returns a session's value, and renews it.
func find[T any](s *sessions, id string) (value T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.live[id]; found != nil {
		if value, ok := found.value.(T); ok {
			found.expiry.Reset(found.lifetime)
			return value, nil
		}
	}
	return value, errNoSession
}

func (s *sessions) has(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[id] != nil
}

// end reports whether the session had lasted until now.
func (s *sessions) end(id string) bool {
	s.mu.Lock()
	found := s.live[id]
	delete(s.live, id)
	s.mu.Unlock()
	if found != nil {
		found.expiry.Stop()
		found.undo()
		s.undone.Done()
	}
	return found != nil
}

func (s *sessions) close() {
	s.mu.Lock()
	s.closed = true
	ids := slices.Collect(maps.Keys(s.live))
	s.mu.Unlock()
	for _, id := range ids {
		s.end(id)
	}
	s.undone.Wait()
}

// hold renews sessions, given as requests with no operation, until the returned function releases them.
func hold(ctx context.Context, call Caller, held ...Request) (release func()) {
	send := func(ctx context.Context, op string) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		_ = each(ctx, held, func(_ int, req Request) error { // a lost session fails its next use, and one that is left expires
			req.Op = op
			_, err := call(ctx, req)
			return err
		})
	}
	ctx, stop := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for wait.Sleep(ctx, sessionLifetime/5) == nil {
			send(ctx, opRenew)
		}
	})
	return func() {
		stop()
		renewing.Wait()
		send(context.WithoutCancel(ctx), opRelease)
	}
}

// each runs f for all items at once, and returns the first one's error that has any.
func each[T any](ctx context.Context, items []T, f func(int, T) error) error {
	return cmp.Or(wait.All(ctx, len(items), func(i int) error { return f(i, items[i]) })...)
}
