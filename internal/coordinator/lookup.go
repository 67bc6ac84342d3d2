package coordinator

import (
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Narrowest returns the one of some lookups that promises the fewest rows, or nil if there are
// none. This node's indexes stand for the cluster's. Replicas cannot each choose for themselves:
// each might have only the cell that the other's index covers.
func (c *Coordinator) Narrowest(ctx context.Context, lookups []row.Lookup) (best *row.Lookup) {
	if len(lookups) == 1 {
		return &lookups[0]
	}
	var least int
	for i, l := range lookups {
		if n := c.replica.Indexes().Estimate(ctx, l); best == nil || n < least {
			best, least = &lookups[i], n
		}
	}
	return best
}

// recheck settles a page of an index lookup on which replicas differ.
//
// Each replica has answered with the rows that match what it has. One that has overwritten or
// deleted a row says nothing of it, so the merge would keep another's stale version. The disputed
// partitions therefore only name candidates. An ordinary read fetches those from the same number
// of replicas, and repairs them; the reader's filter then drops the ones that no longer match.
func (c *Coordinator) recheck(ctx context.Context, r *route, q *row.Query, merged *rpc.MergedPage) (replica.Page, error) {
	page, size := replica.Page{Next: merged.Next}, 0
	for i, u := range merged.Partitions {
		if size >= replica.MaxPageBytes {
			page.Next = replica.Position{Key: u.Key}
			break
		}
		if len(merged.Lacking[i]) == 0 {
			page.Partitions = append(page.Partitions, u)
			continue
		}
		candidates := candidateQuery(r.table, q, u)
		request := c.newReadRequest(r.state, &candidates, repair.PurgeBefore(r.state, r.table, replica.SpanOfQuery(&candidates), q.Now))
		request.Commits = r.awaitsCommits()
		asked, err := r.path.beginPage(ctx, *r, request)
		if err != nil {
			return replica.Page{}, err
		}
		again, _, err := asked.wait(ctx)
		if err != nil {
			return replica.Page{}, err
		}
		endsEarly := !again.Next.End() && page.Next.Beyond(again.Next, q.Reverse)
		if !endsEarly {
			again.Cut(page.Next, q.Reverse)
		}
		page.Partitions = append(page.Partitions, again.Partitions...)
		size += row.Mutation(again.Partitions).Size()
		if endsEarly {
			page.Next = again.Next
			break
		}
	}
	return page, nil
}

// candidateQuery returns the ordinary read of what a lookup found in one partition.
func candidateQuery(table *schema.Table, q *row.Query, found row.Update) row.Query {
	read := row.Query{Table: q.Table, Key: found.Key, Slices: q.Slices, Reverse: q.Reverse, Limit: q.Limit, Now: q.Now, Memory: q.Memory}
	if q.Resumes(found.Key) {
		read.Resume, read.From = q.Resume, q.From
	}
	// A match on a column of the partition brings all its rows, also those that only the silent
	// replicas have.
	if !slices.ContainsFunc(table.Indexes, func(x *schema.Index) bool {
		return x.Storage == q.Lookup.Index && !table.ColumnByID(x.Column).OfPartition()
	}) {
		return read
	}
	rows := []row.Slice{}
	for e, rest := new(row.Entry), found.Entries; len(rest) > 0; {
		rest = e.Decode(rest)
		if !row.IsHead(e.Clustering) && !row.IsBound(e.Clustering) {
			rows = append(rows, row.RowSlice(e.Clustering))
		}
	}
	read.Slices, read.Limit = row.Coalesce(rows), maxPageRows
	return read
}
