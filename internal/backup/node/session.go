package node

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// maxSessions is how many snapshots, shut gates and restores a node keeps at once.
const maxSessions = 256

var errNoSession = errors.New("the node no longer knows of this backup or restore: it was restarted, or kept waiting too long")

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
	s.live[id] = &session{value: value, undo: undo, lifetime: lifetime, expiry: time.AfterFunc(lifetime, func() { s.end(id) })}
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
