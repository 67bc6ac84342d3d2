package coordinator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// maxLeafBytes is the size up to which a span that differs is compared row by row, and
	// not by the hashes of its children.
	maxLeafBytes = 16 << 10
	// maxStepAttempts is how often a replica is asked for one step before the whole sync fails.
	maxStepAttempts = 3
	// stepRetryDelay lets the transport replace a connection that was found broken.
	stepRetryDelay = 250 * time.Millisecond
)

// A syncer brings replicas up to date with each other. It is both repair, where all of
// them are targets, and a range move, where only the new replica is.
//
// It descends a Merkle tree that the replicas compute a level at a time, reads only the
// leaves that differ, and writes a partition only to those whose version was not the merged
// one. Running it again after an interruption therefore copies nothing twice.
type syncer struct {
	c     *Coordinator
	epoch uint64
	// nodes are all compared; targets, which are among them, are also written to.
	nodes, targets []ring.NodeID
	bytesPerSecond int // read from each node; zero for no limit

	table            row.TableID
	now, purgeBefore int64
	streamed         uint64
}

// syncRounds syncs a table's Paxos state. It must come before the data: a proposal that is
// copied as settled has then been committed before the data is read.
func (s *syncer) syncRounds(ctx context.Context, table row.TableID, span replica.Span) error {
	s.table, s.now, s.purgeBefore = replica.RoundsTable(table), s.c.Now().Unix(), math.MaxInt64
	return s.descend(ctx, span)
}

func (s *syncer) syncData(ctx context.Context, table row.TableID, span replica.Span) error {
	state := s.c.cluster.State()
	s.table, s.now, s.purgeBefore = table, s.c.Now().Unix(), 0
	if t := state.Schema.Stored(table); t != nil {
		s.purgeBefore = purgeBefore(state, t, s.now)
	}
	return s.descend(ctx, span)
}

func (s *syncer) descend(ctx context.Context, span replica.Span) error {
	trees := make([][]replica.Hash, len(s.nodes))
	err := s.each(s.nodes, func(i int, node ring.NodeID) (err error) {
		trees[i], err = s.hashes(ctx, node, span)
		return err
	})
	if err != nil {
		return err
	}
	var leaves []replica.Span
	for joinable := false; ; {
		child, ok := compareNext(trees)
		if !ok {
			break
		}
		switch tokens := span.Child(child.first); {
		case !child.differs:
			joinable = false
		case child.smallest > 0 && child.largest > maxLeafBytes && tokens.First < tokens.Last:
			joinable = false
			if err := s.descend(ctx, tokens); err != nil {
				return err
			}
		case joinable: // only empty children lie between
			leaves[len(leaves)-1].Last = tokens.Last
		default:
			leaves, joinable = append(leaves, tokens), true
		}
	}
	for _, leaf := range leaves {
		if err := s.exchange(ctx, leaf); err != nil {
			return err
		}
	}
	return nil
}

// A comparison is how the nodes' hashes of one child compare.
type comparison struct {
	first             int64
	differs           bool
	smallest, largest uint64 // in bytes
}

// compareNext takes the first child that any tree has off all the trees.
func compareNext(trees [][]replica.Hash) (c comparison, ok bool) {
	var sample replica.Hash
	for _, tree := range trees {
		if len(tree) > 0 && (!ok || tree[0].First < sample.First) {
			sample, ok = tree[0], true
		}
	}
	c = comparison{first: sample.First, smallest: sample.Bytes}
	for i, tree := range trees {
		var h replica.Hash
		if len(tree) > 0 && tree[0].First == c.first {
			h, trees[i] = tree[0], tree[1:]
		}
		c.differs, c.smallest, c.largest = c.differs || h != sample, min(c.smallest, h.Bytes), max(c.largest, h.Bytes)
	}
	return c, ok
}

// hashes returns a node's hashes of the children of a span.
func (s *syncer) hashes(ctx context.Context, node ring.NodeID, span replica.Span) (hashes []replica.Hash, err error) {
	for from := span.First; ; from = span.Child(hashes[len(hashes)-1].First).Last + 1 {
		request := replica.HashRequest{Table: s.table, Span: span, From: from, Now: s.now, PurgeBefore: s.purgeBefore}
		reply, err := s.step(ctx, node, rpc.VerbHash, rpc.EncodeHashRequest(&request))
		if err != nil {
			return nil, err
		}
		part, more, err := rpc.DecodeHashes(reply)
		var hashed uint64
		for _, h := range part {
			hashed += h.Bytes
		}
		s.throttle(ctx, hashed)
		hashes = append(hashes, part...)
		if !more || len(hashes) == 0 || err != nil {
			return hashes, err
		}
	}
}

