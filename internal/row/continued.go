package row

import "bytes"

// continued is a cursor without the elements that precede its query's From.
type continued struct {
	Cursor
	query   *Query
	resumed bool // it is in the partition that From belongs to
}

func (c *continued) NextPartition() Key {
	key := c.Cursor.NextPartition()
	c.resumed = c.query.Resumes(key)
	return key
}

func (c *continued) Next() *Entry {
	e := c.Cursor.Next()
	if !c.precedes(e) {
		return e
	}
	if from := &c.query.From; bytes.Equal(e.Clustering, from.Clustering) {
		c.SkipElements(from.Clustering, from.Path)
	} else {
		c.SkipElements(Static, nil)
	}
	for {
		if e = c.Cursor.Next(); !c.precedes(e) {
			return e
		}
	}
}

// precedes reports whether e is an element to leave out. Resume leaves out those of other rows.
func (c *continued) precedes(e *Entry) bool {
	if !c.resumed || e == nil || len(e.Path) == 0 {
		return false
	}
	from := &c.query.From
	if bytes.Equal(e.Clustering, from.Clustering) {
		return bytes.Compare(e.Path, from.Path) < 0
	}
	return IsHead(e.Clustering)
}
