package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// maxSettlements is how many commits may wait to be settled. More are left to become overdue.
	maxSettlements = 1 << 12
	// A replica looks every overdueInterval for commits that have been pending for overdueAge, and
	// finishes up to maxFinishing of them at once.
	overdueInterval = 250 * time.Millisecond
	overdueAge      = time.Second
	// slowOverdueAge is for a replica with a slow disk, where a round that is alive may take that long.
	slowOverdueAge = 3 * time.Second
	maxFinishing   = 256
)

// commitBatch applies the batch's chosen value. If that fails, only those who wrote are told.
func (r *round) commitBatch(ctx context.Context) {
	if len(r.proposer.Value()) == 0 {
		r.settleNothing(ctx)
		return
	}
	m := row.ReadMutation(nil, codec.NewReader(r.proposer.Value()))
	var err error
	// As in Cassandra, a SIMPLE timeout tells the client that its write was chosen.
	if r.pending {
		err = r.commitPending(ctx, m)
	} else {
		err = r.c.commit(ctx, r.chain(), m, r.first.Serial, r.commitLevel(), WriteSimple)
	}
	for _, request := range r.batch {
		if err != nil && request.wrote {
			request.err = err
		}
	}
}

// settleNothing tells of an empty value those whom a chained round has left out. As heads they would be behind.
func (r *round) settleNothing(ctx context.Context) {
	if r.chained {
		r.c.settle(ctx, r.state, slices.DeleteFunc(r.acceptors(), r.proposer.Granted), new(r.chain()))
	}
}

func (r *round) commitRecovered(ctx context.Context) error {
	m := r.state.Schema.StoredUpdates(row.ReadMutation(nil, codec.NewReader(r.proposer.Value())))
	if err := r.c.commit(ctx, r.chain(), m, r.first.Serial, r.readLevel(), WriteCAS); err != nil {
		return err
	}
	return errRetry
}

// commit applies a chosen mutation as an ordinary write, but synced, and succeeds if level of the
// replicas have it. The proposal is settled only if the quorum of its serial level has.
func (c *Coordinator) commit(ctx context.Context, chain rpc.Chain, m row.Mutation, serial, level Consistency, kind WriteType) error {
	return rerouting(level, kind, func() error {
		r, err := c.route(chain.Subject.Table, chain.Subject.Key.Token())
		if err != nil {
			return err
		}
		q := r.writeQuorum(serial)
		acceptors := slices.DeleteFunc(slices.Clone(r.Write), func(id ring.NodeID) bool { return !q.includes(id) })
		if len(m) == 0 {
			c.settle(ctx, r.state, acceptors, &chain)
			return nil
		}
		d := c.newDelivery(r.state, level, q, rpc.EncodeWrite(rpc.AwaitSync, m))
		d.start(ctx, m, r.Write)
		switch err := d.wait(ctx, q, kind); {
		case err == nil:
			c.settle(ctx, r.state, acceptors, &chain)
		case errors.Is(err, rpc.ErrStale):
			return err
		}
		return d.wait(ctx, r.writeQuorum(level), kind)
	})
}

// settle tells acceptors that a quorum has applied a ballot's value, so that they can drop it.
func (c *Coordinator) settle(ctx context.Context, state *metadata.State, acceptors []ring.NodeID, chain *rpc.Chain) {
	m := transport.Message{Verb: rpc.VerbSettle, Epoch: state.Epoch, Spread: uint64(chain.Subject.Key.Token())}
	if state.Speaks(metadata.Level4) {
		m.Payload = chain.Append(make([]byte, 0, 128))
	} else {
		m.Verb = rpc.VerbWrite
		m.Payload = rpc.EncodeWrite(rpc.AwaitNothing, row.Mutation{chain.Subject.Settled(chain.Ballot)})
	}
	for i, id := range acceptors {
		if c.alive(id) {
			c.rpc.Tell(ctx, acceptors[i:i+1], m)
		}
	}
}

