package index

import (
	"encoding/binary"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// A Deriver returns the number under which a cell is indexed, if it is. It must be a pure function
// of the cell, take any bytes, and be safe for concurrent use.
type Deriver func(cell []byte) (number int64, ok bool)

// A Class returns the Deriver of a derived index with these options.
type Class func(options map[string]string) Deriver

// Register supplies a class of derived indexes, and wakes those that have been dormant for want of it.
func (s *Set) Register(name string, class Class) {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.classes[name] = class
	s.updateCatalog(new(schema.Snapshot))
}

// bind gives a derived index its function, and a column to stand for the one that the table does not declare.
func (s *Set) bind(x *index) {
	x.column = &schema.Column{ID: x.Column, Type: schema.Blob, Kind: schema.RegularColumn}
	if class := s.classes[x.Class]; class != nil {
		x.derive = class(x.Options)
	}
}

func (x *index) derived() bool { return x.Index == x.table.Derived }

// dormant reports whether the index cannot be kept up, because its class is not registered yet.
func (x *index) dormant() bool { return x.derived() && x.derive == nil }

// invalidate makes a write that a dormant index misses record that it must be built again.
func (p *poster) invalidate(x *index) {
	p.mutation = append(p.mutation, x.stateUpdate(progressColumn, nil, p.stamp), x.stateUpdate(sizeColumn, nil, p.stamp))
}

// appendNumber appends the term of a number.
func appendNumber(dst []byte, number int64) []byte {
	var value [8]byte
	binary.BigEndian.PutUint64(value[:], uint64(number))
	return schema.AppendOrdered(dst, schema.Bigint, value[:])
}

// numberBound returns the position just before or after the postings of a number.
func numberBound(number int64, side byte) []byte { return append(appendNumber(nil, number), side) }

// An announcement tells an index's queues of a posting that has been written.
type announcement struct {
	queues *queueList
	bucket int
	posting
}

// remember keeps a posting of a derived index until it is announced.
func (p *poster) remember(x *index, key row.Key, added posting) {
	start := len(p.arena)
	p.arena = append(p.arena, added.clustering...)
	added.clustering = p.arena[start:]
	p.unannounced = append(p.unannounced, announcement{&x.queues, bucketOf(key), added})
}

// announce must follow the write of the postings, so that a queue either hears of one or can read it.
func (p *poster) announce() {
	for _, a := range p.unannounced {
		for _, q := range a.queues.all() {
			q.lanes[a.bucket].hear(a.posting)
		}
	}
	clear(p.unannounced)
	p.unannounced = p.unannounced[:0]
}
