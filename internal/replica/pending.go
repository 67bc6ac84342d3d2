package replica

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// commitPatience is how long a read waits for the commits that were pending when it came. That
	// is enough for one to become overdue, and for its round to give up on a dead keeper.
	commitPatience = 4500 * time.Millisecond
	// doubtLifetime outlasts every read that was under way when a commit fell into doubt.
	doubtLifetime = time.Minute
)

// A pendingCommit is a proposal that this replica has accepted, and whose client may have been
// answered before a quorum has applied it. The replica then owes it to readers.
type pendingCommit struct {
	subject Subject
	tables  []row.TableID // that it writes; nil if that is not known
	ballot  Ballot
	state   commitState
	since   time.Time
	slot    *slot
	changed chan struct{} // made by the first reader that waits

	tableRoom [2]row.TableID
}

type commitState uint8

const (
	// accepted: it may have been chosen. Readers wait.
	accepted commitState = iota
	// applied: it is chosen and applied here, and not yet known to be on a quorum.
	applied
	// inDoubt: it was superseded before it was applied here. If it was chosen a quorum has it by
	// now, but a reader may have asked those replicas earlier, and must ask again.
	inDoubt
)

// pendingCommits holds a replica's pending commits. Each changes only under its subject's lock.
type pendingCommits struct {
	// unapplied counts those that concern readers, who look no further while it is zero.
	unapplied atomic.Int64
	lastSlot  atomic.Uint32
	shards    [lockShards]pendingShard
}

// A pendingShard has the commits of some tokens.
type pendingShard struct {
	mu        sync.Mutex
	byToken   map[int64][]*pendingCommit
	freeSlots []*slot
	_         [24]byte // a cache line each
}

// lock returns a key's shard, locked.
func (p *pendingCommits) lock(key row.Key) *pendingShard {
	shard := &p.shards[uint64(key.Token())%lockShards]
	shard.mu.Lock()
	return shard
}

// newPendingCommit returns the pending commit of a value, which is empty if it is not known. It keeps no reference to its arguments.
func newPendingCommit(s *Subject, ballot Ballot, value []byte, state commitState) *pendingCommit {
	c := &pendingCommit{subject: s.Clone(), ballot: ballot, state: state, since: time.Now()}
	if len(value) == 0 {
		return c
	}
	c.tables = c.tableRoom[:0]
	for _, u := range row.ReadMutation(make(row.Mutation, 0, 4), codec.NewReader(value)) {
		if !slices.Contains(c.tables, u.Table) {
			c.tables = append(c.tables, u.Table)
		}
	}
	return c
}

// of returns the subject's commit that is not in doubt, or nil.
func (p *pendingCommits) of(s *Subject) *pendingCommit {
	shard := p.lock(s.Key)
	defer shard.mu.Unlock()
	for _, c := range shard.byToken[s.Key.Token()] {
		if c.state != inDoubt && c.subject.Equal(s) {
			return c
		}
	}
	return nil
}

func (p *pendingCommits) add(c *pendingCommit) {
	shard := p.lock(c.subject.Key)
	defer shard.mu.Unlock()
	if shard.byToken == nil {
		shard.byToken = map[int64][]*pendingCommit{}
	}
	token := c.subject.Key.Token()
	shard.byToken[token] = append(shard.byToken[token], c)
	if c.state != applied {
		p.unapplied.Add(1)
	}
}

// advance moves an accepted commit on to another state.
func (p *pendingCommits) advance(c *pendingCommit, state commitState) {
	shard := p.lock(c.subject.Key)
	defer shard.mu.Unlock()
	c.state = state
	c.since = time.Now()
	if state == applied {
		p.unapplied.Add(-1)
	}
	c.wakeReaders()
}

// supersede ends a commit whose value, if it was chosen, is on a quorum.
func (p *pendingCommits) supersede(c *pendingCommit) {
	if c.state == applied {
		p.remove(c)
	} else {
		p.advance(c, inDoubt)
	}
}

func (p *pendingCommits) remove(c *pendingCommit) {
	shard := p.lock(c.subject.Key)
	defer shard.mu.Unlock()
	p.removeLocked(shard, c)
}

