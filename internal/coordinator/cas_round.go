package coordinator

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator/paxos"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/tracing"
)

// A round does the I/O of one ballot's paxos.Proposer.
type round struct {
	*leader
	route
	quorum quorum
	turn   turn

	proposer   paxos.Proposer
	chained    bool
	yieldAbove replica.Ballot // as in replica.Bid
	// pending means that the acceptors hold the value as a pending commit.
	pending bool
	// appliedAt is the head, once that has applied the value.
	appliedAt ring.NodeID
	answers   chan *paxos.Answer // nil stands for the end of patience
	patience  *time.Timer
	tally     tally // of the latest phase
	stale     bool  // an acceptor has refused the route

	current  *pager
	proposed bool // the batch has been decided, and so can no longer be run again
	decision rpc.Decision
	payload  []byte // of the message in hand

	acceptorRoom [usualReplicas]ring.NodeID
	answerRoom   [usualReplicas]answer
}

var rounds = sync.Pool{New: func() any { return new(round) }}

// runRound runs one round on a route.
func (l *leader) runRound(ctx context.Context, on *route) error {
	r := rounds.Get().(*round)
	r.leader = l
	r.route = *on
	r.turn = l.c.newTurn(on, &l.subject)
	err := r.run(ctx)
	if cap(r.payload) <= maxPooledPageBytes {
		*r = round{payload: r.payload, decision: rpc.Decision{Read: r.decision.Read[:0]}}
		rounds.Put(r)
	}
	return err
}

func (r *round) run(ctx context.Context) error {
	r.quorum = r.writeQuorum(r.first.Serial)
	defer r.c.endTurn(ctx, &r.turn)
	plan := r.plan()
	r.chained = plan.Head != 0
	// A quorum of one datacenter cannot tell the readers of another to wait.
	r.pending = r.chained && len(r.quorum[0].members) == len(r.Write)
	if r.chained && plan.Head == r.turn.keeper {
		r.linger(ctx)
	}
	if !r.chained && !r.strategy.keeperSilent {
		r.strategy.keeperSilent = r.c.takeTurn(ctx, &r.turn, &r.route, &r.subject)
	}

	r.gather(&r.route, false)
	query := r.sharedQuery()
	r.current = r.c.newPager(ctx, r.readLevel(), &query)
	r.current.allTombstones = r.first.AllTombstones
	r.current.forPaxos = true
	request := r.current.request(&r.route, nil)
	r.decision.Read = request.Append(r.decision.Read)

	// Each request of the batch needs a timestamp of its own, from now on and after all earlier ballots.
	now := replica.Ballot(r.c.Now().UnixMicro())
	plan.Ballot = max(now-1, r.highest) + replica.Ballot(len(r.batch))
	if plan.Head != r.turn.keeper {
		r.yieldAbove = max(r.ballot, now-replica.Ballot(rpc.TurnLease.Microseconds()))
	}
	r.proposer.Start(plan)
	r.expectAnswers(len(plan.Acceptors))
	err := r.drive(ctx)
	r.current.claim.Release()
	if r.patience != nil {
		r.patience.Stop()
	}
	r.ballot = r.proposer.Ballot()
	r.highest = max(r.highest, r.proposer.Highest(), r.ballot)
	return err
}

func (r *round) readLevel() Consistency {
	if r.first.Serial == LocalSerial {
		return LocalQuorum
	}
	return Quorum
}

// expectAnswers makes room for two messages to each acceptor, and stops listening to earlier ones.
func (r *round) expectAnswers(acceptors int) {
	r.answers = make(chan *paxos.Answer, 2*acceptors+1)
	r.tally = r.answerRoom[:0]
}

func (r *round) drive(ctx context.Context) (err error) {
	for routings := 1; err == nil; {
		switch r.proposer.Status() {
		case paxos.Waiting:
			err = r.exchange(ctx)
		case paxos.Deciding:
			err = r.propose()
		case paxos.Misrouted:
			routings++
			err = r.reroute(routings)
		case paxos.Chosen:
			r.commitBatch(ctx)
			return nil
		case paxos.Recovered:
			return r.commitRecovered(ctx)
		case paxos.Rejected:
			return r.rejected()
		case paxos.NoQuorum, paxos.Unknown:
			return r.shortfall()
		}
	}
	return err
}

