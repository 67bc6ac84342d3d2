package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

const (
	fileSuffix       = ".sst"
	maxFileNameBytes = 100 // of the part that names the table
)

// A file is an SSTable as a table has it. Trimming makes another file of the same handle.
type file struct {
	reader // yields only the keys that count
	*handle
	depth int           // of its shard
	keep  row.KeyRanges // nil if every key counts
	live  int64         // about how many of its bytes count

	replaced atomic.Bool // the table no longer has it
	busy     bool        // an input of a running job; guarded by Store.mu
}

// A handle is an open SSTable. It is closed when the last version or job lets go of
// it, and deleted then if the manifest no longer names it.
type handle struct {
	closer   io.Closer
	meta     *sstable.Metadata
	id       uint64
	name     string
	refs     atomic.Int32
	obsolete atomic.Bool
	deleted  atomic.Bool // it was obsolete, and the trash has been emptied of it
	damaged  atomic.Bool // compaction could not read it, and leaves it alone until it is scrubbed
}

// nextFile returns the id and name of a new SSTable. The name has the table's for operators'
// sake; only the manifest says whose a file is.
func (s *Store) nextFile(def *schema.Table) (id uint64, name string) {
	table := strings.Map(func(r rune) rune {
		if r == '.' || r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, def.String())
	id = s.lastFile.Add(1)
	return id, fmt.Sprintf("%.*s-%06d%s", maxFileNameBytes, table, id, fileSuffix)
}

func (s *Store) openFile(id uint64, name string) (*file, error) {
	r, err := sstable.Open(s.cfg.FS, s.path(tablesDir, name), s.cache)
	if err != nil {
		return nil, err
	}
	return newFile(r, id, name), nil
}

func newFile(r reader, id uint64, name string) *file {
	h := &handle{closer: r, meta: r.Metadata(), id: id, name: name}
	h.refs.Store(1)
	return &file{reader: r, handle: h, live: h.meta.Size}
}

func (s *Store) minFileBytes() int64 {
	return cmp.Or(s.cfg.MinFileBytes, compaction.DefaultMinFileBytes)
}

// guessDepth places a file that has come without its depth.
func (s *Store) guessDepth(f *file) { f.depth = compaction.GuessDepth(f.meta, s.minFileBytes()) }

// planned returns files as a strategy sees them.
func planned(files []*file) []compaction.File {
	described := make([]compaction.File, len(files))
	for i, f := range files {
		described[i] = compaction.File{ID: f.id, Depth: f.depth, Live: f.live, Metadata: f.meta}
	}
	return described
}

func bytesOf(files []*file) (bytes int64) {
	for _, f := range files {
		bytes += f.meta.Size
	}
	return bytes
}

func retainFiles(files []*file) {
	for _, f := range files {
		f.refs.Add(1)
	}
}

func (s *Store) releaseFiles(files []*file) {
	for _, f := range files {
		if f.refs.Add(-1) > 0 {
			continue
		}
		_ = f.closer.Close() // it was only read
		if f.obsolete.Load() {
			// Deleting a large file takes long, and the last to let go may be a client's read.
			s.mu.Lock()
			s.trash = append(s.trash, f.handle)
			s.mu.Unlock()
			s.wakeCompactor.Wake()
		}
	}
}

// discardFiles releases new files that no manifest has named.
func (s *Store) discardFiles(files []*file) {
	for _, f := range files {
		f.obsolete.Store(true)
	}
	s.releaseFiles(files)
	s.emptyTrash()
}

func (s *Store) emptyTrash() {
	s.mu.Lock()
	trash := s.trash
	s.trash = nil
	s.mu.Unlock()
	for _, h := range trash {
		s.deleteObsolete(h.name)
		h.deleted.Store(true)
		s.changed.Notify()
	}
}

func (s *Store) deleteObsolete(name string) {
	if err := s.cfg.FS.Remove(s.path(tablesDir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.cfg.Logger.Warn("could not delete an obsolete SSTable; the next start will", "error", err)
	}
}
