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
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// A proposer that keeps being outbid waits for a random time below a bound, which doubles
// from minBackoff to maxBackoff.
const (
	minBackoff = time.Millisecond
	maxBackoff = 128 * time.Millisecond
)

var (
	// errOutbid ends a round that certainly had no effect, because of a higher ballot.
	errOutbid = errors.New("another proposer has a higher ballot")
	// errHelped ends a round that was spent on finishing an earlier proposal.
	errHelped = errors.New("finished an earlier proposal")
)

// A proposer runs one compare-and-set in three round trips:
//
//	prepare   a quorum promises the ballot, and answers the read
//	accept    a quorum stores the proposal, even an empty one
//	commit    a quorum applies it, as an ordinary write but synced
//
// It then tells the acceptors, without waiting, that the proposal is settled. A proposal that
// is found unsettled is accepted and committed again before anything else is proposed.
type proposer struct {
	c       *Coordinator
	op      CAS
	kind    WriteType
	subject replica.Subject

	highest replica.Ballot // of all that it has used or heard of
	current *pager         // what Decide was last shown
}

func (p *proposer) run(ctx context.Context) error {
	deadline := time.Now().Add(p.c.cfg.ReadTimeout)
	r, err := p.route()
	if err != nil {
		return err
	}
	defer p.c.endTurn(ctx, p.c.takeTurn(ctx, &r, p.op.Serial, &p.subject))

	var backoff time.Duration
	for {
		switch err = p.round(ctx, &r); {
		case errors.Is(err, errOutbid):
			// The first refusal may only mean that the last proposer's clock is ahead of ours.
			if p.c.paxosRetries.Add(1); backoff > 0 {
				inline.Leave(ctx)
				if wait.Sleep(ctx, time.Duration(p.c.cfg.Rand(int64(backoff)))) != nil {
					return ctx.Err()
				}
			}
			backoff = min(max(2*backoff, minBackoff), maxBackoff)
		case errors.Is(err, rpc.ErrStale):
			if p.c.cluster.State().Epoch == r.state.Epoch {
				return p.unknown(&r) // this node cannot catch up
			}
		case !errors.Is(err, errHelped):
			return err
		}
		if time.Now().After(deadline) {
			return p.unknown(&r)
		}
		if r, err = p.route(); err != nil {
			return err
		}
	}
}

// route finds the replicas, and checks that enough are alive to both agree and commit.
func (p *proposer) route() (route, error) {
	r, err := p.c.route(p.op.Table, p.op.Key.Token())
	if err != nil || r.placement == nil {
		return r, err
	}
	if err := p.c.available(p.op.Serial, r.writeQuorum(p.op.Serial)); err != nil {
		return r, err
	}
	return r, p.c.available(p.op.Commit, r.writeQuorum(p.op.Commit))
}

// unknown returns the error of a request that may or may not take effect.
func (p *proposer) unknown(r *route) error {
	timeout := &Timeout{Consistency: p.op.Serial, Required: 1, Write: p.kind}
	if r.placement != nil {
		timeout.Required = r.readQuorum(p.op.Serial)[0].need
	}
	return timeout
}

func (p *proposer) round(ctx context.Context, r *route) error {
	if p.current = nil; r.sole(p.op.Serial) {
		return p.c.decideAlone(ctx, r, &p.op, p.kind)
	}
	ballot := max(replica.Ballot(p.c.Now().UnixMicro()), p.highest+1)
	p.highest, p.current = ballot, p.c.newPager(ctx, p.readLevel(), p.op.Read)
	p.current.allTombstones = p.op.AllTombstones
	promises, err := p.prepare(ctx, r, ballot)
	if err != nil {
		return err
	}
	if latest := latestOf(promises); latest.Open() {
		return p.help(ctx, r, ballot, latest.Proposal)
	}
	if err := p.read(promises); err != nil {
		return err
	}
	m, verdict := p.op.Decide(p.current, int64(ballot))
	if err := p.current.Err(); err != nil {
		return err
	}
	if verdict != nil || len(m) == 0 {
		// Without this, a proposal that a minority accepted earlier could still take effect
		// after we have reported the data without it (CASSANDRA-12126).
		if _, err := p.accept(ctx, r, ballot, nil); err != nil {
			return err
		}
		return verdict
	}
	return p.propose(ctx, r, ballot, m)
}

func (p *proposer) readLevel() Consistency {
	if p.op.Serial == LocalSerial {
		return LocalQuorum
	}
	return Quorum
}

// acceptors returns the live replicas whose votes count.
func (p *proposer) acceptors(r *route, q quorum) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(r.Write), func(id ring.NodeID) bool { return !q.includes(id) || !p.c.alive(id) })
}

