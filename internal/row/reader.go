package row

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/budget"
)

// ErrTooManyTombstones ends a read that has passed ReadOptions.MaxTombstones.
var ErrTooManyTombstones = errors.New("too many tombstones")

// A Row is what is alive of a stored row.
type Row struct {
	Clustering []byte
	Spelling   []byte
	Cells      []Cell // by column; a live Marker comes first
	Elements   []Cell // by column, then key

	alive bool
	arena []byte // the latest of the chunks that hold its bytes
	size  int    // of all that it holds
}

// Cell returns a column's live cell, or nil.
func (r *Row) Cell(column ColumnID) *Cell {
	if i := searchColumn(r.Cells, column); i < len(r.Cells) && r.Cells[i].Column == column {
		return &r.Cells[i]
	}
	return nil
}

// ElementsOf returns the live elements of an unfrozen column.
func (r *Row) ElementsOf(column ColumnID) []Cell {
	return r.Elements[searchColumn(r.Elements, column):searchColumn(r.Elements, column+1)]
}

func searchColumn(cells []Cell, column ColumnID) int {
	const few = 16 // up to here, a walk beats a search
	if len(cells) > few {
		i, _ := slices.BinarySearchFunc(cells, column, func(c Cell, id ColumnID) int { return cmp.Compare(c.Column, id) })
		return i
	}
	i := 0
	for i < len(cells) && cells[i].Column < column {
		i++
	}
	return i
}

func (r *Row) reset(clustering []byte) {
	r.Spelling, r.Cells, r.Elements, r.alive, r.arena = nil, r.Cells[:0], r.Elements[:0], false, r.arena[:0]
	r.size = 0
	r.Clustering = r.keep(clustering)
}

// keep copies b, since finding where a row ends moves the iterator past it.
func (r *Row) keep(b []byte) []byte {
	const minChunk, maxChunk = 256, 1 << 20
	if len(b) > cap(r.arena)-len(r.arena) {
		r.arena = make([]byte, 0, max(len(b), min(2*cap(r.arena), maxChunk), minChunk))
	}
	r.arena = append(r.arena, b...)
	return r.arena[len(r.arena)-len(b) : len(r.arena) : len(r.arena)]
}

// Size returns about how many bytes a row from a Reader holds, and will once its collections are assembled.
func (r *Row) Size() int { return r.size }

// Clone returns a copy that stays valid.
func (r *Row) Clone() *Row {
	cloneCells := func(cells []Cell) []Cell {
		cells = slices.Clone(cells)
		for i := range cells {
			cells[i].Key, cells[i].Value = bytes.Clone(cells[i].Key), bytes.Clone(cells[i].Value)
		}
		return cells
	}
	return &Row{
		Clustering: bytes.Clone(r.Clustering), Spelling: bytes.Clone(r.Spelling),
		Cells: cloneCells(r.Cells), Elements: cloneCells(r.Elements), size: r.size,
	}
}

// cellBytes is the size of a Cell, with its share of the spare room in a slice.
const cellBytes = 112

// ReadOptions say how a Reader sees its source.
type ReadOptions struct {
	Reverse       bool // the direction of the source
	Now           int64
	MaxTombstones int // zero for no limit
	// Dropped, if not nil, reports the columns that no longer exist.
	Dropped func(ColumnID) bool
	// Unfrozen, if not nil, reports the columns that are stored as elements.
	Unfrozen func(ColumnID) bool
	// Wanted, if not nil, picks the elements to return, so that a huge
	// collection is not held in memory to read one of them or another column.
	Wanted func(column ColumnID, key []byte, valueBytes int) bool
	// Last, if set, is a row of which no element is wanted, and after which nothing is. The read
	// ends as soon as that row is known to be alive.
	Last []byte
	// Claim, if set, covers the rows in hand.
	Claim *budget.Claim
}

// A Reader turns entries into live rows. One that is reused stops allocating.
// It does not close its source.
type Reader struct {
	// Tombstones counts what has been passed so far as Cassandra does, whose limits applications
	// were sized by: each dead value, each bound of a deleted range, and each dead row that has no
	// dead value. The deletion that comes with assigning a collection is not a value.
	Tombstones int

	source      Iterator
	options     ReadOptions
	shadow      shadow
	next        *Entry // read ahead
	static, row Row
	sawDeath    bool  // in the row being read
	err         error // of the claim
}

// Reset starts the reader on a source.
func (r *Reader) Reset(source Iterator, options ReadOptions) {
	r.source, r.options, r.Tombstones, r.next = source, options, 0, nil
	r.err = nil
}

