package restore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/plan"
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

// An inspection is shown the SSTables that one node held of a table, before they are merged with others.
type inspection func(snapshot *backup.NodeSnapshot, t *backup.TableFiles, paths []string) error

// openStore opens a store in which time stands still at the point and nothing is compacted.
func (p *Point) openStore(in Scratch, tables []*schema.Table) (*stage, error) {
	cfg := storage.Config{
		FS: in.FS, Dir: in.Dir, Memory: stageMemory, Epoch: stageEpoch,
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

func (s *stage) download(ctx context.Context, to Scratch, inspect inspection) error {
	if err := to.FS.MkdirAll(to.Dir); err != nil {
		return err
	}
	paths := map[string]string{}
	for _, t := range s.tableFiles() {
		for _, f := range t.Files {
			paths[f.Name] = to.sub(fmt.Sprint(len(paths))).Dir
		}
	}
	if err := s.point.Backup.Extract(ctx, to.FS, paths); err != nil {
		return err
	}
	orphans := map[row.TableID][]storage.Orphan{}
	for snapshot, t := range s.tableFiles() {
		var files []string
		for _, f := range t.Files {
			files = append(files, paths[f.Name])
		}
		if inspect != nil {
			s.point.Backup.Progress("Counting rows", 0, 0)
			if err := inspect(snapshot, t, files); err != nil {
				return err
			}
		}
		kept, err := s.prepare(ctx, to.FS, snapshot, t, files)
		if err != nil {
			return err
		}
		orphans[t.ID] = append(orphans[t.ID], kept...)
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

// prepare readies one node's files of a table, which are at paths, for the stage's store.
func (s *stage) prepare(ctx context.Context, files vfs.FS, snapshot *backup.NodeSnapshot, t *backup.TableFiles, paths []string) (orphans []storage.Orphan, err error) {
	table := s.point.taken.Schema.Stored(t.ID)
	foreign := s.point.foreignRanges(table.Keyspace, snapshot.Node)
	for i, f := range t.Files {
		left := true
		if len(foreign) > 0 {
			left, err = trim(ctx, files, paths[i], table, foreign)
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", f.Name, err)
			}
		}
		if left {
			orphans = append(orphans, storage.Orphan{Path: paths[i]})
		}
	}
	return orphans, nil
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
