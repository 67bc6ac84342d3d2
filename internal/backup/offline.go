package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup/hostfs"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

// RestoreFolder makes dir the data folder of a new cluster of one node, which has
// all the data, schema and roles of the point. The folder appears in one step.
// With force, one that is in the way is first renamed, and that name returned.
// A symbolic link is followed, and the owner and mode of an existing folder are kept.
func (p *Point) RestoreFolder(ctx context.Context, door Door, dir string, force bool) (movedTo string, err error) {
	if p.cut.Only != nil {
		return "", fmt.Errorf("backup %s is of one DynamoDB table: restore it with --table", p.Backup.ID)
	}
	if dir, err = hostfs.Resolve(dir); err != nil {
		return "", err
	}
	names, err := vfs.OS.List(dir)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case len(names) > 0 && !force:
		return "", fmt.Errorf("%s is not empty: restore to a new folder, or add --force to move it aside", dir)
	}
	if slices.Contains(names, defaults.LockFile) {
		lock, err := vfs.OS.Lock(filepath.Join(dir, defaults.LockFile))
		if errors.Is(err, vfs.ErrLocked) {
			return "", fmt.Errorf("a node is running in %s: stop it, or restore tables into it with --table", dir)
		} else if err == nil {
			_ = lock.Close() // nothing was written
		}
	}
	staged := Scratch{vfs.OS, dir + ".restoring"}
	lock, err := staged.claim()
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close(), staged.remove()) }()
	if err := p.build(ctx, door, staged.sub("data"), nil); err != nil {
		return "", err
	}
	if err := hostfs.Inherit(staged.sub("data").Dir, dir); err != nil {
		return "", err
	}
	if len(names) > 0 {
		movedTo = dir + ".replaced-" + time.Now().UTC().Format("20060102T150405")
		err = os.Rename(dir, movedTo)
	} else if err = os.Remove(dir); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err != nil {
		return "", fmt.Errorf("%w; if it is a mount point, restore to a folder inside it", err)
	}
	return movedTo, cmp.Or(os.Rename(staged.sub("data").Dir, dir), vfs.OS.SyncDir(filepath.Dir(dir)))
}

