package coordinator

import (
	"bytes"
	"context"
	"sync"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// The rows in a page. A reader that outruns its own estimate gets twice as many each time.
const (
	defaultPageRows = 1024
	maxPageRows     = 8192
	// lookaheadRows are those that a reader touches to learn that its last row is whole, and
	// whether another follows.
	lookaheadRows = 2
)

// defaultPageRowBytes is how much of one row's elements a page holds. Smaller rows are read at one moment.
const defaultPageRowBytes = 8 << 20

// A pager is the row.Iterator of a replicated read: pages, each read from enough replicas,
// joined so that a partition which spans several appears once.
type pager struct {
	c      *Coordinator
	ctx    context.Context
	level  Consistency
	settle bool // finish the open Paxos rounds of what is read
	// forPaxos does not wait for pending commits, which the round that reads must finish itself.
	forPaxos bool
	query    row.Query
	// allTombstones includes those that may be purged, at the price of replicas seeming to differ.
	allTombstones bool

	asked pendingPage      // the next page, once it has been asked for
	after replica.Position // where to go on if that page has all that its replicas were asked for

	page    replica.Page // Partitions holds those not yet entered
	key     row.Key
	entries []byte // what the page has left of the partition at key
	entry   row.Entry
	err     error

	split splitRow
	held  row.Deletion // the range tombstone whose closing was taken off this page

	buffer   *[]byte // for the first page: the query of a later one points into the page before
	advanced bool
	claim    budget.Claim // covers the longest page so far
}

// maxPooledPageBytes keeps one long read from leaving a large buffer in the pool.
const maxPooledPageBytes = 256 << 10

var pageBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *Coordinator) newPager(ctx context.Context, level Consistency, q *row.Query) *pager {
	p := &pager{c: c, ctx: ctx, level: level, query: *q, claim: q.Memory.Claim()}
	p.query.Limit = defaultPageRows
	if q.Limit > 0 {
		p.query.Limit = min(q.Limit, maxPageRows) + lookaheadRows
	}
	p.query.Limit = min(p.query.Limit, c.cfg.PageRows+lookaheadRows)
	if q.Now == 0 {
		p.query.Now = c.Now().Unix()
	}
	return p
}

// fetch reads the page at which the query begins.
func (p *pager) fetch() {
	var open []replica.Subject
	open, p.err = p.read()
	if p.err != nil || len(open) == 0 {
		return
	}
	for i := range open {
		p.err = p.c.finishRound(p.ctx, &open[i])
		if p.err != nil {
			return
		}
	}
	// Rounds that have opened since belong to writes that overlap this read.
	_, p.err = p.read()
}

