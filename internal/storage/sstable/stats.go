package sstable

import (
	"bytes"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/row"
)

// maxLargest limits Metadata.Largest.
const maxLargest = 10

// collector gathers a file's metadata from its entries.
type collector struct {
	Metadata
	deletions histogramBuilder
	partition Partition
}

func newCollector(created int64) collector {
	return collector{Metadata: Metadata{Created: created, MinTimestamp: math.MaxInt64, MaxTimestamp: math.MinInt64}}
}

// addEntry counts an entry. The first one at its clustering starts a row.
func (s *collector) addEntry(e *row.Entry, size int, newClustering bool) {
	s.partition.Size += int64(size)
	if row.IsHead(e.Clustering) {
		s.HasHead = true
	} else if newClustering {
		s.addClustering(e.Clustering)
	}
	switch e.Kind() {
	case row.PartitionEntry:
		d, _ := row.CutDeletion(e.Body)
		s.addDeletion(d)
	case row.BoundaryEntry:
		s.addDeletion(row.DecodeBoundary(e.Body).After)
	case row.RowEntry, row.ElementEntry:
		header, cells := row.DecodeBody(e.Body)
		s.addDeletion(header.Deletion)
		for c := (row.Cell{}); cells.Next(&c); {
			s.addCell(c.Kind, c.Timestamp, c.Expiry)
			s.MinTimestamp = min(s.MinTimestamp, c.Oldest())
		}
	}
}

func (s *collector) addClustering(clustering []byte) {
	if !row.IsBound(clustering) {
		s.partition.Rows++
	}
	if len(s.MinClustering) == 0 || bytes.Compare(clustering, s.MinClustering) < 0 {
		s.MinClustering = append(s.MinClustering[:0], clustering...)
	}
	if bytes.Compare(clustering, s.MaxClustering) > 0 {
		s.MaxClustering = append(s.MaxClustering[:0], clustering...)
	}
}

func (s *collector) addDeletion(d row.Deletion) {
	if d.Exists() {
		s.addCell(row.Tombstone, d.Timestamp, d.DeletedAt)
	}
}

func (s *collector) addCell(kind row.CellKind, timestamp, expiry int64) {
	s.Cells++
	s.MinTimestamp, s.MaxTimestamp = min(s.MinTimestamp, timestamp), max(s.MaxTimestamp, timestamp)
	if kind == row.Live || kind == row.Counter {
		s.MaxExpiry = math.MaxInt64
		return
	}
	if kind == row.Tombstone {
		s.Tombstones++
	}
	s.MaxExpiry = max(s.MaxExpiry, expiry)
	s.deletions.add(expiry)
}

func (s *collector) endPartition(key row.Key) {
	if s.Partitions++; s.Partitions == 1 {
		s.First = slices.Clone(key)
	}
	s.Last = append(s.Last[:0], key...)
	s.Rows += s.partition.Rows
	rank := len(s.Largest)
	for rank > 0 && s.Largest[rank-1].Size < s.partition.Size {
		rank--
	}
	if rank < maxLargest {
		s.partition.Key = slices.Clone(key)
		s.Largest = slices.Insert(s.Largest[:min(len(s.Largest), maxLargest-1)], rank, s.partition)
	}
	s.partition = Partition{}
}

func (s *collector) finish() *Metadata {
	m := s.Metadata
	m.Deletions = s.deletions.bins
	return &m
}
