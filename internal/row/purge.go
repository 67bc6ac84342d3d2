package row

import (
	"bytes"
	"math"
	"sync"
)

// PurgeOptions say what Purge may drop besides covered data.
type PurgeOptions struct {
	Reverse bool  // the direction of the source
	Now     int64 // cells that have expired by now become tombstones
	// Before is the time before which a tombstone must have been made to be dropped.
	Before int64
	// BeforeIn, if not nil, gives each partition its own Before.
	BeforeIn func(Key) int64
	// OldestElsewhere returns the least timestamp that the partition may have
	// outside the source: tombstones from then on are kept. It is asked once at
	// most for a partition. Nil means that the source is all there is.
	OldestElsewhere func(Key) int64
	// Dropped, if not nil, reports the columns that no longer exist.
	Dropped func(ColumnID) bool
	// Floor, if it exists, is taken to cover every partition and is not yielded itself. See [Below].
	Floor Deletion
}

// Below returns the Floor that leaves only the writes and deletions from a timestamp on.
// None of them can be hidden by an older one, so older data need not be read to find them.
func Below(timestamp int64) Deletion {
	if timestamp == math.MinInt64 {
		return Deletion{}
	}
	return Deletion{Timestamp: timestamp - 1, DeletedAt: 1}
}

// Purge drops what deletions cover, tombstones that have served their time, and
// partitions left empty. The result is canonical: sources that mean the same
// yield the same bytes, however far they were compacted. It closes the source.
func Purge(source Iterator, options PurgeOptions) Iterator {
	p := purges.Get().(*purge)
	p.Iterator, p.PurgeOptions = source, options
	return p
}

var purges = sync.Pool{New: func() any { return new(purge) }}

type purge struct {
	Iterator
	PurgeOptions
	shadow shadow

	key       Key
	elsewhere int64
	asked     bool     // whether elsewhere is known
	open      Deletion // the range tombstone in force in the output
	ready     []*Entry // entries to yield before reading on, the next one last
	spelling  Entry    // a row left with only its spelling, kept if an element survives
	out       Entry
	body      []byte
}

func (p *purge) NextPartition() Key {
	for {
		p.ready, p.spelling.Clustering = p.ready[:0], p.spelling.Clustering[:0]
		if p.key = p.Iterator.NextPartition(); p.key == nil {
			return nil
		}
		if p.BeforeIn != nil {
			p.Before = p.BeforeIn(p.key)
		}
		p.shadow.reset()
		p.shadow.partition = p.Floor
		p.open, p.asked = Deletion{}, false
		if first := p.Next(); first != nil {
			p.ready = append(p.ready, first)
			return p.key
		}
	}
}

func (p *purge) Next() *Entry {
	if last := len(p.ready) - 1; last >= 0 {
		e := p.ready[last]
		p.ready = p.ready[:last]
		return e
	}
	for e := p.Iterator.Next(); e != nil; e = p.Iterator.Next() {
		switch e.Kind() {
		case PartitionEntry:
			e = p.purgePartition(e)
		case BoundaryEntry:
			e = p.purgeBoundary(e)
		case RowEntry:
			e = p.purgeRow(e)
		case ElementEntry:
			e = p.purgeElement(e)
		}
		if e != nil {
			return e
		}
	}
	return nil
}

// needed returns d unless another deletion covers it or it may be purged.
func (p *purge) needed(d, over Deletion) Deletion {
	if !d.Exists() || over.Covers(d.Timestamp) {
		return Deletion{}
	}
	if d.DeletedAt >= p.Before {
		return d
	}
	if !p.asked {
		if p.elsewhere, p.asked = math.MaxInt64, true; p.OldestElsewhere != nil {
			p.elsewhere = p.OldestElsewhere(p.key)
		}
	}
	if p.elsewhere != math.MaxInt64 && d.Timestamp >= p.elsewhere {
		return d
	}
	return Deletion{}
}

func (p *purge) purgePartition(e *Entry) *Entry {
	d, _ := CutDeletion(e.Body)
	p.shadow.partition = d.Merge(p.Floor)
	if !p.needed(d, p.Floor).Exists() {
		return nil
	}
	return e
}

func (p *purge) purgeBoundary(e *Entry) *Entry {
	p.shadow.ranged = DecodeBoundary(e.Body).Beyond(p.Reverse)
	from, to := p.open, p.needed(p.shadow.ranged, p.shadow.partition)
	if p.open = to; from == to {
		return nil
	}
	return p.rewritten(e, AppendBoundary(p.body[:0], crossing(from, to, p.Reverse)))
}

func (p *purge) purgeRow(e *Entry) *Entry {
	header, cells := DecodeBody(e.Body)
	over := p.shadow.enterRow(e.Clustering, header.Deletion)
	if len(e.Body) > maxPooledBody && !header.Deletion.Exists() && p.keepsAll(cells, over) {
		return e // not worth a copy
	}
	header.Deletion = p.needed(header.Deletion, p.shadow.overRow())
	w := NewBody(p.body[:0], header)
	for c := (Cell{}); cells.Next(&c); {
		if c.Kind == Tombstone {
			p.shadow.noteTombstone(e.Clustering, &c)
		}
		if p.purgeCell(&c, over) {
			w.Add(&c)
		}
	}
	e = p.rewritten(e, w.Body)
	if w.cells > 0 || header.Deletion.Exists() {
		return e
	}
	if len(header.Spelling) > 0 {
		p.spelling.CopyFrom(e)
	}
	return nil
}

func (p *purge) purgeElement(e *Entry) *Entry {
	var c Cell
	decodeElement(e, &c)
	if !p.purgeCell(&c, p.shadow.overElement(e.Clustering, c.Column)) {
		return nil
	}
	w := NewBody(p.body[:0], Header{})
	w.Add(&c)
	e = p.rewritten(e, w.Body)
	if !bytes.Equal(p.spelling.Clustering, e.Clustering) {
		return e
	}
	held := p.spelling
	p.ready, p.spelling = append(p.ready, e), Entry{}
	return &held
}

// keepsAll reports whether there are cells, and all are alive and stay as they are.
func (p *purge) keepsAll(cells Cells, over Deletion) (all bool) {
	for c := (Cell{}); cells.Next(&c); all = true {
		if c.Dead(p.Now) || !p.purgeCell(&c, over) {
			return false
		}
	}
	return all
}

// purgeCell reports whether c is kept, and turns an expired one into a tombstone.
func (p *purge) purgeCell(c *Cell, over Deletion) bool {
	if !survives(c, over) || p.Dropped != nil && c.Column != Marker && p.Dropped(c.Column) {
		return false
	}
	if !c.Dead(p.Now) {
		return true
	}
	*c = NewTombstone(c.Column, c.deletion())
	return p.needed(c.deletion(), Deletion{}).Exists()
}

func (p *purge) Close() {
	p.Iterator.Close()
	*p = purge{shadow: p.shadow, ready: p.ready[:0], body: pooled(p.body)}
	purges.Put(p)
}

func (p *purge) rewritten(e *Entry, body []byte) *Entry {
	p.body, p.out = body, Entry{Clustering: e.Clustering, Path: e.Path, Body: body}
	return &p.out
}
