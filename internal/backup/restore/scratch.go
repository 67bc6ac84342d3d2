package restore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/vfs"
)

// Scratch is a folder that an operation creates, fills and removes.
type Scratch struct {
	FS  vfs.FS
	Dir string
}

func (s Scratch) sub(name string) Scratch { return Scratch{s.FS, filepath.Join(s.Dir, name)} }

// Remove deletes the folder and all that is in it.
func (s Scratch) Remove() error { return removeAll(s.FS, s.Dir) }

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

// claim locks the folder in which a restore works, and clears what a killed one has left.
func (s Scratch) claim() (io.Closer, error) {
	if err := s.FS.MkdirAll(s.Dir); err != nil {
		return nil, fmt.Errorf("a restore works beside the data folder: %w", err)
	}
	lock, err := s.FS.Lock(s.sub(defaults.LockFile).Dir)
	if err != nil {
		return nil, err
	}
	if err := s.sub("data").Remove(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}
