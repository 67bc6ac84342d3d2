package commitlog

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/anillodb/anillo/internal/vfs"
)

// reservingFS stands for a disk on which a log's space can be reserved, whatever this one is like.
type reservingFS struct {
	vfs.FS
	t *testing.T
}

func (fs reservingFS) CreateLog(name string, size int64) (vfs.File, error) {
	f, err := fs.Create(name)
	if err == nil {
		_, err = f.(io.WriterAt).WriteAt([]byte{0}, size-1)
	}
	if _, ok := buffered(f, size).(*bufferedSegment); !ok {
		fs.t.Error("a reserved segment is not buffered")
	}
	return f, err
}

func TestABufferedLogHoldsAllThatWasSynced(t *testing.T) {
	cfg := Config{FS: reservingFS{vfs.OS, t}, Dir: t.TempDir(), SegmentBytes: 4 * maxBufferedBytes, Buffered: true}
	l, err := Open(cfg, nil)
	must(t, err)
	var written []string
	var syncs sync.WaitGroup
	rng := rand.New(rand.NewPCG(1, 0))
	for i := range 300 {
		size := rng.IntN(200)
		if rng.IntN(15) == 0 {
			size = rng.IntN(maxBufferedBytes * 3 / 2) // overflows the buffer, alone or with others
		}
		written = append(written, fmt.Sprint(i, strings.Repeat("x", size)))
		end, err := l.Append([]byte(written[i]))
		must(t, err)
		if rng.IntN(20) == 0 {
			syncs.Go(func() { expectOnDisk(t, l, end, i+1) })
		}
	}
	syncs.Wait()
	must(t, l.Close())

	var replayed []string
	l, err = Open(cfg, func(_ Position, record []byte) error {
		replayed = append(replayed, string(record))
		return nil
	})
	must(t, err)
	must(t, l.Close())
	if !slices.Equal(replayed, written) {
		t.Errorf("replayed %d records that are not the %d written", len(replayed), len(written))
	}
}

// expectOnDisk syncs the log, and counts the records that its files then have.
func expectOnDisk(t *testing.T, l *Log, upTo Position, want int) {
	err := l.Sync(upTo)
	found := 0
	for at := Position(0); err == nil && at < upTo; {
		_, at, err = l.Read(at, upTo, func(Position, []byte) bool {
			found++
			return true
		})
	}
	if err != nil || found != want {
		t.Errorf("the files have %d records, want %d: %v", found, want, err)
	}
}

func TestASegmentWithoutReservedSpaceIsNotBuffered(t *testing.T) {
	f, err := vfs.OS.Create(t.TempDir() + "/segment")
	must(t, err)
	defer f.Close()
	if buffered(f, firstSegmentBytes) != f {
		t.Error("a full disk would fail the sync in place of the append")
	}
}
