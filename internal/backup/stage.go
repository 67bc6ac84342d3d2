package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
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

// Scratch is a folder that an operation creates, fills and removes.
type Scratch struct {
	FS  vfs.FS
	Dir string
}

func (s Scratch) sub(name string) Scratch { return Scratch{s.FS, filepath.Join(s.Dir, name)} }

func (s Scratch) remove() error { return removeAll(s.FS, s.Dir) }

func removeAll(files vfs.FS, path string) error {
	if err := files.Remove(path); err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	names, err := files.List(path)
	for _, name := range names {
		err = errors.Join(err, removeAll(files, filepath.Join(path, name)))
	}
	if err != nil {
		return err
	}
	return files.Remove(path)
}

// A Stage is some tables as they were at a point, with the copies of all nodes merged.
type Stage struct {
	*Point
	store  *storage.Store
	tables map[row.TableID]*schema.Table
}

// An inspection is shown the SSTables that one node held of a table, before they are merged with others.
type inspection func(sh *share, t *heldTable, paths []string) error

// openStore opens a store in which time stands still at the point and nothing is compacted.
func (p *Point) openStore(in Scratch, tables []*schema.Table) (s *Stage, err error) {
	s = &Stage{Point: p, tables: map[row.TableID]*schema.Table{}}
	cfg := storage.Config{FS: in.FS, Dir: in.Dir, Memory: stageMemory, Epoch: stageEpoch, Now: func() time.Time { return p.Time }}
	cfg.PurgeBefore = func(*schema.Table) int64 { return 0 } // what a tombstone covers may be replayed after it
	for _, t := range tables {
		if s.tables[t.Storage] == nil {
			t = t.Clone()
			t.Options.Compaction.Disabled = true
			s.tables[t.Storage], cfg.Tables = t, append(cfg.Tables, t)
		}
	}
	s.store, err = storage.Open(cfg)
	return s, err
}

// stage lays out tables as a store in a folder. Tables that the backup does not know start empty.
func (p *Point) stage(ctx context.Context, in Scratch, tables []*schema.Table, inspect inspection) (*Stage, error) {
	s, err := p.openStore(in, tables)
	if err != nil {
		return nil, err
	}
	if err = s.download(ctx, in.sub("incoming"), inspect); err == nil {
		err = p.replay(ctx, s)
	}
	if err != nil {
		return nil, errors.Join(err, s.store.Close())
	}
	return s, nil
}

func (s *Stage) download(ctx context.Context, to Scratch, inspect inspection) error {
	if err := to.FS.MkdirAll(to.Dir); err != nil {
		return err
	}
	paths := map[string]string{}
	for _, t := range s.held() {
		for _, f := range t.Files {
			paths[f.Name] = to.sub(fmt.Sprint(len(paths))).Dir
		}
	}
	if err := s.Backup.Extract(ctx, to.FS, paths); err != nil {
		return err
	}
	orphans := map[row.TableID][]storage.Orphan{}
	for sh, t := range s.held() {
		var files []string
		for _, f := range t.Files {
			files = append(files, paths[f.Name])
		}
		if inspect != nil {
			s.Backup.Progress("Counting rows", 0, 0)
			if err := inspect(sh, t, files); err != nil {
				return err
			}
		}
		kept, err := s.prepare(ctx, to.FS, sh, t, files)
		if err != nil {
			return err
		}
		orphans[t.ID] = append(orphans[t.ID], kept...)
	}
	if err := s.store.Adopt(ctx, orphans); err != nil {
		return err
	}
	return to.remove()
}

// held yields what each node had of the stage's tables.
func (s *Stage) held() iter.Seq2[*share, *heldTable] {
	return func(yield func(*share, *heldTable) bool) {
		for _, sh := range s.cut.Shares {
			for _, t := range sh.Tables {
				if s.tables[t.ID] != nil && !yield(sh, t) {
					return
				}
			}
		}
	}
}

// prepare readies one node's files of a table, which are at paths, for the stage's store.
func (s *Stage) prepare(ctx context.Context, files vfs.FS, sh *share, t *heldTable, paths []string) (orphans []storage.Orphan, err error) {
	table := s.taken.Schema.Stored(t.ID)
	foreign := s.foreignRanges(table.Keyspace, sh.Node)
	for i, f := range t.Files {
		left := true
		if len(foreign) > 0 {
			if left, err = trim(ctx, files, paths[i], table, foreign); err != nil {
				return nil, fmt.Errorf("read %s: %w", f.Name, err)
			}
		}
		o := storage.Orphan{Path: paths[i]}
		if len(s.cut.Shares) == 1 { // the levels of several nodes overlap
			o.Level = f.Level
		}
		if left {
			orphans = append(orphans, o)
		}
	}
	return orphans, nil
}

