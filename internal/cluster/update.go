package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/storage/commitlog"
)

const (
	// updateTimeout is how long an update waits for a majority of voters: a little less than drivers do.
	updateTimeout = 8 * time.Second
	// reproposeDelay is how long a proposal may go unanswered before it is sent again.
	reproposeDelay = 250 * time.Millisecond
	// announceTimeout is how long an update waits for live peers to apply it too.
	announceTimeout = time.Second
	// catchUpTimeout bounds fetching metadata from a peer.
	catchUpTimeout = 3 * time.Second
	// maxProposalBytes is the size of the largest change.
	maxProposalBytes = 16 << 20
)

// ErrNoMajority means that an update was not confirmed in time. It may still be applied later.
var ErrNoMajority = errors.New("most of the nodes that vote on metadata do not answer, so schema, role and ring changes must wait " +
	"(this one may yet be applied): see `anillo status`")

// Rejection is a change that the cluster's present shape does not allow.
type Rejection struct{ error }

func rejectf(format string, args ...any) error { return &Rejection{fmt.Errorf(format, args...)} }

// Update changes the metadata. It calls decide with the latest state, and again with a later one
// whenever another change comes first; an error from decide is returned as it is. When Update
// returns nil the change is durable, and applied here and on the peers that answer promptly.
func (c *Cluster) Update(ctx context.Context, decide func(*metadata.State) (metadata.Change, error)) error {
	inline.Leave(ctx)
	before, err := c.commit(ctx, decide)
	if before != nil {
		c.announce(ctx, before)
	}
	return err
}

// commit is Update without waiting for peers. It returns the state that was changed, if one was.
func (c *Cluster) commit(ctx context.Context, decide func(*metadata.State) (metadata.Change, error)) (*metadata.State, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, updateTimeout, ErrNoMajority)
	defer cancel()
	if err := c.updating.LockContext(ctx); err != nil {
		return nil, err
	}
	defer c.updating.Unlock()
	for {
		s := c.State()
		change, err := decide(s)
		if err != nil || change.Empty() {
			return nil, err
		}
		applied, err := c.propose(ctx, s, change)
		switch {
		case applied:
			return s, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, err
		}
	}
}

// propose offers a change to s until the epoch has moved, and reports whether this change moved it.
func (c *Cluster) propose(ctx context.Context, s *metadata.State, change metadata.Change) (bool, error) {
	p := &metadata.Proposal{ID: c.random(), Base: s.Epoch, Change: change}
	encoded, err := vet(s, p)
	if err != nil {
		return false, err
	}
	for {
		if err := c.log.Propose(ctx, encoded); err != nil {
			return false, err
		}
		attempt, cancel := context.WithTimeout(ctx, reproposeDelay)
		next, err := c.Await(attempt, func(next *metadata.State) bool { return next.Epoch > s.Epoch })
		cancel()
		if err == nil {
			return next.Applied(p)
		}
		if ctx.Err() != nil || c.ctx.Err() != nil {
			return false, err
		}
	}
}

// vet encodes a proposal and tries it as every node will, so that none which fails enters the log.
func vet(s *metadata.State, p *metadata.Proposal) ([]byte, error) {
	encoded, err := p.Encode()
	if err != nil {
		return nil, err
	}
	if len(encoded) > maxProposalBytes {
		return nil, rejectf("a change of metadata of %d bytes is over the limit of %d", len(encoded), maxProposalBytes)
	}
	p, err = metadata.DecodeProposal(encoded)
	if err != nil {
		return nil, err
	}
	_, err = s.Apply(p)
	if err != nil {
		return nil, &Rejection{err}
	}
	return encoded, nil
}

// announce brings the live members of a state to this node's epoch, so that a client which has made
// a table through one node can use it through any.
func (c *Cluster) announce(ctx context.Context, members *metadata.State) {
	if len(members.Nodes) == 1 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	c.eachPeer(members, c.Reachable, func(id ring.NodeID) {
		_ = c.ping(ctx, id) // one that misses this catches up with its next message
	})
}

// eachPeer calls f for all the chosen members but this node at once, and waits.
func (c *Cluster) eachPeer(s *metadata.State, chosen func(ring.NodeID) bool, f func(ring.NodeID)) {
	var calls sync.WaitGroup
	for _, n := range s.Nodes {
		if n.ID != c.Self() && chosen(n.ID) {
			calls.Go(func() { f(n.ID) })
		}
	}
	calls.Wait()
}

// ping leaves this node and a peer at the later of their epochs. The transport does all the work.
func (c *Cluster) ping(ctx context.Context, peer ring.NodeID) error {
	_, err := c.transport.Call(ctx, transport.Message{To: peer, Verb: verbPing, Epoch: c.State().Epoch})
	return err
}

func handlePing(context.Context, transport.Request, []byte) ([]byte, error) { return nil, nil }

// directory is the cluster as its transport sees it.
type directory struct{ *Cluster }

func (d directory) Epoch() uint64 { return d.State().Epoch }

func (d directory) Level() metadata.Level { return d.State().Level() }

func (d directory) Address(id ring.NodeID) string {
	if n := d.State().Node(id); n != nil {
		return n.Address
	}
	return ""
}

// Behind reports whether this node has failed to fetch metadata that it knows a peer to have.
func (c *Cluster) Behind() bool { return c.State().Epoch < c.missed.Load() }

func (d directory) CatchUp(ctx context.Context, peer ring.NodeID, epoch uint64) error {
	err := d.catchUp(ctx, peer, epoch)
	if err != nil {
		d.noteMissed(epoch)
	}
	return err
}

func (c *Cluster) noteMissed(epoch uint64) {
	for {
		missed := c.missed.Load()
		if missed >= epoch || c.missed.CompareAndSwap(missed, epoch) {
			return
		}
	}
}

func (d directory) catchUp(ctx context.Context, peer ring.NodeID, epoch uint64) error {
	// Every reply from a later epoch comes this way, and its request must not wait for a stalled disk.
	if err := d.log.Health(); errors.Is(err, commitlog.ErrStalled) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	// Raft usually brings the epoch first, and the fetch is then given up.
	go func() {
		defer cancel()
		_, _ = d.Await(ctx, func(s *metadata.State) bool { return s.Epoch >= epoch })
	}()
	err := d.fetch(ctx, peer, epoch)
	if d.Epoch() < epoch {
		return errors.Join(errors.New("the metadata could not be fetched"), err)
	}
	return nil
}

func (d directory) fetch(ctx context.Context, peer ring.NodeID, epoch uint64) error {
	if err := d.fetching.LockContext(ctx); err != nil {
		return err
	}
	defer d.fetching.Unlock()
	if d.Epoch() >= epoch {
		return nil
	}
	news, err := d.transport.Call(ctx, transport.Message{To: peer, Verb: verbFetch, Payload: binary.AppendUvarint(nil, d.Epoch())})
	if err != nil {
		return err
	}
	return d.log.Learn(ctx, news)
}

func (c *Cluster) handleFetch(ctx context.Context, req transport.Request, _ []byte) ([]byte, error) {
	inline.Leave(ctx)
	epoch, _ := binary.Uvarint(req.Payload) // 0 asks for everything
	return c.log.Since(epoch)
}
