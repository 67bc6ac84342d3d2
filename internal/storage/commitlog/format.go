package commitlog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

// The bytes on disk are described in docs/formats/commitlog.md.
const (
	magic              = "ANLG"
	version            = 1
	segmentHeaderBytes = 20
	recordHeaderBytes  = 16
	segmentSuffix      = ".log"
)

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli()) }

func segmentPath(dir string, base Position) string {
	return filepath.Join(dir, fmt.Sprintf("%016x%s", uint64(base), segmentSuffix))
}

func parseSegmentName(name string) (base Position, ok bool) {
	hex, ok := strings.CutSuffix(name, segmentSuffix)
	n, err := strconv.ParseUint(hex, 16, 64)
	return Position(n), ok && err == nil && len(hex) == 16
}

func appendSegmentHeader(dst []byte, base Position) []byte {
	start := len(dst)
	dst = append(dst, magic...)
	dst = binary.BigEndian.AppendUint32(dst, version)
	dst = binary.BigEndian.AppendUint64(dst, uint64(base))
	return binary.BigEndian.AppendUint32(dst, checksum(dst[start:]))
}

// segmentVersion returns the format version of a segment whose header is intact.
func segmentVersion(data []byte, base Position) (v uint32, ok bool) {
	if len(data) < segmentHeaderBytes || string(data[:4]) != magic ||
		Position(binary.BigEndian.Uint64(data[8:])) != base || binary.BigEndian.Uint32(data[16:]) != checksum(data[:16]) {
		return 0, false
	}
	return binary.BigEndian.Uint32(data[4:]), true
}

// headerCheck ties a record header to its position, so that a payload which
// happens to hold a record is not taken for one. It is odd, so zeros never pass.
func headerCheck(fields []byte, at Position) uint32 {
	return (checksum(fields) ^ uint32(at)<<1) | 1
}

// appendRecord frames a payload that starts at the given position, when the log is durable up to synced.
func appendRecord(dst, payload []byte, sum uint32, at, synced Position) []byte {
	start := len(dst)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(payload)))
	dst = binary.BigEndian.AppendUint32(dst, uint32(min(at-synced, math.MaxUint32)))
	dst = binary.BigEndian.AppendUint32(dst, sum)
	dst = binary.BigEndian.AppendUint32(dst, headerCheck(dst[start:], at))
	return append(dst, payload...)
}

// parseRecord reads the record at the start of data. It also returns how far
// the log was durable when the record was written.
func parseRecord(data []byte, at Position) (payload []byte, synced Position, ok bool) {
	if len(data) < recordHeaderBytes || data[recordHeaderBytes-1]&1 == 0 ||
		binary.BigEndian.Uint32(data[12:]) != headerCheck(data[:12], at) {
		return nil, 0, false
	}
	size, lag := binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:])
	if int64(size) > int64(len(data)-recordHeaderBytes) {
		return nil, 0, false
	}
	if lag < math.MaxUint32 {
		synced = at - Position(lag)
	}
	payload = data[recordHeaderBytes:][:size]
	return payload, synced, checksum(payload) == binary.BigEndian.Uint32(data[8:])
}
