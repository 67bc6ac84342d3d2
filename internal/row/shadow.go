package row

import "bytes"

// A shadow follows a partition's entries and knows which deletion covers each.
type shadow struct {
	partition  Deletion
	ranged     Deletion // the range tombstone in force
	clustering []byte   // of the last row entry that deleted anything
	row        Deletion
	columns    []columnDeletion // that row's tombstone cells, which cover elements
}

type columnDeletion struct {
	column ColumnID
	Deletion
}

func (s *shadow) reset() {
	*s = shadow{clustering: s.clustering[:0], columns: s.columns[:0]}
}

// overRow returns the deletion that covers a row from outside it.
func (s *shadow) overRow() Deletion { return s.partition.Merge(s.ranged) }

// enterRow returns the deletion that covers the row's cells.
func (s *shadow) enterRow(clustering []byte, d Deletion) Deletion {
	s.clustering, s.row, s.columns = s.clustering[:0], d, s.columns[:0]
	if d.Exists() {
		s.clustering = append(s.clustering, clustering...)
	}
	return s.overRow().Merge(d)
}

// noteTombstone remembers a tombstone cell of the row just entered.
func (s *shadow) noteTombstone(clustering []byte, c *Cell) {
	if len(s.clustering) == 0 {
		s.clustering = append(s.clustering, clustering...)
	}
	s.columns = append(s.columns, columnDeletion{c.Column, c.deletion()})
}

// overElement returns the deletion that covers an element.
func (s *shadow) overElement(clustering []byte, column ColumnID) Deletion {
	d := s.overRow()
	if !bytes.Equal(clustering, s.clustering) {
		return d
	}
	for _, c := range s.columns {
		if c.column == column {
			d = d.Merge(c.Deletion)
		}
	}
	return d.Merge(s.row)
}

// survives reports whether anything of c outlives d, and strips a counter of
// the shards that do not.
func survives(c *Cell, d Deletion) bool {
	if d.Covers(c.Timestamp) {
		return false
	}
	if c.Kind == Counter && d.Exists() {
		c.Value = survivingShards(c.Value, d)
	}
	return true
}

func decodeElement(e *Entry, c *Cell) {
	_, cells := DecodeBody(e.Body)
	cells.Next(c)
}
