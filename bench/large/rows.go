//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	valueSize = 1000
	// A value begins with its row's number and its version, in hex.
	headerSize = 16
	// textSize is far above what a compressor looks at together, so rows share only their vocabulary.
	textSize = 16 << 20
	minRows  = 1000
	// scatterPrime is above any number of rows, so its multiples visit every row once.
	scatterPrime = 2_654_435_761
)

// errWrong marks a reply that breaks a promise, which no retry mends.
var errWrong = errors.New("wrong reply")

// text is JSON records of ids, numbers and words, from which values are cut. Cutting costs the
// load one copy a row.
var text = sync.OnceValue(func() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	words := make([]string, 5000)
	for i := range words {
		for range 3 + random.IntN(7) {
			words[i] += string(rune('a' + random.IntN(26)))
		}
	}
	frequent := rand.NewZipf(random, 1.1, 2, uint64(len(words)-1))
	var text []byte
	for len(text) < textSize+valueSize {
		text = fmt.Appendf(text, `{"id":"%016x%016x","time":%d,"amount":%d.%02d,"note":"`,
			random.Uint64(), random.Uint64(), 1_700_000_000+random.IntN(1e8), random.IntN(1000), random.IntN(100))
		for range 12 + random.IntN(24) {
			text = append(append(text, words[frequent.Uint64()]...), ' ')
		}
		text = append(text, `"},`...)
	}
	return text
})

// appendValue appends what a version of a row holds.
func appendValue(dst []byte, row int, version uint32) []byte {
	var header [headerSize / 2]byte
	binary.BigEndian.PutUint64(header[:], uint64(row)<<8|uint64(version))
	from := xxhash.Sum64(header[:]) % textSize
	return append(hex.AppendEncode(dst, header[:]), text()[from:from+valueSize-headerSize]...)
}

// checkValue checks that a value is the row's, at a version no older than least.
func checkValue(value []byte, row int, least uint32) error {
	var version [1]byte
	if len(value) == valueSize {
		_, _ = hex.Decode(version[:], value[headerSize-2:headerSize]) // other digits fail the comparison
	}
	var want [valueSize]byte
	if !bytes.Equal(value, appendValue(want[:0], row, uint32(version[0]))) {
		return fmt.Errorf("%w: row %d holds %.60q", errWrong, row, value)
	}
	if uint32(version[0]) < least {
		return fmt.Errorf("%w: row %d is at version %d, but %d was acknowledged", errWrong, row, version[0], least)
	}
	return nil
}

// A ledger has the last acknowledged version of each row. Rows are loaded at version 0.
type ledger []atomic.Uint32

// scattered returns the row at position i of an order that has nothing to do with the load's.
func (l ledger) scattered(i int) int { return int(uint64(i) * scatterPrime % uint64(len(l))) }

// scanPage is the number of rows in a page of checkAll.
const scanPage = 1000

// checkAll reads the whole table, and checks that it has every row once, as acknowledged.
func (l ledger) checkAll(ctx context.Context, addr string, level load.Consistency) error {
	seen := make([]atomic.Bool, len(l))
	visit := func(cells [][]byte) error {
		row := binary.BigEndian.Uint64(cells[0])
		if row >= uint64(len(l)) || seen[row].Swap(true) {
			return fmt.Errorf("%w: row %d came twice, or was never written", errWrong, row)
		}
		return checkValue(cells[1], int(row), l[row].Load())
	}
	errs := wait.All(ctx, connections, func(i int) error {
		conn, err := dial(ctx, addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		const width = math.MaxUint64/connections + 1
		first := int64(uint64(i)*width) + math.MinInt64
		query := fmt.Sprintf("SELECT p, v FROM large.rows WHERE token(p) >= %d AND token(p) <= %d", first, first+(width-1))
		return conn.Scan(query, level, scanPage, visit)
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for row := range seen {
		if !seen[row].Load() {
			return fmt.Errorf("%w: row %d is missing", errWrong, row)
		}
	}
	return nil
}
