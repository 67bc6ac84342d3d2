package storage

import (
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// damagedDir is where Scrub keeps the files that it replaces.
const damagedDir = "damaged"

// Tables returns the storage id of every table, the node's own included.
func (s *Store) Tables() []row.TableID { return slices.Collect(s.catalog.Load().tables.Keys()) }

// Inspection is what [Store.Verify] or [Store.Scrub] found in a table's SSTables.
type Inspection struct {
	Files   int
	Bytes   int64
	Damaged []DamagedFile
}

// DamagedFile describes a damaged SSTable. Verify fills in only its path and damage.
type DamagedFile struct {
	Path string
	sstable.Salvaged
	// KeptAt is where Scrub has moved the file, in case more can be saved by hand.
	KeptAt string
}

// Verify checks every checksum of a table's SSTables, and changes nothing.
func (s *Store) Verify(ctx context.Context, id row.TableID) (found Inspection, err error) {
	err = s.operate(ctx, func(ctx context.Context) error {
		v, err := s.viewOf(id)
		if err != nil {
			return err
		}
		defer s.releaseView(v)
		for _, f := range v.files {
			if _, err := s.inspect(ctx, f, &found); err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}

// inspect verifies a file and adds it to found. If it is damaged, it returns the new entry.
func (s *Store) inspect(ctx context.Context, f *file, found *Inspection) (*DamagedFile, error) {
	path := s.path(tablesDir, f.name)
	damage, err := sstable.Verify(ctx, s.cfg.FS, path)
	found.Files++
	found.Bytes += f.meta.Size
	if err != nil || len(damage) == 0 {
		return nil, err
	}
	found.Damaged = append(found.Damaged, DamagedFile{Path: path, Salvaged: sstable.Salvaged{Damage: damage}})
	return &found.Damaged[len(found.Damaged)-1], nil
}

// Scrub replaces each damaged SSTable of a table with what can be read of it. What is lost may
// include tombstones, so older data can show again. If losing is not nil, it is told of each
// file's losses first, and its error keeps the file as it is.
func (s *Store) Scrub(ctx context.Context, id row.TableID, losing func([]sstable.Loss) error) (found Inspection, err error) {
	err = s.maintain(ctx, id, func(ctx context.Context, m *maintenance) error {
		found = Inspection{Damaged: slices.DeleteFunc(found.Damaged, func(d DamagedFile) bool { return d.KeptAt == "" })}
		for _, f := range m.files {
			damaged, err := s.inspect(ctx, f, &found)
			if damaged != nil {
				err = s.salvage(ctx, m.table, f, damaged, losing)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}

func (s *Store) salvage(ctx context.Context, t *table, f *file, report *DamagedFile, losing func([]sstable.Loss) error) error {
	def := t.schema.Load()
	id, name := s.nextFile(def)
	salvaged, err := sstable.Salvage(ctx, s.cfg.FS, report.Path, s.path(tablesDir, name), s.fileOptions(def))
	if err != nil {
		return err
	}
	report.Metadata = salvaged.Metadata
	report.Losses = salvaged.Losses
	e := &edit{table: t, removed: []*file{f}}
	if salvaged.Metadata != nil {
		saved, err := s.openFile(id, name)
		if err != nil {
			return err // the next start deletes the file
		}
		saved.depth = f.depth
		if f.keep != nil {
			saved = saved.keeping(f.keep, max(saved.live-(f.meta.Size-f.live), 1))
		}
		e.created = []*file{saved}
	}
	if losing != nil && len(salvaged.Losses) > 0 {
		if err := losing(salvaged.Losses); err != nil {
			s.discardFiles(e.created)
			return err
		}
	}
	if err := s.commitOne(e); err != nil {
		return err
	}
	// The command still holds the old file, so it has not been deleted as obsolete.
	kept := s.path(damagedDir, f.name)
	if err := errors.Join(s.cfg.FS.MkdirAll(s.path(damagedDir)), s.cfg.FS.Rename(report.Path, kept)); err != nil {
		s.cfg.Logger.Warn("could not keep a damaged SSTable", "file", report.Path, "error", err)
		return nil
	}
	report.KeptAt = kept
	return nil
}