// prepare returns the promises of a quorum.
func (p *proposer) prepare(ctx context.Context, r *route, ballot replica.Ballot) ([]vote, error) {
	q := r.writeQuorum(p.op.Serial)
	nodes := p.acceptors(r, q)
	request := p.current.request(r)
	bare := rpc.AppendBallot(nil, &p.subject, ballot)
	withRead := request.Append(slices.Clip(bare))
	poll := p.c.newVotePoll(r.state, p.op.Serial, q, p.c.cfg.WriteTimeout)
	poll.askAll(ctx, nodes, rpc.VerbPrepare, func(id ring.NodeID) []byte {
		if slices.Contains(r.Read, id) {
			return withRead
		}
		return bare
	})
	var promises []vote
	for !poll.won() {
		if poll.lost() {
			return nil, poll.shortfall(p.kind)
		}
		v, err := p.nextVote(ctx, poll)
		switch {
		case err != nil:
			return nil, err
		case v.refused:
			return nil, errOutbid
		case v.granted:
			promises = append(promises, v)
		}
	}
	return promises, nil
}

// nextVote waits for an acceptor's answer, which is neither granted nor refused if it failed.
func (p *proposer) nextVote(ctx context.Context, poll *votePoll) (vote, error) {
	a, err := poll.next(ctx)
	if err != nil || a.err != nil {
		return vote{}, err
	}
	v, err := decodeVote(a)
	if p.highest = max(p.highest, v.Highest()); v.granted {
		poll.grant(a.from)
	}
	return v, err
}

// latestOf returns the round with the latest proposal, as settled if anyone knows it to be.
func latestOf(promises []vote) replica.Round {
	latest := promises[0].Round
	for _, v := range promises[1:] {
		if v.Proposed > latest.Proposed || v.Proposed == latest.Proposed && !v.Open() {
			latest = v.Round
		}
	}
	return latest
}

// read loads the first page of the current data. The pages that came with the promises will
// do if every acceptor had heard that the latest proposal was closed: each page was then read
// after a quorum had all earlier commits.
func (p *proposer) read(promises []vote) error {
	var replies []rpc.ReadReply
	usable := true
	for _, v := range promises {
		usable = usable && !v.Open() && v.Proposed == promises[0].Proposed
		if len(v.read) > 0 {
			reply, err := rpc.DecodeReadReply(v.from, p.op.Read.Table, v.read)
			if err != nil {
				return err
			}
			replies = append(replies, reply)
		}
	}
	if page, agreed := agreedPage(replies); usable && agreed {
		p.current.page, p.current.err = replica.DecodePage(p.op.Read, page)
	} else {
		p.current.fetch()
	}
	return p.current.err
}

// accept has a quorum accept a proposal. When it fails, clean reports that no acceptor has
// the proposal or ever will.
func (p *proposer) accept(ctx context.Context, r *route, ballot replica.Ballot, proposal []byte) (clean bool, err error) {
	q := r.writeQuorum(p.op.Serial)
	nodes := p.acceptors(r, q)
	payload := append(rpc.AppendBallot(nil, &p.subject, ballot), proposal...)
	poll := p.c.newVotePoll(r.state, p.op.Serial, q, p.c.cfg.WriteTimeout)
	poll.askAll(ctx, nodes, rpc.VerbAccept, func(ring.NodeID) []byte { return payload })
	var outbid bool
	for clean = true; !poll.won(); {
		if poll.lost() && (!clean || len(poll.waiting) == 0 || len(proposal) == 0) {
			if outbid {
				return clean, errOutbid
			}
			return clean, poll.shortfall(p.kind)
		}
		v, err := p.nextVote(ctx, poll)
		if err != nil {
			return false, err
		}
		// An acceptor with a proposal from ballot on may have taken ours from a repeated message.
		outbid, clean = outbid || v.refused, clean && v.refused && v.Proposed < ballot
	}
	return false, nil
}

// propose gets this request's own mutation accepted and committed. Once any acceptor may have
// it, another proposer may commit it, so Decide must never run again.
func (p *proposer) propose(ctx context.Context, r *route, ballot replica.Ballot, m row.Mutation) error {
	proposal := row.AppendMutation(nil, m)
	clean, err := p.accept(ctx, r, ballot, proposal)
	for routings := 1; errors.Is(err, rpc.ErrStale) && routings < maxRoutings; routings++ {
		// Promises move with their range, so the ballot is as good among the new replicas.
		// But a fence may be there to shut out what was decided under the table's earlier definition.
		decidedUnder := r.state.Schema.Stored(p.op.Table)
		if *r, err = p.route(); err != nil || r.state.Schema.Stored(p.op.Table) != decidedUnder {
			return p.unknown(r)
		}
		_, err = p.accept(ctx, r, ballot, proposal)
	}
	switch {
	case err == nil:
		// As in Cassandra, a SIMPLE timeout tells the client that its write was chosen.
		return p.commit(ctx, ballot, m, p.op.Commit, WriteSimple)
	case errors.Is(err, rpc.ErrStale), errors.Is(err, errOutbid) && !clean:
		return p.unknown(r)
	}
	return err
}

