package vfs

import (
	"errors"
	"io"
	"os"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// mappedFile writes by copying into the page cache. A write costs no system
// call and still survives the death of the process.
type mappedFile struct {
	osFile
	data    []byte
	written int
	syncs   atomic.Int64
}

// frequentSyncs is how many syncs mark a file as one that is synced in small steps.
const frequentSyncs = 8

// reserve allocates the file's blocks and maps them. Where the file system can
// do neither, it leaves the file to grow by plain writes.
func reserve(f *os.File, size int64) (File, error) {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Fallocate(int(f.Fd()), 0, 0, size)
	}
	if IsFull(err) {
		return nil, &os.PathError{Op: "allocate", Path: f.Name(), Err: err}
	}
	if err == nil {
		if data, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
			return &mappedFile{osFile: osFile{f}, data: data}, nil
		}
	}
	return osFile{f}, nil
}

func (m *mappedFile) Write(p []byte) (n int, err error) {
	if len(p) > len(m.data)-m.written {
		return 0, &os.PathError{Op: "write", Path: m.Name(), Err: io.ErrShortWrite}
	}
	// The kernel reports a failing disk under a mapping as a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = &os.PathError{Op: "write", Path: m.Name(), Err: unix.EIO}
		}
	}()
	m.written += copy(m.data[m.written:], p)
	return len(p), nil
}

// WriteReserved goes round the mapping, whose pages fault anew after every sync.
func (m *mappedFile) WriteReserved(p []byte, offset int64) error {
	_, err := m.WriteAt(p, offset)
	return err
}

func (m *mappedFile) Sync() error {
	if m.syncs.Add(1) == frequentSyncs {
		// Read-ahead maps large pages, which fault less often but are written out whole by every sync.
		_ = unix.Madvise(m.data, unix.MADV_RANDOM) // only advice
	}
	if err := unix.Fdatasync(int(m.Fd())); err != nil {
		return &os.PathError{Op: "sync", Path: m.Name(), Err: err}
	}
	return nil
}

func (m *mappedFile) Close() error {
	data := m.data
	m.data, m.written = nil, 0
	return errors.Join(unix.Munmap(data), m.File.Close())
}
