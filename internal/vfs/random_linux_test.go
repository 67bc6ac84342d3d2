//go:build amd64 || arm64

package vfs

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReadsOfAFileThatIsNotInThePageCache(t *testing.T) {
	const readers, length = 64, 5000
	name, contents := filepath.Join(t.TempDir(), "file"), make([]byte, readers*4*length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(contents) // it cannot fail
	must(t, WriteFile(OS, name, contents))
	opened, err := os.Open(name)
	must(t, err)
	must(t, unix.Fadvise(int(opened.Fd()), 0, 0, unix.FADV_DONTNEED))
	f := RandomAccess(osFile{opened})
	defer f.Close()
	var reads sync.WaitGroup
	for i := range readers {
		reads.Go(func() {
			got, offset := make([]byte, length), i*4*length
			if n, err := f.ReadAt(got, int64(offset)); !bytes.Equal(got, contents[offset:offset+length]) {
				t.Errorf("at %d, ReadAt = %d, %v", offset, n, err)
			}
		})
	}
	reads.Wait()
}
