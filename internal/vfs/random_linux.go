//go:build amd64 || arm64

package vfs

import (
	"errors"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pagedFile is a file behind the kernel's page cache.
type pagedFile struct {
	osFile
	fd int
	// opaque is set once the file system has refused RWF_NOWAIT.
	opaque atomic.Bool
}

func (f osFile) randomAccess() RandomFile {
	paged := &pagedFile{osFile: f, fd: int(f.Fd())}
	_ = unix.Fadvise(paged.fd, 0, 0, unix.FADV_RANDOM) // only advice
	return paged
}

// TryReadAt also queues the missing pages on the disk, so reads overlap before any thread waits.
func (f *pagedFile) TryReadAt(p []byte, offset int64) bool {
	if f.opaque.Load() {
		return false
	}
	n, err := unix.Preadv2(f.fd, [][]byte{p}, offset, unix.RWF_NOWAIT)
	if err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
		f.opaque.Store(true)
	}
	return err == nil && n == len(p)
}

func (f *pagedFile) Prefetch(offset, length int64) {
	_ = unix.Fadvise(f.fd, offset, length, unix.FADV_WILLNEED) // only advice
}

// ReadAt first lets other goroutines run. On a busy node the pages that TryReadAt has queued arrive
// meanwhile, and no thread has to sleep for them.
func (f *pagedFile) ReadAt(p []byte, offset int64) (int, error) {
	runtime.Gosched()
	if f.TryReadAt(p, offset) || blockingPread(f.fd, unsafe.SliceData(p), len(p), offset) == len(p) {
		return len(p), nil
	}
	return f.osFile.ReadAt(p, offset) // which also names the error
}

// blockingPread returns how many bytes it has read, or -1. It gives up the goroutine's processor
// at once. An ordinary system call keeps it until the runtime's monitor has seen the same call twice,
// which takes up to 20 ms, so a few reads of a slow disk would stop every connection.
//
//go:nosplit
//go:norace
func blockingPread(fd int, p *byte, length int, offset int64) int {
	entersyscallblock()
	n, _, _ := syscall.RawSyscall6(unix.SYS_PREAD64, uintptr(fd), uintptr(unsafe.Pointer(p)), uintptr(length), uintptr(offset), 0, 0)
	exitsyscall()
	return int(n)
}

// The runtime keeps these two open to other packages: see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
