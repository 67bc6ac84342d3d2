package repair

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"sort"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
)

const (
	// leftKind is the kind of the metadata records that hold the tokens which repairs have
	// left. Each is named by its hash, so that all tables which were left alike share one.
	leftKind  = "repair-left"
	spanBytes = 16
)

// WholeRing is the span of all keys. None has the least token.
var WholeRing = replica.Span{First: math.MinInt64 + 1, Last: math.MaxInt64}

// A spanSet is spans in order, none of which touches another, as they are stored. Reads search it in place.
type spanSet []byte

var everything = spanSet(nil).with(WholeRing)

func (s spanSet) len() int { return len(s) / spanBytes }

func (s spanSet) at(i int) replica.Span {
	b := s[i*spanBytes:]
	return replica.Span{First: int64(binary.BigEndian.Uint64(b)), Last: int64(binary.BigEndian.Uint64(b[8:]))}
}

// with appends a span that lies beyond all in the set.
func (s spanSet) with(span replica.Span) spanSet {
	if last := s.len() - 1; last >= 0 && s.at(last).Last == span.First-1 {
		span.First = s.at(last).First
		s = s[:last*spanBytes]
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(s, uint64(span.First)), uint64(span.Last))
}

func (s spanSet) meets(span replica.Span) bool {
	i := sort.Search(s.len(), func(i int) bool { return s.at(i).Last >= span.First })
	return i < s.len() && s.at(i).First <= span.Last
}

func (s spanSet) meetsAny(other spanSet) bool {
	for i := range other.len() {
		if s.meets(other.at(i)) {
			return true
		}
	}
	return false
}

// share returns how much of the ring the set is, from 0 to 1.
func (s spanSet) share() (share float64) {
	for i := range s.len() {
		share += ring.Range{Start: s.at(i).First - 1, End: s.at(i).Last}.Share()
	}
	return share
}

// A setID names a stored spanSet.
type setID [8]byte

func (s spanSet) id() (id setID) {
	binary.BigEndian.PutUint64(id[:], xxhash.Sum64(s))
	return id
}

func (id setID) String() string { return hex.EncodeToString(id[:]) }

func (s spanSet) record() metadata.Record {
	return metadata.Record{Kind: leftKind, Name: s.id().String(), Value: s}
}

// storedSet returns the set that has an id. If there is none, nothing counts as covered.
func storedSet(state *metadata.State, id setID) spanSet {
	var name [2 * len(id)]byte // reads come this way, so it stays off the heap
	hex.Encode(name[:], id[:])
	if value := state.Record(leftKind, string(name[:])); value != nil {
		return value
	}
	return everything
}
