package metadata

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

// Phase is a step of a move. A phase ends when the nodes have all done their part of it, so no two
// running nodes are more than one phase apart.
type Phase int

// The phases, in order.
const (
	// WriteBoth sends writes to old and new replicas. Nodes drain what they began before it.
	WriteBoth Phase = iota + 1
	// Stream refuses requests that leave out the new replicas, which copy what they lack.
	Stream
	// ReadNew sends reads to the new replicas. Nodes drain what they began before it.
	ReadNew
	// FenceOld refuses requests that read from the old replicas.
	FenceOld
	// WriteNew stops writing to the old replicas. Nodes drain what they began before it.
	WriteNew
	// Cleanup refuses requests that write to the old replicas, which delete their copies.
	Cleanup
)

func (p Phase) String() string {
	return [...]string{"", "writing to old and new replicas", "streaming", "reading from new replicas",
		"fencing old replicas", "writing to new replicas", "cleaning up"}[p]
}

// Plan says which nodes a move is for. With neither, it is for a change of replication alone.
type Plan struct {
	Joining ring.NodeID `json:"joining,omitempty"`
	Leaving ring.NodeID `json:"leaving,omitempty"`
	// Tokens are the joining node's.
	Tokens []int64 `json:"tokens,omitempty"`
}

// Move is a change of which nodes hold which ranges. There is one at a time.
type Move struct {
	Joining ring.NodeID `json:"joining,omitempty"`
	Leaving ring.NodeID `json:"leaving,omitempty"`
	// Strategies is the new strategy of each keyspace whose replication changes.
	Strategies map[string]ring.Strategy `json:"strategies,omitempty"`
	Phase      Phase                    `json:"phase"`
	// Since is the epoch at which the phase began.
	Since uint64 `json:"since"`
}

// joint reports whether there is a move, and it has writes going to two sets of replicas.
func (m *Move) joint() bool { return m != nil && m.Phase < WriteNew }

// Reversible reports whether there is a move that can still be rolled back.
func (m *Move) Reversible() bool { return m != nil && m.Phase < ReadNew }

// NextMove returns a move that the state asks for and that can begin, or nil. Lost nodes come
// first, since ranges are short of a copy until they are dealt with. The plan has no tokens yet.
func (s *State) NextMove(alive func(ring.NodeID) bool) *Plan {
	if s.Move != nil {
		return nil
	}
	if n := s.find(func(n *Node) bool { return n.Status == Removing }); n != nil {
		return &Plan{Leaving: n.ID}
	}
	if n := s.find(func(n *Node) bool { return n.Status == Joining && n.Replaces != 0 && alive(n.ID) }); n != nil {
		return &Plan{Joining: n.ID, Leaving: n.Replaces}
	}
	if s.find((*Node).Lost) != nil {
		return nil // any other move could take a range from a live node and give it to the lost one
	}
	if n := s.find(func(n *Node) bool { return n.Status == Joining && alive(n.ID) }); n != nil {
		return &Plan{Joining: n.ID}
	}
	if n := s.find(func(n *Node) bool { return n.Status == Leaving && alive(n.ID) }); n != nil {
		return &Plan{Leaving: n.ID}
	}
	if len(s.wanted()) > 0 {
		return &Plan{}
	}
	return nil
}

// Steady reports whether no move is under way or asked for.
func (s *State) Steady() bool {
	return s.Move == nil && len(s.wanted()) == 0 && s.find(func(n *Node) bool { return n.Status != Normal }) == nil
}

func (s *State) begin(p *Plan) error {
	if s.Move != nil {
		return errors.New("another move is under way")
	}
	if p.Leaving != 0 {
		if _, err := s.member(p.Leaving); err != nil {
			return err
		}
	}
	if p.Joining != 0 {
		if _, err := s.member(p.Joining); err != nil {
			return err
		}
		s.edit(p.Joining).Tokens = p.Tokens
	}
	s.Move = &Move{Joining: p.Joining, Leaving: p.Leaving, Phase: WriteBoth, Since: s.Epoch}
	// Changes of replication come along, unless they could give ranges to a lost node.
	if s.find(func(n *Node) bool { return n.Lost() && n.ID != p.Leaving }) == nil {
		s.Move.Strategies = s.wanted()
	}
	s.placeAll()
	return nil
}

func (s *State) advance() {
	done := s.Move
	if done.Phase == Cleanup {
		s.forget(done.Leaving)
		s.Move = nil
		return
	}
	next := *done
	next.Phase = done.Phase + 1
	next.Since = s.Epoch
	s.Move = &next
	switch next.Phase {
	case Stream, FenceOld:
		s.Fence = max(s.Fence, done.Since)
	case Cleanup:
		s.Fence = max(s.Fence, done.Since)
		s.Settled = s.Epoch
	case WriteNew:
		s.commitMove()
		s.placeAll()
	default:
		s.placeAll()
	}
}

// commitMove makes the move's target the only layout.
func (s *State) commitMove() {
	s.Strategies = cloneMap(s.Strategies)
	maps.Copy(s.Strategies, s.Move.Strategies)
	if s.Move.Joining != 0 {
		n := s.edit(s.Move.Joining)
		n.Replaces = 0
		if n.Status == Joining {
			n.Status = Normal
		}
	}
	if s.Move.Leaving != 0 {
		s.edit(s.Move.Leaving).Tokens = nil
	}
}

// rollBack turns the move into one that ends where it began. What it was for is still asked for,
// and is tried again.
func (s *State) rollBack() {
	if s.Move.Joining != 0 {
		s.edit(s.Move.Joining).Tokens = nil
	}
	s.Move = &Move{Phase: WriteNew, Since: s.Epoch}
	s.placeAll()
}

// BeforeMove returns s with the placements that rolling its move back would leave, or s itself if
// there is no move that can be.
func (s *State) BeforeMove() *State {
	if !s.Move.Reversible() {
		return s
	}
	before := *s
	before.Nodes = slices.Clone(s.Nodes)
	before.rollBack()
	return &before
}

// DescribeMove says what the move under way is for and how far it is, or returns "".
func (s *State) DescribeMove() string {
	var purpose string
	m := s.Move
	switch {
	case m == nil:
		return ""
	case m.Joining != 0 && m.Leaving != 0:
		purpose = "Replacing " + s.Node(m.Leaving).Address
	case m.Joining != 0:
		purpose = "Adding " + s.Node(m.Joining).Address
	case m.Leaving != 0:
		purpose = "Removing " + s.Node(m.Leaving).Address
	case len(m.Strategies) > 0:
		purpose = "Changing the replication of " + strings.Join(slices.Sorted(maps.Keys(m.Strategies)), ", ")
	default:
		purpose = "Tidying up after a move that was given up"
	}
	return purpose + ": " + s.Move.Phase.String()
}
