package query

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	// maxPageBytes ends a page of large rows early, which the protocol allows.
	maxPageBytes = 8 << 20
	// maxResultBytes is the most that a request without paging may return.
	maxResultBytes = 128 << 20

	unlimited = math.MaxInt

	positionVersion = 1
	checksumSize    = 4
)

// A position is where a page ended; encoded, it is the paging state. It holds all
// that the next page needs, so any node can serve that. See docs/formats/paging.md.
type position struct {
	key         row.Key
	clustering  []byte // of the last row used; empty if the partition is finished
	returned    int    // result rows, on all pages so far
	inPartition int    // how many of them came from this partition
}

func (p *position) encode() []byte {
	b := codec.AppendBytes(codec.AppendBytes([]byte{positionVersion}, p.key), p.clustering)
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(p.returned)), uint64(p.inPartition))
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func decodePosition(state []byte) (position, error) {
	body := state[:max(len(state)-checksumSize, 0)]
	r := codec.NewReader(state)
	version := r.Byte()
	p := position{key: r.Bytes(), clustering: r.Bytes(), returned: int(r.Uvarint()), inPartition: int(r.Uvarint())}
	intact := r.Uint32() == crc32.ChecksumIEEE(body) && r.Err() == nil && version == positionVersion
	isRow := len(p.clustering) == 0 || p.clustering[len(p.clustering)-1] == row.At
	if !intact || !isRow || len(p.key) < len(row.TokenKey(0)) || p.inPartition < 0 || p.inPartition > p.returned {
		return position{}, errPagingState()
	}
	return p, nil
}

func errPagingState() error { return cqlerr.Protocol("Invalid value for the paging state") }

func evalLimit(req *statement.Request, limit term.Term) (int, error) {
	if limit == nil {
		return unlimited, nil
	}
	v, err := limit.Eval(req)
	switch {
	case err != nil:
		return 0, err
	case v == nil:
		return 0, cqlerr.Invalid("Invalid null value of limit")
	case value.IsUnset(v):
		return unlimited, nil
	case len(v) == 0:
		return 0, cqlerr.Invalid("Invalid limit value")
	case schema.Int64(v) <= 0:
		return 0, cqlerr.Invalid("LIMIT must be strictly positive")
	default:
		return int(schema.Int64(v)), nil
	}
}

func errResultSize() error {
	return cqlerr.Invalid("The result is larger than %d MiB: turn paging on, or select less", maxResultBytes>>20)
}
