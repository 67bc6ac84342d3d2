package sstable

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/anillodb/anillo/internal/schema"
)

// An LZ4 compressor is a table of 136 KiB, which would outweigh a small file.
var lz4Matchers = sync.Pool{New: func() any { return new(lz4.Compressor) }}

// compressor compresses the blocks of one file.
type compressor struct {
	codec schema.Codec
	zstd  *zstd.Encoder
}

func newCompressor(codec schema.Codec) (compressor, error) {
	c := compressor{codec: codec}
	var err error
	switch codec {
	case schema.Zstd:
		c.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
	case schema.LZ4, schema.Snappy, schema.Uncompressed:
	default:
		err = fmt.Errorf("unknown compression codec %d", codec)
	}
	return c, err
}

// minSaving is the part of a block, as a divisor, that compression must save to be worth undoing
// on every read.
const minSaving = 32

// append appends raw to dst in the smaller of its two forms, and returns the codec of that form.
func (c compressor) append(dst, raw []byte) ([]byte, schema.Codec) {
	out := binary.AppendUvarint(dst, uint64(len(raw)))
	switch c.codec {
	case schema.LZ4:
		out = slices.Grow(out, lz4.CompressBlockBound(len(raw)))
		matcher := lz4Matchers.Get().(*lz4.Compressor)
		// With that much room it cannot fail.
		n, _ := matcher.CompressBlock(raw, out[len(out):cap(out)])
		lz4Matchers.Put(matcher)
		out = out[:len(out)+n]
	case schema.Snappy:
		out = slices.Grow(out, s2.MaxEncodedLen(len(raw)))
		out = out[:len(out)+len(s2.EncodeSnappy(out[len(out):cap(out)], raw))]
	case schema.Zstd:
		out = c.zstd.EncodeAll(raw, out)
	default:
		return append(dst, raw...), schema.Uncompressed
	}
	if len(out)-len(dst) >= len(raw)-len(raw)/minSaving {
		return append(out[:len(dst)], raw...), schema.Uncompressed
	}
	return out, c.codec
}

func newZstdDecoder() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderLowmem(true))
}

// decompress returns a block's contents, in buf if that is large enough.
func (c *Cache) decompress(buf, payload []byte, codec schema.Codec) ([]byte, error) {
	size, n := binary.Uvarint(payload)
	if n <= 0 || size > maxBlockBytes {
		return nil, errMalformed
	}
	buf, payload = slices.Grow(buf[:0], int(size))[:size], payload[n:]
	var err error
	switch codec {
	case schema.LZ4:
		n, err = lz4.UncompressBlock(payload, buf)
		buf = buf[:max(0, n)]
	case schema.Snappy:
		if n, err := s2.DecodedLen(payload); err != nil || n != len(buf) {
			return nil, errMalformed
		}
		buf, err = s2.Decode(buf, payload)
	case schema.Zstd:
		var decoder *zstd.Decoder
		if decoder, err = c.zstd(); err == nil {
			buf, err = decoder.DecodeAll(payload, buf[:0])
		}
	default:
		err = fmt.Errorf("unknown compression codec %d", codec)
	}
	if err == nil && len(buf) != int(size) {
		err = errMalformed
	}
	return buf, err
}
