package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/hostfs"
	"github.com/anillodb/anillo/internal/backup/plan"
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
func (p *Point) RestoreFolder(ctx context.Context, door plan.Door, dir string, force bool) (movedTo string, err error) {
	if p.cut.Only != nil {
		return "", fmt.Errorf("backup %s is of one DynamoDB table: restore it with --table", p.Backup.ID)
	}
	dir, err = hostfs.Resolve(dir)
	if err != nil {
		return "", err
	}
	occupied, err := checkTarget(dir, force)
	if err != nil {
		return "", err
	}
	work := Scratch{vfs.OS, dir + ".restoring"}
	lock, err := work.claim()
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close(), work.Remove()) }()
	built := work.sub("data")
	if err := p.build(ctx, door, built, nil); err != nil {
		return "", err
	}
	if err := hostfs.Inherit(built.Dir, dir); err != nil {
		return "", err
	}
	movedTo, err = vacate(dir, occupied)
	if err != nil {
		return "", fmt.Errorf("%w; if it is a mount point, restore to a folder inside it", err)
	}
	return movedTo, cmp.Or(os.Rename(built.Dir, dir), vfs.OS.SyncDir(filepath.Dir(dir)))
}

// checkTarget reports whether a folder has anything in it, or why it must not be replaced.
func checkTarget(dir string, force bool) (occupied bool, err error) {
	names, err := vfs.OS.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if len(names) > 0 && !force {
		return false, fmt.Errorf("%s is not empty: restore to a new folder, or add --force to move it aside", dir)
	}
	if slices.Contains(names, defaults.LockFile) {
		lock, err := vfs.OS.Lock(filepath.Join(dir, defaults.LockFile))
		if errors.Is(err, vfs.ErrLocked) {
			return false, fmt.Errorf("a node is running in %s: stop it, or restore tables into it with --table", dir)
		}
		if err == nil {
			_ = lock.Close() // nothing was written
		}
	}
	return len(names) > 0, nil
}

// vacate renames a folder that is occupied, and removes one that is not.
func vacate(dir string, occupied bool) (movedTo string, err error) {
	if occupied {
		movedTo = dir + ".replaced-" + time.Now().UTC().Format("20060102T150405")
		return movedTo, os.Rename(dir, movedTo)
	}
	err = os.Remove(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return "", err
}

// build writes a data folder.
func (p *Point) build(ctx context.Context, door plan.Door, in Scratch, inspect inspection) error {
	folder, err := p.planFolder(door)
	if err != nil {
		return err
	}
	stage, err := p.layOut(ctx, in.sub(defaults.StorageDir), folder.tables(), inspect)
	if err != nil {
		return err
	}
	err = p.fill(ctx, in.sub("sources"), folder.copies, inspect, func(u row.Update) error { return stage.apply(ctx, row.Mutation{u}) })
	if err == nil {
		err = stage.Store.Flush(ctx)
	}
	err = errors.Join(err, stage.Store.Close())
	if err != nil {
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
		records := slices.DeleteFunc(p.State.AllRecords(), func(r metadata.Record) bool { return r.Kind == backup.JobRecord })
		return metadata.Change{Schema: []schema.Change{folder.needs, folder.own}, Records: records}, nil
	})
	return errors.Join(err, founded.Close())
}

// Founder is the node whose datacenter, which keyspaces may name, and rack a restored folder takes.
func (p *Point) Founder() *metadata.Node { return p.State.Nodes[0] }

// Strays names the keyspaces that have no replicas in the founder's datacenter. A
// restored folder gives them one, or its node would discard their data when another joins.
func (p *Point) Strays() (names []string) {
	for _, k := range p.State.Schema.Keyspaces() {
		if !k.Replication.Reaches(p.Founder().DC) {
			names = append(names, k.Name)
		}
	}
	return names
}

// A folderPlan is the contents of a restored data folder.
type folderPlan struct {
	stored []*schema.Table // restored as they are
	copies []*plan.Copy    // rebuilt by the door
	// needs is the schema that the copies depend on, and own the rest.
	needs, own schema.Change
}

// need adds what a copy depends on. All need the same tables, but each may need a keyspace of its own.
func (f *folderPlan) need(needs schema.Change) {
	f.needs.Tables = needs.Tables
	for _, k := range needs.Keyspaces {
		if !slices.ContainsFunc(f.needs.Keyspaces, func(have *schema.Keyspace) bool { return have.Name == k.Name }) {
			f.needs.Keyspaces = append(f.needs.Keyspaces, k)
		}
	}
}

// tables returns all that are to have data.
func (f *folderPlan) tables() []*schema.Table {
	tables := slices.Clone(f.stored)
	for _, c := range f.copies {
		tables = append(tables, c.Tables...)
	}
	return tables
}

func (p *Point) planFolder(door plan.Door) (*folderPlan, error) {
	f := new(folderPlan)
	for _, k := range p.State.Schema.Keyspaces() {
		if !k.Internal {
			f.own.Keyspaces = append(f.own.Keyspaces, withReplicaIn(k, p.Founder().DC))
			f.own.Types = append(f.own.Types, k.SortedTypes()...)
		}
		for _, t := range k.SortedTables() {
			if !backup.Restorable(t) || !p.cut.Includes(t.Storage) {
				continue
			}
			if !k.Internal {
				f.stored = append(f.stored, t)
				f.own.Tables = append(f.own.Tables, t)
				continue
			}
			c, err := door.Rebuild(p.State.Schema, t, t.Name)
			if err != nil {
				return nil, err
			}
			if c != nil {
				f.copies = append(f.copies, c)
				f.need(c.Needs)
				f.own.Tables = append(f.own.Tables, c.Tables...)
			}
		}
	}
	return f, nil
}

// withReplicaIn returns a copy of a keyspace that has at least one replica in a datacenter.
func withReplicaIn(k *schema.Keyspace, dc string) *schema.Keyspace {
	settings := *k
	if !k.Replication.Reaches(dc) {
		settings.Replication.Datacenters = map[string]int{}
		maps.Copy(settings.Replication.Datacenters, k.Replication.Datacenters)
		settings.Replication.Datacenters[dc] = 1
	}
	return &settings
}
