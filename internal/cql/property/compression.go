package property

import (
	"maps"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	compressorPackage = "org.apache.cassandra.io.compress."
	chunkLength       = "chunk_length_in_kb"
	// maxChunkKiB is the longest chunk that Cassandra accepts, and maxBlockKiB the longest used here:
	// a read decompresses a whole block.
	maxChunkKiB = 1 << 20
	maxBlockKiB = 1 << 10
)

// parseCompression reads the compression option. It keeps the map.
func parseCompression(written map[string]string, notes *Notes) (schema.Compression, error) {
	s := &subOptions{option: "compression", rest: maps.Clone(written), notes: notes}
	if !s.boolean("enabled", len(written) > 0) {
		if len(s.rest) > 0 {
			s.fail("If the 'enabled' option is set to false no other options must be specified")
		}
		return schema.Compression{Codec: schema.Uncompressed}, s.err
	}
	c := schema.Compression{Written: written}
	class, ok := s.take("class")
	switch {
	case !ok:
		return c, cqlerr.Config("Missing sub-option 'class' for the 'compression' option.")
	case class == "":
		return c, cqlerr.Config("The 'class' option must not be empty. To disable compression use 'enabled' : false")
	}
	delete(written, "enabled")
	written["class"] = qualify(class, compressorPackage)
	c.Codec = readCodec(s, written["class"])
	c.BlockBytes = readChunkLength(s)
	if ratio, ok := parseFinite(s.rest["min_compress_ratio"]); ok && ratio != 0 && ratio < 1 {
		s.fail("min_compress_ratio can either be 0 or greater than or equal to 1")
	}
	s.ignore("min_compress_ratio")
	if len(s.rest) > 0 {
		s.fail("Unknown compression options %s", sortedKeys(s.rest))
	}
	return c, s.err
}

func readCodec(s *subOptions, class string) schema.Codec {
	switch strings.TrimPrefix(class, compressorPackage) {
	case "LZ4Compressor":
		s.ignore("lz4_compressor_type", "lz4_high_compressor_level")
		return schema.LZ4
	case "SnappyCompressor":
		return schema.Snappy
	case "ZstdCompressor":
		s.ignore("compression_level")
		return schema.Zstd
	case "DeflateCompressor":
		s.notes.Remark("DeflateCompressor is run as ZstdCompressor, the nearest compressor that Anillo has")
		return schema.Zstd
	case "NoopCompressor":
		return schema.Uncompressed
	default:
		s.fail("Could not create Compression for type %s", class)
		return schema.Uncompressed
	}
}

func readChunkLength(s *subOptions) (bytes int) {
	text, ok := s.take(chunkLength)
	if !ok {
		return 0
	}
	kib, err := strconv.Atoi(text)
	switch {
	case err != nil:
		s.fail("Invalid value for %s", chunkLength)
	case kib <= 0:
		s.fail("Invalid negative or null %s", chunkLength)
	case kib > maxChunkKiB:
		s.fail("Value of %s is too large (%d)", chunkLength, kib)
	case kib&(kib-1) != 0:
		s.fail("%s must be a power of 2", chunkLength)
	case kib > maxBlockKiB:
		s.notes.Remark("%s is %d, but Anillo's blocks stop at %d KiB", chunkLength, kib, maxBlockKiB)
	}
	return min(kib, maxBlockKiB) << 10
}

func showCompression(c *schema.Compression) map[string]string {
	if c.Codec == schema.Uncompressed && c.Written == nil {
		return map[string]string{"enabled": "false"}
	}
	shown := map[string]string{"class": compressorPackage + "LZ4Compressor", chunkLength: "16"}
	maps.Copy(shown, c.Written)
	return shown
}
