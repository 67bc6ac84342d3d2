package rpc

import (
	"bytes"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// A MergedPage is the merge of several replicas' pages. Reads and repairs both heal by it.
type MergedPage struct {
	replica.Page
	// Lacking lists, for each partition, the replicas whose version was not the merged one.
	Lacking [][]ring.NodeID
	// since has, for each partition, the timestamp of the oldest write that any replica lacks.
	since   []int64
	reverse bool
}

// MergePages merges replies that hold full pages. It ends where the shortest of them does,
// since beyond that one replica's tombstones could cancel the others' rows.
func MergePages(request *replica.PageRequest, replies []ReadReply) (MergedPage, error) {
	q := &request.Query
	merged := MergedPage{reverse: q.Reverse}
	pages := make([]replica.Page, len(replies))
	for i, reply := range replies {
		page, err := replica.DecodePage(q, reply.Page)
		if err != nil {
			return MergedPage{}, err
		}
		pages[i] = page
		if !page.Next.End() && merged.Next.Beyond(page.Next, q.Reverse) {
			merged.Next = page.Next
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
		since := int64(math.MaxInt64)
		for i := range pages {
			held := entriesOf(&pages[i], key)
			if !bytes.Equal(held, u.Entries) {
				lacking = append(lacking, replies[i].From)
				since = min(since, row.OldestLacking(u.Entries, held, q.Reverse))
			}
		}
		merged.since = append(merged.since, since)
		merged.Partitions = append(merged.Partitions, u)
		merged.Lacking = append(merged.Lacking, lacking)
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

// WriteBack returns what heals the replicas that lack some of a partition: all of it from the oldest
// write that one lacks. Older writes would have the next repair read all that is as old as they are.
func (p *MergedPage) WriteBack(partition int) row.Update {
	u := p.Partitions[partition]
	if p.since[partition] == math.MinInt64 {
		return u
	}
	options := row.PurgeOptions{Reverse: p.reverse, Before: math.MinInt64, Floor: row.Below(p.since[partition])}
	it := row.Purge(row.NewCursor(u.Key, u.Entries), options)
	defer it.Close()
	it.NextPartition()
	u.Entries = row.AppendEntries(nil, it)
	return u
}

// ApplyPayloads returns the payloads of VerbApply that give a node the partitions
// that it lacks. Each is full once it holds maxBytes.
func (p *MergedPage) ApplyPayloads(node ring.NodeID, maxBytes int) (payloads [][]byte) {
	var payload []byte
	for i := range p.Partitions {
		if !slices.Contains(p.Lacking[i], node) {
			continue
		}
		for _, m := range SplitUpdate(p.WriteBack(i), maxBytes) {
			payload = row.AppendMutation(payload, m)
			if len(payload) >= maxBytes {
				payloads = append(payloads, payload)
				payload = nil
			}
		}
	}
	if len(payload) > 0 {
		payloads = append(payloads, payload)
	}
	return payloads
}

// SplitUpdate returns the mutations that write a merged partition, none of them much over maxBytes.
func SplitUpdate(u row.Update, maxBytes int) (parts []row.Mutation) {
	if len(u.Entries) <= maxBytes {
		return []row.Mutation{{u}}
	}
	for part := range row.Chunks(row.NewCursor(u.Key, u.Entries), u.Table, maxBytes) {
		part.Entries = bytes.Clone(part.Entries)
		parts = append(parts, row.Mutation{part})
	}
	return parts
}
