package vfs

import (
	"io/fs"
	"slices"
	"syscall"
)

// ReadShared is [ReadFile] for a caller that will not change the result, which in memory is then no copy.
func ReadShared(fsys FS, name string) ([]byte, error) {
	m, inMemory := fsys.(*Mem)
	if !inMemory {
		return ReadFile(fsys, name)
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, node := m.lookup(name)
	if node == nil {
		return nil, notExist("open", name)
	}
	return slices.Clip(node.data), nil
}

// WriteShared makes a synced file of data that nobody will change, which in memory is then no copy.
// It leaves the directory for the caller to sync.
func WriteShared(fsys FS, name string, data []byte) error {
	if m, inMemory := fsys.(*Mem); inMemory {
		return m.share(name, data)
	}
	return writeSynced(fsys, name, data)
}

func (m *Mem) share(name string, data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, _ := m.lookup(name)
	if dir == nil {
		return notExist("create", name)
	}
	size := int64(len(data))
	if size > m.capacity-m.used {
		return &fs.PathError{Op: "write", Path: name, Err: syscall.ENOSPC}
	}
	m.used += size
	m.link(dir, name, &inode{data: slices.Clip(data), synced: len(data), size: size})
	return nil
}
