package commitlog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/anillodb/anillo/internal/vfs"
)

func TestABufferedLogHoldsAllThatWasSynced(t *testing.T) {
	t.Run("disk", func(t *testing.T) { syncBesideAppends(t, vfs.OS, t.TempDir()) })
	t.Run("memory", func(t *testing.T) { syncBesideAppends(t, vfs.NewMem(), "log") })
}

func syncBesideAppends(t *testing.T, fs vfs.FS, dir string) {
	cfg := Config{FS: fs, Dir: dir, SegmentBytes: 4 * maxBufferedBytes, Buffered: true}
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
	if buffered(f) != f {
		t.Error("a full disk would fail the sync in place of the append")
	}
}

func TestBufferedRecordsReachTheDiskInOneWriteWhoseFailureIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := vfs.NewMem()
		writes := 0
		var failure error
		fs := vfs.Intercept(mem, func(op vfs.Op, _ string) error {
			if op != vfs.OpWrite {
				return nil
			}
			writes++
			return failure
		})
		l, err := Open(Config{FS: fs, Dir: "log", Buffered: true}, nil)
		must(t, err)
		synced := []string{"one", "two", "three"}
		must(t, l.Sync(appendAll(t, l, synced...)))
		if writes != 1 {
			t.Errorf("a sync took %d writes", writes)
		}

		failure = syscall.EIO
		first := l.Sync(appendAll(t, l, "half written"))
		failure = nil
		_, second := l.Append([]byte("refused"))
		for _, err := range []error{first, second, l.Close()} {
			if !errors.Is(err, ErrSyncFailed) {
				t.Errorf("after a failed write: %v", err)
			}
		}
		if got := replayed(t, mem.Clone(), 0); !slices.Equal(got, synced) {
			t.Errorf("replayed %q", got)
		}
	})
}

// A record that is too long for the buffer reaches the file ahead of those before it.
func TestACrashKeepsNoRecordThatOvertookTheBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := vfs.NewMem()
		l, err := Open(Config{FS: mem, Dir: "log", Buffered: true}, nil)
		must(t, err)
		long := strings.Repeat("x", maxBufferedBytes+1)
		var synced []string
		for l.room < 2*maxBufferedBytes {
			synced = append(synced, long)
			must(t, l.Sync(appendAll(t, l, long)))
		}
		synctest.Wait() // a new segment wakes the syncer, which must not take what follows
		end := appendAll(t, l, "buffered", long, "behind it")
		if got := replayed(t, mem.Clone(), 0); !slices.Equal(got, synced) {
			t.Errorf("the death of the process left %d records, want %d", len(got), len(synced))
		}
		must(t, l.Sync(end))
		if got := replayed(t, mem.Crash(nil), 0); !slices.Equal(got, append(synced, "buffered", long, "behind it")) {
			t.Errorf("a power cut after the sync left %d records, want %d", len(got), len(synced)+3)
		}
		must(t, l.Close())
	})
}

func appendAll(t *testing.T, l *Log, records ...string) (end Position) {
	for _, record := range records {
		var err error
		end, err = l.Append([]byte(record))
		must(t, err)
	}
	return end
}
