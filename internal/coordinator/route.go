package coordinator

import (
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// maxRoutings is how often one request is routed while the ring keeps changing under it.
const maxRoutings = 5

// A route is where one token of a table lies at one epoch.
type route struct {
	state     *metadata.State
	table     *schema.Table
	placement *ring.Placement // nil if every node keeps the table for itself
	*ring.Replicas
	self *metadata.Node // still set once this node has been removed

	// locateAt sets these.
	level Consistency
	path  path
}

// A path carries out requests on the replicas of a route. It is a solePath or a quorumPath.
type path interface {
	// planWrite returns the quorum that a write must reach, unless too few replicas are alive.
	planWrite(r route) (quorum, error)
	// beginWrite applies a write on this node, if that is a replica, and sends it to the others.
	beginWrite(ctx context.Context, w plannedWrite, kind WriteType) (Pending, error)
	// increment has one replica apply changes to counters. It returns the totals that remain to
	// be replicated, if any do.
	increment(ctx context.Context, r route, u row.Update) (row.Mutation, error)
	// readDirectly reads this node's replica without paging, or returns nil if that will not do.
	// With settled, it will not do while a Paxos round is open.
	readDirectly(ctx context.Context, r route, q *row.Query, settled bool) (row.Iterator, error)
	// beginPage asks for the next page of a query that lies within the route.
	beginPage(ctx context.Context, r route, request readRequest) (pendingPage, error)
	// agree runs a compare-and-set or a serial read. After rpc.ErrStale it has done nothing.
	agree(ctx context.Context, r route, request *casRequest) error
}

func (c *Coordinator) route(table row.TableID, token int64) (r route, err error) {
	err = r.locate(c, table, token)
	return r, err
}

// routeAt returns the route of a request at a level, with the path that the request takes.
func (c *Coordinator) routeAt(level Consistency, table row.TableID, token int64) (r route, err error) {
	err = r.locateAt(c, level, table, token)
	return r, err
}

// locate fills in an empty route. The hot paths call it directly, to save copying the route.
func (r *route) locate(c *Coordinator, table row.TableID, token int64) error {
	r.state = c.cluster.State()
	r.self = c.cluster.Node()
	r.table = r.state.Schema.Stored(table)
	if r.table == nil {
		return storage.ErrNoTable
	}
	r.placement = r.state.Placement(r.table.Keyspace)
	if r.placement != nil {
		r.Replicas = r.placement.For(token)
	}
	return nil
}

// locateAt is locate that also picks the path of a request at a level.
func (r *route) locateAt(c *Coordinator, level Consistency, table row.TableID, token int64) error {
	err := r.locate(c, table, token)
	r.level = level
	if r.sole(level) {
		r.path = solePath{c}
	} else {
		r.path = quorumPath{c}
	}
	return err
}

// A quorumPath is the path of a request that needs other nodes, or may.
type quorumPath struct{ c *Coordinator }

// sole reports whether this node is the only replica, and is enough for level.
func (r *route) sole(level Consistency) bool {
	switch {
	case r.placement == nil:
		return true
	case len(r.Write) != 1 || len(r.Read) != 1 || r.Write[0] != r.self.ID:
		return false
	case level <= One || level == LocalOne:
		return true
	}
	return level != Two && level != Three && r.placement.Strategy.Total() == 1
}

// epochHolds reports whether what was done by the route so far still counts.
func (c *Coordinator) epochHolds(r *route) bool { return c.cluster.State().Admits(r.state.Epoch) }

// awaitsCommits reports whether a read must see the conditional writes that were acknowledged
// before a quorum had applied them. A read of one replica among several is owed none.
func (r *route) awaitsCommits() bool {
	switch {
	case r.level == One, r.level == LocalOne, r.placement == nil:
		return false
	case r.level == LocalQuorum && r.placement.Strategy.In(r.self.DC) == 1:
		return false
	}
	return r.state.Speaks(metadata.Level4)
}

func (r *route) dcOf(id ring.NodeID) string {
	if n := r.state.Node(id); n != nil {
		return n.DC
	}
	return ""
}

// readQuorum returns what a read at level needs.
func (r *route) readQuorum(level Consistency) quorum {
	return quorum(nil).demand(level, r.Read, r.placement.Strategy, r.self.DC, r.dcOf)
}

// writeQuorum returns what a write or a Paxos phase at level needs.
func (r *route) writeQuorum(level Consistency) quorum {
	q := r.readQuorum(level)
	if r.Joint != nil {
		q = q.demandJoint(level, r.Joint, r.placement.JointStrategy, r.self.DC, r.dcOf)
	}
	return q
}

func (c *Coordinator) alive(id ring.NodeID) bool { return c.cluster.Alive(id) }

// available returns Unavailable unless the live nodes can meet q.
func (c *Coordinator) available(level Consistency, q quorum) error {
	if q.met(c.alive) {
		return nil
	}
	alive, required := q.progress(c.alive)
	return &Unavailable{Consistency: level, Required: required, Alive: alive}
}

// nearest fills an empty slice with the live nodes that answer reads, the best first.
// Equals take turns by spread, which evens the load.
func (c *Coordinator) nearest(nodes []ring.NodeID, r *route, spread int64) []ring.NodeID {
	for _, id := range r.Read {
		if id != c.self && c.alive(id) {
			nodes = append(nodes, id)
		}
	}
	if len(nodes) > 1 {
		first := uint64(spread) % uint64(len(nodes))
		nodes[0], nodes[first] = nodes[first], nodes[0]
	}
	if slices.Contains(r.Read, c.self) && c.alive(c.self) {
		nodes = slices.Insert(nodes, 0, c.self)
	}
	slices.SortStableFunc(nodes, func(a, b ring.NodeID) int { return c.distance(r, a) - c.distance(r, b) })
	return nodes
}

// distance ranks a replica. One that takes no writes comes last, since it is falling behind.
func (c *Coordinator) distance(r *route, id ring.NodeID) int {
	switch {
	case c.cluster.Condition(id).Has(cluster.Unwritable):
		return 3
	case id == c.self:
		return 0
	case r.dcOf(id) != r.self.DC:
		return 2
	case c.cluster.Transport().Relay(id) != 0:
		return 1
	}
	return 0
}

// rerouting runs attempt until no replica refuses it as stale. An earlier attempt at a
// write may have been applied, so a later one must not report Unavailable.
func rerouting(level Consistency, kind WriteType, attempt func() error) error {
	err := attempt()
	for routings := 1; errors.Is(err, rpc.ErrStale); routings++ {
		if routings == maxRoutings {
			return &Timeout{Consistency: level, Required: 1, Write: kind}
		}
		err = attempt()
		if kind != "" {
			err = unknownOutcome(err, level, kind)
		}
	}
	return err
}
