package sstable

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// Metadata describes a file, so that reads and compaction can judge it unread.
type Metadata struct {
	Size        int64 // of the file
	RawSize     int64 // of its data blocks, before compression
	FilterSize  int64 // of its Bloom filter
	Created     int64 // in seconds
	First, Last row.Key
	NewFormat   bool // see Options.NewFormat

	// MinClustering and MaxClustering bound the rows and range tombstones of every partition.
	// They are empty if there are none.
	MinClustering, MaxClustering []byte
	// HasHead reports whether any partition has a tombstone or static entries.
	HasHead bool

	// MinTimestamp and MaxTimestamp bound the timestamps of writes and deletions.
	MinTimestamp, MaxTimestamp int64
	// MaxExpiry is the time by which everything is dead, or math.MaxInt64 if something never expires.
	MaxExpiry int64

	Partitions, Rows int64
	Cells            int64 // with tombstones of every kind
	Tombstones       int64
	Deletions        Histogram
	// Largest lists the largest partitions, in descending order.
	Largest []Partition
}

// Partition measures the part of a partition that one file holds.
type Partition struct {
	Key  row.Key
	Size int64 // before compression
	Rows int64
}

// LargestRow estimates the size of the file's largest row from its largest partitions.
func (m *Metadata) LargestRow() (size int64) {
	for _, p := range m.Largest {
		size = max(size, p.Size/max(p.Rows, 1))
	}
	return size
}

// Intersects reports whether the file can matter to a query with these slices. Nil selects every row.
func (m *Metadata) Intersects(selected []row.Slice) bool {
	return m.HasHead || selected == nil || slices.ContainsFunc(selected, func(s row.Slice) bool {
		return bytes.Compare(s.Start, m.MaxClustering) <= 0 && bytes.Compare(m.MinClustering, s.End) <= 0
	})
}

// Droppable estimates, from below, the share of the file that was deleted or expired before a time.
func (m *Metadata) Droppable(before int64) float64 {
	return float64(m.Deletions.Before(before)) / float64(max(1, m.Cells))
}

// directory is what the metadata block holds.
type directory struct {
	metadata     *Metadata
	data, filter treeRoot
	table        handle
	dictionary   handle // zero if there is none
}

// numbers lists the plain numbers of the metadata, in the order that they are stored.
func (m *Metadata) numbers() []*int64 {
	return []*int64{
		&m.RawSize, &m.FilterSize, &m.Created, &m.MinTimestamp, &m.MaxTimestamp, &m.MaxExpiry,
		&m.Partitions, &m.Rows, &m.Cells, &m.Tombstones,
	}
}

func (h handle) append(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(h.offset)), uint64(h.length))
}

func readHandle(r *codec.Reader) handle { return handle{int64(r.Uvarint()), uint32(r.Uvarint())} }

func (d directory) encode() (b []byte) {
	m := d.metadata
	for _, root := range []treeRoot{d.data, d.filter} {
		b = append(root.append(b), byte(root.height))
	}
	b = d.table.append(b)
	for _, bound := range [][]byte{m.First, m.Last, m.MinClustering, m.MaxClustering} {
		b = codec.AppendBytes(b, bound)
	}
	b = codec.AppendBool(b, m.HasHead)
	for _, n := range m.numbers() {
		b = binary.AppendVarint(b, *n)
	}
	b = binary.AppendUvarint(b, uint64(len(m.Deletions)))
	for _, bin := range m.Deletions {
		b = binary.AppendVarint(binary.AppendVarint(b, bin.Time), bin.Count)
	}
	b = binary.AppendUvarint(b, uint64(len(m.Largest)))
	for _, p := range m.Largest {
		b = binary.AppendVarint(binary.AppendVarint(codec.AppendBytes(b, p.Key), p.Size), p.Rows)
	}
	if d.dictionary.length > 0 {
		b = d.dictionary.append(b)
	}
	return b
}

func parseDirectory(b []byte) (d directory, ok bool) {
	r, m := codec.NewReader(b), new(Metadata)
	for _, root := range []*treeRoot{&d.data, &d.filter} {
		*root = treeRoot{readHandle(r), int(r.Byte())}
	}
	d.table = readHandle(r)
	m.First, m.Last, m.MinClustering, m.MaxClustering, m.HasHead = r.Bytes(), r.Bytes(), r.Bytes(), r.Bytes(), r.Bool()
	for _, n := range m.numbers() {
		*n = r.Varint()
	}
	for range r.Count() {
		m.Deletions = append(m.Deletions, Bin{r.Varint(), r.Varint()})
	}
	for range r.Count() {
		m.Largest = append(m.Largest, Partition{r.Bytes(), r.Varint(), r.Varint()})
	}
	if r.Len() > 0 {
		d.dictionary = readHandle(r)
	}
	d.metadata = m
	return d, r.Err() == nil && d.data.height > 0 && max(d.data.height, d.filter.height) <= maxHeight
}