// commitPending sends a value that its acceptors hold as a pending commit on its way. It does not
// wait for it if every reader who is owed the write would meet one of them, who waits instead.
func (r *round) commitPending(ctx context.Context, m row.Mutation) error {
	level := r.commitLevel()
	d := r.deliverPending(ctx, m, level)
	q := r.writeQuorum(level)
	// A read of one replica does not wait, and is owed a write that was for all.
	unanimous := slices.ContainsFunc(q, func(g group) bool { return g.need >= len(g.members) })
	awaited := slices.ContainsFunc(r.batch, func(request *casRequest) bool { return request.AwaitCommit })
	if q.met(r.proposer.Granted) && !unanimous && !awaited {
		return nil
	}
	err := d.wait(ctx, q, WriteSimple)
	if errors.Is(err, rpc.ErrStale) {
		return r.c.commit(ctx, r.chain(), m, r.first.Serial, level, WriteSimple)
	}
	return err
}

// deliverPending starts the commit's delivery, which ends the turn, and has it settled once a quorum has it.
func (r *round) deliverPending(ctx context.Context, m row.Mutation, level Consistency) *delivery {
	c, serial := r.c, r.first.Serial
	s := settlement{state: r.state, chain: r.chain(), acceptors: r.Write}
	s.chain.Subject = r.subject.Clone()
	s.chain.HeadApplied = r.appliedAt != 0
	payload, write := s.chain.EncodeCommit(r.proposer.Value())
	d := c.newDelivery(r.state, level, r.quorum, write)
	d.sendAs(rpc.VerbCommit, payload)
	targets := r.Write
	if s.chain.HeadApplied {
		// Each other replica makes a quorum with the head, and so settles at once.
		head := slices.Index(r.Write, r.appliedAt)
		s.acceptors = r.Write[head : head+1]
		targets = slices.Concat(r.Write[:head], r.Write[head+1:])
		d.expect(ctx, r.appliedAt)
		d.record(answer{from: r.appliedAt})
	}
	d.start(ctx, m, targets)
	r.turn.asked = false
	d.notify(r.quorum, func(onQuorum bool) {
		switch {
		case onQuorum:
			c.settleLater(s)
		case !c.cluster.State().Admits(s.state.Epoch):
			c.Background(func(ctx context.Context) error { return c.commit(ctx, s.chain, m, serial, One, WriteSimple) })
		}
	})
	return d
}

// AwaitCommits is for those who read this node's files. Once it has returned on every node, each
// conditional write that was acknowledged before is in the data of a quorum.
func (c *Coordinator) AwaitCommits(ctx context.Context) error {
	_, err := c.replica.AwaitCommits(ctx, nil)
	return err
}

// A settlement is a pending commit that has reached a quorum, and those who have yet to hear of that.
type settlement struct {
	state     *metadata.State
	chain     rpc.Chain
	acceptors []ring.NodeID
}

// settleLater is for a goroutine that must not block, as a write to this node's replica may.
func (c *Coordinator) settleLater(s settlement) {
	select {
	case c.settlements <- s:
	default:
	}
}

// settleCommits runs until Close.
func (c *Coordinator) settleCommits(ctx context.Context) {
	for {
		select {
		case s := <-c.settlements:
			c.settle(ctx, s.state, s.acceptors, &s.chain)
		case <-ctx.Done():
			return
		}
	}
}

// finishOverdueCommits finishes, until Close, the rounds whose proposers have left a commit pending on this replica.
func (c *Coordinator) finishOverdueCommits(ctx context.Context) {
	for wait.Sleep(ctx, overdueInterval) == nil {
		age := overdueAge
		if c.SlowToSync() {
			age = slowOverdueAge
		}
		for overdue := range slices.Chunk(c.replica.OverdueCommits(ctx, age), maxFinishing) {
			errs := wait.All(ctx, len(overdue), func(i int) error { return c.finishOverdue(ctx, overdue[i]) })
			if err := errors.Join(errs...); err != nil && !panics.Log(c.cfg.Logger, err) {
				c.cfg.Logger.Debug("some overdue commits cannot be finished yet", "error", err)
			}
		}
	}
}

func (c *Coordinator) finishOverdue(ctx context.Context, commit replica.Overdue) error {
	if err := c.finishRound(ctx, commit.Subject()); err != nil {
		return err
	}
	return c.replica.Finished(ctx, commit)
}
