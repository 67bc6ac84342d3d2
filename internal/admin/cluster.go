package admin

import (
	"errors"
	"net/http"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
)

// ClusterStatus is the cluster as one node sees it.
type ClusterStatus struct {
	ClusterID string `json:"cluster_id"`
	Epoch     uint64 `json:"epoch"`
	// FeatureLevel rises once every node speaks a higher one, and none holds it.
	FeatureLevel metadata.Level `json:"feature_level"`
	// Home is the datacenter of the DynamoDB tables. It is empty at the first feature level.
	Home  string       `json:"home,omitempty"`
	Nodes []NodeStatus `json:"nodes"`
	// Steady means that no move is under way or waiting.
	Steady bool `json:"steady"`
	// Move describes the move under way, if there is one.
	Move string `json:"move,omitempty"`
	// Unrepaired is what the latest repairs have yet to cover.
	Unrepaired []repair.Leftover `json:"unrepaired,omitempty"`
}

// NodeStatus is one member. Its report is zero if it did not answer.
type NodeStatus struct {
	HostID     string          `json:"host_id"`
	Address    string          `json:"address"`
	CQLAddress string          `json:"cql_address"`
	DC         string          `json:"dc"`
	Rack       string          `json:"rack"`
	Up         bool            `json:"up"`
	State      metadata.Status `json:"state"`
	// Role is the node's part in the metadata log: leader, voter or learner.
	Role   string `json:"role"`
	Tokens int    `json:"tokens"`
	// Owns is the share of the keyspace asked about that the node holds a copy of. With no
	// keyspace it is the node's share of its datacenter's ring.
	Owns float64 `json:"owns"`
	cluster.Report
}

func (s *Server) clusterStatus(r *http.Request) (any, error) {
	state := s.Cluster.State()
	owns, err := ownership(state, r.URL.Query().Get("keyspace"))
	if err != nil {
		return nil, err
	}
	status := ClusterStatus{
		ClusterID: state.ClusterID.String(), Epoch: state.Epoch, FeatureLevel: state.Level(), Home: state.Home,
		Steady: state.Steady(), Move: state.DescribeMove(), Unrepaired: s.Coordinator.Unrepaired(),
	}
	reports, roles := s.Cluster.Reports(r.Context()), s.Cluster.Roles()
	for _, n := range state.Nodes {
		role := "learner"
		if n.ID == roles.Leader {
			role = "leader"
		} else if roles.Votes(n.ID) {
			role = "voter"
		}
		status.Nodes = append(status.Nodes, NodeStatus{
			HostID: n.HostID.String(), Address: n.Address, CQLAddress: n.CQLAddress, DC: n.DC, Rack: n.Rack,
			Up: s.Cluster.Alive(n.ID), State: n.Status, Role: role, Tokens: len(n.Tokens), Owns: owns[n.ID], Report: reports[n.ID],
		})
	}
	return status, nil
}

func ownership(state *metadata.State, keyspace string) (map[ring.NodeID]float64, error) {
	if keyspace != "" {
		placement := state.Placement(keyspace)
		if placement == nil {
			return nil, refuse(http.StatusNotFound, "there is no replicated keyspace %q", keyspace)
		}
		return placement.Ownership(), nil
	}
	oneEach := ring.Strategy{PerDC: map[string]int{}}
	for _, n := range state.Nodes {
		oneEach.PerDC[n.DC] = 1
	}
	return ring.Place(ring.Layout{Ring: state.Ring, Strategy: oneEach}).Ownership(), nil
}

// decommission answers when this node has left. The move goes on if the caller hangs up.
func (s *Server) decommission(r *http.Request) (any, error) {
	if err := s.Cluster.Decommission(r.Context()); err != nil {
		return nil, clusterError(err)
	}
	return struct{}{}, s.awaitDeparture(r, s.Cluster.Self())
}

// Removal names lost nodes, each by its host id or address.
type Removal struct {
	Nodes []string `json:"nodes"`
}

// removeNode answers when the lost nodes' copies have been restored. The move goes on if the caller hangs up.
func (s *Server) removeNode(r *http.Request) (any, error) {
	removal, err := decode[Removal](r)
	if err != nil {
		return nil, err
	}
	var lost []ring.NodeID
	for _, name := range removal.Nodes {
		n, err := cluster.Find(s.Cluster.State(), name)
		if err != nil {
			return nil, clusterError(err)
		}
		lost = append(lost, n.ID)
	}
	for _, id := range lost {
		if err := s.Cluster.Remove(r.Context(), id); err != nil {
			return nil, clusterError(err)
		}
	}
	return struct{}{}, s.awaitDeparture(r, lost...)
}

func (s *Server) awaitDeparture(r *http.Request, ids ...ring.NodeID) error {
	return s.awaitMove(r, func(state *metadata.State) bool {
		return !slices.ContainsFunc(ids, func(id ring.NodeID) bool { return state.Node(id) != nil })
	})
}

// Home names the datacenter of the DynamoDB tables.
type Home struct {
	Datacenter string `json:"datacenter"`
}

// setHome answers when the tables have moved. The move goes on if the caller hangs up.
func (s *Server) setHome(r *http.Request) (any, error) {
	home, err := decode[Home](r)
	if err != nil {
		return nil, err
	}
	if err := s.Cluster.SetHome(r.Context(), home.Datacenter); err != nil {
		return nil, clusterError(err)
	}
	return struct{}{}, s.awaitMove(r, (*metadata.State).Steady)
}

func (s *Server) awaitMove(r *http.Request, done func(*metadata.State) bool) error {
	// A node that has left begins to close at once, which can end the wait first.
	if _, err := s.Cluster.Await(r.Context(), done); err != nil && !done(s.Cluster.State()) {
		return refuse(http.StatusServiceUnavailable, "stopped waiting (%v), but the move goes on: see `anillo status`", err)
	}
	return nil
}

func (s *Server) recoverMetadata(r *http.Request) (any, error) {
	if err := s.Cluster.Recover(r.Context()); err != nil {
		return nil, clusterError(err)
	}
	return s.clusterStatus(r)
}

func clusterError(err error) error {
	if _, ok := errors.AsType[*cluster.Rejection](err); ok {
		return refuse(http.StatusConflict, "%v", err)
	} else if errors.Is(err, cluster.ErrNoMajority) {
		return refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return err
}
