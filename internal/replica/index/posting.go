package index

import (
	"bytes"
	"context"
	"encoding/binary"
	"sync"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// An index has a partition, a bucket, for each equal share of the token ring. Queries return rows
// in token order, so a lookup of many terms has to sort its postings: buckets let it sort a part
// at a time, and spread writers over the memtable's shards. Each costs a lookup one more seek.
const (
	bucketBits = 4
	buckets    = 1 << bucketBits
)

// bucketOf returns the bucket of a key, or of the bound of a range.
func bucketOf(key row.Key) int {
	if len(key) == 0 {
		return 0
	}
	return int(key[0] >> (8 - bucketBits))
}

func appendBucketKey(dst []byte, bucket int) row.Key {
	return append(binary.BigEndian.AppendUint64(dst, uint64(bucket)<<(64-bucketBits)), 'p')
}

// A posting is a row of a bucket. Its clustering is a term and then a place, and the value of its
// marker is the length of the term. A place is a partition key, encoded so that places sort as
// rows do, and then the row's clustering, or At alone if the term belongs to the whole partition.
type posting struct {
	clustering []byte
	termBytes  int
	stamp      int64
}

func (p *posting) term() []byte  { return p.clustering[:p.termBytes] }
func (p *posting) place() []byte { return p.clustering[p.termBytes:] }

func appendPlace(dst []byte, key row.Key, clustering []byte) []byte {
	return append(schema.AppendOrdered(dst, schema.Blob, key), clustering...)
}

// parsePlace returns a key in new memory, and a clustering that is part of place.
func parsePlace(place []byte) (key row.Key, clustering []byte) {
	key, _, clustering = schema.DecodeOrdered(make([]byte, 0, len(place)), schema.Blob, place)
	return key, clustering
}

// scan calls visit, until it returns false, with the postings in a slice of a bucket. A posting's
// clustering is valid during the call.
func (s *Set) scan(ctx context.Context, x *index, bucket int, slice row.Slice, visit func(posting) bool) error {
	if slice.Empty() {
		return nil
	}
	it, err := s.store.Read(ctx, &row.Query{Table: x.Storage, Key: appendBucketKey(nil, bucket), Slices: []row.Slice{slice}})
	if err != nil {
		return err
	}
	defer it.Close()
	if it.NextPartition() == nil {
		return it.Err()
	}
	// Postings are deleted one by one, so a row's own header says whether it is alive.
	var marker row.Cell
	for e := it.Next(); e != nil; e = it.Next() {
		header, cells := row.DecodeBody(e.Body)
		if !cells.Next(&marker) || header.Deletion.Covers(marker.Timestamp) {
			continue
		}
		if !visit(posting{e.Clustering, int(binary.BigEndian.Uint16(marker.Value)), marker.Timestamp}) {
			break
		}
	}
	return it.Err()
}

// poster gathers the postings of one write, which share a stamp.
type poster struct {
	clock    *clock
	stamp    int64
	mutation row.Mutation

	extractor extractor
	builder   row.Builder // the postings that are not yet sealed
	pending   int64
	bucket    int
	last      []byte // the clustering of the latest of them
	next      []byte
	arena     []byte // holds marker values, and the keys and entries of sealed postings

	unannounced []announcement
}

// maxPooledBytes keeps one huge write from leaving huge buffers in the pool.
const maxPooledBytes = 64 << 10

var posters = sync.Pool{New: func() any { return new(poster) }}

func (s *Set) newPoster() *poster {
	p := posters.Get().(*poster)
	p.clock, p.stamp = &s.clock, s.clock.begin()
	return p
}

// release ends the write.
func (p *poster) release() {
	p.clock.end(p.stamp)
	if cap(p.arena) <= maxPooledBytes && p.pending == 0 && len(p.unannounced) == 0 {
		clear(p.mutation)
		p.clock, p.mutation, p.arena = nil, p.mutation[:0], p.arena[:0]
		posters.Put(p)
	}
}

// add adds the postings of an entry. Until seal, all must be of one index and bucket.
func (p *poster) add(x *index, key row.Key, e *row.Entry) {
	clustering := e.Clustering
	if x.column.OfPartition() {
		clustering = []byte{row.At}
	}
	for _, term := range p.extractor.extract(x, key, e) {
		if p.next = appendPlace(append(p.next[:0], term...), key, clustering); bytes.Equal(p.next, p.last) {
			continue
		}
		p.arena = binary.BigEndian.AppendUint16(p.arena, uint16(len(term)))
		p.builder.Row(p.next)
		p.builder.Cell(row.Cell{Column: row.Marker, Timestamp: p.stamp, Value: p.arena[len(p.arena)-2:]})
		if x.derive != nil {
			p.remember(x, key, posting{p.next, len(term), p.stamp})
		}
		p.last, p.next, p.bucket = p.next, p.last, bucketOf(key)
		p.pending++
	}
}

// seal moves the postings added so far to the mutation, and counts them.
func (p *poster) seal(x *index) (n int64) {
	if p.pending == 0 {
		return 0
	}
	start := len(p.arena)
	p.arena = appendBucketKey(p.arena, p.bucket)
	middle := len(p.arena)
	p.arena = p.builder.AppendEntries(p.arena)
	p.mutation = append(p.mutation, row.Update{Table: x.Storage, Key: p.arena[start:middle], Entries: p.arena[middle:]})
	p.builder.Reset()
	n, p.pending, p.last = p.pending, 0, p.last[:0]
	return n
}
