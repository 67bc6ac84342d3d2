package restore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/sstables"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/row"
)

// Rehearse is the drill of a backup. It builds a data folder, and on the way compares each node's files
// with what that node counted in them. It then opens the folder, where each table must have the rows
// of those files. It also audits the archive from the backup on.
func Rehearse(ctx context.Context, b *repo.Reader, door plan.Door, in Scratch) (rows repo.Rows, err error) {
	defer func() { err = errors.Join(err, in.Remove()) }()
	p, err := At(b)
	if err != nil {
		return nil, err
	}
	d := &drill{Point: p, expected: repo.Rows{}}
	if err := p.build(ctx, door, in, d.inspect); err != nil {
		return nil, err
	}
	b.Progress("Reading the restored data", 0, 0)
	rows, err = p.countFolder(ctx, in)
	if err != nil {
		return nil, err
	}
	restored := repo.Rows{}
	for name := range d.expected {
		restored[name] = rows[name]
	}
	if err := restored.Compare(d.expected); err != nil {
		return nil, err
	}
	return rows, archive.AuditSince(ctx, b.Repository(), b.Source, p.cut.Started)
}

type drill struct {
	*Point
	// expected counts the rows in the backup's files, of the tables that are restored as they are.
	expected repo.Rows
}

func (d *drill) inspect(ctx context.Context, files *download) (err error) {
	d.Backup.Progress("Counting rows", 0, 0)
	for _, s := range files.shares {
		name := fmt.Sprintf("%s on node %d", d.State.Schema.Stored(s.ID), s.node)
		if d.cut.Tallied() {
			err = checkTallies(ctx, files, s, name)
		} else {
			err = d.checkRows(ctx, files, s, name)
		}
		if err != nil {
			return err
		}
	}
	for id, parts := range files.parts {
		t := d.State.Schema.Stored(id)
		if d.State.Schema.Keyspace(t.Keyspace).Internal {
			continue
		}
		d.expected[t.String()], err = sstables.CountRows(ctx, sstables.Read(ctx, files.fs, parts), d.Time.Unix())
		if err != nil {
			return fmt.Errorf("read %s: %w", t, err)
		}
	}
	return nil
}

// checkTallies demands every file of a node that has keys to give, with the entries that the node found in it.
func checkTallies(ctx context.Context, files *download, s share, name string) error {
	var size int64
	for _, f := range s.Files {
		size += f.Size
		if f.Omitted && len(f.Within(s.keys)) > 0 {
			return fmt.Errorf("%s needs the file %s, which the backup has left out", name, f.Name)
		}
	}
	if s.Bytes != 0 && size != s.Bytes {
		return fmt.Errorf("%s has %d bytes of files, and had %d when it was backed up", name, size, s.Bytes)
	}
	for _, f := range s.Stored() {
		got, err := sstables.TallyFile(ctx, files.fs, files.paths[f.Name])
		if err != nil {
			return fmt.Errorf("read the file %s of %s: %w", f.Name, name, err)
		}
		if f.Tally == nil || got != *f.Tally {
			return fmt.Errorf("the file %s of %s has %v, and had %v when it was backed up", f.Name, name, got, f.Tally)
		}
	}
	return nil
}

// checkRows demands of a node's files the rows that it counted, as it does below feature level 5.
func (d *drill) checkRows(ctx context.Context, files *download, s share, name string) error {
	var parts []sstables.Part
	for _, f := range s.Stored() {
		parts = append(parts, sstables.Part{Path: files.paths[f.Name], Keys: f.Within(row.AllKeys())})
	}
	rows, err := sstables.CountRows(ctx, sstables.Read(ctx, files.fs, parts), d.Time.Unix())
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return repo.Rows{name: rows}.Compare(repo.Rows{name: s.Rows})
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
		rows[t.String()], err = sstables.CountRows(ctx, it, p.Time.Unix())
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", t, err)
		}
	}
	return rows, nil
}
