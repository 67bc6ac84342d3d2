package repair

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// timeoutGrowth is how much longer a request is given after it has timed out: a hash of one
// large partition can be slow. After any other error that would only prolong the wait for a lost message.
const timeoutGrowth = 8

// stepBackoff is how often a replica is asked one thing before the whole sync fails.
// Its delay lets the transport replace a connection that was found broken.
var stepBackoff = wait.Backoff{Attempts: 3, Delay: 250 * time.Millisecond}

// A Syncer compares some replicas, and gives those that are its targets what they lack. In a
// repair all are targets, and in a range move only the new replica is. One goroutine uses it at a time.
type Syncer struct {
	repairer       *Repairer
	epoch          uint64
	nodes, targets []ring.NodeID
	bytesPerSecond int    // read from each node; zero for no limit
	streamed       uint64 // bytes written to the targets
	// incremental uses the verbs of feature level 5, which can leave out old writes and set their own pace.
	incremental bool
}

// NewSyncer returns a syncer of the nodes that hold a range at an epoch. The targets must be among them.
func (r *Repairer) NewSyncer(epoch uint64, nodes, targets []ring.NodeID) *Syncer {
	return &Syncer{repairer: r, epoch: epoch, nodes: nodes, targets: targets}
}

// SpanOf returns the tokens of a range of the ring.
func SpanOf(r ring.Range) replica.Span { return replica.Span{First: r.Start + 1, Last: r.End} }

// Sync syncs a span of a table: first its Paxos state, and then its data.
func (s *Syncer) Sync(ctx context.Context, table row.TableID, span replica.Span) error {
	if err := s.rounds(table).sync(ctx, span); err != nil {
		return err
	}
	return s.data(table, span).sync(ctx, span)
}

// CheckReadable has every node read all that Sync would.
func (s *Syncer) CheckReadable(ctx context.Context, table row.TableID, span replica.Span) error {
	for _, stored := range []row.TableID{replica.RoundsTable(table), table} {
		p := &pass{Syncer: s, table: stored}
		if _, err := p.hashAll(ctx, span); err != nil {
			return err
		}
	}
	return nil
}

// rounds begins a pass over a table's Paxos state.
func (s *Syncer) rounds(table row.TableID) *pass {
	return &pass{Syncer: s, table: replica.RoundsTable(table), now: s.repairer.now(), purgeBefore: math.MaxInt64, since: math.MinInt64}
}

// data begins a pass over a table's rows in a span.
func (s *Syncer) data(table row.TableID, span replica.Span) *pass {
	p := &pass{Syncer: s, table: table, now: s.repairer.now(), since: math.MinInt64}
	state := s.repairer.cluster.State()
	if t := state.Schema.Stored(table); t != nil {
		p.purgeBefore = PurgeBefore(state, t, span, p.now)
	}
	return p
}

// RaiseFloors raises the ballot floor of every node, and returns the highest that any has.
func (s *Syncer) RaiseFloors(ctx context.Context, to replica.Ballot) (replica.Ballot, error) {
	floors := make([]replica.Ballot, len(s.nodes))
	err := each(ctx, s.nodes, func(i int, node ring.NodeID) error {
		reply, err := s.call(ctx, node, rpc.VerbRaiseFloor, rpc.EncodeFloor(to))
		floors[i] = rpc.DecodeFloor(reply)
		return err
	})
	return slices.Max(floors), err
}

// call asks a node something that may be asked twice.
func (s *Syncer) call(ctx context.Context, node ring.NodeID, verb transport.Verb, payload []byte) ([]byte, error) {
	cfg := &s.repairer.cfg
	timeout := cfg.StepTimeout
	var reply []byte
	attempt := func() (err error) {
		reply, err = cfg.RPC.Call(ctx, transport.Message{To: node, Verb: verb, Epoch: s.currentEpoch(), Payload: payload}, timeout)
		if errors.Is(err, transport.ErrTimeout) {
			timeout *= timeoutGrowth
		}
		return err
	}
	retryable := func(err error) bool { return s.isTransient(err) && cfg.Cluster.Alive(node) }
	if err := stepBackoff.Retry(ctx, attempt, retryable); err != nil {
		return nil, fmt.Errorf("node %d: %w", node, err)
	}
	return reply, nil
}

// currentEpoch passes the fences that have not changed the placement. Otherwise two long jobs
// that each begin with one, such as a backfill and the filling of a gap, restart each other for ever.
func (s *Syncer) currentEpoch() uint64 {
	state := s.repairer.cluster.State()
	if state.PlacesAsAt(s.epoch) {
		return max(s.epoch, state.Fence)
	}
	return s.epoch
}

func (s *Syncer) isTransient(err error) bool {
	if errors.Is(err, rpc.ErrStale) {
		return s.repairer.cluster.State().PlacesAsAt(s.epoch)
	}
	return rpc.Silent(err)
}

// throttle waits for as long as reading so many bytes is allowed to take.
func (s *Syncer) throttle(ctx context.Context, bytes uint64) {
	if s.bytesPerSecond == 0 {
		return
	}
	pause := time.Duration(float64(bytes) / float64(s.bytesPerSecond) * float64(time.Second))
	if pause > time.Millisecond {
		_ = wait.Sleep(ctx, pause) // the next call notices if ctx has ended
	}
}

// each runs f for the nodes side by side.
func each(ctx context.Context, nodes []ring.NodeID, f func(i int, node ring.NodeID) error) error {
	return errors.Join(wait.All(ctx, len(nodes), func(i int) error { return f(i, nodes[i]) })...)
}
