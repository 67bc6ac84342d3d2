package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/storage/compaction"
)

// maxLargestPartitions limits TableStats.Largest.
const maxLargestPartitions = 5

// TableStats describes a table, or one of its indexes, on one node. What SSTables hold is counted
// once for each file that has it; reads and writes are counted from the node's start.
type TableStats struct {
	Table    string `json:"table"`
	Index    string `json:"index,omitzero"`
	Building bool   `json:"building,omitzero"`
	Strategy string `json:"strategy"`

	SSTables int         `json:"sstables"`
	Groups   []FileGroup `json:"groups,omitzero"`
	Damaged  []string    `json:"damaged,omitzero"`
	Bytes    int64       `json:"bytes"`
	// GivenUpBytes estimates how much of Bytes lies in ranges that the node no longer holds.
	GivenUpBytes  int64 `json:"given_up_bytes,omitzero"`
	RawBytes      int64 `json:"uncompressed_bytes"`
	FilterBytes   int64 `json:"bloom_filter_bytes"`
	MemtableBytes int64 `json:"memtable_bytes"`
	Partitions    int64 `json:"partitions"`
	Rows          int64 `json:"rows"`
	Tombstones    int64 `json:"tombstones"`

	FlushedBytes   int64   `json:"flushed_bytes"`
	CompactedBytes int64   `json:"compacted_bytes"`
	Compactions    int     `json:"compactions_running"`
	Backlog        float64 `json:"compaction_backlog"`

	// Reads counts the reads of one partition, and SSTablesPerRead those that read 0, 1, 2...
	// files. Its last number also counts all above.
	Reads             int64   `json:"reads"`
	SSTablesPerRead   []int64 `json:"sstables_per_read"`
	Scans             int64   `json:"scans"`
	FalsePositives    int64   `json:"bloom_false_positives"`
	TombstonesPerRead float64 `json:"tombstones_per_read"`
	MaxTombstones     int64   `json:"max_tombstones_per_read"`

	Largest []PartitionSize `json:"largest_partitions,omitzero"`
}

// FileGroup is the SSTables of a level or a time window.
type FileGroup struct {
	Name     string `json:"name"`
	SSTables int    `json:"sstables"`
	Bytes    int64  `json:"bytes"`
}

// PartitionSize measures a partition, before compression.
type PartitionSize struct {
	Key   string `json:"key"`
	Bytes int64  `json:"bytes"`
	Rows  int64  `json:"rows"`
}

func (s *Server) tableStats(r *http.Request) (any, error) {
	query := r.URL.Query()
	tables, err := Tables{Keyspace: query.Get("keyspace"), Table: query.Get("table")}.find(s.Cluster.State().Schema)
	if err != nil {
		return nil, err
	}
	all := []TableStats{}
	for _, t := range tables {
		for i, id := range storageOf(t) {
			stats, err := s.Store.Stats(id)
			if errors.Is(err, storage.ErrNoTable) {
				continue
			} else if err != nil {
				return nil, err
			}
			report := summarize(&stats)
			if report.Table = t.String(); i == 0 {
				report.Largest = s.largestPartitions(&stats)
			} else {
				report.Index, report.Building = t.AllIndexes()[i-1].Name, !s.Indexes.Built(id)
			}
			all = append(all, report)
		}
	}
	return all, nil
}

func summarize(stats *storage.TableStats) TableStats {
	t := TableStats{
		Strategy:          stats.Table.Options.Compaction.Strategy.String(),
		SSTables:          len(stats.Files),
		Groups:            groupFiles(stats),
		MemtableBytes:     stats.MemtableBytes,
		FlushedBytes:      stats.FlushedBytes,
		CompactedBytes:    stats.CompactedBytes,
		Compactions:       stats.Compactions,
		Backlog:           stats.Backlog,
		SSTablesPerRead:   stats.FilesPerRead[:],
		Scans:             stats.Scans,
		FalsePositives:    stats.FalsePositives,
		TombstonesPerRead: float64(stats.Tombstones) / float64(max(1, stats.SampledReads)),
		MaxTombstones:     stats.MaxTombstones,
	}
	for _, reads := range stats.FilesPerRead {
		t.Reads += reads
	}
	for _, f := range stats.Files {
		t.Bytes += f.Size
		t.GivenUpBytes += f.Size - f.Live
		t.RawBytes += f.RawSize
		t.FilterBytes += f.FilterSize
		t.Partitions += f.Kept(f.Partitions)
		t.Rows += f.Kept(f.Rows)
		t.Tombstones += f.Kept(f.Tombstones)
		if f.Damaged {
			t.Damaged = append(t.Damaged, f.Path)
		}
	}
	return t
}

// groupFiles sums the files of each level or window. Size-tiered tables have neither.
func groupFiles(stats *storage.TableStats) (groups []FileGroup) {
	options, byNumber := stats.Table.Options.Compaction, map[int64]FileGroup{}
	if options.Strategy == schema.SizeTiered {
		return nil
	}
	for _, f := range stats.Files {
		number, name := int64(f.Level), fmt.Sprint("level ", f.Level)
		if options.Strategy == schema.TimeWindow {
			number = compaction.WindowStart(options, f.File)
			name = "window " + time.Unix(number, 0).UTC().Format("2006-01-02 15:04")
		}
		byNumber[number] = FileGroup{name, byNumber[number].SSTables + 1, byNumber[number].Bytes + f.Size}
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		groups = append(groups, byNumber[number])
	}
	return groups
}

// largestPartitions adds up the partitions that each file lists as its largest.
func (s *Server) largestPartitions(stats *storage.TableStats) []PartitionSize {
	byKey := map[string]PartitionSize{}
	for _, f := range stats.Files {
		for _, p := range f.Largest {
			if !f.Counts(p.Key) {
				continue
			}
			_, key := s.DescribeItems(insight.Partition{Table: stats.Table.Storage, Key: p.Key.Raw()})
			key = cmp.Or(key, s.formatKey(stats.Table, p.Key), fmt.Sprintf("0x%x", p.Key.Raw()))
			byKey[key] = PartitionSize{key, byKey[key].Bytes + p.Size, byKey[key].Rows + p.Rows}
		}
	}
	largest := slices.SortedFunc(maps.Values(byKey), func(a, b PartitionSize) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Key, b.Key))
	})
	return largest[:min(len(largest), maxLargestPartitions)]
}

// formatKey returns a partition key as a WHERE clause would give it.
func (s *Server) formatKey(t *schema.Table, key row.Key) string {
	var terms []string
	for i, v := range t.PartitionValues(nil, key) {
		terms = append(terms, syntax.Quote(t.PartitionKey[i].Name)+" = "+s.Literal(t.PartitionKey[i].Type, v))
	}
	return strings.Join(terms, " AND ")
}
