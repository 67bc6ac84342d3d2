package coordinator

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/paxos"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// maxOwnHeads is how many chained rounds a leader begins on its own replica without the turn,
	// and maxChains how many in all, before it falls back to classic ones.
	maxOwnHeads = 2
	maxChains   = 3
	// contentionMemory is how long a subject counts as contended after a proposer has had to queue for it.
	contentionMemory = time.Second
)

// A strategy picks each round of a leader by how the earlier ones ended. The cheapest comes first:
//
//	own head   one round trip, if nobody else wants the subject
//	keeper     the keeper of the turn is the head: two round trips, and the wait in its queue
//	classic    for all else: larger quorums, moves, replicas that differ, a keeper with a slow disk, and open proposals
type strategy struct {
	chains  int  // chained rounds that were lost
	outbid  int  // classic ones
	queue   bool // the next round waits for the turn
	classic bool
	// latest is the latest proposal that a witness has told of.
	latest replica.Ballot
	// keeperSilent means that the keeper has used up the request's patience already.
	keeperSilent bool
}

// plan returns the next round's plan, without its ballot.
func (r *round) plan() paxos.Plan {
	c, s := r.c, &r.strategy
	plan := paxos.Plan{Quorum: &r.quorum, Acceptors: r.acceptors()}
	if s.classic || s.chains >= maxChains || r.alone && r.first.Decide != nil || !r.chainable() || r.turn.keeper == 0 {
		return plan
	}
	isAcceptor := slices.Contains(plan.Acceptors, c.self)
	plan.Head = r.turn.keeper
	plan.Together = !isAcceptor
	if isAcceptor && !s.queue && s.chains < maxOwnHeads && !c.contention.holds(r.key) {
		plan.Head = c.self
	}
	// The first witness is the keeper, which so learns of the round, or else this node, which is nearest.
	slices.SortStableFunc(plan.Acceptors, func(a, b ring.NodeID) int { return r.witnessRank(a) - r.witnessRank(b) })
	return plan
}

func (r *round) witnessRank(id ring.NodeID) int {
	switch id {
	case r.turn.keeper:
		return -2
	case r.c.self:
		return -1
	}
	return r.c.distance(&r.route, id)
}

// dispensable reports whether the acceptors whose disks are not known to be slow are a quorum without one.
func (r *round) dispensable(acceptor ring.NodeID) bool {
	return r.quorum.met(func(id ring.NodeID) bool { return id != acceptor && r.c.alive(id) && !r.c.cluster.SlowDisk(id) })
}

// chainable reports whether any two acceptors are a quorum, and all of them can read.
func (r *round) chainable() bool {
	return r.state.Speaks(metadata.Level4) && r.Joint == nil && len(r.quorum) == 1 && r.quorum[0].need == 2
}

// acceptors returns the live replicas whose votes count.
func (r *round) acceptors() []ring.NodeID {
	nodes := r.acceptorRoom[:0]
	for _, id := range r.Write {
		if r.quorum.includes(id) && r.c.alive(id) {
			nodes = append(nodes, id)
		}
	}
	return nodes
}

// learn takes in an answer of a chained round.
func (r *round) learn(a *paxos.Answer) {
	s := &r.strategy
	switch {
	case a.Vote.Contended:
		s.queue = true
		r.c.contention.note(r.key)
	case a.Vote.NeedsClassic:
		s.classic = true
	}
	switch {
	case a.Phase == paxos.Witness:
		s.latest = max(s.latest, a.Vote.Proposed)
	case a.Phase == paxos.Promise && (!a.Vote.Granted || a.Vote.Proposed < s.latest):
		// The head has failed, is behind, or does not know the fate of its proposal. The keeper may do better.
		s.queue = true
		s.classic = s.classic || a.From == r.turn.keeper
	}
}

// headIsBehind reports whether the head is behind what a witness of an earlier round had.
func (r *round) headIsBehind() bool {
	return r.chained && r.proposer.Promises()[0].Vote.Proposed < r.strategy.latest
}

// contention remembers some subjects for which proposers have lately queued. It only saves a wasted round.
type contention struct {
	recent [256]atomic.Pointer[contendedKey]
}

type contendedKey struct {
	key   uint64
	until time.Time
}

func (c *contention) note(key uint64) {
	c.recent[key%uint64(len(c.recent))].Store(&contendedKey{key, time.Now().Add(contentionMemory)})
}

func (c *contention) holds(key uint64) bool {
	known := c.recent[key%uint64(len(c.recent))].Load()
	return known != nil && known.key == key && time.Now().Before(known.until)
}

// linger holds back, for a small part of a round trip, a round that will have to queue for a
// partition. Its read is fixed before it queues, and the clients of the last batch, who may want
// other rows, are just coming back.
func (r *round) linger(ctx context.Context) {
	const share = 8
	if len(r.subject.Item) == 0 && r.c.contention.holds(r.key) {
		_ = wait.Sleep(ctx, r.c.votePace.usual()/share) // ctx never ends
	}
}

// Another acceptor is asked when one takes slowFactor times as long as usual, within these bounds.
// The other does not keep the turn, so asking it needlessly could make proposers outbid each other.
const (
	minVotePatience = 100 * time.Millisecond
	maxVotePatience = time.Second
)

// A votePace is a moving average of how long peers take to accept. A lost update does no harm.
type votePace struct{ average atomic.Int64 }

func (p *votePace) observe(latency time.Duration) {
	const weight = 4
	sample := int64(max(latency, time.Microsecond))
	average := cmp.Or(p.average.Load(), sample)
	p.average.Store(average + (sample-average)/weight)
}

func (p *votePace) usual() time.Duration { return time.Duration(p.average.Load()) }

func (p *votePace) patience() time.Duration {
	if p.usual() == 0 {
		return maxVotePatience // the first message waits for its connection too
	}
	return min(max(slowFactor*p.usual(), minVotePatience), maxVotePatience)
}
