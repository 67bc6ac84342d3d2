package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/row"
)

// Rehearse is the drill of a backup. It builds a data folder, compares each node's
// rows with those that it counted, and then opens the folder and counts the whole.
// It also audits the archive from the backup on.
func Rehearse(ctx context.Context, b *repo.Reader, door plan.Door, in Scratch) (rows repo.Rows, err error) {
	defer func() { err = errors.Join(err, in.Remove()) }()
	p, err := At(b)
	if err != nil {
		return nil, err
	}
	got, recorded := repo.Rows{}, repo.Rows{}
	err = p.build(ctx, door, in, func(snapshot *backup.NodeSnapshot, t *backup.TableFiles, paths []string) (err error) {
		name := fmt.Sprintf("%s on node %d", p.State.Schema.Stored(t.ID), snapshot.Node)
		recorded[name] = t.Rows
		got[name], err = backup.CountFiles(ctx, in.FS, paths, p.Time.Unix())
		return err
	})
	err = cmp.Or(err, got.Compare(recorded))
	if err != nil {
		return nil, err
	}
	b.Progress("Reading the restored data", 0, 0)
	rows, err = p.countFolder(ctx, in)
	if err != nil {
		return nil, err
	}
	if err := p.checkTotals(rows); err != nil {
		return nil, err
	}
	return rows, archive.AuditSince(ctx, b.Repository(), b.Source, p.cut.Started)
}

// checkTotals compares a lone node's counts with those of the tables that were restored as they are.
func (p *Point) checkTotals(rows repo.Rows) error {
	if len(p.cut.Snapshots) > 1 {
		return nil
	}
	got, recorded := repo.Rows{}, repo.Rows{}
	for _, files := range p.cut.Snapshots[0].Tables {
		t := p.State.Schema.Stored(files.ID)
		if backup.Restorable(t) && !p.State.Schema.Keyspace(t.Keyspace).Internal {
			got[t.String()] = rows[t.String()]
			recorded[t.String()] = files.Rows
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
	defer func() { err = errors.Join(err, stage.Store.Close()) }()
	rows = repo.Rows{}
	for _, t := range tables {
		if strings.Contains(t.Name, "/") { // a part of a door's table
			continue
		}
		it, err := stage.Read(ctx, &row.Query{Table: t.Storage})
		if err != nil {
			return nil, err
		}
		rows[t.String()], err = backup.CountRows(ctx, it, p.Time.Unix())
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", t, err)
		}
	}
	return rows, nil
}
