package sstable

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

func holding(contents []byte) *vfs.Mem {
	mem := vfs.NewMem()
	if err := vfs.WriteFile(mem, testPath, contents); err != nil {
		panic(err)
	}
	return mem
}

func openAndRead(fs vfs.FS, path string) ([]row.Update, error) {
	r, err := Open(fs, path, NewCache(1<<20))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return readAll(r)
}

func TestEveryDamagedByteIsNoticed(t *testing.T) {
	updates := grid(20, 3)
	mem, _ := build(t, updates, Options{Codec: schema.LZ4, BlockSize: 512, FalsePositiveChance: 0.01}, NewCache(0))
	if damage := must(Verify(t.Context(), mem, testPath)); damage != nil {
		t.Fatalf("a sound file has damage %v", damage)
	}
	sound := must(vfs.ReadFile(mem, testPath))
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 1 << (i % 8)
		for name, contents := range map[string][]byte{"flipped": flipped, "cut": sound[:i]} {
			mem := holding(contents)
			got, err := openAndRead(mem, testPath)
			if _, corrupt := errors.AsType[*CorruptError](err); err != nil && (!corrupt || !strings.Contains(err.Error(), testPath)) {
				t.Fatalf("%s at byte %d: %v", name, i, err)
			}
			if err == nil && !reflect.DeepEqual(got, updates) {
				t.Fatalf("%s at byte %d: wrong rows", name, i)
			}
			if damage := must(Verify(t.Context(), mem, testPath)); len(damage) == 0 {
				t.Fatalf("%s at byte %d: Verify finds nothing", name, i)
			}
		}
	}
}

func TestNewerVersionIsRefusedByName(t *testing.T) {
	var w frameWriter
	w.header(formatVersion + 1)
	mem := holding(w.pending)
	_, openErr := Open(mem, testPath, NewCache(0))
	_, verifyErr := Verify(t.Context(), mem, testPath)
	_, salvageErr := Salvage(t.Context(), mem, testPath, "2.sst", defaults)
	for _, err := range []error{openErr, verifyErr, salvageErr} {
		const want = "SSTable 1.sst has format version 2, but this Anillo reads versions up to 1: upgrade it"
		if err == nil || err.Error() != want {
			t.Errorf("got %v", err)
		}
	}
}

func TestSalvageLosesOneBlockForOneBadByte(t *testing.T) {
	updates := grid(1000, 1)
	mem, file := build(t, updates, Options{BlockSize: 1024, FalsePositiveChance: 0.01}, NewCache(1<<20))
	contents := must(vfs.ReadFile(mem, testPath))
	leaf := must(file.data.leaf(t.Context(), &file.frames, 10))
	lost := len(must(file.frames.load(t.Context(), leaf, dataBlock)).fragments)
	contents[leaf.offset]++
	contents[len(contents)-20]++ // in the metadata, so that the file does not even open

	mem = holding(contents)
	s := must(Salvage(t.Context(), mem, testPath, "2.sst", defaults))
	if len(s.Damage) != 2 || s.Damage[0] != (Damage{leaf.offset, int64(leaf.length), "checksum mismatch"}) || len(s.Losses) != 1 {
		t.Fatalf("got %+v", s)
	}
	from := slices.IndexFunc(updates, func(u row.Update) bool { return bytes.Equal(u.Key, s.Losses[0].From) }) + 1
	if want := slices.Delete(updates, from, from+lost); !reflect.DeepEqual(must(openAndRead(mem, "2.sst")), want) {
		t.Error("the wrong partitions were saved")
	}
}

// TestSalvageInventsNothing damages files at random. What is saved must be well formed, add
// nothing to the original, and be complete outside the reported losses.
func TestSalvageInventsNothing(t *testing.T) {
	r := seeded(t)
	for round := range 200 {
		updates := randomPartitions(r, 1+r.IntN(20))
		mem, _ := build(t, updates, Options{Codec: codecs[round%3], BlockSize: 1 << r.IntN(10), FalsePositiveChance: 0.1}, NewCache(0))
		contents := must(vfs.ReadFile(mem, testPath))
		for range r.IntN(10) {
			at := r.IntN(len(contents))
			clear(contents[at:min(len(contents), at+r.IntN(100))])
		}
		mem = holding(contents)
		s := must(Salvage(t.Context(), mem, testPath, "2.sst", defaults))
		saved := map[string][]byte{}
		if s.Metadata != nil {
			for _, u := range must(openAndRead(mem, "2.sst")) {
				saved[string(u.Key)] = u.Entries
			}
		}
		for _, u := range updates {
			entries := saved[string(u.Key)]
			checkBoundaries(t, entries)
			if !bytes.Equal(row.MergeEntries(nil, entries, u.Entries), u.Entries) {
				t.Fatalf("saved %x\nof %x", entries, u.Entries)
			}
			reported := slices.ContainsFunc(s.Losses, func(l Loss) bool {
				return bytes.Compare(l.From, u.Key) <= 0 && (l.To == nil || bytes.Compare(u.Key, l.To) <= 0)
			})
			if !reported && !bytes.Equal(entries, u.Entries) {
				t.Fatalf("partition %x lost entries outside %x", u.Key, s.Losses)
			}
		}
	}
}

func checkBoundaries(t *testing.T, entries []byte) {
	var open row.Deletion
	for e := new(row.Entry); len(entries) > 0; {
		if entries = e.Decode(entries); e.Kind() == row.BoundaryEntry {
			b := row.DecodeBoundary(e.Body)
			if b.Before != open {
				t.Fatalf("boundary %+v follows %+v", b, open)
			}
			open = b.After
		}
	}
	if open.Exists() {
		t.Fatal("a range tombstone is left open")
	}
}

var freeze = flag.Bool("freeze", false, "write the fixtures of the current format version")

// TestFrozenFiles reads files that version 1 of the format wrote. They must never be rewritten.
func TestFrozenFiles(t *testing.T) {
	updates := randomPartitions(rand.New(rand.NewPCG(1, 1)), 6)
	for _, codec := range codecs {
		if *freeze {
			path := fmt.Sprintf("testdata/v%d-codec%d.sst", formatVersion, codec)
			must(Write(vfs.OS, path, row.Partitions(updates), Options{Codec: codec, BlockSize: 512, FalsePositiveChance: 0.01}))
		}
		file := must(Open(holding(must(os.ReadFile(fmt.Sprintf("testdata/v1-codec%d.sst", codec)))), testPath, NewCache(1<<20)))
		for _, u := range updates {
			if !file.MayContain(t.Context(), u.Key) || !reflect.DeepEqual(must(drain(file.Cursor(t.Context(), &row.Query{Key: u.Key}), math.MaxInt)), []row.Update{u}) {
				t.Errorf("codec %d: partition %s has changed", codec, u.Key.Raw())
			}
		}
	}
}

// FuzzBlocks feeds the parsers what a checksum would normally keep from them.
func FuzzBlocks(f *testing.F) {
	_, file := build(f, grid(3, 2), defaults, NewCache(0))
	f.Add(file.data.root.data)
	f.Add(must(file.frames.block(f.Context(), new(scratch), file.data.root.children[0].handle(), dataBlock)))
	f.Add(directory{metadata: file.metadata}.encode())
	f.Fuzz(func(_ *testing.T, data []byte) {
		parseDirectory(data)
		(&block{data: data}).parseIndex()
		if b := new(block); new(unpacker).unpack(b, data) {
			for i := range b.entries {
				b.decode(i, new(row.Entry))
			}
		}
	})
}
