package sstable

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	magic    = "ANLSST"
	version1 = 1
	// version2 has separators in its index, and may have a dictionary.
	version2      = 2
	latestVersion = version2

	checksumBytes = 4
	headerBytes   = len(magic) + 2 + checksumBytes
	footerBytes   = 4 + checksumBytes
	// A frame starts with the length of its payload, a tag (the block's kind and codec), and a
	// short checksum of those by which the next frame can be found after damage.
	tagOffset      = 4
	frameHeadBytes = tagOffset + 1 + 2
	frameOverhead  = frameHeadBytes + checksumBytes

	// maxBlockBytes limits a block, and so an entry, which is never split.
	maxBlockBytes = 1 << 30
	// writeBytes is how much output is gathered for one write.
	writeBytes = 64 << 10
	// maxPooledBytes keeps one huge entry from leaving a huge buffer in a pool.
	maxPooledBytes = 256 << 10
)

// kind says what a block holds.
type kind uint8

const (
	dataBlock kind = iota + 1
	indexBlock
	filterBlock
	tableBlock
	metadataBlock
	dictionaryBlock
)

// handle locates a frame.
type handle struct {
	offset int64
	length uint32
}

func (h handle) end() int64 { return h.offset + int64(h.length) }

// checksum is seeded with the position, so that good bytes in the wrong place do not pass.
func checksum(offset int64, b []byte) uint32 {
	return crc32.Update(uint32(offset), crc32.MakeTable(crc32.Castagnoli), b)
}

// sealed reports whether b ends with the checksum of what comes before.
func sealed(offset int64, b []byte) bool {
	n := len(b) - checksumBytes
	return n >= 0 && checksum(offset, b[:n]) == binary.BigEndian.Uint32(b[n:])
}

// frameWriter appends blocks to a file, which it creates when there is first something to write.
// Its first error sticks.
type frameWriter struct {
	fs      vfs.FS
	path    string
	file    vfs.File
	written int64
	pending []byte
	err     error
}

func (w *frameWriter) size() int64 { return w.written + int64(len(w.pending)) }

// seal appends the checksum of what is pending from start on.
func (w *frameWriter) seal(start int) {
	w.pending = binary.BigEndian.AppendUint32(w.pending, checksum(w.written+int64(start), w.pending[start:]))
}

func (w *frameWriter) header(version uint16) {
	w.pending = binary.BigEndian.AppendUint16(append(w.pending, magic...), version)
	w.seal(0)
}

func (w *frameWriter) block(k kind, c compressor, raw []byte) handle {
	if len(raw) > maxBlockBytes {
		w.fail(fmt.Errorf("a block of %d bytes is over the limit of %d", len(raw), maxBlockBytes))
		return handle{}
	}
	start, offset := len(w.pending), w.size()
	var codec schema.Codec
	w.pending, codec = c.append(append(w.pending, make([]byte, frameHeadBytes)...), raw)
	frame := w.pending[start:]
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeadBytes))
	frame[tagOffset] = byte(k)<<4 | byte(codec)
	binary.BigEndian.PutUint16(frame[tagOffset+1:], uint16(checksum(offset, frame[:tagOffset+1])))
	w.seal(start)
	if len(w.pending) >= writeBytes {
		w.flush()
	}
	return handle{offset, uint32(w.size() - offset)}
}

// footer ends the file with the length of the frame before it.
func (w *frameWriter) footer(metadata handle) {
	start := len(w.pending)
	w.pending = binary.BigEndian.AppendUint32(w.pending, metadata.length)
	w.seal(start)
	w.flush()
}

func (w *frameWriter) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *frameWriter) flush() {
	if w.err == nil && w.file == nil {
		w.file, w.err = w.fs.Create(w.path)
	}
	if w.err == nil {
		_, w.err = w.file.Write(w.pending)
	}
	w.written, w.pending = w.size(), w.pending[:0]
}

// commit makes the file durable, or removes it.
func (w *frameWriter) commit() error {
	if w.err == nil {
		w.err = w.file.Sync()
	}
	if w.err != nil {
		w.discard()
	} else if w.err = w.file.Close(); w.err != nil {
		_ = w.fs.Remove(w.path)
	}
	return w.err
}

// discard removes the file. Should that fail, the store removes what no manifest lists.
func (w *frameWriter) discard() {
	if w.file != nil {
		_ = w.file.Close()
		_ = w.fs.Remove(w.path)
	}
}

// frameReader reads the blocks of a file.
type frameReader struct {
	file  vfs.RandomFile
	path  string
	size  int64
	cache *Cache
}

func openFrames(fs vfs.FS, path string, cache *Cache) (frameReader, error) {
	file, err := fs.Open(path)
	if err != nil {
		return frameReader{}, err
	}
	size, err := file.Size()
	if err != nil {
		return frameReader{}, errors.Join(err, file.Close())
	}
	return frameReader{file: vfs.RandomAccess(file), path: path, size: size, cache: cache}, nil
}

func (r *frameReader) corrupt(offset int64, cause error) error {
	return &CorruptError{Path: r.path, Offset: offset, Cause: cause}
}

// readHeader returns the file's version, and reads up to ahead bytes into the window.
func (r *frameReader) readHeader(ctx context.Context, w *window, ahead int64) (version uint16, err error) {
	b, err := w.get(ctx, r, handle{0, uint32(headerBytes)}, ahead)
	switch {
	case err != nil:
		return 0, err
	case string(b[:len(magic)]) != magic:
		return 0, r.corrupt(0, errors.New("it does not start as an SSTable does"))
	case !sealed(0, b):
		return 0, r.corrupt(0, errChecksum)
	}
	version = binary.BigEndian.Uint16(b[len(magic):])
	if version > latestVersion {
		return 0, &VersionError{Path: r.path, Version: version}
	}
	return version, nil
}

// readFooter returns where the metadata block is.
func (r *frameReader) readFooter(ctx context.Context, w *window) (handle, error) {
	end := r.size - footerBytes
	b, err := w.get(ctx, r, handle{end, footerBytes}, 0)
	if err != nil {
		return handle{}, err
	}
	if !sealed(end, b) {
		return handle{}, r.corrupt(end, errChecksum)
	}
	length := binary.BigEndian.Uint32(b)
	return handle{end - int64(length), length}, nil
}

// frameHead describes a frame.
type frameHead struct {
	handle
	kind  kind
	codec schema.Codec
}

// parseFrameHead decodes the head of a frame, if b starts with one.
func parseFrameHead(offset int64, b []byte) (h frameHead, ok bool) {
	length, tag := binary.BigEndian.Uint32(b), b[tagOffset]
	h = frameHead{handle{offset, length + frameOverhead}, kind(tag >> 4), schema.Codec(tag & 0x0F)}
	return h, length <= maxBlockBytes && h.kind >= dataBlock && h.kind <= dictionaryBlock &&
		binary.BigEndian.Uint16(b[tagOffset+1:]) == uint16(checksum(offset, b[:tagOffset+1]))
}
