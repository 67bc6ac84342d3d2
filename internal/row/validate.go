package row

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/anillodb/anillo/internal/codec"
)

// ErrMalformed is wrapped by every error of validation.
var ErrMalformed = errors.New("malformed row")

func malformed(reason string) error { return fmt.Errorf("%w: %s", ErrMalformed, reason) }

var (
	errShortKey   = malformed("a key is shorter than its token")
	errTruncated  = malformed("an entry is truncated")
	errClustering = malformed("a clustering is neither a row's nor a bound")
	errOrder      = malformed("entries are out of order")
	errDeletion   = malformed("a tombstone is empty, truncated or too long")
	errRanges     = malformed("range tombstones do not open and close in turn")
	errHeader     = malformed("a row's header is truncated or has unknown flags")
	errCell       = malformed("a cell is truncated or has unknown flags")
	errColumns    = malformed("cells are out of column order")
	errShards     = malformed("a counter's shards are truncated or out of order")
	errElement    = malformed("an element is not one cell of its path's column, in a row")
	errSlice      = malformed("a slice does not lie between two bounds")
)

// Validate reports whether m is safe to decode, merge and store. It allocates nothing.
func (m Mutation) Validate() error {
	for i := range m {
		if err := m[i].Validate(false); err != nil {
			return err
		}
	}
	return nil
}

// ValidateEncoded is Validate for any number of encoded mutations, one after another.
func ValidateEncoded(mutations []byte) error {
	r := codec.NewReader(mutations)
	for r.Len() > 0 {
		for n := r.Count(); n > 0; n-- {
			u := Update{Table: r.ID(), Key: r.Bytes(), Entries: r.Bytes()}
			if r.Err() != nil {
				return errTruncated
			}
			if err := u.Validate(false); err != nil {
				return err
			}
		}
	}
	if r.Err() != nil {
		return errTruncated
	}
	return nil
}

// Validate checks a partition whose entries are in the order of a scan.
func (u *Update) Validate(reverse bool) error {
	if !u.Key.Valid() {
		return errShortKey
	}
	var e, previous Entry
	var open Deletion
	for in := (checker{encoded: u.Entries}); in.more(); previous = e {
		first := in.at == 0
		e = Entry{Clustering: in.field(), Path: in.field(), Body: in.field()}
		switch {
		case in.failed():
			return errTruncated
		case len(e.Clustering) > 0 && !ValidClustering(e.Clustering):
			return errClustering
		case !first && Compare(&previous, &e, reverse) >= 0:
			return errOrder
		}
		var err error
		switch e.Kind() {
		case PartitionEntry:
			err = validatePartitionDeletion(e.Body)
		case BoundaryEntry:
			open, err = validateBoundary(e.Body, open, reverse)
		case RowEntry:
			err = validateRow(e.Body)
		case ElementEntry:
			err = validateElement(&e)
		}
		if err != nil {
			return err
		}
	}
	if open.Exists() {
		return errRanges
	}
	return nil
}

// Valid reports whether k has a whole token.
func (k Key) Valid() bool { return len(k) >= tokenSize }

// ValidClustering reports whether c is Static, or a row or a bound within Whole.
func ValidClustering(c []byte) bool {
	if len(c) == 0 {
		return false
	}
	last := c[len(c)-1]
	if last != At && last != Before && last != After {
		return len(c) == 1 && last == staticByte
	}
	return len(c) == 1 || At < c[0] && c[0] < After
}

// Validate reports whether q is safe to run.
func (q *Query) Validate() error {
	for _, key := range [...]Key{q.Key, q.Range.Start, q.Range.End} {
		if len(key) > 0 && !key.Valid() {
			return errShortKey
		}
	}
	for _, s := range q.Slices {
		if !s.valid() {
			return errSlice
		}
	}
	if len(q.From.Clustering) > 0 && !ValidClustering(q.From.Clustering) {
		return errClustering
	}
	if q.Lookup != nil && !q.Lookup.Terms.valid() {
		return errSlice
	}
	return nil
}

func (s Slice) valid() bool {
	return IsBound(s.Start) && IsBound(s.End) && ValidClustering(s.Start) && ValidClustering(s.End)
}