// Read returns the entries that a query selects, tombstones included.
func (s *Stage) Read(ctx context.Context, q *row.Query) (row.Iterator, error) {
	q.Now = s.Time.Unix()
	return s.store.Read(ctx, q)
}

func (s *Stage) apply(ctx context.Context, m row.Mutation) error {
	return writeBackoff.Retry(ctx, func() error {
		_, err := s.store.Apply(ctx, m)
		return err
	}, func(err error) bool { return errors.Is(err, storage.ErrOverloaded) })
}

// writeBackoff spaces the attempts at a write that a busy store or cluster turns away.
var writeBackoff = wait.Backoff{Attempts: 30, Delay: time.Second}

// A Door owns the internal keyspaces. Its rows refer to each other across nodes,
// so its tables are not restored as they are stored but rebuilt.
type Door interface {
	// Rebuild plans a copy, under a new name, of one of the schema's tables. It
	// returns nil for one that is not a table to the door's users.
	Rebuild(s *schema.Snapshot, t *schema.Table, name string) (*Copy, error)
	// Publish returns the tables of a restore, its own and others, as they are to be once complete.
	Publish(tables []*schema.Table, complete time.Time) ([]*schema.Table, error)
	// Filled reports whether a table is one that the door has made with [Service.Fill], and has completed.
	Filled(t *schema.Table) bool
}

// A Copy is the plan for restoring one table as a new one.
type Copy struct {
	// Needs is what the new tables depend on. What of it is missing is created.
	Needs schema.Change `json:"needs"`
	// Tables are the new table and its parts, with fresh ids.
	Tables []*schema.Table `json:"tables"`
	// Feature, if not empty, names what the tables have that needs a feature Level.
	Feature string         `json:"-"`
	Level   metadata.Level `json:"-"`
	// Sources are the tables that Rows reads.
	Sources []*schema.Table `json:"-"`
	// Rows emits the content of the new tables. An update is valid only during the call.
	Rows func(ctx context.Context, from *Stage, emit func(row.Update) error) error `json:"-"`
}

// fill stages the sources of copies, and emits their rows.
func (p *Point) fill(ctx context.Context, in Scratch, copies []*Copy, inspect inspection, emit func(row.Update) error) (err error) {
	if len(copies) == 0 {
		return nil
	}
	defer func() { err = errors.Join(err, in.remove()) }()
	var sources []*schema.Table
	for _, c := range copies {
		sources = append(sources, c.Sources...)
	}
	stage, err := p.stage(ctx, in, sources, inspect)
	if err != nil {
		return err
	}
	var written int64
	for _, c := range copies {
		if err == nil {
			err = c.Rows(ctx, stage, func(u row.Update) error {
				written += int64(len(u.Key) + len(u.Entries))
				p.Backup.Progress("Writing rows", written, 0)
				return emit(u)
			})
		}
	}
	return errors.Join(err, stage.store.Close())
}

// missing returns the part of a change that a schema lacks.
func missing(s *schema.Snapshot, needs schema.Change) (lacking schema.Change, err error) {
	for _, k := range needs.Keyspaces {
		if have := s.Keyspace(k.Name); have == nil {
			lacking.Keyspaces = append(lacking.Keyspaces, k)
		} else if have.Internal != k.Internal {
			return lacking, fmt.Errorf("keyspace %s belongs to the other API", k.Name)
		}
	}
	for _, t := range needs.Types {
		if have := s.Type(t.Keyspace, t.Name); have == nil {
			lacking.Types = append(lacking.Types, t)
		} else if have.Class() != t.Class() {
			return lacking, fmt.Errorf("type %s.%s is not as it was in the backup: restore into another keyspace", t.Keyspace, t.Name)
		}
	}
	for _, t := range needs.Tables {
		if s.Table(t.Keyspace, t.Name) == nil {
			lacking.Tables = append(lacking.Tables, t)
		}
	}
	return lacking, nil
}
