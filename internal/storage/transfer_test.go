package storage

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// A parcel is the files of a part, in memory.
type parcel []*parcelFile

type parcelFile struct {
	name string
	keep []row.KeyRange
	bytes.Buffer
}

func (p *parcel) BeginFile(name string, keep []row.KeyRange) error {
	*p = append(*p, &parcelFile{name: name, keep: keep})
	return nil
}

func (p *parcel) Write(b []byte) (int, error) { return (*p)[len(*p)-1].Write(b) }

// exportTo has a new node take in some keys, and returns it and all the files that travelled. Between parts it calls meanwhile.
func (n *node) exportTo(wanted []row.KeyRange, meanwhile func()) (target *node, all parcel) {
	target = newNode(n.t, n.def)
	must(n.t, target.open())
	x, err := n.NewExporter(Selection{Table: n.def.Storage, Wanted: wanted, Held: []row.KeyRange{{}}})
	must(n.t, err)
	for !x.Done() {
		part, err := x.Next(n.t.Context())
		must(n.t, err)
		meanwhile()
		var files parcel
		must(n.t, part.Send(&files))
		part.Close()

		in := target.NewIntake()
		for _, f := range files {
			must(n.t, in.Receive(n.def.Storage, f.keep, f.name, bytes.NewReader(f.Bytes())))
		}
		in.EndPart()
		orphans, err := in.Orphans()
		must(n.t, err)
		must(n.t, target.Adopt(n.t.Context(), orphans))
		in.Close()
		all = append(all, files...)
	}
	return target, all
}

func (p parcel) sizes() (whole, cut int64) {
	for _, f := range p {
		if f.name == "" {
			cut += int64(f.Len())
		} else {
			whole += int64(f.Len())
		}
	}
	return whole, cut
}

func TestAnExportIsMostlyWholeFilesAndWritesNothing(t *testing.T) {
	const partitions = 1500
	withSmallFiles(t, plainTable("t"), func(t *testing.T, n *node) {
		n.load(partitions)
		n.compact()
		size, created := fileBytes(n.stats()), n.countSSTableWrites()
		target, files := n.exportTo(row.Union(aThird).Complement(), func() {})
		target.expectAllBut(partitions, aThird)
		whole, cut := files.sizes()
		if wanted := size * 2 / 3; cut > wanted/10 || whole+cut > wanted+wanted/wasteShare || created.Load() > 0 {
			t.Errorf("for %d bytes, %d went whole and %d cut, and %d files were written", wanted, whole, cut, created.Load())
		}
	})
}

func TestAFileThatSpansSeveralRangesTravelsOnce(t *testing.T) {
	const partitions = 100
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		n.load(partitions)
		aTwentieth := row.KeyRange{Start: row.TokenKey(0), End: row.TokenKey(math.MaxInt64 / 10)}
		target, files := n.exportTo(row.Union(aTwentieth).Complement(), func() {})
		target.expectAllBut(partitions, aTwentieth)
		if whole, cut := files.sizes(); whole != fileBytes(n.stats()) || cut != 0 {
			t.Errorf("of %d bytes, %d went whole and %d cut", fileBytes(n.stats()), whole, cut)
		}
	})
}

func TestAnExportHasNothingThatWasGivenUpWhateverIsCompactedMeanwhile(t *testing.T) {
	const partitions = 500
	for _, meanwhile := range []func(*node){func(*node) {}, (*node).compact} {
		withSmallFiles(t, plainTable("t"), func(t *testing.T, n *node) {
			n.load(partitions)
			n.giveUp(aThird)
			target, _ := n.exportTo([]row.KeyRange{{}}, func() { meanwhile(n) })
			target.expectAllBut(partitions, aThird)
		})
	}
}

func TestAnExportKeepsTimeWindowsApart(t *testing.T) {
	def := manual("t")
	def.Options.Compaction.Strategy = schema.TimeWindow
	withNode(t, def, func(t *testing.T, n *node) {
		const windows = 3
		for window := range int64(windows) {
			for p := range 30 {
				n.put(p, int(window), "v", window+1)
			}
			n.flush()
		}
		target, _ := n.exportTo([]row.KeyRange{aThird}, func() {})
		files := target.stats().Files
		for _, f := range files {
			if len(files) != windows || f.MinTimestamp != f.MaxTimestamp {
				t.Errorf("one of %d files has the times %d to %d", len(files), f.MinTimestamp, f.MaxTimestamp)
			}
		}
	})
}

func TestAnExportOfManyTimeWindowsIsNotCutIntoCrumbs(t *testing.T) {
	const windows, partitions = 30, 20
	def := plainTable("t")
	def.Options.Compaction.Strategy = schema.TimeWindow
	def.Options.Compaction.Window = time.Hour
	withSmallFiles(t, def, func(t *testing.T, n *node) {
		for window := range int64(windows) {
			for p := range partitions {
				n.put(p, int(window), noise(p, 700), window*time.Hour.Microseconds())
			}
			n.flush()
		}
		if _, files := n.exportTo(row.AllKeys(), func() {}); len(files) > windows {
			t.Errorf("%d files have travelled as %d", len(n.stats().Files), len(files))
		}
	})
}

func TestAPartKeepsNoLargeMemtable(t *testing.T) {
	withMemory(t, manual("t"), 4<<20, func(t *testing.T, n *node) {
		x, err := n.NewExporter(Selection{Table: n.def.Storage, Wanted: row.AllKeys(), Held: row.AllKeys()})
		must(t, err)
		for p := range 200 {
			n.put(p, 0, noise(p, 1<<10), 1)
		}
		part, err := x.Next(t.Context())
		must(t, err)
		defer part.Close()
		if kept := sizeOf(part.buffers); kept > n.budget.memtables/pinnedMemtableShare {
			t.Errorf("the part keeps %d bytes of memtables", kept)
		}
	})
}
