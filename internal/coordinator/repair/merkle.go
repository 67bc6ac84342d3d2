package repair

import (
	"context"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// maxLeafBytes is the size up to which a span that differs is compared row by row, and
// not by the hashes of its children.
const maxLeafBytes = 16 << 10

// A pass syncs one stored table. All replicas judge expiry and purging by its times, so that equal data hashes alike.
type pass struct {
	*Syncer
	table            row.TableID
	now, purgeBefore int64
	since            int64 // the timestamp from which an incremental syncer compares writes
}

// sync descends a Merkle tree that the replicas compute a level at a time, and reads only the leaves that differ.
func (p *pass) sync(ctx context.Context, span replica.Span) error {
	hashes, err := p.hashAll(ctx, span)
	if err != nil {
		return err
	}
	return p.descend(ctx, span, hashes)
}

// descend is sync, given each node's hashes of the span's children.
func (p *pass) descend(ctx context.Context, span replica.Span, hashes [][]replica.Hash) error {
	subtrees, leaves := differences(span, hashes)
	for _, subtree := range subtrees {
		if err := p.sync(ctx, subtree); err != nil {
			return err
		}
	}
	for _, leaf := range leaves {
		if err := p.exchange(ctx, leaf); err != nil {
			return err
		}
	}
	return nil
}

// differences takes each node's hashes of the children of a span. Of the children that
// differ, it returns those that are worth hashing further, and those that are to be read.
func differences(span replica.Span, hashes [][]replica.Hash) (subtrees, leaves []replica.Span) {
	afterLeaf := false // only empty children lie between the last leaf and the next child
	for {
		child, ok := compareNext(hashes)
		if !ok {
			return subtrees, leaves
		}
		tokens := span.Child(child.first)
		// If one node has nothing of a child, all of it must be read anyway.
		divisible := child.minBytes > 0 && child.maxBytes > maxLeafBytes && tokens.First < tokens.Last
		switch {
		case !child.differs:
			afterLeaf = false
		case divisible:
			subtrees = append(subtrees, tokens)
			afterLeaf = false
		case afterLeaf:
			leaves[len(leaves)-1].Last = tokens.Last
		default:
			leaves = append(leaves, tokens)
			afterLeaf = true
		}
	}
}

// A comparison is how the nodes' hashes of one child compare.
type comparison struct {
	first              int64 // the child's first token
	differs            bool
	minBytes, maxBytes uint64
}

// compareNext takes the first child that any node has off all the nodes' lists.
func compareNext(hashes [][]replica.Hash) (comparison, bool) {
	var sample *replica.Hash
	for _, list := range hashes {
		if len(list) > 0 && (sample == nil || list[0].First < sample.First) {
			sample = &list[0]
		}
	}
	if sample == nil {
		return comparison{}, false
	}
	c := comparison{first: sample.First, minBytes: sample.Bytes}
	for i, list := range hashes {
		var h replica.Hash // stays zero if the node has nothing of the child
		if len(list) > 0 && list[0].First == c.first {
			h = list[0]
			hashes[i] = list[1:]
		}
		if h != *sample {
			c.differs = true
		}
		c.minBytes = min(c.minBytes, h.Bytes)
		c.maxBytes = max(c.maxBytes, h.Bytes)
	}
	return c, true
}

// hashAll returns each node's hashes of the children of a span.
func (p *pass) hashAll(ctx context.Context, span replica.Span) ([][]replica.Hash, error) {
	hashes := make([][]replica.Hash, len(p.nodes))
	err := each(ctx, p.nodes, func(i int, node ring.NodeID) (err error) {
		hashes[i], err = p.hash(ctx, node, span)
		return err
	})
	return hashes, err
}

func (p *pass) hashRequest(span replica.Span) replica.HashRequest {
	return replica.HashRequest{Table: p.table, Span: span, From: span.First, Now: p.now, PurgeBefore: p.purgeBefore, Since: p.since}
}

func (p *pass) hash(ctx context.Context, node ring.NodeID, span replica.Span) ([]replica.Hash, error) {
	if p.incremental {
		answers, err := p.hashSince(ctx, node, span, []*pass{p})
		if err != nil {
			return nil, err
		}
		return answers[0].Hashes, answers[0].Err
	}
	request := p.hashRequest(span)
	var hashes []replica.Hash
	for {
		reply, err := p.call(ctx, node, rpc.VerbHash, rpc.EncodeHashRequest(&request))
		if err != nil {
			return nil, err
		}
		part, more, err := rpc.DecodeHashes(reply)
		if err != nil {
			return nil, err
		}
		var hashedBytes uint64
		for _, h := range part {
			hashedBytes += h.Bytes
		}
		p.throttle(ctx, hashedBytes)
		hashes = append(hashes, part...)
		if !more || len(hashes) == 0 {
			return hashes, nil
		}
		lastChild := span.Child(hashes[len(hashes)-1].First)
		request.From = lastChild.Last + 1
	}
}

// exchange gives each target the partitions of a span that it lacks.
func (p *pass) exchange(ctx context.Context, span replica.Span) error {
	return p.scan(ctx, p.nodes, span, func(page *rpc.MergedPage) error {
		payloads := make([][][]byte, len(p.targets))
		for i, target := range p.targets {
			payloads[i] = page.ApplyPayloads(target, p.repairer.cfg.MessageBytes)
			for _, payload := range payloads[i] {
				p.streamed += uint64(len(payload))
				p.repairer.streamed.Add(uint64(len(payload)))
			}
		}
		return each(ctx, p.targets, func(i int, target ring.NodeID) error {
			for _, payload := range payloads[i] {
				if _, err := p.call(ctx, target, rpc.VerbApply, payload); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// scan reads a span from some nodes, and calls visit with each merged page.
func (p *pass) scan(ctx context.Context, nodes []ring.NodeID, span replica.Span, visit func(*rpc.MergedPage) error) error {
	q := row.Query{Table: p.table, Range: span.Keys(), Limit: p.repairer.cfg.PageRows, Now: p.now}
	for {
		page, err := p.fetch(ctx, nodes, &q)
		if err != nil {
			return err
		}
		if err := visit(&page); err != nil {
			return err
		}
		if page.Next.End() {
			return nil
		}
		page.Next.Continue(&q)
	}
}

// fetch reads from some nodes the page at which a query begins, and merges them.
func (p *pass) fetch(ctx context.Context, nodes []ring.NodeID, q *row.Query) (rpc.MergedPage, error) {
	request := rpc.NewReadRequest(p.repairer.cluster.State(), q, p.purgeBefore, p.repairer.cfg.PageRowBytes)
	replies := make([]rpc.ReadReply, len(nodes))
	err := each(ctx, nodes, func(i int, node ring.NodeID) (err error) {
		replies[i], err = p.fetchFrom(ctx, node, &request)
		return err
	})
	if err != nil {
		return rpc.MergedPage{}, err
	}
	return rpc.MergePages(&request.PageRequest, replies)
}

func (p *pass) fetchFrom(ctx context.Context, node ring.NodeID, request *rpc.ReadRequest) (rpc.ReadReply, error) {
	if p.incremental {
		return p.fetchSince(ctx, node, request)
	}
	body, err := p.call(ctx, node, rpc.VerbFetch, request.Append(nil))
	if err != nil {
		return rpc.ReadReply{}, err
	}
	p.throttle(ctx, uint64(len(body)))
	return rpc.DecodeReadReply(node, p.table, body)
}
