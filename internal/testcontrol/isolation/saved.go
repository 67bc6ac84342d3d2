package isolation

import (
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// maxStates bounds the saved states, which take some memory even if they have no rows.
const maxStates = 10_000

// A label tells saved states apart. A new state replaces the one with its label.
type label struct {
	Name  string            `json:"name"`
	Scope testcontrol.Scope `json:"scope"`
}

// A savedState is one node's share of a saved state. It never changes.
type savedState struct {
	label
	id     uuid.UUID // the same on every node
	nodes  []ring.NodeID
	schema *schema.Snapshot
	clock  testcontrol.Clock
	images map[row.TableID]storage.Image
	bytes  int64
}

// Saved holds a node's saved states, in memory. The zero value has none.
type Saved struct {
	mu     sync.Mutex
	states []*savedState // oldest first
}

// room returns how many of maxBytes are left for a state with this label.
func (s *Saved) room(l label, maxBytes int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, state := range s.states {
		if state.label != l {
			maxBytes -= state.bytes
		}
	}
	return maxBytes
}

func (s *Saved) put(next *savedState) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.states = slices.DeleteFunc(s.states, func(state *savedState) bool { return state.label == next.label })
	if len(s.states) == maxStates {
		return testcontrol.Refusef("%d states are already saved: use one of their names again", maxStates)
	}
	s.states = append(s.states, next)
	return nil
}

// Forget frees the states with a name.
func (s *Saved) Forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.states = slices.DeleteFunc(s.states, func(state *savedState) bool { return state.Name == name })
}

// find returns the state with a label, or else the latest with its name that includes its scope, or nil.
func (s *Saved) find(l label) *savedState {
	if exact := s.latest(func(state *savedState) bool { return state.label == l }); exact != nil {
		return exact
	}
	return s.latest(func(state *savedState) bool { return state.Name == l.Name && state.Scope.Includes(l.Scope) })
}

func (s *Saved) byID(id uuid.UUID) (*savedState, error) {
	if state := s.latest(func(state *savedState) bool { return state.id == id }); state != nil {
		return state, nil
	}
	return nil, testcontrol.Refusef("it no longer has the saved state, as after a restart: save again")
}

func (s *Saved) latest(wanted func(*savedState) bool) *savedState {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, state := range slices.Backward(s.states) {
		if wanted(state) {
			return state
		}
	}
	return nil
}
