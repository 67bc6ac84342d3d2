// Package metadata is what every node of a cluster agrees on: schema, members, tokens and small
// records such as roles. It is a state machine with no I/O and no clock.
//
// A [State] is immutable. [State.Apply] gives the next one, whose epoch is one higher, and gives the
// same on every node, so an epoch names one state in the whole cluster.
package metadata

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/schema"
)

// Status is where a node is in its life as a member. It says nothing of whether the node is running.
type Status string

// The statuses. All but Normal ask for a [Move], and last until it has been made.
const (
	Joining  Status = "joining"
	Normal   Status = "normal"
	Leaving  Status = "leaving"  // hands its data over, then goes
	Removing Status = "removing" // is lost: the others restore its copies
	Replaced Status = "replaced" // is lost: a joining node takes its tokens
)

// Node is a member of the cluster.
type Node struct {
	ID     ring.NodeID `json:"id"`
	HostID uuid.UUID   `json:"host_id"`
	// Address is the host and port that peers dial, and CQLAddress those that drivers do. A host may be a name.
	Address    string  `json:"address"`
	CQLAddress string  `json:"cql_address"`
	DC         string  `json:"dc"`
	Rack       string  `json:"rack"`
	Status     Status  `json:"status"`
	Tokens     []int64 `json:"tokens,omitempty"`
	// Replaces is the lost node whose tokens a joining node is to take.
	Replaces ring.NodeID `json:"replaces,omitempty"`
}

// InRing reports whether the node owns its tokens. Drivers are told of these nodes only.
func (n *Node) InRing() bool { return n.Status != Joining && len(n.Tokens) > 0 }

// Lost reports whether an operator has declared that the node will not come back.
func (n *Node) Lost() bool { return n.Status == Removing || n.Status == Replaced }

// Member returns the node as the ring sees it.
func (n *Node) Member() ring.Member {
	return ring.Member{ID: n.ID, DC: n.DC, Rack: n.Rack, Tokens: n.Tokens}
}

func (n *Node) String() string { return fmt.Sprintf("node %d (%s)", n.ID, n.Address) }

// State is the cluster's metadata at one epoch.
type State struct {
	ClusterID uuid.UUID `json:"cluster_id"`
	Epoch     uint64    `json:"epoch"`
	// RaisedTo is zero at the first level, whose metadata has no such field. See [State.Level].
	RaisedTo Level            `json:"level,omitempty"`
	Schema   *schema.Snapshot `json:"schema"`
	// GivenName may be set from [Level3] on. See [State.Name].
	GivenName string `json:"name,omitempty"`
	// Home is the datacenter in which adaptive keyspaces lie. It is set from [Level2] on.
	Home string `json:"home,omitempty"`
	// Nodes is in order of id. LastNode is the highest id ever given.
	Nodes    []*Node     `json:"nodes"`
	LastNode ring.NodeID `json:"last_node"`
	// Strategies is how each replicated keyspace's data lies now. It trails the schema until a
	// move has made a change of replication true.
	Strategies map[string]ring.Strategy `json:"strategies"`
	// Move is the change of shape under way, or nil.
	Move *Move `json:"move,omitempty"`
	// Fence is the oldest epoch whose requests replicas still serve.
	Fence uint64 `json:"fence"`
	// Settled is the epoch from which the latest move's old copies may be deleted.
	Settled uint64 `json:"settled"`
	// Recent holds the ids of the latest proposals applied, the last being this epoch's.
	Recent []uint64 `json:"recent"`
	// Ring is the nodes that own tokens. A move changes it on reaching [WriteNew].
	Ring *ring.Ring `json:"-"`

	records    map[string]recordSet // by kind
	placements map[string]*ring.Placement
}

// Found returns the first state of a cluster, whose only member is founder.
func Found(clusterID uuid.UUID, founder Node) *State {
	founder.ID = 1
	founder.Status = Normal
	s := &State{ClusterID: clusterID, Epoch: 1, Schema: new(schema.Snapshot), Nodes: []*Node{&founder}, LastNode: 1}
	s.placeAll()
	return s
}

// Node returns the member with this id, or nil.
func (s *State) Node(id ring.NodeID) *Node {
	if i, ok := s.nodeIndex(id); ok {
		return s.Nodes[i]
	}
	return nil
}

func (s *State) nodeIndex(id ring.NodeID) (int, bool) {
	return slices.BinarySearchFunc(s.Nodes, id, func(n *Node, id ring.NodeID) int { return cmp.Compare(n.ID, id) })
}

// Host returns the member with this host id, or nil.
func (s *State) Host(hostID uuid.UUID) *Node {
	return s.find(func(n *Node) bool { return n.HostID == hostID })
}

func (s *State) find(match func(*Node) bool) *Node {
	if i := slices.IndexFunc(s.Nodes, match); i >= 0 {
		return s.Nodes[i]
	}
	return nil
}

// Placement returns where a keyspace's data lies, or nil if it is node-local or does not exist.
// The pointer stays the same from state to state while the placement does.
func (s *State) Placement(keyspace string) *ring.Placement { return s.placements[keyspace] }

// Admits reports whether a replica may serve a request that was routed at epoch. One that it must
// refuse may have left out a range's new owner, or be reading from an old one.
func (s *State) Admits(epoch uint64) bool { return epoch >= s.Fence }

// PlacesAsAt reports whether no move has taken a step since an earlier epoch.
func (s *State) PlacesAsAt(epoch uint64) bool {
	if s.Move != nil {
		return s.Move.Since <= epoch
	}
	return s.Settled <= epoch
}

// generationShift splits an epoch: the bits above it count recoveries.
const generationShift = 32

// Generation counts the times that the metadata log has been restarted by [State.Recovered].
func (s *State) Generation() uint64 { return s.Epoch >> generationShift }

// Recovered returns s at the first epoch of the next generation. That is above any epoch which the
// lost voters can have reached, so one that comes back gives up whatever only it knew.
func (s *State) Recovered() *State {
	next := *s
	next.Epoch = (s.Generation() + 1) << generationShift
	next.Recent = nil
	next.Fence = next.Epoch
	return &next
}
