package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// CAS describes a compare-and-set.
type CAS struct {
	Table row.TableID
	Key   row.Key
	// Item, if set, is the whole clustering of the one row to agree on, instead of the partition.
	Item []byte
	// Read selects, within that partition, what Decide is shown.
	Read *row.Query
	// AllTombstones also shows it those that may be purged.
	AllTombstones bool
	// Serial is SERIAL or LOCAL_SERIAL. Commit is how many replicas have the write on return.
	Serial, Commit Consistency
	// AwaitCommit makes CAS return only once the Commit level's replicas have applied the write.
	AwaitCommit bool
	// Decide returns what to write under the partition's token, with every cell stamped with
	// timestamp, or with an earlier time that is after all that it overwrites, or nil to write
	// nothing. It may be called more than once, and the last call counts. It must not close
	// current, block or call the coordinator.
	Decide func(current row.Iterator, timestamp int64) (row.Mutation, error)
}

// CAS runs a compare-and-set, linearizably with all others on the same partition or item.
// It returns Decide's error, if that had one. After a Timeout or a Failure the write may yet
// take effect. It keeps no reference to op.
func (c *Coordinator) CAS(ctx context.Context, op CAS) error {
	switch {
	case !op.Serial.IsSerial():
		return &Invalid{"Invalid consistency for conditional update. Must be one of SERIAL or LOCAL_SERIAL"}
	case op.Commit.IsSerial():
		return &Invalid{fmt.Sprintf("%s is not supported as conditional update commit consistency. Use ANY or a stronger level", op.Commit)}
	case !op.Commit.Valid():
		return checkWriteLevel(op.Commit)
	}
	c.traceRoute(ctx, "Compare-and-set", op.Serial, op.Table, op.Key)
	_, err := c.agree(ctx, &op, WriteCAS)
	return err
}

// agree runs op alone if it can, and among the replicas otherwise. In that case it also
// returns what Decide was shown.
func (c *Coordinator) agree(ctx context.Context, op *CAS, kind WriteType) (*pager, error) {
	if err := c.admit(op.Serial, op.Table); err != nil {
		return nil, err
	}
	r, err := c.route(op.Table, op.Key.Token())
	if err != nil {
		return nil, err
	}
	if len(r.state.Nodes) == 1 && r.sole(op.Serial) && r.sole(op.Commit) {
		if err := c.decideAlone(ctx, &r, op, kind); !errors.Is(err, rpc.ErrStale) {
			return nil, err
		}
	}
	p := &proposer{c: c, op: *op, kind: kind, subject: op.subject()}
	err = p.run(ctx)
	return p.current, err
}

func (op *CAS) subject() replica.Subject {
	return replica.Subject{Table: op.Table, Key: op.Key, Item: op.Item}
}

// decideAlone runs op on its only replica, which is this node.
func (c *Coordinator) decideAlone(ctx context.Context, r *route, op *CAS, kind WriteType) error {
	subject := op.subject()
	err := c.replica.Decide(ctx, &subject, op.Read, func(current row.Iterator, timestamp int64) (row.Mutation, error) {
		// The key is locked, and a move waits for the locks before it copies anything.
		if now := c.cluster.State(); now != r.state && now.Placement(r.table.Keyspace) != r.placement {
			return nil, rpc.ErrStale
		}
		return op.Decide(current, timestamp)
	})
	return soleOutcome(err, op.Serial, kind)
}

func writeNothing(row.Iterator, int64) (row.Mutation, error) { return nil, nil }

// readSerial reads one partition in a Paxos round that writes nothing.
func (c *Coordinator) readSerial(ctx context.Context, level Consistency, q *row.Query) (row.Iterator, error) {
	r, err := c.route(q.Table, q.Key.Token())
	if err != nil {
		return nil, err
	}
	if r.sole(level) && r.placement != nil {
		// One acceptor cannot hold half a proposal, so there is nothing for a round to shut out.
		return c.ReadSettled(ctx, q)
	}
	current, err := c.agree(ctx, &CAS{Table: q.Table, Key: q.Key, Read: q, Serial: level, Commit: Any, Decide: writeNothing}, "")
	switch {
	case err != nil:
		return nil, err
	case current == nil: // this node has become the only replica
		return c.Read(ctx, One, q)
	}
	return current, nil
}

// finishRound commits or supersedes whatever proposal is open for a subject.
func (c *Coordinator) finishRound(ctx context.Context, s *replica.Subject) error {
	nothing := &row.Query{Table: s.Table, Key: s.Key, Slices: []row.Slice{}}
	_, err := c.agree(ctx, &CAS{Table: s.Table, Key: s.Key, Item: s.Item, Read: nothing, Serial: Serial, Commit: Any, Decide: writeNothing}, "")
	return err
}

// proposers holds this node's compare-and-sets.
type proposers struct{ paxosRetries atomic.Uint64 }

func (c *Coordinator) startProposers() {}

func (c *Coordinator) addProposerStats(s *Stats) { s.PaxosRetries = c.paxosRetries.Load() }
