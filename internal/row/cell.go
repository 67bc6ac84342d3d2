package row

import (
	"bytes"
	"cmp"
)

// CellKind tells what a cell holds. Of two cells with one timestamp, the
// greater kind wins.
type CellKind uint8

// The kinds of cell.
const (
	Live      CellKind = iota // a value
	Expiring                  // a value until Expiry
	Counter                   // shards: see Shard
	Tombstone                 // no value; for an unfrozen column, it covers the elements
)

// A Cell is one version of a column's value, or of one element of it.
type Cell struct {
	Column    ColumnID
	Kind      CellKind
	Timestamp int64
	TTL       int64 // of an Expiring cell
	Expiry    int64 // when an Expiring cell expires, or a Tombstone was made
	Value     []byte
	Key       []byte // of an element that a Reader returns: its path without the column
}

// NewCell returns a value written at time now, which expires unless ttl is zero.
func NewCell(column ColumnID, value []byte, timestamp, ttl, now int64) Cell {
	if ttl == 0 {
		return Cell{Column: column, Timestamp: timestamp, Value: value}
	}
	return Cell{Column: column, Kind: Expiring, Timestamp: timestamp, TTL: ttl, Expiry: now + ttl, Value: value}
}

// NewTombstone returns the deletion of a column's value.
func NewTombstone(column ColumnID, d Deletion) Cell {
	return Cell{Column: column, Kind: Tombstone, Timestamp: d.Timestamp, Expiry: d.DeletedAt}
}

// Dead reports whether the cell is a tombstone, or has expired by now.
func (c *Cell) Dead(now int64) bool {
	return c.Kind == Tombstone || c.Kind == Expiring && c.Expiry <= now
}

// deletion returns what a dead cell amounts to. The grace period of an expired
// cell runs from its write, since every replica that has it expires it too.
func (c *Cell) deletion() Deletion {
	return Deletion{Timestamp: c.Timestamp, DeletedAt: c.Expiry - c.TTL}
}

// mergeCells reconciles two versions of a cell.
func mergeCells(a, b *Cell) Cell {
	var order int
	switch {
	case a.Kind == Counter && b.Kind == Counter:
		return NewCounter(a.Column, mergeShards(a.Value, b.Value))
	case a.Kind == Counter || b.Kind == Counter:
		order = cmp.Compare(a.Kind, b.Kind) // a deleted counter stays deleted
	case a.Timestamp != b.Timestamp:
		order = cmp.Compare(a.Timestamp, b.Timestamp)
	default:
		order = cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Expiry, b.Expiry),
			bytes.Compare(a.Value, b.Value), cmp.Compare(b.TTL, a.TTL))
	}
	if order < 0 {
		return *b
	}
	return *a
}
