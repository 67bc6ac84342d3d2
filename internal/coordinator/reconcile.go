package coordinator

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// writeBackBytes is the size past which a repaired partition is written in parts, and past which
// a stream begins another message. It is above an ordinary page, so only a huge row is ever cut.
func (c *Coordinator) writeBackBytes() int { return c.cfg.PageRowBytes / 2 }

// A reconciled is the merge of several replicas' pages.
type reconciled struct {
	replica.Page
	// lacking lists, for each partition, the replicas whose version was not the merged one.
	lacking [][]ring.NodeID
}

// reconcile merges full pages. It ends where the shortest of them does, since beyond that
// one replica's tombstones could cancel the others' rows.
func reconcile(request *replica.PageRequest, replies []rpc.ReadReply) (merged reconciled, err error) {
	q := &request.Query
	pages := make([]replica.Page, len(replies))
	for i, reply := range replies {
		if pages[i], err = replica.DecodePage(q, reply.Page); err != nil {
			return merged, err
		}
		if next := pages[i].Next; !next.End() && merged.Next.Beyond(next, q.Reverse) {
			merged.Next = next
		}
	}
	sources := make([]row.Iterator, len(pages))
	for i := range pages {
		pages[i].Cut(merged.Next, q.Reverse)
		sources[i] = row.Partitions(pages[i].Partitions)
	}
	it := row.Purge(row.Merge(q.Reverse, sources...), row.PurgeOptions{Reverse: q.Reverse, Now: q.Now, Before: request.PurgeBefore})
	defer it.Close()
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		u := row.Update{Table: q.Table, Key: key, Entries: row.AppendEntries(nil, it)}
		var lacking []ring.NodeID
		for i := range pages {
			if !bytes.Equal(entriesOf(&pages[i], key), u.Entries) {
				lacking = append(lacking, replies[i].From)
			}
		}
		merged.Partitions, merged.lacking = append(merged.Partitions, u), append(merged.lacking, lacking)
	}
	return merged, it.Err()
}

func entriesOf(page *replica.Page, key row.Key) []byte {
	i, found := slices.BinarySearchFunc(page.Partitions, key, func(u row.Update, key row.Key) int { return bytes.Compare(u.Key, key) })
	if !found {
		return nil
	}
	return page.Partitions[i].Entries
}

// repairRead writes back the partitions on which the replicas differed, and waits for
// level of them, so that no later read at that level goes back in time.
func (c *Coordinator) repairRead(ctx context.Context, level Consistency, merged *reconciled, reverse bool) error {
	var repairs []row.Mutation
	for i, u := range merged.Partitions {
		if len(merged.lacking[i]) == 0 {
			continue
		}
		if reverse {
			u.Entries = ascending(u.Entries)
		}
		repairs = append(repairs, writeBack(u, c.writeBackBytes())...)
		c.counts.readRepairs.Add(1)
	}
	err := c.writeAll(ctx, level, "", repairs...)
	if timeout, ok := errors.AsType[*Timeout](err); ok {
		timeout.DataPresent = true
	}
	return err
}

// writeBack returns the mutations that write a merged partition, none of them much over maxBytes.
func writeBack(u row.Update, maxBytes int) (parts []row.Mutation) {
	if len(u.Entries) <= maxBytes {
		return []row.Mutation{{u}}
	}
	for part := range row.Chunks(row.NewCursor(u.Key, u.Entries), u.Table, maxBytes) {
		part.Entries = bytes.Clone(part.Entries)
		parts = append(parts, row.Mutation{part})
	}
	return parts
}

// ascending puts the entries of a reverse scan in stored order.
func ascending(entries []byte) []byte {
	var rows [][]byte // each with its elements, or a boundary
	var e, previous row.Entry
	sorted := make([]byte, 0, len(entries))
	for rest := entries; len(rest) > 0; previous = e {
		after := e.Decode(rest)
		size := len(rest) - len(after)
		switch last := len(rows) - 1; {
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

// openRounds returns each subject that any reply has an open round for.
func openRounds(replies []rpc.ReadReply) (open []replica.Subject) {
	for _, reply := range replies {
		for _, s := range reply.Open {
			if !slices.ContainsFunc(open, func(o replica.Subject) bool { return o.Hash() == s.Hash() }) {
				open = append(open, s)
			}
		}
	}
	return open
}
