package node

import "github.com/anillodb/anillo/internal/vfs"

// BytesRead returns how much the node has read of its SSTables for backups, since it started.
func (s *Service) BytesRead() int64 { return s.bytesRead.Load() }

// A meteredFS reports the size of every read.
type meteredFS struct {
	vfs.FS
	add func(bytes int64)
}

func (m meteredFS) Open(name string) (vfs.File, error) {
	f, err := m.FS.Open(name)
	if err != nil {
		return nil, err
	}
	return meteredFile{File: f, add: m.add}, nil
}

type meteredFile struct {
	vfs.File
	add func(bytes int64)
}

func (m meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.File.ReadAt(p, offset)
	m.add(int64(n))
	return n, err
}
