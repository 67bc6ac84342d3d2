package sstable

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// A small block has too little history to compress well. So from version 2 on, the LZ4 data blocks of
// all but small files may refer to a dictionary: the contents of the file's first data blocks. It is
// stored again as a block of its own, so that either copy can be lost.
const (
	dictionaryBytes = 32 << 10
	// dictionaryAfterBytes is how much data a file has before a dictionary is worth its room.
	dictionaryAfterBytes = 256 << 10
	// maxMatchedBytes is the largest block that has all of the dictionary within an LZ4 offset.
	maxMatchedBytes = math.MaxUint16 - dictionaryBytes
)

// extendDictionary adds as much of the next data block's contents as there is room for.
func extendDictionary(dictionary, contents []byte) []byte {
	return append(dictionary, contents[:min(len(contents), dictionaryBytes-len(dictionary))]...)
}

// The rules of LZ4's block format.
const (
	lz4MinMatch = 4
	lz4Margin   = 12 // no match starts in a block's last 12 bytes, or covers any of its last 5
	lz4Nibble   = 15 // a length from this on goes on in further bytes
)

const (
	matchHashBits  = 14
	matchHashBytes = 5
	// matchSkipShift lengthens the steps by one byte for each 64 that have had no match.
	matchSkipShift = 6
)

// A matcher writes LZ4 blocks that refer to a dictionary. The library's own indexes only a third of
// the dictionary, by six bytes, and takes twice as long over text.
type matcher struct {
	history []byte // the dictionary, and then the block
	// Where in the history each hash was last seen: in the dictionary alone, and so far.
	primed, seen [1 << matchHashBits]uint16
}

func newMatcher(dictionary []byte) *matcher {
	m := &matcher{history: dictionary}
	for at := range dictionaryBytes - 8 {
		m.primed[matchHash(m.word(at))] = uint16(at)
	}
	return m
}

func (m *matcher) word(at int) uint64 { return binary.LittleEndian.Uint64(m.history[at:]) }

func matchHash(word uint64) uint64 {
	return (word << (64 - 8*matchHashBytes) * goldenRatio) >> (64 - matchHashBits)
}

// append appends the compressed form of at most maxMatchedBytes.
func (m *matcher) append(dst, raw []byte) []byte {
	m.history = append(m.history[:dictionaryBytes], raw...)
	m.seen = m.primed
	history, end := m.history, len(m.history)-lz4Margin
	literals := dictionaryBytes // where those that are not yet written start
	for at := literals; at < end; {
		word := m.word(at)
		seen := &m.seen[matchHash(word)]
		from := int(*seen)
		*seen = uint16(at)
		if uint32(m.word(from)) != uint32(word) {
			at += 1 + (at-literals)>>matchSkipShift
			continue
		}
		next := m.matchEnd(at, from, end)
		for at > literals && from > 0 && history[at-1] == history[from-1] {
			at--
			from--
		}
		extra := next - at - lz4MinMatch
		dst = appendLiterals(dst, history[literals:at], extra)
		dst = binary.LittleEndian.AppendUint16(dst, uint16(at-from))
		dst = appendLongLength(dst, extra)
		at = next
		literals = next
	}
	return appendLiterals(dst, history[literals:], 0)
}

// matchEnd returns where a match stops. That is at most seven bytes past end.
func (m *matcher) matchEnd(at, from, end int) int {
	distance := at - from
	for at += lz4MinMatch; at < end; at += 8 {
		if difference := m.word(at) ^ m.word(at-distance); difference != 0 {
			return at + bits.TrailingZeros64(difference)/8
		}
	}
	return at
}

// appendLiterals begins a sequence whose match has extra bytes more than the least.
func appendLiterals(dst, literals []byte, extra int) []byte {
	dst = append(dst, byte(min(len(literals), lz4Nibble)<<4|min(extra, lz4Nibble)))
	return append(appendLongLength(dst, len(literals)), literals...)
}

// appendLongLength appends what a length has beyond its nibble.
func appendLongLength(dst []byte, length int) []byte {
	if length < lz4Nibble {
		return dst
	}
	for length -= lz4Nibble; length >= math.MaxUint8; length -= math.MaxUint8 {
		dst = append(dst, math.MaxUint8)
	}
	return append(dst, byte(length))
}
