package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator/paxos"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// A leader that keeps being outbid in classic rounds waits for a random time below a bound, which
// doubles from minBackoff to maxBackoff.
const (
	minBackoff = time.Millisecond
	maxBackoff = 128 * time.Millisecond
)

// errRetry ends a round after which the requests may be decided again.
var errRetry = errors.New("the round was lost, or spent on an earlier proposal")

// A leader is the first request in a subject's queue. It runs rounds until one has decided it, and
// with it as many of the requests behind it as can share a proposal.
type leader struct {
	c       *Coordinator
	first   *casRequest
	subject replica.Subject
	key     uint64

	strategy strategy
	highest  replica.Ballot // of all that it has used or heard of
	ballot   replica.Ballot // of its last round
	// alone means that the first request cannot share a page, or has read beyond one.
	alone bool

	// batch has the requests that the round in hand decides.
	batch []*casRequest
	room  [1]*casRequest
}

// leadBatch leaves each request that it takes off the queue with its outcome.
func (c *Coordinator) leadBatch(ctx context.Context, first *casRequest) {
	l := &leader{c: c, first: first, subject: first.subject(), alone: !paxos.Shareable(first.Read)}
	l.key = l.subject.Hash()
	l.room[0] = first
	l.batch = l.room[:]
	if err := panics.Run(func() error { return l.run(ctx) }); err != nil {
		if errors.Is(err, budget.ErrShort) {
			l.batch = l.batch[:1] // nothing was proposed, and the others have memory of their own
		}
		for _, request := range l.batch {
			request.err = errorFor(request.kind, err)
		}
	}
	if rest, ok := first.current.(*pager); ok {
		rest.ctx = ctx // its later pages are for this request alone
	}
	c.casQueues.Finish(l.key, len(l.batch))
}

// errorFor returns a round's error as that of a request of some kind.
func errorFor(kind WriteType, err error) error {
	if timeout, ok := errors.AsType[*Timeout](err); ok && timeout.Write == WriteCAS {
		own := *timeout
		own.Write = kind
		return &own
	}
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Write == WriteCAS {
		own := *failure
		own.Write = kind
		return &own
	}
	return err
}

func (l *leader) run(ctx context.Context) error {
	var backoff time.Duration
	for {
		l.batch = l.batch[:1]
		r, err := l.locate()
		switch {
		case err != nil:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case time.Now().After(l.first.deadline):
			return l.timeout(&r)
		}
		// Other clients depend on the round, so it does not end when the first one goes.
		err = l.runRound(context.WithoutCancel(ctx), &r)
		if errors.Is(err, rpc.ErrStale) && l.c.cluster.State().Epoch == r.state.Epoch {
			return l.timeout(&r) // this node cannot catch up
		}
		if !errors.Is(err, errRetry) && !errors.Is(err, rpc.ErrStale) {
			return err
		}
		// The first refusal may only mean that the last proposer's clock is ahead of ours.
		if l.strategy.outbid > 1 {
			backoff = min(max(2*backoff, minBackoff), maxBackoff)
			_ = wait.Sleep(ctx, time.Duration(l.c.cfg.Rand(int64(backoff)))) // the next turn of the loop looks at ctx
		}
	}
}

// locate finds the replicas, and checks that enough are alive to both agree and commit.
func (l *leader) locate() (route, error) {
	r, err := l.c.routeAt(l.first.Serial, l.subject.Table, l.subject.Key.Token())
	if err != nil {
		return r, err
	}
	if err := l.c.available(l.first.Serial, r.writeQuorum(l.first.Serial)); err != nil {
		return r, err
	}
	return r, l.c.available(l.first.Commit, r.writeQuorum(l.first.Commit))
}

// timeout returns the error of requests that may or may not take effect.
func (l *leader) timeout(r *route) error {
	return &Timeout{Consistency: r.level, Required: r.readQuorum(r.level)[0].need, Write: WriteCAS}
}

