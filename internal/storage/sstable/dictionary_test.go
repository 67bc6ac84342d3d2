package sstable

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
)

// patchwork returns noise, runs, and pieces of what came before, in stretches of every length.
func patchwork(r *rand.Rand, before []byte, size int) []byte {
	b := slices.Clone(before)
	for len(b) < len(before)+size {
		length, kind := 1+r.IntN(1<<r.IntN(11)), r.IntN(3)
		distance := 1 + r.IntN(1+len(b)>>r.IntN(16))
		for range length {
			if kind == 0 || distance > len(b) {
				b = append(b, byte(r.Uint32()))
			} else {
				b = append(b, b[len(b)-distance])
			}
		}
	}
	return b[len(before):][:size]
}

func TestTheLibraryDecodesWhatTheMatcherWrites(t *testing.T) {
	r := seeded(t)
	for range 20 {
		dictionary := patchwork(r, nil, dictionaryBytes)
		m := newMatcher(slices.Clone(dictionary))
		for round := range 100 {
			size := 1 + r.IntN(1<<r.IntN(15))
			if round == 0 {
				size = maxMatchedBytes
			}
			raw, got := patchwork(r, dictionary, size), make([]byte, size)
			if n, err := lz4.UncompressBlockWithDict(m.append(nil, raw), got, dictionary); n != size || !bytes.Equal(got, raw) {
				t.Fatalf("%d bytes came back as %d others: %v", size, n, err)
			}
		}
	}
}

func TestRandomValuesCostLittleMoreThanTheirBytes(t *testing.T) {
	const rows, valueBytes, maxOverhead = 10_000, 1000, 30
	_, file := build(t, blobs(seeded(t), rows, valueBytes), defaults, NewCache(0))
	if size := file.metadata.Size / rows; size > valueBytes+maxOverhead {
		t.Errorf("a row takes %d bytes", size)
	}
}
