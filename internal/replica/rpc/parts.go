package rpc

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// The kinds of record in an export. A record is its kind, its length and its payload.
const (
	recordPart byte = iota + 1
	recordFile
	recordBytes
	recordEnd
)

// maxHeadBytes bounds every record but those of a file's bytes.
const maxHeadBytes = 4 << 20

// A partWriter writes the records of an export, and counts the bytes of its files.
type partWriter struct {
	out        io.Writer
	whole, cut *atomic.Uint64
	counter    *atomic.Uint64 // the one of those that counts the present file
	head       []byte
}

func (w *partWriter) record(kind byte, payload []byte) error {
	w.head = binary.AppendUvarint(append(w.head[:0], kind), uint64(len(payload)))
	if _, err := w.out.Write(w.head); err != nil {
		return err
	}
	_, err := w.out.Write(payload)
	return err
}

// part writes a part, whose files come from a function. It covers the wanted tokens of a table up to last.
func (w *partWriter) part(table row.TableID, last int64, files func() error) error {
	if err := w.record(recordPart, binary.AppendVarint(table[:], last)); err != nil {
		return err
	}
	if err := files(); err != nil {
		return err
	}
	return w.record(recordEnd, nil)
}

// BeginFile implements storage.FileWriter.
func (w *partWriter) BeginFile(name string, keep []row.KeyRange) error {
	w.counter = w.whole
	if name == "" {
		w.counter = w.cut
	}
	payload := codec.AppendString(nil, name)
	for _, keys := range keep {
		payload = codec.AppendBytes(codec.AppendBytes(payload, keys.Start), keys.End)
	}
	return w.record(recordFile, payload)
}

func (w *partWriter) Write(p []byte) (int, error) {
	if err := w.record(recordBytes, p); err != nil {
		return 0, err
	}
	w.counter.Add(uint64(len(p)))
	return len(p), nil
}

// A PartReader reads what a partWriter wrote: a part, then its files, each to its end.
type PartReader struct {
	in   *bufio.Reader
	kind byte   // of the record that has been begun, or zero
	left uint64 // of its payload
}

// A FileHead describes a file of a part.
type FileHead struct {
	// Name is the file's on its node, and Keep the only keys of it that count. One that was made for the export has neither.
	Name string
	Keep []row.KeyRange
}

// begin reads the start of a record, unless that has been done.
func (r *PartReader) begin() error {
	if r.kind != 0 {
		return nil
	}
	kind, err := r.in.ReadByte()
	if err != nil {
		return earlyEnd(err)
	}
	r.left, err = binary.ReadUvarint(r.in)
	if err != nil {
		return earlyEnd(err)
	}
	r.kind = kind
	return nil
}

// earlyEnd keeps the end of the export from passing for that of a file.
func earlyEnd(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// head reads a whole record of one kind.
func (r *PartReader) head(kind byte) (*codec.Reader, error) {
	if err := r.begin(); err != nil {
		return nil, err
	}
	if r.kind != kind || r.left > maxHeadBytes {
		return nil, codec.ErrMalformed
	}
	payload := make([]byte, r.left)
	r.kind = 0
	_, err := io.ReadFull(r.in, payload)
	return codec.NewReader(payload), earlyEnd(err)
}

// Part begins the next part, which must be of the given table, and returns the last token that it covers.
func (r *PartReader) Part(table row.TableID) (last int64, err error) {
	in, err := r.head(recordPart)
	if err != nil {
		return 0, err
	}
	if in.ID() != table {
		return 0, codec.ErrMalformed
	}
	last = in.Varint()
	return last, in.Err()
}

// File begins the part's next file, or returns nil at its end.
func (r *PartReader) File() (*FileHead, error) {
	if err := r.begin(); err != nil {
		return nil, err
	}
	if r.kind == recordEnd {
		_, err := r.head(recordEnd)
		return nil, err
	}
	in, err := r.head(recordFile)
	if err != nil {
		return nil, err
	}
	head := &FileHead{Name: in.String()}
	for in.Len() > 0 && in.Err() == nil {
		head.Keep = append(head.Keep, row.KeyRange{Start: in.Bytes(), End: in.Bytes()})
	}
	return head, in.Err()
}

// Read reads the file that has been begun.
func (r *PartReader) Read(p []byte) (int, error) {
	if err := r.begin(); err != nil {
		return 0, err
	}
	if r.kind != recordBytes {
		return 0, io.EOF
	}
	n, err := r.in.Read(p[:min(uint64(len(p)), r.left)])
	r.left -= uint64(n)
	if r.left == 0 {
		r.kind = 0
	}
	return n, earlyEnd(err)
}
