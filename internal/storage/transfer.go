package storage

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

// A table leaves for another node a part at a time. A part is all that the table has, at one moment,
// of the wanted keys in a stretch of tokens. Whoever takes in all of its files or none never has a row
// without the tombstone that covered it here, whatever is compacted or purged between two parts.

const (
	// filesPerPart is how many of the smallest files that are cut by token make a part.
	filesPerPart = 4
	// A table is flushed first if it has more than one part in pinnedMemtableShare of the memtables'
	// budget. Less is read from memory, which a part keeps for as long as it is being sent.
	pinnedMemtableShare = 64
)

// Memory returns the store's budget in bytes.
func (s *Store) Memory() int64 { return s.cfg.Memory }

// PartBytes returns the size that the parts of an export aim for.
func (s *Store) PartBytes() int64 { return filesPerPart * s.minFileBytes() }

// partBytesOf is larger for a time-window table, whose runs each give a part files of their own. Those must not be tiny.
func (s *Store) partBytesOf(def *schema.Table, v *view) int64 {
	if def.Options.Compaction.Strategy != schema.TimeWindow {
		return s.PartBytes()
	}
	return max(s.PartBytes(), int64(len(v.runs))*s.minFileBytes())
}

// A Selection is the keys of a table that are to be exported. Its ranges ascend, and end between tokens.
type Selection struct {
	Table  row.TableID
	Wanted []row.KeyRange
	// Held is all the keys that the node has, over which the rows of a wide file are taken to be spread.
	Held []row.KeyRange
}

// An Exporter yields the parts of a selection. They have every write from before it was made.
type Exporter struct {
	store     *Store
	table     *table
	left      Selection
	memtables bool  // they may hold such writes
	allowance int64 // how many unwanted bytes may still travel in whole files
}

// NewExporter begins an export, which writes nothing to this disk but a flush, and works without that too.
func (s *Store) NewExporter(keys Selection) (*Exporter, error) {
	t, err := s.table(keys.Table)
	if err != nil {
		return nil, err
	}
	return &Exporter{store: s, table: t, left: keys, memtables: true}, nil
}

// flushIfLarge comes before each part, since the memtables grow while a table is exported.
func (x *Exporter) flushIfLarge(ctx context.Context) {
	s, v := x.store, x.table.view.Load()
	if x.memtables && v != nil && sizeOf(v.buffers) > s.budget.memtables/pinnedMemtableShare {
		x.memtables = s.Flush(ctx, x.table.id) != nil
	}
}

// viewOf returns a table's view, which is to be released.
func (s *Store) viewOf(id row.TableID) (*view, error) {
	t, err := s.table(id)
	if err != nil {
		return nil, err
	}
	v := t.acquireView()
	if v == nil {
		return nil, s.gone()
	}
	return v, nil
}

// ExportBytes estimates the size of an export.
func (s *Store) ExportBytes(keys Selection) (int64, error) {
	v, err := s.viewOf(keys.Table)
	if err != nil {
		return 0, err
	}
	defer s.releaseView(v)
	bytes := wantedBytes(sharesOf(v.files, keys), math.MaxUint64)
	if len(v.buffers) > 0 {
		bytes += float64(sizeOf(v.buffers)) * width(keys.Wanted) / max(width(keys.Held), width(keys.Wanted), 1)
	}
	return int64(bytes), nil
}

// A Part keeps its files on disk until it is closed.
type Part struct {
	// Last is the last token that it covers.
	Last int64

	store   *Store
	def     *schema.Table
	layout  compaction.Layout
	keys    []row.KeyRange
	whole   []share
	cut     []*file
	buffers []*buffer
}

// Done reports whether the parts so far cover the selection.
func (x *Exporter) Done() bool { return len(x.left.Wanted) == 0 }

// Next returns the next part.
func (x *Exporter) Next(ctx context.Context) (*Part, error) {
	x.flushIfLarge(ctx)
	s := x.store
	v, err := s.viewOf(x.table.id)
	if err != nil {
		return nil, err
	}
	defer s.releaseView(v)
	def := x.table.schema.Load()
	last := partEnd(sharesOf(v.files, x.left), s.partBytesOf(def, v))
	now, later := x.left, x.left
	now.Wanted, later.Wanted = splitAfter(x.left.Wanted, last)
	x.left = later

	p := &Part{Last: tokenAt(last), store: s, def: def, layout: s.layout(def, v.bytes), keys: now.Wanted}
	var cut []share
	p.whole, cut = x.chooseWhole(sharesOf(v.files, now))
	p.cut = filesOf(cut)
	if x.memtables {
		p.buffers = v.buffers
	}
	retainFiles(p.files())
	return p, nil
}

