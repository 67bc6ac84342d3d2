package repo

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup/hostfs"
	"github.com/anillodb/anillo/internal/vfs"
)

// A Bucket holds objects, each named by one directory, a slash and a base name.
// It is safe for concurrent use.
type Bucket interface {
	// Put stores an object durably, whole or not at all. If keepUntil is not zero,
	// nobody can destroy the object before then, or Put fails.
	Put(ctx context.Context, name string, data []byte, keepUntil time.Time) error
	// Get returns length bytes from offset, or the whole object if length is zero. It
	// returns fewer if the object ends sooner. A missing one gives fs.ErrNotExist.
	Get(ctx context.Context, name string, offset, length int64) ([]byte, error)
	// List returns the size of each object in a directory, by base name.
	List(ctx context.Context, dir string) (map[string]int64, error)
	// Delete removes an object, if it exists.
	Delete(ctx context.Context, name string) error
	// String returns the bucket's path or URL.
	String() string
}

// Folder is a Bucket in a file system.
type Folder struct {
	FS  vfs.FS
	Dir string
}

func (f Folder) String() string { return f.Dir }

func (f Folder) path(name string) string { return filepath.Join(f.Dir, filepath.FromSlash(name)) }

// Put implements Bucket.
func (f Folder) Put(_ context.Context, name string, data []byte, keepUntil time.Time) error {
	if !keepUntil.IsZero() {
		return errors.New("a folder cannot lock its files: retention needs an S3 bucket with Object Lock")
	}
	if err := f.FS.MkdirAll(filepath.Dir(f.path(name))); err != nil {
		return err
	}
	if err := vfs.WriteFile(f.FS, f.path(name), data); err != nil {
		return err
	}
	if f.FS == vfs.OS {
		_ = hostfs.HandOver(f.Dir, f.path(name), filepath.Dir(f.path(name))) // not every volume has owners
	}
	return nil
}

// Get implements Bucket.
func (f Folder) Get(_ context.Context, name string, offset, length int64) ([]byte, error) {
	if length == 0 {
		return vfs.ReadFile(f.FS, f.path(name))
	}
	file, err := f.FS.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, length)
	n, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// List implements Bucket. It shows the half-written packs of a killed backup, so
// that a prune removes them, and no other half-written object.
func (f Folder) List(_ context.Context, dir string) (map[string]int64, error) {
	names, err := f.FS.List(f.path(dir))
	sizes := make(map[string]int64, len(names))
	for _, name := range names {
		if strings.HasPrefix(name, ".") || dir != dataDir && strings.HasSuffix(name, vfs.TempSuffix) {
			continue
		}
		if size, err := f.size(dir + "/" + name); err == nil {
			sizes[name] = size
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return sizes, unlessMissing(err)
}

func (f Folder) size(name string) (int64, error) {
	file, err := f.FS.Open(f.path(name))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Size()
}

// Delete implements Bucket.
func (f Folder) Delete(_ context.Context, name string) error {
	if err := f.FS.Remove(f.path(name)); err != nil {
		return unlessMissing(err)
	}
	return f.FS.SyncDir(filepath.Dir(f.path(name)))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
