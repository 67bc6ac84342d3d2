package sstable

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

func TestCopyPassesOnlyAWholeAndSoundFile(t *testing.T) {
	mem, _ := build(t, grid(20, 3), Options{Codec: schema.LZ4, BlockSize: 512, FalsePositiveChance: 0.01}, NewCache(0))
	sound := must(vfs.ReadFile(mem, testPath))
	for _, src := range []io.Reader{bytes.NewReader(sound), iotest.OneByteReader(bytes.NewReader(sound))} {
		var copied bytes.Buffer
		if err := Copy(&copied, src, testPath); err != nil || !bytes.Equal(copied.Bytes(), sound) {
			t.Fatalf("copied %d of %d bytes: %v", copied.Len(), len(sound), err)
		}
	}
	for i := range sound {
		flipped := bytes.Clone(sound)
		flipped[i] ^= 1
		for what, contents := range map[string][]byte{"a flipped bit": flipped, "an end": sound[:i]} {
			err := Copy(io.Discard, bytes.NewReader(contents), testPath)
			if _, corrupt := errors.AsType[*CorruptError](err); !corrupt {
				t.Fatalf("%s at byte %d gave %v", what, i, err)
			}
		}
	}
}