// exchange sends messages and receives answers for as long as the proposer waits.
func (r *round) exchange(ctx context.Context) error {
	for r.proposer.Status() == paxos.Waiting {
		if r.send(ctx) && r.patience == nil {
			answers := r.answers
			r.patience = time.AfterFunc(r.c.votePace.patience(), func() { answers <- nil })
		}
		if len(r.answers) == 0 {
			inline.Leave(ctx)
		}
		a := <-r.answers
		if a == nil {
			r.decision.YieldAbove = r.yieldAbove // the keeper may have given the turn to another
			r.proposer.Slow()
		} else if err := r.receive(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) receive(ctx context.Context, a *paxos.Answer) error {
	if !r.proposer.Receive(a) {
		return nil
	}
	noted := answer{from: a.From, err: a.Err}
	if earlier := r.tally.of(a.From); earlier != nil {
		*earlier = noted
	} else {
		r.tally = append(r.tally, noted)
	}
	if trace := tracing.From(ctx); trace != nil && a.From != r.c.self {
		traceAnswer(trace, r.state, &noted)
	}
	if r.chained {
		r.learn(a)
	}
	switch {
	case a.Phase == paxos.Choose && a.Vote.Applied:
		r.appliedAt = a.From
	case errors.Is(a.Err, storage.ErrNoTable):
		return a.Err
	case errors.Is(a.Err, rpc.ErrStale):
		r.stale = true
	case a.Phase == paxos.Promise && errors.Is(a.Err, transport.ErrTimeout):
		r.strategy.keeperSilent = true
	case !r.proposed:
		return r.current.claim.Add(len(a.Vote.Read))
	}
	return nil
}

// propose decides the batch, which some may still join who came during the wait for the promises.
func (r *round) propose() error {
	if r.headIsBehind() {
		return errRetry
	}
	if err := r.loadPage(); err != nil {
		return err
	}
	ballot := r.proposer.Ballot()
	r.gather(&r.route, true)
	timestamps := max(ballot-max(r.highest, r.proposer.Highest()), 1)
	r.batch = r.batch[:min(len(r.batch), int(timestamps))]
	// A head may have applied a value that no quorum has yet, so a chained round reads no further page.
	value, earliest, err := r.decide(r.current, ballot, !r.chained)
	if err != nil {
		return err
	}
	head := &r.proposer.Promises()[0].Vote
	r.decision.Value = value
	r.decision.Earliest = earliest
	if r.chained {
		r.decision.Base = replica.Proposal{Ballot: head.Proposed, Value: head.Proposal}
	}
	r.tally = r.tally[:0]
	r.proposed = true
	r.proposer.Propose(value)
	return nil
}

// loadPage takes the first page of the current data from the promises if it can, and reads it again otherwise.
func (r *round) loadPage() error {
	replies := make([]rpc.ReadReply, 0, usualReplicas)
	for _, a := range r.proposer.Promises() {
		if len(a.Vote.Read) == 0 {
			continue
		}
		reply, err := rpc.DecodeReadReply(a.From, r.current.query.Table, a.Vote.Read)
		if err != nil {
			return err
		}
		replies = append(replies, reply)
	}
	page, agreed := agreedPage(replies)
	if agreed && r.proposer.PagesAreCurrent() {
		r.decision.Digest = replies[0].Digest
		r.current.page, r.current.err = replica.DecodePage(&r.current.query, page)
	} else {
		r.current.fetch()
	}
	return r.current.err
}

// reroute has a value that may have been accepted go to the replicas of a later placement.
func (r *round) reroute(routings int) error {
	next, err := r.leader.locate()
	// A fence may be there to shut out what was decided under the table's earlier definition.
	if err != nil || routings > maxRoutings || next.table != r.table {
		return r.timeout(&r.route)
	}
	r.route = next
	r.quorum = r.writeQuorum(r.first.Serial)
	r.chained = false
	r.pending = false
	acceptors := r.acceptors()
	r.expectAnswers(len(acceptors))
	r.proposer.Reroute(&r.quorum, acceptors)
	return nil
}

func (r *round) rejected() error {
	switch {
	case r.stale:
		return rpc.ErrStale
	case r.chained:
		r.strategy.chains++
	default:
		r.strategy.outbid++
	}
	r.c.paxosRetries.Add(1)
	return errRetry
}

// shortfall returns the error of a round that too few acceptors have granted.
func (r *round) shortfall() error {
	p := r.c.newPoll(r.state, r.first.Serial, r.quorum, 0)
	for _, a := range r.tally {
		if a.err == nil && !r.proposer.Granted(a.from) || errors.Is(a.err, rpc.ErrStale) {
			return r.timeout(&r.route)
		}
		p.tally = append(p.tally, a)
	}
	return p.shortfall(r.quorum, WriteCAS, false)
}
