package advice

import (
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Observed makes the input of a live cluster from its nodes' reports and its last minute's load.
func Observed(state *metadata.State, reports []insight.TableReport, load insight.Load, formatKey func(*schema.Table, row.Key) string) *Input {
	in := &Input{State: state, Usage: new(insight.Usage), Live: true, Stored: map[row.TableID]Stored{}}
	byTable := map[row.TableID][]insight.TableReport{}
	for _, r := range reports {
		byTable[r.Table] = append(byTable[r.Table], r)
	}
	for _, t := range state.Schema.Tables() {
		if state.Schema.Keyspace(t.Keyspace).Internal {
			continue
		}
		var stored Stored
		for _, r := range byTable[t.ID] {
			in.Usage.AddTable(t.ID, &r.Usage)
			for _, q := range r.Queries {
				in.Usage.AddQuery(&q, q.Runs)
			}
			stored.Reads += r.Storage.Reads
			stored.FilesRead += r.Storage.FilesRead
			stored.FlushedBytes += r.Storage.FlushedBytes
			stored.CompactedBytes += r.Storage.CompactedBytes
			for _, p := range r.Storage.Largest {
				stored.note(Partition{formatKey(t, p.Key), p.Bytes, p.Growth})
			}
		}
		for _, k := range load.Keys {
			if k.Table == t.ID && !k.Cut && streamsInto(k, in.Usage.Table(t.ID)) {
				stored.noteRecent(formatKey(t, row.AppendKey(nil, k.Key)), k.WrittenBytes/load.Seconds)
			}
		}
		if len(byTable[t.ID]) > 0 {
			in.Stored[t.ID] = stored
		}
	}
	return in
}

// ObserveItems adds a live cluster's DynamoDB tables, and what its nodes report of them.
func (in *Input) ObserveItems(tables []*ItemTable, reports []insight.TableReport) {
	in.Items = tables
	in.Collections = map[insight.TableName]Partition{}
	largest := map[row.TableID]insight.Size{}
	for _, r := range reports {
		for _, p := range r.Pages {
			in.Usage.AddPages(p)
		}
		if r.Collection.Bytes > largest[r.Table].Bytes {
			largest[r.Table] = r.Collection
		}
	}
	for _, t := range tables {
		if stored := in.State.Schema.Table(t.Keyspace, t.Name); stored != nil && largest[stored.ID].Bytes > 0 {
			p := largest[stored.ID]
			in.Collections[insight.TableName{Keyspace: t.Keyspace, Table: t.Name}] = Partition{t.FormatKey(p.Key), p.Bytes, p.Growth}
		}
	}
}

// streamsInto reports whether a key's last minute is likely to go on: its writes have come all
// through it, and are of rows for the present. A bulk load, or a row that is written again and
// again, has a rate that says nothing of tomorrow.
func streamsInto(k *insight.KeyLoad, usage insight.TableUsage) bool {
	return k.Writes >= minRequests && k.Steady() && 2*usage.Current > usage.Writes.Total()
}

// partition returns the entry for a key, which it adds if there is none.
func (s *Stored) partition(key string) *Partition {
	for i := range s.Partitions {
		if s.Partitions[i].Key == key {
			return &s.Partitions[i]
		}
	}
	s.Partitions = append(s.Partitions, Partition{Key: key})
	return &s.Partitions[len(s.Partitions)-1]
}

// note takes in one replica's figures. Replicas hold the same rows, so the largest counts.
func (s *Stored) note(seen Partition) {
	p := s.partition(seen.Key)
	p.Bytes, p.Growth = max(p.Bytes, seen.Bytes), max(p.Growth, seen.Growth)
}

// noteRecent takes the last minute's rate for a partition that is too young to have its own.
func (s *Stored) noteRecent(key string, bytesPerSecond float64) {
	if p := s.partition(key); p.Growth == 0 {
		p.Growth = bytesPerSecond
	}
}