// NextPartition moves to the next partition, which may have nothing alive, and
// returns nil after the last.
func (r *Reader) NextPartition() Key {
	r.next, r.static.alive = nil, false
	r.static.size, r.row.size = 0, 0
	if r.overwhelmed() || r.err != nil {
		return nil
	}
	key := r.source.NextPartition()
	if key == nil {
		return nil
	}
	r.shadow.reset()
	if r.next = r.source.Next(); r.next != nil && r.next.Kind() == PartitionEntry {
		r.shadow.partition, _ = CutDeletion(r.next.Body)
		r.next = r.source.Next()
	}
	if r.next != nil && IsHead(r.next.Clustering) {
		r.read(&r.static)
	}
	return key
}

// Static returns the partition's static row, or nil if none of it is alive. It
// is valid until the next partition.
func (r *Reader) Static() *Row {
	if !r.static.alive {
		return nil
	}
	return &r.static
}

// Next returns the partition's next live row, valid until the next call, or nil.
func (r *Reader) Next() *Row {
	for r.next != nil && !r.overwhelmed() {
		if r.next.Kind() == BoundaryEntry {
			r.shadow.ranged = DecodeBoundary(r.next.Body).Beyond(r.options.Reverse)
			r.Tombstones++
			r.next = r.source.Next()
		} else if r.read(&r.row); r.row.alive {
			return &r.row
		}
	}
	return nil
}

// Err returns the fault, if any, that ended the read early. Rows already
// returned may then be incomplete.
func (r *Reader) Err() error {
	if r.overwhelmed() {
		return ErrTooManyTombstones
	}
	return cmp.Or(r.err, r.source.Err())
}

func (r *Reader) overwhelmed() bool {
	return r.options.MaxTombstones > 0 && r.Tombstones > r.options.MaxTombstones
}

// read gathers the entries at the next clustering.
func (r *Reader) read(row *Row) {
	row.reset(r.next.Clustering)
	r.sawDeath = false
	before := r.Tombstones
	if len(r.next.Path) == 0 {
		if !r.makeRoom(row, len(r.next.Body)) {
			return
		}
		r.readCells(row, row.keep(r.next.Body))
		r.next = r.source.Next()
	}
	for r.next != nil && len(r.next.Path) > 0 && bytes.Equal(r.next.Clustering, row.Clustering) {
		if row.alive && bytes.Equal(row.Clustering, r.options.Last) {
			r.next = nil
			return
		}
		r.readElement(row, r.next)
		if r.err != nil {
			return
		}
		r.next = r.source.Next()
	}
	if r.sawDeath && !row.alive && r.Tombstones == before {
		r.Tombstones++
	}
}

// makeRoom counts bytes that a row is about to hold. If they do not fit, it ends the read.
func (r *Reader) makeRoom(row *Row, bytes int) bool {
	row.size += bytes
	if r.options.Claim != nil {
		r.err = r.options.Claim.Cover(r.static.size + r.row.size)
	}
	if r.err != nil {
		r.next = nil
		row.alive = false
	}
	return r.err == nil
}

func (r *Reader) readCells(row *Row, body []byte) {
	header, cells := DecodeBody(body)
	row.Spelling = header.Spelling
	r.sawDeath = header.Deletion.Exists()
	over := r.shadow.enterRow(row.Clustering, header.Deletion)
	for len(cells.rest) > 0 {
		n := len(row.Cells)
		row.Cells = slices.Grow(row.Cells, 1)[:n+1]
		c := &row.Cells[n]
		if cells.Next(c); c.Kind == Tombstone {
			r.shadow.noteTombstone(row.Clustering, c)
		}
		if !r.alive(c, over, false) {
			row.Cells = row.Cells[:n]
		}
	}
	row.alive = len(row.Cells) > 0
}

func (r *Reader) readElement(row *Row, e *Entry) {
	var c Cell
	if decodeElement(e, &c); !r.alive(&c, r.shadow.overElement(e.Clustering, c.Column), true) {
		return
	}
	row.alive = true
	key := e.ElementKey()
	if r.options.Wanted != nil && !r.options.Wanted(c.Column, key, len(c.Value)) {
		return
	}
	if r.makeRoom(row, cellBytes+2*(len(key)+len(c.Value))) {
		c.Key, c.Value = row.keep(key), row.keep(c.Value)
		row.Elements = append(row.Elements, c)
	}
}

func (r *Reader) alive(c *Cell, over Deletion, element bool) bool {
	if !survives(c, over) || r.options.Dropped != nil && c.Column != Marker && r.options.Dropped(c.Column) {
		return false
	}
	if !c.Dead(r.options.Now) {
		return true
	}
	r.sawDeath = true
	if element || r.holdsValue(c.Column) {
		r.Tombstones++
	}
	return false
}

// holdsValue reports whether a column's own cell is a value, and not a row's marker or the
// deletion of a collection.
func (r *Reader) holdsValue(column ColumnID) bool {
	return column != Marker && (r.options.Unfrozen == nil || !r.options.Unfrozen(column))
}
