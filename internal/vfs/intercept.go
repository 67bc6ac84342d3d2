package vfs

import "io"

// Op names a kind of file-system call.
type Op string

// The calls that [Intercept] reports.
const (
	OpCreate  Op = "create"
	OpOpen    Op = "open"
	OpRemove  Op = "remove"
	OpRename  Op = "rename"
	OpMkdir   Op = "mkdir"
	OpList    Op = "list"
	OpSyncDir Op = "syncdir"
	OpLock    Op = "lock"
	OpFree    Op = "free"
	OpRead    Op = "read"
	OpWrite   Op = "write"
	OpSync    Op = "sync"
	OpSize    Op = "size"
)

// Intercept returns fs with before run ahead of every call but Close. If before
// returns an error the call fails with it and has no effect, except that a write
// leaves half of its bytes. Tests use it to count, fail and delay calls, and to
// cut the power between two of them.
func Intercept(fs FS, before func(op Op, name string) error) FS {
	return interceptFS{fs, before}
}

type interceptFS struct {
	fs     FS
	before func(Op, string) error
}

func (i interceptFS) do(op Op, name string, call func(string) error) error {
	if err := i.before(op, name); err != nil {
		return err
	}
	return call(name)
}

func get[T any](i interceptFS, op Op, name string, call func(string) (T, error)) (result T, err error) {
	if err := i.before(op, name); err != nil {
		return result, err
	}
	return call(name)
}

func (i interceptFS) open(op Op, name string, call func(string) (File, error)) (File, error) {
	f, err := get(i, op, name, call)
	if err != nil {
		return nil, err
	}
	intercepted := interceptFile{f, name, i.before}
	if reserved, ok := f.(ReservedFile); ok {
		return interceptLog{intercepted, reserved}, nil
	}
	return intercepted, nil
}

func (i interceptFS) Create(name string) (File, error)    { return i.open(OpCreate, name, i.fs.Create) }
func (i interceptFS) Open(name string) (File, error)      { return i.open(OpOpen, name, i.fs.Open) }
func (i interceptFS) Remove(name string) error            { return i.do(OpRemove, name, i.fs.Remove) }
func (i interceptFS) MkdirAll(dir string) error           { return i.do(OpMkdir, dir, i.fs.MkdirAll) }
func (i interceptFS) SyncDir(dir string) error            { return i.do(OpSyncDir, dir, i.fs.SyncDir) }
func (i interceptFS) List(dir string) ([]string, error)   { return get(i, OpList, dir, i.fs.List) }
func (i interceptFS) Free(dir string) (int64, error)      { return get(i, OpFree, dir, i.fs.Free) }
func (i interceptFS) Lock(name string) (io.Closer, error) { return get(i, OpLock, name, i.fs.Lock) }

func (i interceptFS) CreateLog(name string, size int64) (File, error) {
	return i.open(OpCreate, name, func(name string) (File, error) { return i.fs.CreateLog(name, size) })
}

func (i interceptFS) Rename(from, to string) error {
	return i.do(OpRename, to, func(to string) error { return i.fs.Rename(from, to) })
}

type interceptFile struct {
	File
	name   string
	before func(Op, string) error
}

func (f interceptFile) Write(p []byte) (int, error) {
	if err := f.before(OpWrite, f.name); err != nil {
		n, _ := f.File.Write(p[:len(p)/2])
		return n, err
	}
	return f.File.Write(p)
}

func (f interceptFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.before(OpRead, f.name); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}

func (f interceptFile) Sync() error {
	if err := f.before(OpSync, f.name); err != nil {
		return err
	}
	return f.File.Sync()
}

func (f interceptFile) Size() (int64, error) {
	if err := f.before(OpSize, f.name); err != nil {
		return 0, err
	}
	return f.File.Size()
}

type interceptLog struct {
	interceptFile
	reserved ReservedFile
}

func (f interceptLog) WriteReserved(p []byte, offset int64) error {
	if err := f.before(OpWrite, f.name); err != nil {
		_ = f.reserved.WriteReserved(p[:len(p)/2], offset) // the call fails either way
		return err
	}
	return f.reserved.WriteReserved(p, offset)
}
