package hostfs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/vfs"
)

// Scratch is a vfs.FS whose names are in memory and whose data is in unlinked
// files on a real volume. It costs a file descriptor for each file.
type Scratch struct {
	// The embedded file system has the folders, the locks, and an empty stand-in for each file.
	vfs.FS
	dir string

	mu    sync.Mutex
	files map[string]*inode
}

// An inode is freed once it has no name and is not open.
type inode struct {
	*Temp
	references atomic.Int64
}

func (n *inode) release() error {
	if n == nil || n.references.Add(-1) > 0 {
		return nil
	}
	return n.Close()
}

// NewScratch returns an empty file system on the volume of a folder, or of the system's temporary one if that is empty.
func NewScratch(dir string) *Scratch {
	return &Scratch{FS: vfs.NewMem(), dir: cmp.Or(dir, os.TempDir()), files: map[string]*inode{}}
}

// Create implements vfs.FS.
func (s *Scratch) Create(name string) (vfs.File, error) {
	temp, err := NewTemp(s.dir)
	if err != nil {
		return nil, err
	}
	temp.Unlink()
	s.mu.Lock()
	defer s.mu.Unlock()
	standIn, err := s.FS.Create(name)
	if err == nil {
		err = errors.Join(standIn.Close(), s.unlink(name))
	}
	if err != nil {
		return nil, errors.Join(err, temp.Close())
	}
	n := &inode{Temp: temp}
	n.references.Store(1)
	s.files[filepath.Clean(name)] = n
	return n.open(), nil
}

// CreateLog implements vfs.FS. It reserves no space.
func (s *Scratch) CreateLog(name string, _ int64) (vfs.File, error) { return s.Create(name) }

// Open implements vfs.FS.
func (s *Scratch) Open(name string) (vfs.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.files[filepath.Clean(name)]
	if n == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return n.open(), nil
}

func (s *Scratch) unlink(name string) error {
	n := s.files[filepath.Clean(name)]
	delete(s.files, filepath.Clean(name))
	return n.release()
}

// Remove implements vfs.FS.
func (s *Scratch) Remove(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.FS.Remove(name); err != nil {
		return err
	}
	return s.unlink(name)
}

// Rename implements vfs.FS.
func (s *Scratch) Rename(from, to string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.FS.Rename(from, to); err != nil {
		return err
	}
	n := s.files[filepath.Clean(from)]
	delete(s.files, filepath.Clean(from))
	err := s.unlink(to)
	s.files[filepath.Clean(to)] = n
	return err
}

// Free implements vfs.FS.
func (s *Scratch) Free(string) (int64, error) { return vfs.OS.Free(s.dir) }

// Close frees the files that are left.
func (s *Scratch) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.files {
		err = errors.Join(err, s.unlink(name))
	}
	return err
}

// A handle is one opening of an inode.
type handle struct {
	io.Writer
	io.ReaderAt
	inode  *inode
	closed atomic.Bool
}

func (n *inode) open() *handle {
	n.references.Add(1)
	return &handle{Writer: n, ReaderAt: n, inode: n}
}

func (h *handle) Size() (int64, error) { return h.inode.Size() }

// Sync has nothing to do: the file is not meant to survive.
func (h *handle) Sync() error { return nil }

func (h *handle) Close() error {
	if h.closed.Swap(true) {
		return fs.ErrClosed
	}
	return h.inode.release()
}