func validatePartitionDeletion(body []byte) error {
	in := checker{encoded: body}
	if d := in.deletion(); !d.Exists() || !in.done() {
		return errDeletion
	}
	return nil
}

// validateBoundary returns the deletion in force beyond a boundary.
func validateBoundary(body []byte, open Deletion, reverse bool) (Deletion, error) {
	in := checker{encoded: body}
	b := Boundary{Before: in.deletion(), After: in.deletion()}
	switch {
	case !in.done():
		return open, errDeletion
	case b.Beyond(!reverse) != open:
		return open, errRanges
	}
	return b.Beyond(reverse), nil
}

func validateRow(body []byte) error {
	in := checker{encoded: body}
	flags := in.byte()
	if flags&hasDeletion != 0 {
		in.deletion()
	}
	if flags&hasSpelling != 0 {
		in.field()
	}
	if in.failed() || flags&^(hasDeletion|hasSpelling) != 0 {
		return errHeader
	}
	for previous := int64(-1); in.more(); {
		column, err := in.cell(previous < 0)
		if err != nil {
			return err
		}
		if int64(column) <= previous {
			return errColumns
		}
		previous = int64(column)
	}
	return nil
}

func validateElement(e *Entry) error {
	in := checker{encoded: e.Body}
	if len(e.Clustering) == 0 || IsBound(e.Clustering) || len(e.Path) < pathColumnSize || in.byte() != 0 {
		return errElement
	}
	column, err := in.cell(true)
	if err != nil {
		return err
	}
	if !in.done() || column != ColumnID(binary.BigEndian.Uint32(e.Path)) {
		return errElement
	}
	return nil
}

func validShards(value []byte) bool {
	if len(value)%shardSize != 0 {
		return false
	}
	for ; len(value) > shardSize; value = value[shardSize:] {
		if bytes.Compare(value[:shardIDSize], value[shardSize:][:shardIDSize]) >= 0 {
			return false
		}
	}
	return true
}

// A checker steps over encoded fields that it does not trust. A failure leaves it past the end.
type checker struct {
	encoded []byte
	at      int
}

func (c *checker) more() bool   { return c.at < len(c.encoded) }
func (c *checker) done() bool   { return c.at == len(c.encoded) }
func (c *checker) failed() bool { return c.at > len(c.encoded) }
func (c *checker) fail()        { c.at = len(c.encoded) + 1 }

func (c *checker) take(n uint64) []byte {
	if c.failed() || n > uint64(len(c.encoded)-c.at) {
		c.fail()
		return nil
	}
	c.at += int(n)
	return c.encoded[c.at-int(n) : c.at]
}

func (c *checker) byte() byte {
	if !c.more() {
		c.fail()
		return 0
	}
	c.at++
	return c.encoded[c.at-1]
}

func (c *checker) uvarint() uint64 {
	if !c.more() {
		c.fail()
		return 0
	}
	if first := c.encoded[c.at]; first < 0x80 {
		c.at++
		return uint64(first)
	}
	v, n := binary.Uvarint(c.encoded[c.at:])
	if n <= 0 {
		c.fail()
		return 0
	}
	c.at += n
	return v
}

func (c *checker) field() []byte { return c.take(c.uvarint()) }

func (c *checker) deletion() (d Deletion) {
	d.DeletedAt = int64(c.uvarint())
	if !d.Exists() {
		return d
	}
	if timestamp := c.take(8); timestamp != nil {
		d.Timestamp, _ = cutInt64(timestamp)
	}
	return d
}

func (c *checker) cell(first bool) (ColumnID, error) {
	column := c.uvarint()
	flags := c.byte()
	if column > math.MaxUint32 || flags&^(cellKindMask|sameTimestamp) != 0 || first && flags&sameTimestamp != 0 {
		return 0, errCell
	}
	if flags&sameTimestamp == 0 {
		c.take(8)
	}
	switch CellKind(flags & cellKindMask) {
	case Live:
		c.field()
	case Expiring:
		c.uvarint()
		c.uvarint()
		c.field()
	case Counter:
		if !validShards(c.field()) {
			return 0, errShards
		}
	case Tombstone:
		c.uvarint()
	}
	if c.failed() {
		return 0, errCell
	}
	return ColumnID(column), nil
}
