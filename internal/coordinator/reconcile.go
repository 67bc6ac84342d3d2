package coordinator

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// writeBackBytes is the size past which a repaired partition is written in parts, and past which
// a stream begins another message. It is above an ordinary page, so only a huge row is ever cut.
func (c *Coordinator) writeBackBytes() int { return c.cfg.PageRowBytes / 2 }

// reconcile merges the pages of replicas that differ, and heals them.
func (g *gathering) reconcile(ctx context.Context) (replica.Page, []replica.Subject, error) {
	c, replies := g.c, g.replies
	if slices.ContainsFunc(replies, func(reply rpc.ReadReply) bool { return reply.Page == nil }) {
		g.dropReplies()
		again := g.askForData(ctx)
		defer again.release()
		if err := again.awaitReplies(ctx); err != nil {
			return replica.Page{}, nil, err
		}
		replies = again.replies
	}
	if err := g.request.Query.Memory.Fit(mergeBytes(replies)); err != nil {
		return replica.Page{}, nil, err
	}
	for i := range replies {
		if len(replies[i].Page) <= maxPooledPageBytes {
			replies[i].Page = bytes.Clone(replies[i].Page) // the merge outlives the buffers that are reused
		}
	}
	merged, err := rpc.MergePages(&g.request.PageRequest, replies)
	if err != nil {
		return replica.Page{}, nil, err
	}
	q := &g.request.Query
	if q.Lookup != nil {
		page, err := c.recheck(ctx, &g.route, q, &merged)
		return page, openRounds(replies), err
	}
	return merged.Page, openRounds(replies), c.repairRead(ctx, g.level, &merged, q.Reverse)
}

// mergeBytes is what merging pages takes: the result, and a copy of it for the replicas that differ.
func mergeBytes(replies []rpc.ReadReply) (size int) {
	for _, reply := range replies {
		size = max(size, 2*len(reply.Page))
	}
	return size
}

// dropReplies lets go of the pages, of which a second gathering has no need.
func (g *gathering) dropReplies() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.over = true
	g.claim.Release()
	for i := range g.tally {
		g.tally[i].body = nil
	}
	for i := range g.replies {
		g.replies[i].Page = nil
	}
	if cap(g.ownBody) > maxPooledPageBytes {
		g.ownBody = nil
	}
}

// askForData starts a second gathering, of whole pages. It asks first those who have just answered.
func (g *gathering) askForData(ctx context.Context) *gathering {
	again := g.c.newGathering(ctx, &g.route, g.quorum, &g.request)
	again.request.Digest = false
	again.nodes = again.nodes[:0]
	for _, reply := range g.replies {
		again.nodes = append(again.nodes, reply.From)
	}
	for _, id := range g.nodes {
		if !slices.Contains(again.nodes, id) {
			again.nodes = append(again.nodes, id)
		}
	}
	again.start(ctx)
	return again
}

// repairRead writes back the partitions on which the replicas differed, and waits for
// level of them, so that no later read at that level goes back in time.
func (c *Coordinator) repairRead(ctx context.Context, level Consistency, merged *rpc.MergedPage, reverse bool) error {
	var repairs []row.Mutation
	for i := range merged.Partitions {
		if len(merged.Lacking[i]) == 0 {
			continue
		}
		u := merged.WriteBack(i)
		if reverse {
			u.Entries = ascending(u.Entries)
		}
		repairs = append(repairs, rpc.SplitUpdate(u, c.writeBackBytes())...)
		c.counts.readRepairs.Add(1)
	}
	err := c.writeAll(ctx, level, "", repairs...)
	if timeout, ok := errors.AsType[*Timeout](err); ok {
		timeout.DataPresent = true
	}
	return err
}

// ascending puts the entries of a reverse scan in stored order.
func ascending(entries []byte) []byte {
	var rows [][]byte // each with its elements, or a boundary
	var e, previous row.Entry
	sorted := make([]byte, 0, len(entries))
	for rest := entries; len(rest) > 0; previous = e {
		after := e.Decode(rest)
		size := len(rest) - len(after)
		last := len(rows) - 1
		switch {
		case row.IsHead(e.Clustering):
			sorted = append(sorted, rest[:size]...)
		case bytes.Equal(e.Clustering, previous.Clustering):
			rows[last] = rows[last][:len(rows[last])+size]
		default:
			rows = append(rows, rest[:size])
		}
		rest = after
	}
	for _, encoded := range slices.Backward(rows) {
		sorted = append(sorted, encoded...)
	}
	return sorted
}

// agreedPage returns the page that all the replies have, if they agree and one has sent it.
func agreedPage(replies []rpc.ReadReply) (page []byte, ok bool) {
	for _, reply := range replies {
		if reply.Digest != replies[0].Digest {
			return nil, false
		}
		if reply.Page != nil {
			page = reply.Page
		}
	}
	return page, page != nil
}

// openRounds returns a copy of each subject that any reply has an open round for.
func openRounds(replies []rpc.ReadReply) (open []replica.Subject) {
	for _, reply := range replies {
		for _, s := range reply.Open {
			if !slices.ContainsFunc(open, func(o replica.Subject) bool { return o.Hash() == s.Hash() }) {
				open = append(open, replica.Subject{Table: s.Table, Key: bytes.Clone(s.Key), Item: bytes.Clone(s.Item)})
			}
		}
	}
	return open
}
