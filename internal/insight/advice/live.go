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
			if k.Table == t.ID && k.Writes >= minRequests && !k.Cut {
				stored.noteRecent(formatKey(t, row.AppendKey(nil, k.Key)), k.WrittenBytes/load.Seconds)
			}
		}
		if len(byTable[t.ID]) > 0 {
			in.Stored[t.ID] = stored
		}
	}
	return in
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
