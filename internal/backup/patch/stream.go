package patch

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/anillodb/anillo/internal/row"
)

// maxFieldBytes is above the size of any entry that an SSTable can hold.
const maxFieldBytes = 1 << 30

// An Encoder gives an iterator as bytes: its entries, and ahead of each partition an entry that has only
// a path, which is the key. The bytes may be cut anywhere, so no row is too large for a message.
type Encoder struct {
	source      row.Iterator
	inPartition bool
	ended       bool
	pending     bytes.Buffer
}

// NewEncoder returns the encoder of an iterator, which the caller closes.
func NewEncoder(source row.Iterator) *Encoder { return &Encoder{source: source} }

// Next returns the next size bytes, which are valid until the next call. It returns fewer only at the end.
func (e *Encoder) Next(size int) ([]byte, error) {
	for !e.ended && e.pending.Len() < size {
		if entry := e.nextEntry(); entry != nil {
			e.pending.Write(row.AppendEntry(e.pending.AvailableBuffer(), entry))
		}
	}
	return e.pending.Next(size), e.source.Err()
}

func (e *Encoder) nextEntry() *row.Entry {
	if e.inPartition {
		entry := e.source.Next()
		e.inPartition = entry != nil
		return entry
	}
	key := e.source.NextPartition()
	if key == nil {
		e.ended = true
		return nil
	}
	e.inPartition = true
	return &row.Entry{Path: key}
}

// Decode returns the iterator whose bytes an [Encoder] gave. Closing it closes in.
func Decode(in io.ReadCloser) row.Iterator { return &decoder{in: bufio.NewReader(in), closer: in} }

type decoder struct {
	in     *bufio.Reader
	closer io.Closer
	key    row.Key
	entry  row.Entry
	atKey  bool // entry begins the next partition
	ended  bool
	err    error
}

func (d *decoder) NextPartition() row.Key {
	for d.Next() != nil { //nolint:revive // it skips the rest of the partition
	}
	if d.ended {
		return nil
	}
	d.atKey = false
	d.key = append(d.key[:0], d.entry.Path...)
	return d.key
}

func (d *decoder) Next() *row.Entry {
	if d.atKey || d.ended {
		return nil
	}
	_, err := d.in.Peek(1)
	if err == io.EOF { //nolint:errorlint // a broken connection may wrap one, and is not the end
		d.ended = true
		return nil
	}
	for _, field := range []*[]byte{&d.entry.Clustering, &d.entry.Path, &d.entry.Body} {
		if err == nil {
			*field, err = d.readField(*field)
		}
	}
	if err != nil {
		d.err = fmt.Errorf("read a replica's rows: %w", err)
		d.ended = true
		return nil
	}
	d.atKey = len(d.entry.Clustering) == 0 && len(d.entry.Path) > 0
	if d.atKey {
		return nil
	}
	return &d.entry
}

func (d *decoder) readField(buffer []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(d.in)
	if err != nil {
		return nil, err
	}
	if size > maxFieldBytes {
		return nil, errors.New("an entry is malformed")
	}
	buffer = slices.Grow(buffer[:0], int(size))[:size]
	_, err = io.ReadFull(d.in, buffer)
	return buffer, err
}

func (d *decoder) Err() error { return d.err }

func (d *decoder) Close() { _ = d.closer.Close() } // nothing was written