// gather adds to the batch those who wait now, up to the first that cannot share a round with it.
// Once the round has read its data, only exclusive requests can: others could miss a plain write.
func (l *leader) gather(r *route, late bool) {
	if l.alone {
		return
	}
	waiting := l.c.casQueues.AppendFirst(l.batch[:0], l.key, paxos.MaxBatchRequests)
	l.batch = waiting[:len(l.batch)]
	commit := l.commitLevel()
	for _, request := range waiting[len(l.batch):] {
		if late && !request.Exclusive || !l.sharesRound(request) {
			return
		}
		if request.Commit != commit && request.Commit != Any {
			if commit != Any || l.c.available(request.Commit, r.writeQuorum(request.Commit)) != nil {
				return
			}
			commit = request.Commit
		}
		l.batch = waiting[:len(l.batch)+1]
	}
}

func (l *leader) sharesRound(request *casRequest) bool {
	subject := request.subject()
	sameRead := request.Read.Table == l.first.Read.Table && request.AllTombstones == l.first.AllTombstones
	return subject.Equal(&l.subject) && request.Serial == l.first.Serial && sameRead && paxos.Shareable(request.Read)
}

// commitLevel returns the batch's one commit level other than ANY, if it has one.
func (l *leader) commitLevel() Consistency {
	for _, request := range l.batch {
		if request.Commit != Any {
			return request.Commit
		}
	}
	return Any
}

// sharedQuery returns what the round reads for the batch.
func (l *leader) sharedQuery() row.Query {
	if len(l.batch) == 1 {
		return *l.first.Read
	}
	queries := make([]*row.Query, len(l.batch))
	for i, request := range l.batch {
		queries[i] = request.Read
	}
	return paxos.Union(queries)
}

// decide decides the batch on the first page of a query, and returns the value to propose. The
// timestamps end at the ballot. It cuts the batch short where the page is not enough.
func (l *leader) decide(current *pager, ballot replica.Ballot, mayPage bool) (value []byte, earliest replica.Ballot, err error) {
	uncovered := func(request *casRequest) bool { return !paxos.Covers(&current.query, request.Read) }
	if i := slices.IndexFunc(l.batch[1:], uncovered); i >= 0 {
		l.batch = l.batch[:1+i]
	}
	earliest = ballot - replica.Ballot(len(l.batch)) + 1
	batch := paxos.NewBatch(&current.query, &current.page)
	if l.alone {
		return l.decidePaging(&batch, current, ballot, mayPage)
	}
	for i, request := range l.batch {
		if batch.Full() || !request.decide(&batch, int64(earliest)+int64(i)) {
			l.batch = l.batch[:i]
			break
		}
	}
	if len(l.batch) > 0 {
		return batch.Value(), earliest, nil
	}
	l.batch = l.batch[:1]
	l.alone = true
	if !paxos.Covers(l.first.Read, &current.query) {
		return nil, 0, errRetry
	}
	return l.decidePaging(&batch, current, ballot, mayPage)
}

// decidePaging shows the first request the pager itself, which goes on reading from a quorum.
// A serial read does so only after the round.
func (l *leader) decidePaging(batch *paxos.Batch, current *pager, ballot replica.Ballot, mayPage bool) ([]byte, replica.Ballot, error) {
	request := l.first
	if request.Decide == nil {
		request.current = current
		request.err = nil
		return nil, ballot, nil
	}
	if !mayPage {
		return nil, 0, errRetry
	}
	request.err = batch.DecideOn(current, int64(ballot), request.Decide)
	request.wrote = batch.Size() > 0
	return batch.Value(), ballot, current.Err()
}

// decide reports false if the batch's page is not enough for the request.
func (r *casRequest) decide(batch *paxos.Batch, timestamp int64) bool {
	before := batch.Size()
	if r.Decide == nil {
		r.current, r.err = batch.Read(r.Read)
	} else {
		r.err = batch.Decide(r.Read, timestamp, r.Decide)
	}
	r.wrote = batch.Size() > before
	return !errors.Is(r.err, paxos.ErrBeyondPage)
}
