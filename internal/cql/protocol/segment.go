package protocol

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
	"iter"
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
)

// After STARTUP, version 5 wraps frames in segments: a little-endian header of
// bit fields, its CRC-24, the payload, and its CRC-32. The header holds the
// payload's length; with LZ4 also the length before compression, or 0 if it was
// left as it is; and a bit that says that the payload is whole frames only.
const (
	lengthBits = 17
	maxPayload = 1<<lengthBits - 1

	crc24Size       = 3
	crc24Initial    = 0x875060
	crc24Polynomial = 0x1974F0B
	// crc32Initial is the checksum of FA 2D 55 CA, which primes every payload's.
	crc32Initial = 0x44777ED3
)

func segmentHeaderSize(c Compression) int {
	if c == LZ4 {
		return 5
	}
	return 3
}

func crc24(b []byte) uint64 {
	crc := uint64(crc24Initial)
	for _, octet := range b {
		crc ^= uint64(octet) << 16
		for range 8 {
			if crc <<= 1; crc&(1<<24) != 0 {
				crc ^= crc24Polynomial
			}
		}
	}
	return crc
}

// AppendSegments appends a run of whole frames, wrapped in segments.
func AppendSegments(dst, frames []byte, c Compression) []byte {
	for payload, wholeFrames := range Payloads(frames) {
		dst = AppendSegment(dst, payload, wholeFrames, c)
	}
	return dst
}

// Payloads cuts a run of whole frames into the payloads of segments, and says of each whether it is whole frames.
func Payloads(frames []byte) iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		for rest := frames; len(rest) > 0; {
			n := frameSize(rest)
			for n < len(rest) && n+frameSize(rest[n:]) <= maxPayload {
				n += frameSize(rest[n:])
			}
			for start := 0; start < n; start += maxPayload {
				if !yield(rest[start:min(start+maxPayload, n)], n <= maxPayload) {
					return
				}
			}
			rest = rest[n:]
		}
	}
}

func frameSize(frame []byte) int {
	return HeaderSize + int(binary.BigEndian.Uint32(frame[HeaderSize-4:]))
}

// AppendSegment appends one of [Payloads], wrapped.
func AppendSegment(dst, payload []byte, wholeFrames bool, c Compression) []byte {
	start, size := len(dst), segmentHeaderSize(c)
	dst = append(dst, make([]byte, size+crc24Size)...)
	payloadStart := len(dst)

	var fields uint64
	compressed := false
	if c == LZ4 && len(payload) >= minCompressed {
		dst, compressed = appendLZ4(dst, payload)
	}
	if compressed {
		fields = uint64(len(payload)) << lengthBits
	} else {
		dst = append(dst, payload...)
	}
	fields |= uint64(len(dst) - payloadStart)
	if wholeFrames && c == LZ4 {
		fields |= 1 << (2 * lengthBits)
	} else if wholeFrames {
		fields |= 1 << lengthBits
	}
	header := dst[start : start+size]
	putLittleEndian(header, fields)
	putLittleEndian(dst[start+size:payloadStart], crc24(header))
	return binary.LittleEndian.AppendUint32(dst, crc32.Update(crc32Initial, crc32.IEEETable, dst[payloadStart:]))
}

func putLittleEndian(b []byte, n uint64) {
	for i := range b {
		b[i] = byte(n >> (8 * i))
	}
}

func littleEndian(b []byte) (n uint64) {
	for i, octet := range b {
		n |= uint64(octet) << (8 * i)
	}
	return n
}

// SegmentReader turns a stream of segments back into a stream of frames.
type SegmentReader struct {
	r           *bufio.Reader
	compression Compression

	segment, decompressed []byte // reused storage
	unread                []byte
}

// NewSegmentReader returns a reader of the payloads in r. A damaged segment
// makes it fail with a protocol error.
func NewSegmentReader(r *bufio.Reader, c Compression) *SegmentReader {
	return &SegmentReader{r: r, compression: c}
}

// Buffered returns about how many bytes have arrived and not been read.
func (s *SegmentReader) Buffered() int { return len(s.unread) + s.r.Buffered() }

func (s *SegmentReader) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		if err := s.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *SegmentReader) next() error {
	size := segmentHeaderSize(s.compression)
	header, err := s.r.Peek(size + crc24Size)
	if err != nil {
		return err
	}
	if crc24(header[:size]) != littleEndian(header[size:]) {
		return cqlerr.Protocol("CRC mismatch in a segment's header")
	}
	fields := littleEndian(header[:size])
	start := size + crc24Size
	end := start + int(fields&maxPayload)
	s.segment = slices.Grow(s.segment[:0], end+crc32.Size)[:end+crc32.Size]
	if _, err := io.ReadFull(s.r, s.segment); err != nil {
		return err
	}
	payload := s.segment[start:end]
	if crc32.Update(crc32Initial, crc32.IEEETable, payload) != binary.LittleEndian.Uint32(s.segment[end:]) {
		return cqlerr.Protocol("CRC mismatch in a segment's payload")
	}
	if n := int(fields >> lengthBits & maxPayload); s.compression == LZ4 && n > 0 {
		s.decompressed = slices.Grow(s.decompressed[:0], n)[:n]
		if err := decodeLZ4(s.decompressed, payload); err != nil {
			return cqlerr.Protocol("A segment does not appear to be lz4 compressed: %v", err)
		}
		payload = s.decompressed
	}
	s.unread = payload
	return nil
}
