package storage

import (
	"cmp"
	"context"
	"sync"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

// An Image is a table's data as SSTables in memory. It never changes, and outlives its table and its store.
type Image []imageFile

type imageFile struct {
	// contents may have to wait for the file to be written, and returns nil for one without rows.
	contents func() ([]byte, error)
	keep     row.KeyRanges
}

// ImageBytes estimates the size of the images of some tables.
func (s *Store) ImageBytes(ids []row.TableID) (bytes int64) {
	for _, id := range ids {
		t, err := s.table(id)
		if err != nil {
			continue
		}
		if v := t.view.Load(); v != nil {
			bytes += v.bytes + sizeOf(v.buffers)/memtableOverhead
		}
	}
	return bytes
}

// Capture returns images of some tables as of one moment. It does not wait for
// their memtables to be written, which takes only memory and so can be left to the background.
func (s *Store) Capture(ctx context.Context, ids []row.TableID) (map[row.TableID]Image, error) {
	images := make(map[row.TableID]Image, len(ids))
	if len(ids) == 0 {
		return images, nil
	}
	err := s.operate(ctx, func(context.Context) error {
		tables, err := s.tables(ids)
		if err != nil {
			return err
		}
		for t, v := range s.freezeViews(tables) {
			image, imageErr := s.imageOf(t, v)
			images[t.id] = image
			err = cmp.Or(err, imageErr)
		}
		if err == nil {
			s.workers.Go(func() { writeAhead(images) })
		}
		return err
	})
	return images, err
}

// freezeViews ends the tables' memtables at one moment, and acquires the views of that moment. One that is gone has nil.
func (s *Store) freezeViews(tables []*table) map[*table]*view {
	views := make(map[*table]*view, len(tables))
	s.gate.Pause(func() {
		for _, t := range tables {
			t.active.Store(nil)
			views[t] = t.acquireView()
		}
	})
	return views
}

// imageOf releases the view.
func (s *Store) imageOf(t *table, v *view) (image Image, err error) {
	if v == nil {
		return nil, s.gone()
	}
	defer s.releaseView(v)
	for _, f := range v.files {
		data, err := vfs.ReadShared(s.cfg.FS, s.path(tablesDir, f.name))
		if err != nil {
			return nil, err
		}
		image = append(image, imageFile{func() ([]byte, error) { return data, nil }, f.keep})
	}
	if buffers := v.buffers; len(buffers) > 0 {
		options := s.fileOptions(t.schema.Load())
		image = append(image, imageFile{contents: sync.OnceValues(func() ([]byte, error) { return writeInMemory(buffers, options) })})
	}
	return image, nil
}

// writeAhead lets go of the images' memtables, and spares their first use the wait.
func writeAhead(images map[row.TableID]Image) {
	for _, image := range images {
		for _, f := range image {
			_, _ = f.contents() // whoever needs them gets the same error
		}
	}
}

func writeInMemory(buffers []*buffer, options sstable.Options) ([]byte, error) {
	const name = "image"
	sources := make([]row.Iterator, len(buffers))
	for i, b := range buffers {
		sources[i] = b.RangeCursor(row.KeyRange{})
	}
	it := row.Merge(false, sources...)
	defer it.Close()
	scratch := vfs.NewMem()
	meta, err := sstable.Write(scratch, name, it, options)
	if meta == nil {
		return nil, err
	}
	return vfs.ReadShared(scratch, name)
}

// Stage makes tables from images, ahead of the schema that is to list them at an epoch. So no reader
// finds them empty. If that epoch comes without them, they are dropped.
func (s *Store) Stage(ctx context.Context, epoch uint64, images map[row.TableID]Image) error {
	orphans := make(map[row.TableID][]Orphan, len(images))
	var err error
	for id, image := range images {
		known := s.catalog.Load().tables.Get(id) != nil // the caller may be repeating itself
		if len(image) > 0 && !known && err == nil {
			orphans[id], err = s.writeImage(s.addUnlisted(id, epoch), image)
		}
	}
	if err == nil {
		err = s.Adopt(ctx, orphans)
	}
	if err != nil {
		s.removeOrphans(orphans)
	}
	return s.classify(err)
}

// writeImage returns, even with an error, the files that it has begun.
func (s *Store) writeImage(def *schema.Table, image Image) (orphans []Orphan, err error) {
	for _, f := range image {
		data, err := f.contents()
		if err != nil {
			return orphans, err
		}
		if data == nil {
			continue
		}
		_, name := s.nextFile(def)
		orphan := Orphan{Path: s.path(tablesDir, name), Keep: f.keep}
		orphans = append(orphans, orphan)
		if err := vfs.WriteShared(s.cfg.FS, orphan.Path, data); err != nil {
			return orphans, err
		}
	}
	return orphans, nil
}

func (s *Store) addUnlisted(id row.TableID, epoch uint64) *schema.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	def := awaitedTable(id)
	if s.ctx.Err() == nil {
		t := s.newTable(def, epoch)
		c := s.catalog.Load()
		s.catalog.Store(&catalog{c.epoch, c.tables.With(id, t)})
		s.unlisted = s.unlisted.With(id, t)
	}
	return def
}

func (s *Store) removeOrphans(orphans map[row.TableID][]Orphan) {
	for _, files := range orphans {
		for _, orphan := range files {
			_ = s.cfg.FS.Remove(orphan.Path) // it may have been moved, and the next start removes what is left
		}
	}
}
