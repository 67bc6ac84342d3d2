package vfs

import (
	"io"
	"io/fs"
	"slices"
	"syscall"
)

type memFile struct {
	fs       *Mem
	name     string
	node     *inode // nil once closed
	writable bool
}

func (f *memFile) closedError(op string) error {
	return &fs.PathError{Op: op, Path: f.name, Err: fs.ErrClosed}
}

func (f *memFile) Write(p []byte) (int, error) {
	m := f.fs
	m.mu.Lock()
	defer m.mu.Unlock()
	node := f.node
	if node == nil || !f.writable {
		return 0, f.closedError("write")
	}
	if growth := int64(len(node.data)+len(p)) - node.size; growth > 0 && !node.unlinked {
		if growth > m.capacity-m.used {
			return 0, &fs.PathError{Op: "write", Path: f.name, Err: syscall.ENOSPC}
		}
		node.size += growth
		m.used += growth
	}
	node.append(p)
	return len(p), nil
}

func (f *memFile) contents(op string) ([]byte, error) {
	f.fs.mu.RLock()
	defer f.fs.mu.RUnlock()
	if f.node == nil {
		return nil, f.closedError(op)
	}
	return f.node.data, nil
}

func (f *memFile) ReadAt(p []byte, offset int64) (int, error) {
	data, err := f.contents("read")
	if err != nil {
		return 0, err
	}
	if offset < 0 {
		return 0, &fs.PathError{Op: "read", Path: f.name, Err: fs.ErrInvalid}
	}
	n := copy(p, data[min(offset, int64(len(data))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memFile) Size() (int64, error) {
	data, err := f.contents("stat")
	return int64(len(data)), err
}

func (f *memFile) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.node == nil {
		return f.closedError("sync")
	}
	f.node.synced = len(f.node.data)
	return nil
}

func (f *memFile) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.node == nil {
		return f.closedError("close")
	}
	f.node = nil
	return nil
}

func (n *inode) append(p []byte) {
	if len(p) > cap(n.data)-len(n.data) && n.size > int64(len(n.data)+len(p)) {
		// A log doubles up to its reserved size; append would copy it far more often.
		n.data = slices.Grow(n.data, max(len(p), min(len(n.data), int(n.size)-len(n.data))))
	}
	n.data = append(n.data, p...)
}

// A memLog is the [ReservedFile] of a [Mem].
type memLog struct{ *memFile }

func (f memLog) WriteReserved(p []byte, offset int64) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	node := f.node
	if node == nil {
		return f.closedError("write")
	}
	if offset+int64(len(p)) > node.size {
		return &fs.PathError{Op: "write", Path: f.name, Err: io.ErrShortWrite}
	}
	at := int(offset)
	if at < len(node.data) {
		// A hole is being filled. What follows it counts as unsynced too.
		node.data = slices.Clone(node.data)
		node.synced = min(node.synced, at)
		p = p[copy(node.data[at:], p):]
	} else {
		node.append(make([]byte, at-len(node.data)))
	}
	node.append(p)
	return nil
}
