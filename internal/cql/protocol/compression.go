package protocol

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
)

// Compression is an algorithm as STARTUP names it. Up to version 4 it applies
// to each frame's body; in version 5, which has LZ4 only, to segments.
type Compression string

// The algorithms.
const (
	Uncompressed Compression = ""
	LZ4          Compression = "lz4"
	Snappy       Compression = "snappy"
)

// minCompressed is the size below which compressing costs more than it saves.
const minCompressed = 512

// Compress appends to dst the compressed form of frame. It reports false, and
// appends nothing, if the frame is better sent as it is.
func (c Compression) Compress(dst, frame []byte) ([]byte, bool) {
	if c == Uncompressed || len(frame) < minCompressed {
		return dst, false
	}
	start, body := len(dst), frame[HeaderSize:]
	dst = append(dst, frame[:HeaderSize]...)
	ok := true
	if c == LZ4 {
		dst, ok = appendLZ4(AppendInt(dst, len(body)), body)
	} else {
		dst = slices.Grow(dst, s2.MaxEncodedLen(len(body)))
		dst = append(dst, s2.EncodeSnappy(dst[len(dst):cap(dst)], body)...)
	}
	if !ok {
		return dst[:start], false
	}
	dst[start+1] |= FlagCompressed
	SetLength(dst[start:])
	return dst, true
}

// DecompressedLen returns the length that a compressed body claims to have.
func (c Compression) DecompressedLen(body []byte) (int, error) {
	switch {
	case c == Uncompressed:
		return 0, cqlerr.Protocol("Received a compressed frame, but STARTUP chose no compression")
	case c == LZ4 && len(body) >= 4:
		return int(binary.BigEndian.Uint32(body)), nil
	case c == Snappy:
		if n, err := s2.DecodedLen(body); err == nil {
			return n, nil
		}
	}
	return 0, cqlerr.Protocol("Provided frame does not appear to be %s compressed", c)
}

// Decompress fills dst, of the length that DecompressedLen gave, from body.
func (c Compression) Decompress(dst, body []byte) error {
	var err error
	if c == LZ4 {
		err = decodeLZ4(dst, body[4:])
	} else {
		_, err = s2.Decode(dst, body)
	}
	if err != nil {
		return cqlerr.Protocol("Provided frame does not appear to be %s compressed: %v", c, err)
	}
	return nil
}

// appendLZ4 appends src as one raw block, if that is shorter than src.
func appendLZ4(dst, src []byte) ([]byte, bool) {
	dst = slices.Grow(dst, len(src))
	n, err := lz4.CompressBlock(src, dst[len(dst):len(dst)+len(src)], nil)
	if err != nil || n == 0 || n == len(src) {
		return dst, false
	}
	return dst[:len(dst)+n], true
}

func decodeLZ4(dst, block []byte) error {
	if len(dst) == 0 {
		return nil
	}
	n, err := lz4.UncompressBlock(block, dst)
	if err == nil && n != len(dst) {
		return errors.New("the block is shorter than announced")
	}
	return err
}

// Compressed reports whether the frame's body is compressed. From version 5 on, segments are instead.
func (h *Header) Compressed() bool { return h.Flags&FlagCompressed != 0 && h.Version < V5 }
