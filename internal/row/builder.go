package row

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// A Builder encodes the entries of one partition from writes given in any
// order, reconciling those that meet. It copies clusterings and element keys,
// but cell values must stay unchanged until Entries. The zero value is ready,
// and one that is reused stops allocating.
type Builder struct {
	partition Deletion
	ranges    [][]byte // each an encoded range tombstone
	rows      []builtRow
	cells     []builtCell
	order     []int32 // indexes of cells, sorted in their place because cells are large
	arena     []byte
	body      []byte
	entries   []byte
}

type builtRow struct {
	clustering []byte
	header     Header
	from, to   int // its cells
}

type builtCell struct {
	Cell
	path []byte
}

// Reset empties the builder, and invalidates what Entries returned.
func (b *Builder) Reset() {
	clear(b.cells)
	b.partition, b.ranges = Deletion{}, nil
	b.rows, b.cells, b.arena = b.rows[:0], b.cells[:0], b.arena[:0]
}

// DeletePartition deletes the whole partition.
func (b *Builder) DeletePartition(d Deletion) { b.partition = b.partition.Merge(d) }

// DeleteRange deletes the rows of a slice.
func (b *Builder) DeleteRange(s Slice, d Deletion) {
	if !s.Empty() {
		opening := appendBoundaryEntry(nil, s.Start, Boundary{After: d})
		b.ranges = append(b.ranges, appendBoundaryEntry(opening, s.End, Boundary{Before: d}))
	}
}

// Row names the row, or Static, to which the calls that follow apply.
func (b *Builder) Row(clustering []byte) {
	b.rows = append(b.rows, builtRow{clustering: b.keep(clustering), from: len(b.cells), to: len(b.cells)})
}

func (b *Builder) row() *builtRow { return &b.rows[len(b.rows)-1] }

func (b *Builder) keep(p []byte) []byte {
	b.arena = append(b.arena, p...)
	return b.arena[len(b.arena)-len(p):]
}

// Spelling records the row's clustering as it was written.
func (b *Builder) Spelling(spelling []byte) { b.row().header.Spelling = b.keep(spelling) }

// DeleteRow deletes the row.
func (b *Builder) DeleteRow(d Deletion) { b.row().header.Deletion = b.row().header.Deletion.Merge(d) }

// Marker writes the row marker.
func (b *Builder) Marker(timestamp, ttl, now int64) {
	b.Cell(NewCell(Marker, nil, timestamp, ttl, now))
}

// Cell writes a cell of the row.
func (b *Builder) Cell(c Cell) {
	b.cells = append(b.cells, builtCell{Cell: c})
	b.row().to++
}

// Element writes the element with this key in the cell's column.
func (b *Builder) Element(key []byte, c Cell) {
	b.Cell(c)
	start := len(b.arena)
	b.arena = AppendPath(b.arena, c.Column, key)
	b.cells[len(b.cells)-1].path = b.arena[start:]
}

// Increment writes a counter cell whose CounterTotal is a change, for a replica
// to turn into its own shard. Each gets a shard to itself, so that they add up.
func (b *Builder) Increment(column ColumnID, timestamp, delta int64) {
	s := Shard{Clock: timestamp, Total: delta}
	binary.BigEndian.PutUint64(s.ID[:], uint64(len(b.cells)))
	start := len(b.arena)
	b.arena = AppendShard(b.arena, s)
	b.Cell(NewCounter(column, b.arena[start:]))
}

// Entries returns the encoded partition, valid until the builder is next used.
func (b *Builder) Entries() []byte {
	b.entries = b.AppendEntries(b.entries[:0])
	return b.entries
}

// AppendEntries appends the encoded partition.
func (b *Builder) AppendEntries(dst []byte) []byte {
	if len(b.ranges) > 0 {
		return MergeEntries(dst, b.appendRows(nil), mergeAll(b.ranges))
	}
	return b.appendRows(dst)
}

func mergeAll(partitions [][]byte) []byte {
	if half := len(partitions) / 2; half > 0 {
		return MergeEntries(nil, mergeAll(partitions[:half]), mergeAll(partitions[half:]))
	}
	return partitions[0]
}

func (b *Builder) appendRows(dst []byte) []byte {
	if b.partition.Exists() {
		b.body = AppendDeletion(b.body[:0], b.partition)
		dst = AppendEntry(dst, &Entry{Body: b.body})
	}
	slices.SortFunc(b.rows, func(x, y builtRow) int { return bytes.Compare(x.clustering, y.clustering) })
	for rows := b.rows; len(rows) > 0; {
		var header Header
		clustering := rows[0].clustering
		for b.order = b.order[:0]; len(rows) > 0 && bytes.Equal(rows[0].clustering, clustering); rows = rows[1:] {
			header = header.merge(rows[0].header)
			for i := rows[0].from; i < rows[0].to; i++ {
				b.order = append(b.order, int32(i))
			}
		}
		if len(b.order) > 0 || header.Deletion.Exists() {
			dst = b.appendRow(dst, clustering, header)
		}
	}
	return dst
}

// appendRow appends a row and its elements from the cells that b.order lists.
func (b *Builder) appendRow(dst, clustering []byte, header Header) []byte {
	slices.SortFunc(b.order, b.compareCells)
	order := b.order
	w := NewBody(b.body[:0], header)
	for len(order) > 0 && b.cells[order[0]].path == nil {
		order = b.addCell(&w, order)
	}
	if w.cells > 0 || header.Deletion.Exists() || len(header.Spelling) > 0 {
		dst = AppendEntry(dst, &Entry{Clustering: clustering, Body: w.Body})
	}
	for len(order) > 0 {
		path := b.cells[order[0]].path
		w = NewBody(w.Body[:0], Header{})
		order = b.addCell(&w, order)
		dst = AppendEntry(dst, &Entry{Clustering: clustering, Path: path, Body: w.Body})
	}
	b.body = w.Body
	return dst
}

func (b *Builder) compareCells(i, j int32) int {
	x, y := &b.cells[i], &b.cells[j]
	if x.path == nil && y.path == nil {
		return cmp.Compare(x.Column, y.Column)
	}
	return bytes.Compare(x.path, y.path)
}

// addCell adds the first listed cell, merged with its other versions.
func (b *Builder) addCell(w *BodyWriter, order []int32) (rest []int32) {
	c := b.cells[order[0]].Cell
	for rest = order[1:]; len(rest) > 0 && b.compareCells(order[0], rest[0]) == 0; rest = rest[1:] {
		c = mergeCells(&c, &b.cells[rest[0]].Cell)
	}
	w.Add(&c)
	return rest
}
