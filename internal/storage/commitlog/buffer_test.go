package commitlog

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/vfs"
)

const maxBufferedBytes = maxBuffers * maxBufferBytes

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

func TestAppendersSideBySideAreToldOnlyOfWhatIsDurable(t *testing.T) {
	const appenders, each = 8, 3 * maxNotified / 4
	mem := vfs.NewMem()
	l, err := Open(Config{FS: mem, Dir: "log", SegmentBytes: 2 * maxBufferBytes, Buffered: true, SyncTimeout: time.Hour}, nil)
	must(t, err)
	var mu sync.Mutex
	written := map[Position]string{}
	var running sync.WaitGroup
	for appender := range appenders {
		running.Go(func() {
			for i := range each {
				record := fmt.Sprint(appender, i, strings.Repeat("x", i))
				end, err := l.Append([]byte(record))
				if err == nil && i%100 == 99 {
					err = l.Await(end)
				}
				if err != nil {
					t.Error(err)
				}
				running.Add(1)
				l.Notify(nil, end, func(synced bool) {
					defer running.Done()
					if !synced || l.Synced() < end {
						t.Errorf("told %v of %d, with the log synced up to %d", synced, end, l.Synced())
					}
					mu.Lock()
					defer mu.Unlock()
					written[end] = record
				})
			}
		})
	}
	running.Wait()
	crashed := mem.Crash(nil)
	must(t, l.Close())

	found := map[Position]string{}
	l, err = Open(Config{FS: crashed, Dir: "log"}, func(end Position, record []byte) error {
		found[end] = string(record)
		return nil
	})
	must(t, err)
	must(t, l.Close())
	if len(written) != appenders*each || !maps.Equal(found, written) {
		t.Errorf("replayed %d records that are not the %d acknowledged", len(found), len(written))
	}
}

func TestAppendsTakeNoLockWhileTheBufferHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := Open(Config{FS: vfs.NewMem(), Dir: "log", Buffered: true}, nil)
		must(t, err)
		appendAll(t, l, "opens a buffer")
		const waiters = 2*maxNotified + 1
		var batch inline.Batch
		var told atomic.Int64
		batch.Begin()
		l.mu.Lock()
		for range waiters {
			l.Notify(&batch, appendAll(t, l, "record"), func(synced bool) {
				if synced {
					told.Add(1)
				}
			})
		}
		l.mu.Unlock()
		batch.End()
		synctest.Wait()
		if told.Load() != waiters {
			t.Errorf("%d of %d were told of the sync", told.Load(), waiters)
		}
		must(t, l.Close())
	})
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
	if (&Log{buffered: true}).reserved(f) != nil {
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
		end := appendAll(t, l, synced...)
		writes = 0 // the segment's header
		must(t, l.Sync(end))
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