func (p *pendingCommits) removeLocked(shard *pendingShard, c *pendingCommit) {
	token := c.subject.Key.Token()
	others := slices.DeleteFunc(shard.byToken[token], func(other *pendingCommit) bool { return other == c })
	if len(others) == 0 {
		delete(shard.byToken, token)
	} else {
		shard.byToken[token] = others
	}
	if c.state != applied {
		p.unapplied.Add(-1)
	}
	c.state = applied // for the readers that hold it
	c.wakeReaders()
	shard.freeSlots = append(shard.freeSlots, c.slot)
}

func (c *pendingCommit) wakeReaders() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// selected returns the unapplied commits that may write what a query reads, or all if it is nil.
func (p *pendingCommits) selected(q *row.Query) (found []*pendingCommit) {
	wanted := func(c *pendingCommit) bool { return c.state != applied && (q == nil || c.concerns(q)) }
	if q == nil || q.Key == nil {
		return p.where(wanted)
	}
	shard := p.lock(q.Key)
	defer shard.mu.Unlock()
	for _, c := range shard.byToken[q.Key.Token()] {
		if wanted(c) {
			found = append(found, c)
		}
	}
	return found
}

func (c *pendingCommit) concerns(q *row.Query) bool {
	if c.tables != nil && !slices.Contains(c.tables, q.Table) {
		return false
	}
	if q.Key == nil {
		return q.Range.Contains(c.subject.Key)
	}
	if len(c.subject.Item) == 0 || q.Table != c.subject.Table || q.Slices == nil {
		return true
	}
	return slices.ContainsFunc(q.Slices, func(s row.Slice) bool {
		return bytes.Compare(s.Start, c.subject.Item) < 0 && bytes.Compare(c.subject.Item, s.End) < 0
	})
}

// watch returns a commit's state and, while that is accepted, a channel that is closed when it changes.
func (p *pendingCommits) watch(c *pendingCommit) (commitState, <-chan struct{}) {
	shard := p.lock(c.subject.Key)
	defer shard.mu.Unlock()
	if c.state == accepted && c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.state, c.changed
}

// AwaitCommits returns once this replica has applied every write to what q selects that it had a
// part in acknowledging, or to anything if q is nil. If there is one in doubt,
// the other replicas must be read again.
func (r *Replica) AwaitCommits(ctx context.Context, q *row.Query) (readAgain bool, err error) {
	if r.pending.unapplied.Load() == 0 {
		return false, nil
	}
	var timeout <-chan time.Time
	for _, c := range r.pending.selected(q) {
		state, changed := r.pending.watch(c)
		if state == accepted {
			if timeout == nil {
				timeout = time.After(commitPatience)
			}
			inline.Leave(ctx)
			select {
			case <-changed:
			case <-timeout:
				return false, ErrBusy
			case <-ctx.Done():
				return false, ctx.Err()
			}
			state, _ = r.pending.watch(c)
		}
		if state == inDoubt {
			readAgain = true
		}
	}
	return readAgain, nil
}

// olderThan returns the commits that are not in doubt, and have been in their state for a time.
func (p *pendingCommits) olderThan(age time.Duration) []*pendingCommit {
	return p.where(func(c *pendingCommit) bool { return c.state != inDoubt && time.Since(c.since) >= age })
}

func (p *pendingCommits) where(wanted func(*pendingCommit) bool) (found []*pendingCommit) {
	for i := range p.shards {
		found = p.shards[i].appendWhere(found, wanted)
	}
	return found
}

func (s *pendingShard) appendWhere(found []*pendingCommit, wanted func(*pendingCommit) bool) []*pendingCommit {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, commits := range s.byToken {
		for _, c := range commits {
			if wanted(c) {
				found = append(found, c)
			}
		}
	}
	return found
}

// endDoubt ends the doubt, if there is any, about a commit that has now been applied.
func (p *pendingCommits) endDoubt(s *Subject, ballot Ballot) {
	shard := p.lock(s.Key)
	defer shard.mu.Unlock()
	for _, c := range shard.byToken[s.Key.Token()] {
		if c.state == inDoubt && c.ballot == ballot && c.subject.Equal(s) {
			p.removeLocked(shard, c)
			return
		}
	}
}

// oldDoubts returns the doubts that no read can be concerned with any more.
func (p *pendingCommits) oldDoubts() []*pendingCommit {
	return p.where(func(c *pendingCommit) bool { return c.state == inDoubt && time.Since(c.since) >= doubtLifetime })
}
