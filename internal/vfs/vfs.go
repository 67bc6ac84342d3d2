// Package vfs is the only door to the file system. The same code therefore runs
// on a disk ([OS]), in memory ([Mem], which can also lose power) and with
// failures injected ([Intercept]).
//
// Files are written once, from start to end unless they are a [ReservedFile]. Data survives a power cut only
// after [File.Sync], and a new, renamed or removed name only after [FS.SyncDir].
package vfs

import (
	"errors"
	"io"
	"path/filepath"
	"syscall"
)

// ErrLocked means that another process, or another node in this one, holds the lock.
var ErrLocked = errors.New("in use by another process")

// FS is a file system. A missing file gives an error that wraps fs.ErrNotExist.
type FS interface {
	// Create makes an empty file for writing, in place of any of that name.
	Create(name string) (File, error)
	// CreateLog is Create for many small writes of at most size bytes in all.
	// The space is reserved at once, and what is not written may read as zeros.
	CreateLog(name string, size int64) (File, error)
	// Open opens a file for reading.
	Open(name string) (File, error)
	// Remove deletes a file or an empty directory.
	Remove(name string) error
	// Rename moves a file, atomically replacing any at the new name.
	Rename(from, to string) error
	// MkdirAll makes a directory and its parents, durably.
	MkdirAll(dir string) error
	// List returns the sorted base names of a directory's files and directories.
	List(dir string) ([]string, error)
	// SyncDir makes changes to a directory's names durable.
	SyncDir(dir string) error
	// Lock takes an exclusive lock on a file, which it creates, or fails with [ErrLocked].
	Lock(name string) (io.Closer, error)
	// Free returns how many more bytes the volume that holds dir can take.
	Free(dir string) (int64, error)
}

// File is an open file. ReadAt and Sync may run beside each other and beside one Write.
type File interface {
	io.Writer
	io.ReaderAt
	io.Closer
	// Sync makes what has been written durable. After a failure the data may be
	// gone even if a second call succeeds.
	Sync() error
	// Size returns the file's length in bytes.
	Size() (int64, error)
}

// A ReservedFile is a log whose space has been allocated, so that it can be filled in any order.
// [FS.CreateLog] returns one where the file system allows.
type ReservedFile interface {
	File
	// WriteReserved writes a stretch that has not been written before. Calls may run side by side,
	// and must not be mixed with Write.
	WriteReserved(p []byte, offset int64) error
}

// TempSuffix ends the name of a file that is still being written.
const TempSuffix = ".tmp"

// IsFull reports whether err means that the volume or a quota is full.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, errDiskFull)
}

// ReadFile returns the contents of a file.
func ReadFile(fs FS, name string) ([]byte, error) {
	f, err := fs.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if n, err := f.ReadAt(data, 0); n < len(data) {
		return nil, err
	}
	return data, nil
}

// WriteFile replaces a file durably. A crash, or an error, leaves the old
// contents or the new and never a mixture.
func WriteFile(fs FS, name string, data []byte) error {
	temp := name + TempSuffix
	err := writeSynced(fs, temp, data)
	if err == nil {
		err = fs.Rename(temp, name)
	}
	if err != nil {
		_ = fs.Remove(temp) // the next attempt overwrites what is left
		return err
	}
	return fs.SyncDir(filepath.Dir(name))
}

func writeSynced(fs FS, name string, data []byte) error {
	f, err := fs.Create(name)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
