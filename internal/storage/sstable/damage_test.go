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
	mem, _ := build(t, updates, Options{Codec: schema.LZ4, BlockSize: 512, FalsePositiveChance: 0.01, NewFormat: true}, NewCache(0))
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
	w.header(latestVersion + 1)
	mem := holding(w.pending)
	_, openErr := Open(mem, testPath, NewCache(0))
	_, verifyErr := Verify(t.Context(), mem, testPath)
	_, salvageErr := Salvage(t.Context(), mem, testPath, "2.sst", defaults)
	for _, err := range []error{openErr, verifyErr, salvageErr} {
		const want = "SSTable 1.sst has format version 3, but this Anillo reads versions up to 2: upgrade it"
		if err == nil || err.Error() != want {
			t.Errorf("got %v", err)
		}
	}
}

func TestSalvageLosesOneBlockForOneBadByte(t *testing.T) {
	updates := grid(1000, 1)
	mem, file := build(t, updates, Options{BlockSize: 1024, FalsePositiveChance: 0.01}, NewCache(1<<20))
	contents := must(vfs.ReadFile(mem, testPath))
	leaf := must(file.data.leaf(t.Context(), 10)).handle()
	lost := len(fetchBlock(t, file, 10).fragments)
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

func fetchBlock(t *testing.T, file *Reader, number int) *block {
	f := fetcher{ctx: t.Context(), reader: file}
	return must(f.fetch(must(file.data.leaf(t.Context(), number))))
}

func TestEitherCopyOfTheDictionaryMayBeLost(t *testing.T) {
	updates := grid(20_000, 1)
	mem, file := build(t, updates, defaults, NewCache(0))
	stored := child{file.top, dictionaryChild}.handle()
	inFirstBlock := len(fetchBlock(t, file, 0).fragments)
	salvage := func(offsets ...int64) ([]row.Update, Salvaged) {
		contents := must(vfs.ReadFile(mem, testPath))
		for _, at := range offsets {
			contents[at+frameHeadBytes]++
		}
		damaged := holding(contents)
		if _, err := openAndRead(damaged, testPath); !errors.As(err, new(*CorruptError)) {
			t.Errorf("damage at %v reads with %v", offsets, err)
		}
		s := must(Salvage(t.Context(), damaged, testPath, "2.sst", defaults))
		return must(openAndRead(damaged, "2.sst")), s
	}
	if got, s := salvage(stored.offset); !reflect.DeepEqual(got, updates) || len(s.Damage) != 1 || s.Losses != nil {
		t.Errorf("without the dictionary's block, %d partitions are saved: %+v", len(got), s.Damage)
	}
	if got, s := salvage(int64(headerBytes)); !reflect.DeepEqual(got, updates[inFirstBlock:]) {
		t.Errorf("without the first block, %d partitions are saved: %+v", len(got), s.Damage)
	}
	got, s := salvage(int64(headerBytes), stored.offset)
	if !reflect.DeepEqual(got, updates[inFirstBlock:][:len(got)]) || len(s.Losses) != 2 || s.Losses[1].To != nil {
		t.Errorf("without both, %d partitions are saved, with losses %x", len(got), s.Losses)
	}
}

// TestSalvageInventsNothing damages files at random. What is saved must be well formed, add
// nothing to the original, and be complete outside the reported losses.
func TestSalvageInventsNothing(t *testing.T) {
	r := seeded(t)
	for round := range 200 {
		updates := randomPartitions(r, 1+r.IntN(20))
		mem, _ := build(t, updates, Options{Codec: codecs[round%3], BlockSize: 1 << r.IntN(10), FalsePositiveChance: 0.1, NewFormat: round%2 == 0}, NewCache(0))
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

// TestFrozenFiles reads files that each version of the format wrote. They must never be rewritten.
func TestFrozenFiles(t *testing.T) {
	updates := randomPartitions(rand.New(rand.NewPCG(1, 1)), 6)
	for _, codec := range codecs {
		checkFrozen(t, fmt.Sprintf("testdata/v1-codec%d.sst", codec), updates)
	}
	for p := range 300 {
		var b row.Builder
		b.Row(clustering(p, row.At))
		b.Cell(row.NewCell(1, bytes.Repeat(fmt.Appendf(nil, "value %d ", p%7), 150), int64(p), 0, 0))
		updates = append(updates, row.Update{Key: key(2*p + 1), Entries: b.Entries()})
	}
	const path = "testdata/v2.sst"
	if *freeze {
		must(Write(vfs.OS, path, row.Partitions(sorted(updates)), Options{Codec: schema.LZ4, BlockSize: 4096, FalsePositiveChance: 0.01, NewFormat: true}))
	}
	if file := checkFrozen(t, path, updates); file.top.layout.lengths[dictionaryChild] == 0 {
		t.Errorf("%s has no dictionary", path)
	}
}

func checkFrozen(t *testing.T, path string, updates []row.Update) *Reader {
	mem := holding(must(os.ReadFile(path)))
	if damage := must(Verify(t.Context(), mem, testPath)); damage != nil {
		t.Errorf("%s has damage %v", path, damage)
	}
	file := must(Open(mem, testPath, NewCache(1<<20)))
	for _, u := range updates {
		got := must(drain(file.Cursor(t.Context(), &row.Query{Key: u.Key}), math.MaxInt))
		if !file.MayContain(t.Context(), u.Key) || !reflect.DeepEqual(got, []row.Update{u}) {
			t.Errorf("%s: partition %s has changed", path, u.Key.Raw())
		}
	}
	return file
}

// FuzzBlocks feeds the parsers what a checksum would normally keep from them.
func FuzzBlocks(f *testing.F) {
	mem, file := build(f, grid(3, 2), Options{BlockSize: 4096, FalsePositiveChance: 1}, NewCache(0))
	contents := must(vfs.ReadFile(mem, testPath))
	for _, c := range []child{file.data.root, must(file.data.last(f.Context()))} {
		f.Add(contents[c.handle().offset+frameHeadBytes : c.handle().end()-checksumBytes])
	}
	f.Add(directory{metadata: file.metadata}.encode())
	f.Fuzz(func(_ *testing.T, data []byte) {
		parseDirectory(data)
		if b := new(block); b.parseIndex(data) {
			b.findChild(key(1), nil)
		}
		for _, only := range []selection{{}, {key(1), clustering(1, row.Before), clustering(1, row.After)}} {
			if b := new(block); new(unpacker).unpack(b, data, only) {
				for i := range b.entries {
					b.decode(i, new(row.Entry))
				}
			}
		}
	})
}
