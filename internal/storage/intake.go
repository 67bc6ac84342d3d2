package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	// maxIntakeSyncs is how many files of an intake are synced at once.
	maxIntakeSyncs = 16
	// intakeReserves is how many times the free space that writers need an intake leaves.
	intakeReserves = 2
	// scanChunkBytes bounds the updates of a scan.
	scanChunkBytes = 1 << 20
)

// An Intake gathers the parts that another node exports, until they are adopted in one step. Its files
// lie among the store's own, where the next start deletes them. One goroutine uses it at a time.
type Intake struct {
	store *Store
	files []incoming
	ended int // how many of the files belong to parts that have ended
	bytes int64
	syncs errgroup.Group
}

type incoming struct {
	Orphan
	table row.TableID
	size  int64
}

// NewIntake returns an empty intake, which must be closed.
func (s *Store) NewIntake() *Intake {
	in := &Intake{store: s}
	in.syncs.SetLimit(maxIntakeSyncs)
	return in
}

// Receive adds a file of which some keys count. If it is damaged, the error calls it by its name.
func (in *Intake) Receive(table row.TableID, keep []row.KeyRange, name string, contents io.Reader) error {
	s := in.store
	path := s.path(tablesDir, fmt.Sprintf("incoming-%06d%s", s.lastFile.Add(1), fileSuffix))
	file, err := s.cfg.FS.Create(path)
	if err != nil {
		return s.classify(err)
	}
	out := &sparingWriter{store: s, file: file}
	err = sstable.Copy(out, contents, name)
	in.files = append(in.files, incoming{Orphan{Path: path, Keep: keep}, table, out.written})
	if err != nil {
		_ = file.Close() // it is deleted with the rest of its part
		return s.classify(err)
	}
	in.syncs.Go(func() error { return errors.Join(file.Sync(), file.Close()) })
	return nil
}

// A sparingWriter stops before the disk is so full that the node would refuse its clients' writes.
type sparingWriter struct {
	store   *Store
	file    vfs.File
	written int64
}

func (w *sparingWriter) Write(p []byte) (int, error) {
	s := w.store
	free, err := s.cfg.FS.Free(s.cfg.Dir)
	if err == nil && free-int64(len(p)) < intakeReserves*s.reserve() {
		return 0, fmt.Errorf("the disk that holds %s has no room for more data from other nodes", s.cfg.Dir)
	}
	n, err := w.file.Write(p)
	w.written += int64(n)
	return n, err
}

// EndPart says that the files since the last call are all of a part. Only such files are scanned and adopted.
func (in *Intake) EndPart() {
	for _, f := range in.files[in.ended:] {
		in.bytes += f.size
	}
	in.ended = len(in.files)
}

// Size returns the number and the bytes of the files of the parts that have ended.
func (in *Intake) Size() (files int, bytes int64) { return in.ended, in.bytes }

// Orphans returns those files by table, once they are synced. It leaves out tables that are gone.
func (in *Intake) Orphans() (map[row.TableID][]Orphan, error) {
	if err := in.syncs.Wait(); err != nil {
		return nil, in.store.classify(err)
	}
	orphans := map[row.TableID][]Orphan{}
	for _, f := range in.files[:in.ended] {
		_, err := in.store.table(f.table)
		switch {
		case err == nil:
			orphans[f.table] = append(orphans[f.table], f.Orphan)
		case !errors.Is(err, ErrNoTable):
			return nil, err
		}
	}
	return orphans, nil
}

// Close deletes the files that were not adopted.
func (in *Intake) Close() {
	_ = in.syncs.Wait() // they are no longer wanted
	for _, f := range in.files {
		if err := in.store.cfg.FS.Remove(f.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			in.store.cfg.Logger.Warn("could not delete a file from another node; the next start will", "error", err)
		}
	}
}

// ScanOrphans visits the merged contents of some files of a table, without what their deletions cover.
func (s *Store) ScanOrphans(ctx context.Context, table row.TableID, files []Orphan, visit func(*row.Update) error) error {
	var readers []*sstable.Reader
	defer func() {
		for _, r := range readers {
			_ = r.Close() // it was only read
		}
	}()
	for _, f := range files {
		r, err := sstable.Open(s.cfg.FS, f.Path, s.cache)
		if err != nil {
			return err
		}
		readers = append(readers, r)
	}
	sources := make([]row.Iterator, len(files))
	for i, f := range files {
		if f.Keep == nil {
			f.Keep = []row.KeyRange{{}}
		}
		sources[i] = chainOver(f.Keep, readers[i].Stream)
	}
	it := row.Purge(row.Merge(false, sources...), row.PurgeOptions{})
	defer it.Close()
	for u := range row.Chunks(it, table, scanChunkBytes) {
		if err := errors.Join(visit(&u), ctx.Err()); err != nil {
			return err
		}
	}
	return it.Err()
}
