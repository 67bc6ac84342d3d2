package insight

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	// maxLargest is how many of a table's partitions a node reports.
	maxLargest = 5
	// minCollectionBytes keeps the many small tables of a node for tests out of its report.
	minCollectionBytes = 1 << 20
	// minGrowthSpan is the least time over which a partition's writes tell its rate of growth.
	// A bulk load is over sooner.
	minGrowthSpan = time.Hour
)

// ReportLevel is the feature level from which nodes tell each other of DynamoDB tables,
// and of the writes that guard a partition or are current.
const ReportLevel = metadata.Level7

// A TableReport is what one node knows of one table.
type TableReport struct {
	Table   row.TableID `json:"table"`
	Usage   TableUsage  `json:"usage"`
	Queries []Query     `json:"queries,omitzero"`
	Storage Storage     `json:"storage"`

	// A DynamoDB table has only these: its costly pages, and its largest partition.
	Pages      []Pages `json:"pages,omitzero"`
	Collection Size    `json:"collection,omitzero"`
}

// Storage is what a table has cost since the node started, and its largest partitions.
type Storage struct {
	Reads          int64  `json:"reads"`
	FilesRead      int64  `json:"files_read"`
	FlushedBytes   int64  `json:"flushed_bytes"`
	CompactedBytes int64  `json:"compacted_bytes"`
	Largest        []Size `json:"largest,omitzero"`
}

// Size measures a partition in SSTables, before compression.
type Size struct {
	Key   row.Key `json:"key"`
	Bytes int64   `json:"bytes"`
	// Growth is bytes a second over the time that its files span, or zero if that is too
	// short to tell, or if nothing has been written for as long again.
	Growth float64 `json:"growth"`
}

func (s *Survey) localTables() []TableReport {
	usage, snapshot := s.tracker.Usage(), s.cluster.State().Schema
	return append(s.cqlReports(snapshot, usage), s.itemReports(snapshot, usage)...)
}

// tablesForPeer leaves out what the cluster's feature level does not have.
func (s *Survey) tablesForPeer() []TableReport {
	state := s.cluster.State()
	if state.Speaks(ReportLevel) {
		return s.localTables()
	}
	reports := s.cqlReports(state.Schema, s.tracker.Usage())
	for i := range reports {
		reports[i].Usage.GuardsPartition = 0
		reports[i].Usage.Current = 0
	}
	return reports
}

func (s *Survey) cqlReports(snapshot *schema.Snapshot, usage *Usage) (reports []TableReport) {
	for _, t := range snapshot.Tables() {
		if snapshot.Keyspace(t.Keyspace).Internal {
			continue
		}
		stats, _ := s.store.Stats(t.Storage) // A table that was just dropped has none.
		cost := Storage{FlushedBytes: stats.FlushedBytes, CompactedBytes: stats.CompactedBytes, Largest: largest(stats.Files, s.tracker.now())}
		for files, reads := range stats.FilesPerRead {
			cost.Reads += reads
			cost.FilesRead += reads * int64(files)
		}
		reports = append(reports, TableReport{Table: t.ID, Usage: usage.Table(t.ID), Queries: usage.Queries(t.ID), Storage: cost})
	}
	return reports
}

func (s *Survey) itemReports(snapshot *schema.Snapshot, usage *Usage) (reports []TableReport) {
	pages := usage.Pages()
	for _, t := range snapshot.Tables() {
		if _, ok := schema.NamespaceOf(t.Keyspace); !ok || !snapshot.Keyspace(t.Keyspace).Internal {
			continue
		}
		report := TableReport{Table: t.ID, Pages: pages[TableName{t.Keyspace, t.Name}]}
		stats, _ := s.store.Stats(t.Storage)
		if sizes := largest(stats.Files, s.tracker.now()); len(sizes) > 0 {
			report.Collection = sizes[0]
		}
		if report.Pages != nil || report.Collection.Bytes >= minCollectionBytes {
			reports = append(reports, report)
		}
	}
	return reports
}

// largest adds up the partitions that each file lists as its largest.
func largest(files []storage.FileStats, now time.Time) []Size {
	type span struct{ first, last int64 }
	sizes, spans := map[string]Size{}, map[string]span{}
	for _, f := range files {
		for _, p := range f.Largest {
			key, written := string(p.Key), span{f.MinTimestamp, f.MaxTimestamp}
			if earlier, ok := spans[key]; ok {
				written = span{min(earlier.first, written.first), max(earlier.last, written.last)}
			}
			size := Size{Key: p.Key, Bytes: sizes[key].Bytes + p.Size}
			seconds := (float64(written.last) - float64(written.first)) / 1e6
			idle := (float64(now.UnixMicro()) - float64(written.last)) / 1e6
			if seconds >= minGrowthSpan.Seconds() && idle < seconds {
				size.Growth = float64(size.Bytes) / seconds
			}
			sizes[key], spans[key] = size, written
		}
	}
	sorted := slices.SortedFunc(maps.Values(sizes), func(a, b Size) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), slices.Compare(a.Key, b.Key))
	})
	return sorted[:min(len(sorted), maxLargest)]
}
