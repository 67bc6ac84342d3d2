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

// lz4WithDictionary is the codec of an LZ4 block that may refer to its file's dictionary.
const lz4WithDictionary = 8 | schema.LZ4

// These hold tables of 100 KiB and more, which would outweigh a small file.
var (
	lz4Encoders  = sync.Pool{New: func() any { return new(lz4.Compressor) }}
	zstdEncoders = sync.Pool{New: func() any {
		// Only an invalid option makes it fail.
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
		return encoder
	}}
)

// compressor compresses blocks. The zero value stores them as they are.
type compressor struct {
	codec   schema.Codec
	matcher *matcher // for lz4WithDictionary
}

func newCompressor(codec schema.Codec) (compressor, error) {
	if codec > schema.Zstd {
		return compressor{}, fmt.Errorf("unknown compression codec %d", codec)
	}
	return compressor{codec: codec}, nil
}

// minSaving is the part of a block, as a divisor, that compression must save to be worth undoing
// on every read. LZ4 need only save something: where it finds little, undoing it is little more than a copy.
const minSaving = 32

// append appends raw to dst in the smaller of its two forms, and returns the codec of that form.
func (c compressor) append(dst, raw []byte) ([]byte, schema.Codec) {
	out := binary.AppendUvarint(dst, uint64(len(raw)))
	limit := len(raw)
	switch c.codec {
	case lz4WithDictionary:
		out = c.matcher.append(out, raw)
	case schema.LZ4:
		out = slices.Grow(out, lz4.CompressBlockBound(len(raw)))
		encoder := lz4Encoders.Get().(*lz4.Compressor)
		// With that much room it cannot fail.
		n, _ := encoder.CompressBlock(raw, out[len(out):cap(out)])
		lz4Encoders.Put(encoder)
		out = out[:len(out)+n]
	case schema.Snappy:
		out = slices.Grow(out, s2.MaxEncodedLen(len(raw)))
		out = out[:len(out)+len(s2.EncodeSnappy(out[len(out):cap(out)], raw))]
		limit -= len(raw) / minSaving
	case schema.Zstd:
		encoder := zstdEncoders.Get().(*zstd.Encoder)
		out = encoder.EncodeAll(raw, out)
		zstdEncoders.Put(encoder)
		limit -= len(raw) / minSaving
	default:
		return append(dst, raw...), schema.Uncompressed
	}
	if len(out)-len(dst) >= limit {
		return append(out[:len(dst)], raw...), schema.Uncompressed
	}
	return out, c.codec
}

func newZstdDecoder() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderLowmem(true))
}

// decompress returns a block's contents, in buf if that is large enough.
func (c *Cache) decompress(buf, payload []byte, codec schema.Codec, dictionary []byte) ([]byte, error) {
	size, n := binary.Uvarint(payload)
	if n <= 0 || size > maxBlockBytes {
		return nil, errMalformed
	}
	buf, payload = slices.Grow(buf[:0], int(size))[:size], payload[n:]
	var err error
	switch codec {
	case schema.LZ4, lz4WithDictionary:
		n, err = lz4.UncompressBlockWithDict(payload, buf, dictionary)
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
