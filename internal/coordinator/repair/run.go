package repair

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

// maxBatchTables is how many tables share their requests for a range, and their change of the metadata.
const maxBatchTables = 256

// A run is one repair, as the node that coordinates it sees it.
type run struct {
	*Repairer
	state   *metadata.State // as it began
	id      replica.RepairID
	started int64
	floor   replica.Ballot
	full    bool
	// absent has the nodes that have taken no checkpoint, and why. None of their ranges can be covered.
	absent map[ring.NodeID]error
}

func (r *Repairer) coordinate(ctx context.Context, state *metadata.State, request Request) ([]Progress, error) {
	if err := r.checkFit(); err != nil {
		return nil, err
	}
	defer r.occupy(storageIDs(request.Tables))()
	run := &run{Repairer: r, state: state, id: r.newID(), started: r.now(), floor: r.nextFloor(), full: request.Full}
	run.begin(ctx, request.Tables)
	var report report
	for _, tables := range batchesOf(state, request.Tables) {
		b := run.newBatch(tables)
		b.repair(ctx)
		if ctx.Err() != nil {
			return report.tables, context.Cause(ctx)
		}
		report.add(b)
	}
	return report.tables, report.err()
}

// newID mixes in the time, since a source of randomness may repeat itself after a restart.
func (r *Repairer) newID() replica.RepairID {
	return replica.RepairID(r.cfg.Rand(math.MaxInt64)^r.cluster.Now().UnixNano()) | 1
}

// begin has every live node raise its ballot floor and take a checkpoint, once for all tables and ranges.
func (r *run) begin(ctx context.Context, tables []*schema.Table) {
	copied := slices.DeleteFunc(slices.Clone(tables), func(t *schema.Table) bool { return !Replicated(r.state, t) })
	start := rpc.RepairStart{Repair: r.id, Floor: r.floor, Tables: storageIDs(copied)}
	payload := start.Append(nil)
	nodes := r.state.Nodes
	errs := wait.All(ctx, len(nodes), func(i int) error {
		if !r.cluster.Alive(nodes[i].ID) {
			return errDown(nodes[i])
		}
		_, err := r.call(ctx, nodes[i].ID, rpc.VerbBeginRepair, payload)
		return err
	})
	r.absent = map[ring.NodeID]error{}
	for i, err := range errs {
		if err != nil {
			r.absent[nodes[i].ID] = err
		}
	}
}

func (r *run) call(ctx context.Context, node ring.NodeID, verb transport.Verb, payload []byte) ([]byte, error) {
	return r.NewSyncer(r.state.Epoch, nil, nil).call(ctx, node, verb, payload)
}

func (r *Repairer) serveBegin(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	in := codec.NewReader(request.Payload)
	start := rpc.ReadRepairStart(in)
	state := r.cluster.State()
	if err := state.Require(metadata.Level5, "shared repair"); err != nil {
		return rpc.Reply{}, err
	}
	if in.Err() != nil {
		return rpc.Reply{}, in.Err()
	}
	inline.Leave(ctx)
	if _, err := r.cfg.Replica.RaiseFloor(ctx, start.Floor); err != nil || len(start.Tables) == 0 {
		return rpc.Reply{Body: body}, err
	}
	return rpc.Reply{Body: body}, r.cfg.Replica.Checkpoint(ctx, start.Repair, start.Tables, baselines(state))
}

// baselines returns the repairs that any mark names.
func baselines(state *metadata.State) map[replica.RepairID]bool {
	named := map[replica.RepairID]bool{}
	for _, value := range state.Records(markKind) {
		m := decodeMark(value)
		named[m.baseline] = true
		named[m.partial.baseline] = true
	}
	return named
}

// batchesOf deals tables into batches whose tables have the same ranges on the same replicas.
func batchesOf(state *metadata.State, tables []*schema.Table) (batches [][]*schema.Table) {
	filling := map[string]int{}
	for _, table := range tables {
		layout := fmt.Sprint(state.Strategies[table.Keyspace], state.Placement(table.Keyspace).JointStrategy)
		i, ok := filling[layout]
		if !ok || len(batches[i]) == maxBatchTables {
			i = len(batches)
			filling[layout] = i
			batches = append(batches, nil)
		}
		batches[i] = append(batches[i], table)
	}
	return batches
}

// present returns the replicas of a range that can take part now, and why another cannot.
func (r *run) present(replicas *ring.Replicas) (nodes []ring.NodeID, missing error) {
	if replicas.Joint != nil || !r.cluster.State().PlacesAsAt(r.state.Epoch) {
		return nil, errMoving
	}
	for _, id := range replicas.Read {
		switch {
		case r.absent[id] != nil:
			missing = r.absent[id]
		case !r.cluster.Alive(id):
			missing = errDown(r.state.Node(id))
		default:
			nodes = append(nodes, id)
		}
	}
	return nodes, missing
}

// drivers gives each range to the one of its replicas that has least to do so far. It returns each
// node's ranges, by index. This node takes those that have no replica with a clock to go by.
func (r *run) drivers(ranges []ring.Replicas) map[ring.NodeID][]int {
	assigned := map[ring.NodeID][]int{}
	load := map[ring.NodeID]float64{}
	for i, replicas := range ranges {
		driver, least := r.cluster.Self(), math.Inf(1)
		for _, id := range replicas.Read {
			if r.absent[id] == nil && r.cluster.FitForDuty(id) && load[id] < least {
				driver = id
				least = load[id]
			}
		}
		assigned[driver] = append(assigned[driver], i)
		load[driver] += replicas.Range.Share()
	}
	return assigned
}
