package row

import (
	"bytes"
	"sync"
)

// Merge reconciles iterators that all run in one direction, and closes them
// when it is closed. If any of them fails, so does the merge: a missing
// tombstone would otherwise show as a wrong row.
func Merge(reverse bool, sources ...Iterator) Iterator {
	if len(sources) == 1 {
		return sources[0]
	}
	m := merges.Get().(*merge)
	m.reverse = reverse
	for _, it := range sources {
		m.sources = append(m.sources, mergeSource{Iterator: it})
	}
	for i := range m.sources {
		m.current = append(m.current, &m.sources[i])
	}
	return m
}

var merges = sync.Pool{New: func() any { return new(merge) }}

type mergeSource struct {
	Iterator
	key   Key
	entry *Entry
	open  Deletion // this source's range tombstone in force
}

type merge struct {
	reverse bool
	sources []mergeSource
	current []*mergeSource // those that have the current partition
	least   []*mergeSource // those whose entry was just yielded
	open    Deletion       // the merged range tombstone in force
	merged  Entry
	bodies  [2][]byte
	err     error
}

func (m *merge) NextPartition() Key {
	for _, s := range m.current {
		if s.key, s.open = s.NextPartition(), (Deletion{}); s.key == nil {
			m.check(s)
		}
	}
	m.current, m.open = m.current[:0], Deletion{}
	if m.err != nil {
		return nil
	}
	var key Key
	for i := range m.sources {
		s := &m.sources[i]
		switch order := bytes.Compare(s.key, key); {
		case s.key == nil:
		case key == nil || order < 0:
			key, m.current = s.key, append(m.current[:0], s)
		case order == 0:
			m.current = append(m.current, s)
		}
	}
	m.least = append(m.least[:0], m.current...)
	return key
}

func (m *merge) check(s *mergeSource) {
	if m.err == nil {
		m.err = s.Err()
	}
}

func (m *merge) Next() *Entry {
	if len(m.current) == 1 {
		return m.current[0].Next()
	}
	for m.advance() {
		first := m.least[0].entry
		kind := first.Kind()
		if kind != BoundaryEntry {
			return m.mergeEntries(first, kind)
		}
		if e := m.mergeBoundaries(first); e != nil {
			return e
		}
	}
	return nil
}

// advance steps past the entries just yielded and finds the next position.
func (m *merge) advance() bool {
	for _, s := range m.least {
		if s.entry = s.Next(); s.entry == nil {
			m.check(s)
		}
	}
	m.least = m.least[:0]
	if m.err != nil {
		return false
	}
	for _, s := range m.current {
		if s.entry == nil {
			continue
		}
		order := -1
		if len(m.least) > 0 {
			order = Compare(s.entry, m.least[0].entry, m.reverse)
		}
		if order < 0 {
			m.least = m.least[:0]
		}
		if order <= 0 {
			m.least = append(m.least, s)
		}
	}
	return len(m.least) > 0
}

func (m *merge) mergeEntries(first *Entry, kind EntryKind) *Entry {
	if len(m.least) == 1 {
		return first
	}
	m.merged = *first
	for _, s := range m.least[1:] {
		if !bytes.Equal(m.merged.Body, s.entry.Body) {
			m.merged.Body = MergeBodies(m.bodies[0][:0], kind, m.merged.Body, s.entry.Body)
			m.bodies[0], m.bodies[1] = m.bodies[1], m.merged.Body
		}
	}
	return &m.merged
}

// mergeBoundaries returns nil where the strongest range tombstone does not change.
func (m *merge) mergeBoundaries(first *Entry) *Entry {
	for _, s := range m.least {
		s.open = DecodeBoundary(s.entry.Body).Beyond(m.reverse)
	}
	var open Deletion
	for _, s := range m.current {
		open = open.Merge(s.open)
	}
	if open == m.open {
		return nil
	}
	m.bodies[0] = AppendBoundary(m.bodies[0][:0], crossing(m.open, open, m.reverse))
	m.merged, m.open = Entry{Clustering: first.Clustering, Body: m.bodies[0]}, open
	return &m.merged
}

func (m *merge) Err() error {
	for _, s := range m.current {
		m.check(s)
	}
	return m.err
}

func (m *merge) Close() {
	for i := range m.sources {
		m.sources[i].Close()
	}
	clear(m.sources)
	*m = merge{sources: m.sources[:0], current: m.current[:0], least: m.least[:0], bodies: [2][]byte{pooled(m.bodies[0]), pooled(m.bodies[1])}}
	merges.Put(m)
}

// maxPooledBody is the largest buffer that an iterator keeps for its next use.
const maxPooledBody = 64 << 10

func pooled(body []byte) []byte {
	if cap(body) > maxPooledBody {
		return nil
	}
	return body
}

// MergeEntries appends the reconciliation of two encoded versions of a partition.
func MergeEntries(dst, a, b []byte) []byte {
	key := Key{}
	it := Merge(false, NewCursor(key, a), NewCursor(key, b))
	defer it.Close()
	it.NextPartition()
	return AppendEntries(dst, it)
}

// AppendEntries appends what remains of the iterator's current partition.
func AppendEntries(dst []byte, it Iterator) []byte {
	for e := it.Next(); e != nil; e = it.Next() {
		dst = AppendEntry(dst, e)
	}
	return dst
}
