package metadata

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/anillodb/anillo/internal/schema"
)

// recentProposals is how many epochs back a proposer can learn whether its proposal was applied.
const recentProposals = 256

// ErrSuperseded means that a proposal was made for another epoch than the state's.
var ErrSuperseded = errors.New("the metadata has changed since the proposal was made")

// Change is one atomic step of the metadata. The zero value changes nothing.
type Change struct {
	Schema   []schema.Change `json:"schema,omitempty"`
	Records  []Record        `json:"records,omitempty"`
	Topology Topology        `json:"topology,omitzero"`
	// Level raises the feature level.
	Level Level `json:"level,omitempty"`
	// Home sets [State.Home].
	Home string `json:"home,omitempty"`
	// Name names a cluster that has no name.
	Name string `json:"name,omitempty"`
	// Fence makes replicas refuse every request that was routed before this change.
	Fence bool `json:"fence,omitempty"`
}

// Empty reports whether c changes nothing.
func (c *Change) Empty() bool {
	return len(c.Schema) == 0 && len(c.Records) == 0 && c.Topology == Topology{} && c.Level == 0 && c.Home == "" && c.Name == "" && !c.Fence
}

// Record is a small named value, such as a role. A nil Value deletes the record.
type Record struct {
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

// Proposal is a change made for one epoch. It applies to that epoch or not at all, so it can be
// sent, logged and replayed any number of times.
type Proposal struct {
	// ID is random, and lets the proposer recognise its own.
	ID   uint64 `json:"id"`
	Base uint64 `json:"base"`
	Change
}

// Apply returns the state that follows s.
func (s *State) Apply(p *Proposal) (*State, error) {
	if p.Base != s.Epoch {
		return nil, ErrSuperseded
	}
	next := *s.Raised(p.Level)
	if err := next.Require(p.level()); err != nil {
		return nil, err
	}
	next.Epoch++
	next.Recent = append(slices.Clip(s.Recent[max(0, len(s.Recent)-recentProposals+1):]), p.ID)
	next.putRecords(p.Records)
	for i := range p.Schema {
		var err error
		next.Schema, err = next.Schema.Apply(&p.Schema[i])
		if err != nil {
			return nil, err
		}
		next.followSchema(&p.Schema[i])
	}
	if p.Home != "" {
		if err := next.changeHome(p.Home); err != nil {
			return nil, err
		}
	}
	if p.Name != "" {
		if err := next.rename(p.Name); err != nil {
			return nil, err
		}
	}
	// From level 4 on a write may be acknowledged that only a read of that level is sure to see.
	if p.Fence || p.Level >= Level4 {
		next.Fence = next.Epoch
	}
	if p.Topology != (Topology{}) {
		if err := next.changeTopology(p.Topology); err != nil {
			return nil, err
		}
	}
	return &next, nil
}

// Applied reports whether p is among the proposals that led to s, whose epoch is past p's base.
func (s *State) Applied(p *Proposal) (bool, error) {
	age := s.Epoch - p.Base
	if age > uint64(len(s.Recent)) {
		return false, fmt.Errorf("the metadata went from epoch %d to %d: the change may or may not have been made", p.Base, s.Epoch)
	}
	return s.Recent[uint64(len(s.Recent))-age] == p.ID, nil
}

// cloneMap is maps.Clone that never returns nil.
func cloneMap[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return maps.Clone(m)
}