// read waits for the page at which the query begins, asking for it if need be.
func (p *pager) read() (open []replica.Subject, err error) {
	err = rerouting(p.level, "", func() (err error) {
		if p.asked == nil {
			var r route
			end, err := p.c.routeQuery(&r, p.level, &p.query)
			if err != nil {
				return err
			}
			if err := p.ask(&r, end); err != nil {
				return err
			}
		}
		p.page, open, err = p.asked.wait(p.ctx)
		p.asked = nil
		if p.page.Next.End() {
			p.page.Next = p.after
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return open, p.coverPage()
}

// coverPage takes over from the gathering, which has just given back as much.
func (p *pager) coverPage() error {
	const updateBytes = 64
	err := p.claim.Cover(row.Mutation(p.page.Partitions).Size() + updateBytes*len(p.page.Partitions))
	if err != nil {
		p.page = replica.Page{}
	}
	return err
}

// ask asks for the page at which the query begins. If end is set, the route serves only the keys before it.
func (p *pager) ask(r *route, end row.Key) (err error) {
	request := p.request(r, end)
	request.Rounds = p.settle
	if !p.advanced {
		request.buffer = p.buffer
	}
	p.after = replica.Position{Key: end}
	if p.query.Lookup != nil && len(p.query.From.Path) > 0 {
		request.Query, p.after = restOfRow(&p.query)
	}
	p.asked, err = r.path.beginPage(p.ctx, *r, request)
	return err
}

// request asks the replicas of a route for the page at which the query begins, up to end if that is set.
func (p *pager) request(r *route, end row.Key) readRequest {
	request := p.c.newReadRequest(r.state, &p.query, 0)
	if end != nil {
		request.Query.Range.End = end
	}
	request.Commits = !p.forPaxos && r.awaitsCommits()
	if !p.allTombstones {
		request.PurgeBefore = repair.PurgeBefore(r.state, r.table, replica.SpanOfQuery(&request.Query), p.query.Now)
	}
	return request
}

// advance reads the page that begins where the last one ended.
func (p *pager) advance() {
	p.err = p.ctx.Err() // this node's own pages wait for nothing that would notice
	if p.err != nil {
		return
	}
	p.advanced = true
	if len(p.page.Next.Key.Raw()) > 0 { // the page was full, and not just at the end of a range
		p.query.Limit = min(2*p.query.Limit, p.c.cfg.PageRows)
		p.c.counts.fullPages.Add(1)
	}
	p.page.Next.Continue(&p.query)
	p.fetch()
}

// continues reports whether the current partition goes on in the next page.
func (p *pager) continues() bool {
	return p.err == nil && len(p.page.Partitions) == 0 && len(p.page.Next.Bound) > 0 && bytes.Equal(p.page.Next.Key, p.key)
}

func (p *pager) NextPartition() row.Key {
	if p.continues() {
		// The reader has no use for the rest of this partition.
		p.page.Next = replica.Position{}
		if p.query.Key == nil && p.query.Range.Reaches(p.key.Next()) {
			p.page.Next.Key = p.key.Next()
		}
	}
	p.key, p.entries, p.split = nil, nil, splitRow{}
	for p.err == nil && len(p.page.Partitions) == 0 && !p.page.Next.End() {
		p.advance()
	}
	if p.err == nil && len(p.page.Partitions) > 0 {
		p.enter()
	}
	return p.key
}

func (p *pager) enter() {
	first := &p.page.Partitions[0]
	p.key, p.entries, p.page.Partitions = first.Key, first.Entries, p.page.Partitions[1:]
	p.held = row.Deletion{}
	p.holdClosing()
}

func (p *pager) Next() *row.Entry {
	for {
		if p.split.clustering != nil && !p.inSplitRow() {
			if e := p.leaveSplitRow(); e != nil {
				return e
			}
		}
		if len(p.entries) > 0 {
			p.entries = p.entry.Decode(p.entries)
			return &p.entry
		}
		if !p.continues() {
			return nil
		}
		p.join()
	}
}

// join goes on with the current partition in the next page.
func (p *pager) join() {
	if next := p.page.Next; next.InRow() && p.split.clustering == nil {
		p.split = splitRow{clustering: next.Bound, told: p.held}
	}
	p.split.stored, p.held = row.Deletion{}, row.Deletion{}
	p.advance()
	if p.err == nil && len(p.page.Partitions) > 0 && bytes.Equal(p.page.Partitions[0].Key, p.key) {
		p.enter()
		p.skipRepeated()
	}
}

// skipRepeated drops what every page of a partition repeats: its head and, inside a split row,
// the range tombstone's opening and the row's cells.
func (p *pager) skipRepeated() {
	var e row.Entry
	for len(p.entries) > 0 {
		rest := e.Decode(p.entries)
		if e.Kind() == row.BoundaryEntry {
			if row.Compare(&e, &row.Entry{Clustering: p.split.clustering}, p.query.Reverse) > 0 {
				return
			}
			p.split.stored = row.DecodeBoundary(e.Body).Beyond(p.query.Reverse)
		} else if !p.repeats(&e) {
			return
		}
		p.entries = rest
	}
}

// repeats reports whether the reader is past an entry. Static elements can be new only in a split static row.
func (p *pager) repeats(e *row.Entry) bool {
	if row.IsHead(e.Clustering) && !bytes.Equal(p.split.clustering, row.Static) {
		return true
	}
	return row.Compare(e, &p.entry, p.query.Reverse) <= 0
}

func (p *pager) Err() error { return p.err }

func (p *pager) Close() {
	if p.buffer != nil && cap(*p.buffer) <= maxPooledPageBytes {
		pageBuffers.Put(p.buffer)
	}
	p.buffer = nil
	p.claim.Release()
	p.page, p.entries, p.entry = replica.Page{}, nil, row.Entry{}
}
