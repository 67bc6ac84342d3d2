package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/coordinator/paxos"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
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
	// Serial is SERIAL or LOCAL_SERIAL. Commit is the level of a plain write that reads would see as surely as this one.
	Serial, Commit Consistency
	// Exclusive promises that only compare-and-set writes what Read selects. The request may then
	// join a round that has read it already.
	Exclusive bool
	// AwaitCommit makes CAS return only once the Commit level's replicas have applied the write.
	AwaitCommit bool
	// Decide returns what to write under the partition's token, with every cell stamped with
	// timestamp, or with an earlier time that is after all that it overwrites, or nil to write
	// nothing. It may be called more than once and on any goroutine, and the last call counts.
	// It must not close current, block or call the coordinator.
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
	request := casRequests.Get().(*casRequest)
	*request = casRequest{CAS: op, kind: WriteCAS}
	err := c.agree(ctx, request)
	*request = casRequest{}
	casRequests.Put(request)
	return err
}

var casRequests = sync.Pool{New: func() any { return new(casRequest) }}

// A casRequest is a compare-and-set, or a serial read if it has no Decide, and its outcome.
type casRequest struct {
	CAS
	kind     WriteType
	deadline time.Time

	err     error
	wrote   bool
	current row.Iterator // what a serial read has found
}

// agree runs a request on the path of its route.
func (c *Coordinator) agree(ctx context.Context, request *casRequest) error {
	if err := c.admit(request.Serial, request.Table); err != nil {
		return err
	}
	for range maxRoutings {
		r, err := c.routeAt(request.Serial, request.Table, request.Key.Token())
		if err != nil {
			return err
		}
		if err := r.path.agree(ctx, r, request); !errors.Is(err, rpc.ErrStale) {
			return err
		}
	}
	return &Timeout{Consistency: request.Serial, Required: 1, Write: request.kind}
}

// agree queues the request behind this node's others for its subject. The first of them leads.
func (p quorumPath) agree(ctx context.Context, _ route, request *casRequest) error {
	request.deadline = time.Now().Add(p.c.cfg.ReadTimeout)
	subject := request.subject()
	leads, err := p.c.casQueues.Join(ctx, subject.Hash(), request)
	if err != nil {
		return fmt.Errorf("%w: %w", storage.ErrOverloaded, err)
	}
	if leads {
		p.c.leadBatch(ctx, request)
	}
	return request.err
}

func (op *CAS) subject() replica.Subject {
	return replica.Subject{Table: op.Table, Key: op.Key, Item: op.Item}
}

func writeNothing(row.Iterator, int64) (row.Mutation, error) { return nil, nil }

// readSerial reads one partition in a Paxos round that writes nothing.
func (c *Coordinator) readSerial(ctx context.Context, level Consistency, q *row.Query) (row.Iterator, error) {
	request := &casRequest{CAS: CAS{Table: q.Table, Key: q.Key, Read: q, Serial: level, Commit: Any}}
	if err := c.agree(ctx, request); err != nil {
		return nil, err
	}
	return request.current, nil
}

// finishRound returns once whatever proposal is open for a subject is on a quorum, or superseded.
func (c *Coordinator) finishRound(ctx context.Context, s *replica.Subject) error {
	if len(s.Key) == 0 {
		return nil // a replica is in doubt about one that has been superseded
	}
	nothing := &row.Query{Table: s.Table, Key: s.Key, Slices: []row.Slice{}}
	op := CAS{Table: s.Table, Key: s.Key, Item: s.Item, Read: nothing, Serial: Serial, Commit: Any, Decide: writeNothing}
	return c.agree(ctx, &casRequest{CAS: op})
}

// CheckSchema is for a compare-and-set whose decision depends on the schema. Once it has passed in
// Decide, this node knows every table that an earlier decision on the same data knew.
func (c *Coordinator) CheckSchema() error {
	if c.cluster.Behind() {
		return &Unavailable{Consistency: Serial, Required: 1, Reason: "this node cannot fetch the latest schema"}
	}
	return nil
}

// proposers holds this node's compare-and-sets.
type proposers struct {
	casQueues   paxos.Queues[*casRequest]
	contention  contention
	votePace    votePace
	settlements chan settlement

	paxosRetries atomic.Uint64
}

func (c *Coordinator) startProposers() {
	c.settlements = make(chan settlement, maxSettlements)
	c.tasks.Go(c.settleCommits)
	c.tasks.Go(c.finishOverdueCommits)
}

func (c *Coordinator) addProposerStats(s *Stats) { s.PaxosRetries = c.paxosRetries.Load() }
