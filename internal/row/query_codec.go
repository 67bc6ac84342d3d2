package row

import (
	"encoding/binary"

	"github.com/anillodb/anillo/internal/codec"
)

// AppendQuery appends q in the encoding that peers share.
func AppendQuery(dst []byte, q *Query) []byte {
	dst = append(dst, q.Table[:]...)
	for _, field := range [...][]byte{q.Key, q.Range.Start, q.Range.End, q.Resume} {
		dst = codec.AppendBytes(dst, field)
	}
	dst = binary.AppendUvarint(codec.AppendBool(dst, q.Slices != nil), uint64(len(q.Slices)))
	for _, s := range q.Slices {
		dst = codec.AppendBytes(codec.AppendBytes(dst, s.Start), s.End)
	}
	if dst = codec.AppendBool(dst, q.Lookup != nil); q.Lookup != nil {
		dst = codec.AppendBytes(codec.AppendBytes(append(dst, q.Lookup.Index[:]...), q.Lookup.Terms.Start), q.Lookup.Terms.End)
	}
	dst = codec.AppendBool(dst, q.Reverse)
	return binary.AppendVarint(binary.AppendUvarint(dst, uint64(q.Limit)), q.Now)
}

// ReadQuery sets q to what AppendQuery wrote. It aliases the reader's buffer.
func ReadQuery(q *Query, r *codec.Reader) {
	*q = Query{Table: r.ID()}
	for _, field := range [...]*[]byte{(*[]byte)(&q.Key), (*[]byte)(&q.Range.Start), (*[]byte)(&q.Range.End), &q.Resume} {
		if b := r.Bytes(); len(b) > 0 {
			*field = b
		}
	}
	if sliced, n := r.Bool(), r.Count(); sliced {
		q.Slices = make([]Slice, n)
	}
	for i := range q.Slices {
		q.Slices[i] = Slice{Start: r.Bytes(), End: r.Bytes()}
	}
	if r.Bool() {
		q.Lookup = &Lookup{Index: r.ID(), Terms: Slice{Start: r.Bytes(), End: r.Bytes()}}
	}
	q.Reverse, q.Limit, q.Now = r.Bool(), int(r.Uvarint()), r.Varint()
}