func (p *Part) files() []*file { return append(filesOf(p.whole), p.cut...) }

// Close lets go of the files.
func (p *Part) Close() { p.store.releaseFiles(p.files()) }

// A FileWriter takes SSTables one after another.
type FileWriter interface {
	// BeginFile starts the next file. One that lies whole on this disk has its name there, and the
	// only keys of it that count. One that is made for the occasion has neither.
	BeginFile(name string, keep []row.KeyRange) error
	io.Writer
}

// Send writes the part's files.
func (p *Part) Send(out FileWriter) error {
	for _, group := range p.cutGroups() {
		if err := p.sendCut(group, out); err != nil {
			return err
		}
	}
	for _, f := range p.whole {
		if err := p.sendWhole(f, out); err != nil {
			return err
		}
	}
	return nil
}

// A cutGroup is merged into new files.
type cutGroup struct {
	files   []*file
	buffers []*buffer
}

// cutGroups keeps the files of a time-window table apart, so that old rows stay in their windows.
func (p *Part) cutGroups() []cutGroup {
	if p.def.Options.Compaction.Strategy != schema.TimeWindow {
		return []cutGroup{{p.cut, p.buffers}}
	}
	groups := []cutGroup{{buffers: p.buffers}}
	for _, f := range p.cut {
		groups = append(groups, cutGroup{files: []*file{f}})
	}
	return groups
}

// sendCut sends the wanted keys of a group. It purges nothing.
func (p *Part) sendCut(group cutGroup, out FileWriter) error {
	sources := stream(group.files, p.keys...)
	for _, b := range group.buffers {
		sources = append(sources, chainOver(p.keys, b.RangeCursor))
	}
	if len(sources) == 0 {
		return nil
	}
	it := row.Merge(false, sources...)
	defer it.Close()
	for shard := (shardIterator{Iterator: it, depth: p.depthOf(group.files)}); shard.advance(); {
		if _, err := sstable.Write(outlet{out: out}, "", &shard, p.store.fileOptions(p.def)); err != nil {
			return err
		}
	}
	return it.Err()
}

// depthOf returns a depth of shards at which the other node need not cut the merge of some files again.
func (p *Part) depthOf(files []*file) (depth int) {
	for _, f := range files {
		depth = max(depth, p.layout.DepthFor(compaction.ShardAt(f.meta.First, f.depth), f.live))
	}
	return depth
}

// chainOver reads ascending ranges one after another.
func chainOver(ranges []row.KeyRange, open func(row.KeyRange) row.Cursor) row.Cursor {
	parts := make([]func() row.Cursor, len(ranges))
	for i, keys := range ranges {
		parts[i] = func() row.Cursor { return open(keys) }
	}
	return newChain(parts)
}

// sendWhole sets a file aside if it proves damaged. The next export then reads only the blocks that it needs of it.
func (p *Part) sendWhole(f share, out FileWriter) error {
	s := p.store
	path := s.path(tablesDir, f.name)
	in, err := s.cfg.FS.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := out.BeginFile(f.name, f.wanted); err != nil {
		return err
	}
	err = sstable.Copy(out, io.NewSectionReader(in, 0, f.meta.Size), path)
	if _, corrupt := errors.AsType[*sstable.CorruptError](err); corrupt {
		f.damaged.Store(true)
		s.cfg.Logger.Error("a file is left out of compaction until it is scrubbed", "table", p.def.String(), "error", err)
	}
	return err
}

// An outlet is as much of a file system, and of a file, as it takes to write an SSTable to a FileWriter.
type outlet struct {
	vfs.FS
	vfs.File
	out FileWriter
}

func (o outlet) Create(string) (vfs.File, error) { return o, o.out.BeginFile("", nil) }
func (o outlet) Write(p []byte) (int, error)     { return o.out.Write(p) }
func (outlet) Sync() error                       { return nil }
func (outlet) Close() error                      { return nil }
func (outlet) Remove(string) error               { return nil }