// claim locks the folder in which a restore works, and clears what a killed one has left.
func (s Scratch) claim() (io.Closer, error) {
	if err := s.FS.MkdirAll(s.Dir); err != nil {
		return nil, fmt.Errorf("a restore works beside the data folder: %w", err)
	}
	lock, err := s.FS.Lock(s.sub(defaults.LockFile).Dir)
	if err != nil {
		return nil, err
	}
	if err := s.sub("data").remove(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// build writes a data folder.
func (p *Point) build(ctx context.Context, door Door, in Scratch, inspect inspection) error {
	stored, copies, changes, err := p.planFolder(door)
	if err != nil {
		return err
	}
	for _, c := range copies {
		stored = append(stored, c.Tables...)
	}
	stage, err := p.stage(ctx, in.sub(defaults.StorageDir), stored, inspect)
	if err != nil {
		return err
	}
	err = p.fill(ctx, in.sub("sources"), copies, inspect, func(u row.Update) error { return stage.apply(ctx, row.Mutation{u}) })
	if err == nil {
		err = stage.store.Flush(ctx)
	}
	if err = errors.Join(err, stage.store.Close()); err != nil {
		return err
	}
	first := p.Founder()
	founded, err := cluster.Open(ctx, cluster.Config{
		FS: in.FS, Dir: in.sub(defaults.MetadataDir).Dir, DC: first.DC, Rack: first.Rack,
		HoldLevel: p.State.Level(), // so that the release which took the backup can open the folder
	})
	if err != nil {
		return err
	}
	err = founded.Update(ctx, func(*metadata.State) (metadata.Change, error) {
		records := slices.DeleteFunc(p.State.AllRecords(), func(r metadata.Record) bool { return r.Kind == JobRecord })
		return metadata.Change{Schema: changes, Records: records}, nil
	})
	return errors.Join(err, founded.Close())
}

// Founder is the node whose datacenter, which keyspaces may name, and rack a restored folder takes.
func (p *Point) Founder() *metadata.Node { return p.State.Nodes[0] }

// Strays names the keyspaces that have no replicas in the founder's datacenter. A
// restored folder gives them one, or its node would discard their data when another joins.
func (p *Point) Strays() (names []string) {
	for _, k := range p.State.Schema.Keyspaces() {
		if !reaches(k.Replication, p.Founder().DC) {
			names = append(names, k.Name)
		}
	}
	return names
}

// planFolder returns the tables that are restored as they are, those that are
// rebuilt, and the changes that make the whole schema.
func (p *Point) planFolder(door Door) (stored []*schema.Table, copies []*Copy, changes []schema.Change, err error) {
	var own, needs schema.Change
	strays := p.Strays()
	for _, k := range p.State.Schema.Keyspaces() {
		settings := *k
		if slices.Contains(strays, k.Name) {
			settings.Replication.Datacenters = map[string]int{}
			maps.Copy(settings.Replication.Datacenters, k.Replication.Datacenters)
			settings.Replication.Datacenters[p.Founder().DC] = 1
		}
		if !k.Internal {
			own.Keyspaces, own.Types = append(own.Keyspaces, &settings), append(own.Types, k.SortedTypes()...)
		}
		for _, t := range k.SortedTables() {
			if !worthRestoring(t) || !p.holds(t) {
				continue
			} else if !k.Internal {
				stored, own.Tables = append(stored, t), append(own.Tables, t)
			} else if c, err := door.Rebuild(p.State.Schema, t, t.Name); err != nil {
				return nil, nil, nil, err
			} else if c != nil {
				copies, needs, own.Tables = append(copies, c), c.Needs, append(own.Tables, c.Tables...)
			}
		}
	}
	return stored, copies, []schema.Change{needs, own}, nil
}

// Rehearse is the drill of a backup. It builds a data folder, compares each node's
// rows with those that it counted, and then opens the folder and counts the whole.
// It also audits the archive from the backup on.
func Rehearse(ctx context.Context, b *repo.Reader, door Door, in Scratch) (rows repo.Rows, err error) {
	defer func() { err = errors.Join(err, in.remove()) }()
	p, err := At(b)
	if err != nil {
		return nil, err
	}
	got, recorded := repo.Rows{}, repo.Rows{}
	err = p.build(ctx, door, in, func(sh *share, t *heldTable, paths []string) (err error) {
		name := fmt.Sprintf("%s on node %d", p.State.Schema.Stored(t.ID), sh.Node)
		recorded[name] = t.Rows
		got[name], err = countFiles(ctx, in.FS, paths, p.Time.Unix())
		return err
	})
	if err = cmp.Or(err, got.Compare(recorded)); err != nil {
		return nil, err
	}
	b.Progress("Reading the restored data", 0, 0)
	if rows, err = p.countFolder(ctx, in); err != nil {
		return nil, err
	}
	if err := p.checkTotals(rows); err != nil {
		return nil, err
	}
	return rows, p.auditArchive(ctx)
}

// checkTotals compares a lone node's counts with those of the tables that were restored as they are.
func (p *Point) checkTotals(rows repo.Rows) error {
	got, recorded := repo.Rows{}, repo.Rows{}
	for _, held := range p.cut.Shares[0].Tables {
		if t := p.State.Schema.Stored(held.ID); len(p.cut.Shares) == 1 && worthRestoring(t) && !p.State.Schema.Keyspace(t.Keyspace).Internal {
			got[t.String()], recorded[t.String()] = rows[t.String()], held.Rows
		}
	}
	return got.Compare(recorded)
}

// countFolder opens a data folder by its own metadata, and counts each table's rows.
func (p *Point) countFolder(ctx context.Context, in Scratch) (rows repo.Rows, err error) {
	opened, err := cluster.Open(ctx, cluster.Config{FS: in.FS, Dir: in.sub(defaults.MetadataDir).Dir})
	if err != nil {
		return nil, err
	}
	tables := opened.State().Schema.Tables()
	if err := opened.Close(); err != nil {
		return nil, err
	}
	stage, err := p.openStore(in.sub(defaults.StorageDir), tables)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stage.store.Close()) }()
	rows = repo.Rows{}
	for _, t := range tables {
		if strings.Contains(t.Name, "/") { // a part of a door's table
			continue
		}
		it, err := stage.Read(ctx, &row.Query{Table: t.Storage})
		if err != nil {
			return nil, err
		}
		if rows[t.String()], err = countRows(ctx, it, p.Time.Unix()); err != nil {
			return nil, fmt.Errorf("read %s: %w", t, err)
		}
	}
	return rows, nil
}