// help finishes the proposal of an earlier ballot, whose cells keep their timestamps.
func (p *proposer) help(ctx context.Context, r *route, ballot replica.Ballot, proposal []byte) error {
	if row.ValidateEncoded(proposal) != nil {
		proposal = nil // an earlier release accepted it, but no replica can have applied it
	}
	if _, err := p.accept(ctx, r, ballot, proposal); err != nil {
		return err
	}
	m := storedUpdates(r.state, row.ReadMutation(nil, codec.NewReader(proposal)))
	if err := p.commit(ctx, ballot, m, p.readLevel(), p.kind); err != nil {
		return err
	}
	return errHelped
}

// commit applies a chosen mutation, and succeeds if level of the replicas have it. The
// proposal is settled only if a quorum has.
func (p *proposer) commit(ctx context.Context, ballot replica.Ballot, m row.Mutation, level Consistency, kind WriteType) error {
	return rerouting(level, kind, func() error {
		r, err := p.c.route(p.op.Table, p.op.Key.Token())
		if err != nil {
			return err
		}
		q := r.writeQuorum(p.op.Serial)
		settled := transport.Message{Verb: rpc.VerbWrite, Epoch: r.state.Epoch, Payload: rpc.EncodeWrite(rpc.AwaitNothing, row.Mutation{p.subject.Settled(ballot)})}
		if len(m) == 0 {
			p.c.rpc.Tell(ctx, p.acceptors(&r, q), settled)
			return nil
		}
		d := p.c.newDelivery(r.state, level, q, rpc.EncodeWrite(rpc.AwaitSync, m))
		d.start(ctx, m, r.Write)
		switch err := d.wait(ctx, q, kind); {
		case err == nil:
			p.c.rpc.Tell(ctx, p.acceptors(&r, q), settled)
		case errors.Is(err, rpc.ErrStale):
			return err
		}
		return d.wait(ctx, r.writeQuorum(level), kind)
	})
}

// A vote is an acceptor's answer to a prepare or an accept.
type vote struct {
	from             ring.NodeID
	granted, refused bool
	replica.Round           // as it was before; the proposal comes only with a promise
	read             []byte // the reply to the read that came with a prepare
}

func decodeVote(a answer) (vote, error) {
	r := codec.NewReader(a.body)
	v := vote{from: a.from, granted: r.Bool()}
	v.Round = replica.Round{Promised: replica.Ballot(r.Varint()), Proposed: replica.Ballot(r.Varint()), Proposal: r.Bytes()}
	v.refused, v.read = !v.granted, r.Rest()
	return v, r.Err()
}

// A votePoll hands a proposer its acceptors' answers one by one.
type votePoll struct {
	poll
	arrived chan answer
	waiting []ring.NodeID
	granted []ring.NodeID
}

func (c *Coordinator) newVotePoll(state *metadata.State, level Consistency, q quorum, timeout time.Duration) *votePoll {
	p := new(votePoll)
	p.init(c, state, level, q, timeout)
	return p
}

func (p *votePoll) askAll(ctx context.Context, nodes []ring.NodeID, v transport.Verb, payload func(ring.NodeID) []byte) {
	p.arrived = make(chan answer, len(nodes))
	p.waiting = slices.Clone(nodes)
	message := func(to ring.NodeID) transport.Message {
		return transport.Message{To: to, Verb: v, Epoch: p.state.Epoch, Payload: payload(to)}
	}
	for _, id := range nodes {
		p.expect(ctx, id)
		if id != p.c.self {
			p.c.cluster.Transport().Go(message(id), p.timeout, p)
		}
	}
	if slices.Contains(nodes, p.c.self) {
		body, err := p.c.rpc.Call(ctx, message(p.c.self), p.timeout)
		p.arrived <- answer{from: p.c.self, body: body, err: err}
	}
}

func (p *votePoll) Receive(from ring.NodeID, reply []byte, err error) {
	body, err := rpc.CutStatus(reply, err)
	p.arrived <- answer{from: from, body: slices.Clone(body), err: err}
}

func (p *votePoll) next(ctx context.Context) (a answer, err error) {
	inline.Leave(ctx)
	select {
	case a = <-p.arrived:
	case <-ctx.Done():
		return a, ctx.Err()
	}
	p.waiting = slices.DeleteFunc(p.waiting, func(id ring.NodeID) bool { return id == a.from })
	p.record(a)
	return a, p.fatal
}

func (p *votePoll) grant(id ring.NodeID)           { p.granted = append(p.granted, id) }
func (p *votePoll) hasGranted(id ring.NodeID) bool { return slices.Contains(p.granted, id) }
func (p *votePoll) won() bool                      { return p.quorum.met(p.hasGranted) }

func (p *votePoll) lost() bool {
	return !p.quorum.met(func(id ring.NodeID) bool { return p.hasGranted(id) || slices.Contains(p.waiting, id) })
}

func (p *votePoll) shortfall(kind WriteType) error { return p.poll.shortfall(p.quorum, kind, false) }
