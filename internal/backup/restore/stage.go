package restore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/sstables"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	stageMemory = 48 << 20
	// stageEpoch is the first of any cluster, so that the one which takes a stage over is never behind it.
	stageEpoch = 1
)

// A stage is some tables as they were at a point, with the copies of all nodes merged.
type stage struct {
	plan.Stage
	point  *Point
	tables map[row.TableID]*schema.Table
}

// A download is the SSTables of some tables, fetched from a backup.
type download struct {
	fs     vfs.FS
	paths  map[string]string // by their names in the backup
	shares []share
	// parts is what counts of them.
	parts map[row.TableID][]sstables.Part
}

// A share is one node's files of a table, and the keys that a restore takes from that node.
type share struct {
	*backup.TableFiles
	node ring.NodeID
	keys row.KeyRanges
}

// An inspection is shown a download before a store takes it in.
type inspection func(context.Context, *download) error

// openStore opens a store in which time stands still at the point and nothing is compacted.
func (p *Point) openStore(in Scratch, tables []*schema.Table) (*stage, error) {
	cfg := storage.Config{
		FS: in.FS, Dir: in.Dir, Memory: stageMemory, Epoch: stageEpoch,
		// Or the release that took the backup could not open the folder.
		NewFormats:  func() bool { return p.State.Speaks(metadata.Level5) },
		Now:         func() time.Time { return p.Time },
		PurgeBefore: func(*schema.Table) int64 { return 0 }, // what a tombstone covers may be replayed after it
	}
	byID := map[row.TableID]*schema.Table{}
	for _, t := range tables {
		if byID[t.Storage] != nil {
			continue
		}
		t = t.Clone()
		t.Options.Compaction.Disabled = true
		byID[t.Storage] = t
		cfg.Tables = append(cfg.Tables, t)
	}
	store, err := storage.Open(cfg)
	if err != nil {
		return nil, err
	}
	return &stage{Stage: plan.Stage{Time: p.Time, Store: store}, point: p, tables: byID}, nil
}

// layOut lays out tables as a store in a folder. Tables that the backup does not know start empty.
func (p *Point) layOut(ctx context.Context, in Scratch, tables []*schema.Table, inspect inspection) (*stage, error) {
	s, err := p.openStore(in, tables)
	if err != nil {
		return nil, err
	}
	err = s.download(ctx, in.sub("incoming"), inspect)
	if err == nil {
		err = p.replay(ctx, s)
	}
	if err != nil {
		return nil, errors.Join(err, s.Store.Close())
	}
	return s, nil
}

// download fetches the files of the stage's tables, and has the store take them in as they are.
func (s *stage) download(ctx context.Context, to Scratch, inspect inspection) error {
	if err := to.FS.MkdirAll(to.Dir); err != nil {
		return err
	}
	d := &download{fs: to.FS, paths: map[string]string{}, parts: map[row.TableID][]sstables.Part{}}
	layout := s.point.cut.Layout(s.point.taken)
	for snapshot, t := range s.tableFiles() {
		keys := layout[s.point.taken.Schema.Stored(t.ID).Keyspace][snapshot.Node].Keys()
		d.shares = append(d.shares, share{node: snapshot.Node, TableFiles: t, keys: keys})
		for _, f := range t.Stored() {
			path := to.sub(fmt.Sprint(len(d.paths))).Dir
			d.paths[f.Name] = path
			d.parts[t.ID] = append(d.parts[t.ID], sstables.Part{Path: path, Keys: f.Within(keys)})
		}
	}
	if err := s.point.Backup.Extract(ctx, to.FS, d.paths); err != nil {
		return err
	}
	if inspect != nil {
		if err := inspect(ctx, d); err != nil {
			return err
		}
	}
	orphans := map[row.TableID][]storage.Orphan{}
	for id, parts := range d.parts {
		for _, part := range parts {
			if len(part.Keys) > 0 { // to a store, no keys stand for all
				orphans[id] = append(orphans[id], storage.Orphan{Path: part.Path, Keep: part.Keys})
			}
		}
	}
	if err := s.Store.Adopt(ctx, orphans); err != nil {
		return err
	}
	return to.Remove()
}

// tableFiles yields what each node had of the stage's tables.
func (s *stage) tableFiles() iter.Seq2[*backup.NodeSnapshot, *backup.TableFiles] {
	return func(yield func(*backup.NodeSnapshot, *backup.TableFiles) bool) {
		for _, snapshot := range s.point.cut.Snapshots {
			for _, t := range snapshot.Tables {
				if s.tables[t.ID] != nil && !yield(snapshot, t) {
					return
				}
			}
		}
	}
}

func (s *stage) apply(ctx context.Context, m row.Mutation) error {
	return WriteBackoff.Retry(ctx, func() error {
		_, err := s.Store.Apply(ctx, m)
		return err
	}, func(err error) bool { return errors.Is(err, storage.ErrOverloaded) })
}

// WriteBackoff spaces the attempts at a restored write that a busy store or cluster turns away.
var WriteBackoff = wait.Backoff{Attempts: 30, Delay: time.Second}

// fill stages the sources of copies, and emits their rows.
func (p *Point) fill(ctx context.Context, in Scratch, copies []*plan.Copy, inspect inspection, emit func(row.Update) error) (err error) {
	if len(copies) == 0 {
		return nil
	}
	defer func() { err = errors.Join(err, in.Remove()) }()
	var sources []*schema.Table
	for _, c := range copies {
		sources = append(sources, c.Sources...)
	}
	stage, err := p.layOut(ctx, in, sources, inspect)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stage.Store.Close()) }()
	var written int64
	emitAndCount := func(u row.Update) error {
		written += int64(len(u.Key) + len(u.Entries))
		p.Backup.Progress("Writing rows", written, 0)
		return emit(u)
	}
	for _, c := range copies {
		if err := c.Rows(ctx, &stage.Stage, emitAndCount); err != nil {
			return err
		}
	}
	return nil
}