// exchange gives each target the partitions of a span that it lacks.
func (s *syncer) exchange(ctx context.Context, span replica.Span) error {
	return s.scan(ctx, s.nodes, span, func(merged *rpc.MergedPage) error {
		messages := make([][][]byte, len(s.targets))
		for i, target := range s.targets {
			messages[i] = merged.ApplyPayloads(target, s.c.writeBackBytes())
			for _, payload := range messages[i] {
				s.streamed += uint64(len(payload))
				s.c.streamedBytes.Add(uint64(len(payload)))
			}
		}
		return s.each(s.targets, func(i int, target ring.NodeID) error {
			for _, payload := range messages[i] {
				if _, err := s.step(ctx, target, rpc.VerbApply, payload); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// scan reads a span from some nodes, and calls visit with each merged page.
func (s *syncer) scan(ctx context.Context, nodes []ring.NodeID, span replica.Span, visit func(*rpc.MergedPage) error) error {
	q := row.Query{Table: s.table, Range: span.Keys(), Limit: s.c.cfg.PageRows, Now: s.now}
	for {
		request := s.c.newReadRequest(s.c.cluster.State(), &q, s.purgeBefore)
		payload, replies := request.Append(nil), make([]rpc.ReadReply, len(nodes))
		err := s.each(nodes, func(i int, node ring.NodeID) error {
			body, err := s.step(ctx, node, rpc.VerbFetch, payload)
			if err == nil {
				s.throttle(ctx, uint64(len(body)))
				replies[i], err = rpc.DecodeReadReply(node, s.table, body)
			}
			return err
		})
		if err != nil {
			return err
		}
		merged, err := rpc.MergePages(&request.PageRequest, replies)
		if err != nil {
			return err
		}
		if err := visit(&merged); err != nil || merged.Next.End() {
			return err
		}
		merged.Next.Continue(&q)
	}
}

// raiseFloors raises the ballot floor of every node, and returns the highest that any has.
func (s *syncer) raiseFloors(ctx context.Context, to replica.Ballot) (replica.Ballot, error) {
	floors := make([]replica.Ballot, len(s.nodes))
	err := s.each(s.nodes, func(i int, node ring.NodeID) error {
		reply, err := s.step(ctx, node, rpc.VerbRaiseFloor, rpc.EncodeFloor(to))
		floors[i] = rpc.DecodeFloor(reply)
		return err
	})
	return slices.Max(floors), err
}

// step makes one call, which may be repeated. A hash of one large partition can be slow, so an
// attempt after a timeout is given longer. After any other error that would only prolong the wait for a lost message.
func (s *syncer) step(ctx context.Context, node ring.NodeID, v transport.Verb, payload []byte) ([]byte, error) {
	timeout := s.c.cfg.ReadTimeout
	for attempt := 1; ; attempt++ {
		reply, err := s.c.rpc.Call(ctx, transport.Message{To: node, Verb: v, Epoch: s.stepEpoch(), Payload: payload}, timeout)
		if err == nil {
			return reply, nil
		}
		if attempt == maxStepAttempts || !s.mayRepeat(err) || !s.c.alive(node) || wait.Sleep(ctx, stepRetryDelay) != nil {
			return nil, fmt.Errorf("node %d: %w", node, err)
		}
		if errors.Is(err, transport.ErrTimeout) {
			timeout *= 8
		}
	}
}

// stepEpoch passes the fences that have not changed the placement. Otherwise two long jobs
// that each begin with one, such as a backfill and the filling of a gap, restart each other for ever.
func (s *syncer) stepEpoch() uint64 {
	if state := s.c.cluster.State(); state.PlacesAsAt(s.epoch) {
		return max(s.epoch, state.Fence)
	}
	return s.epoch
}

func (s *syncer) mayRepeat(err error) bool {
	return rpc.Silent(err) || errors.Is(err, rpc.ErrStale) && s.c.cluster.State().PlacesAsAt(s.epoch)
}

// each runs f for the nodes side by side.
func (s *syncer) each(nodes []ring.NodeID, f func(i int, node ring.NodeID) error) error {
	return errors.Join(wait.All(s.c.ctx, len(nodes), func(i int) error { return f(i, nodes[i]) })...)
}

// throttle waits for as long as reading so many bytes is allowed to take.
func (s *syncer) throttle(ctx context.Context, bytes uint64) {
	if s.bytesPerSecond == 0 {
		return
	}
	if pause := time.Duration(float64(bytes) / float64(s.bytesPerSecond) * float64(time.Second)); pause > time.Millisecond {
		_ = wait.Sleep(ctx, pause) // the next step notices if ctx has ended
	}
}

// spanOf returns the tokens of a range of the ring.
func spanOf(r ring.Range) replica.Span { return replica.Span{First: r.Start + 1, Last: r.End} }
