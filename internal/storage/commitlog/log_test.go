package commitlog

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/vfs"
)

const testDir = "log"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tryOpen(fs vfs.FS, from Position) (l *Log, records []string, err error) {
	l, err = Open(Config{FS: fs, Dir: testDir, From: from, SegmentBytes: 256}, func(_ Position, record []byte) error {
		records = append(records, string(record))
		return nil
	})
	return l, records, err
}

func open(t *testing.T, fs vfs.FS, from Position) (*Log, []string) {
	t.Helper()
	l, records, err := tryOpen(fs, from)
	must(t, err)
	return l, records
}

func TestNotifyComesOnceTheRecordIsSynced(t *testing.T) {
	const records = 200
	l, _ := open(t, vfs.NewMem(), 0)
	durable := make(chan bool, records)
	for i := range records {
		end, err := l.Append(fmt.Append(nil, i))
		must(t, err)
		l.Notify(nil, end, func(synced bool) { durable <- synced && l.Synced() >= end })
	}
	for range records {
		if !<-durable {
			t.Error("notified of a record that is not synced")
		}
	}
	must(t, l.Close())
}

func replayed(t *testing.T, fs vfs.FS, from Position) []string {
	t.Helper()
	l, records := open(t, fs, from)
	must(t, l.Close())
	return records
}

// fill appends and syncs n records, some larger than a segment.
func fill(t *testing.T, l *Log, n int) (records []string, ends []Position) {
	t.Helper()
	for i := range n {
		record := fmt.Sprint(i, strings.Repeat("x", i*i%300))
		end, err := l.Append([]byte(record))
		must(t, errors.Join(err, l.Sync(end)))
		records, ends = append(records, record), append(ends, end)
	}
	return records, ends
}

func TestReplayFromAndDiscard(t *testing.T) {
	fs := vfs.NewMem()
	l, _ := open(t, fs, 0)
	want, ends := fill(t, l, 30)
	for i, end := range ends {
		if got := replayed(t, fs.Crash(nil), end); !slices.Equal(got, want[i+1:]) {
			t.Fatalf("from record %d: replayed %d records", i, len(got))
		}
	}
	must(t, errors.Join(l.Discard(ends[19]), l.Close()))
	got := replayed(t, fs, 0)
	if len(got) < 10 || len(got) > 12 || !slices.Equal(got, want[30-len(got):]) {
		t.Errorf("after discarding 20 of 30 records: %q", got)
	}
}

func TestPowerCutLeavesAPrefix(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		fs := vfs.NewMem()
		var written []string
		synced := 0
		for life := range 4 {
			l, got := open(t, fs, 0)
			if len(got) < synced || len(got) > len(written) || !slices.Equal(got, written[:len(got)]) {
				t.Fatalf("seed %d: replayed %q of %q, of which %d were synced", seed, got, written, synced)
			}
			written, synced = got, len(got)
			for i := range rng.IntN(20) {
				written = append(written, fmt.Sprint(life, i, strings.Repeat("x", rng.IntN(100))))
				end, err := l.Append([]byte(written[len(written)-1]))
				must(t, err)
				if rng.IntN(8) == 0 {
					must(t, l.Sync(end))
					synced = len(written)
				}
			}
			fs = fs.Crash(rng)
			must(t, l.Close())
		}
	}
}

func TestDamageToSyncedRecordsIsReported(t *testing.T) {
	fs := vfs.NewMem()
	l, _ := open(t, fs, 0)
	_, _ = fill(t, l, 12)
	must(t, l.Close())
	replayed(t, fs, 0) // syncs the closing record
	names, _ := fs.List(testDir)
	for i, name := range names {
		path := filepath.Join(testDir, name)
		data, _ := vfs.ReadFile(fs, path)
		end := len(data)
		if i == len(names)-1 {
			end -= recordHeaderBytes // nothing vouches for the closing record
		}
		for offset := range end {
			damaged, flipped := fs.Crash(nil), slices.Clone(data)
			flipped[offset] ^= 0x10
			must(t, vfs.WriteFile(damaged, path, flipped))
			_, _, err := tryOpen(damaged, 0)
			if corrupt, ok := errors.AsType[*CorruptError](err); !ok || corrupt.Path != path {
				t.Fatalf("byte %d of %s flipped: %v", offset, path, err)
			}
		}
	}
	must(t, fs.Remove(filepath.Join(testDir, names[1])))
	if _, _, err := tryOpen(fs, 0); err == nil {
		t.Error("a missing segment went unnoticed")
	}
}

func TestWaitersShareOneSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var syncs atomic.Int32
		fs := vfs.Intercept(vfs.NewMem(), func(op vfs.Op, _ string) error {
			if op == vfs.OpSync {
				syncs.Add(1)
				time.Sleep(time.Millisecond)
			}
			return nil
		})
		l, err := Open(Config{FS: fs, Dir: testDir}, nil)
		must(t, err)
		var writers sync.WaitGroup
		for range 100 {
			writers.Go(func() {
				end, err := l.Append([]byte("record"))
				if err = errors.Join(err, l.Sync(end)); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		if n := syncs.Load(); n > 2 {
			t.Errorf("100 writers took %d syncs", n)
		}
		must(t, l.Close())
	})
}

func TestSyncsUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		l, _ := open(t, fs, 0)
		_, err := l.Append([]byte("record"))
		must(t, err)
		time.Sleep(SyncInterval + time.Millisecond)
		if got := replayed(t, fs.Crash(nil), 0); len(got) != 1 {
			t.Errorf("replayed %q", got)
		}
		must(t, l.Close())
	})
}

func TestFailedSyncIsFinalAndFailedWriteIsNot(t *testing.T) {
	var failing atomic.Value
	mem := vfs.NewMem()
	l, _ := open(t, vfs.Intercept(mem, func(op vfs.Op, _ string) error {
		if failing.CompareAndSwap(op, vfs.Op("")) {
			return syscall.EIO
		}
		return nil
	}), 0)
	want, _ := fill(t, l, 2)
	failing.Store(vfs.OpWrite)
	if _, err := l.Append([]byte("half written")); !errors.Is(err, syscall.EIO) {
		t.Fatalf("failed write: %v", err)
	}
	more, _ := fill(t, l, 2)
	if got := replayed(t, mem.Crash(nil), 0); !slices.Equal(got, append(want, more...)) {
		t.Errorf("replayed %q", got)
	}

	failing.Store(vfs.OpSync)
	end, _ := l.Append([]byte("unsynced"))
	first, second := l.Sync(end), l.Sync(end)
	_, third := l.Append([]byte("refused"))
	for _, err := range []error{first, second, third, l.Close()} {
		if !errors.Is(err, ErrSyncFailed) {
			t.Errorf("after a failed sync: %v", err)
		}
	}
}

// frozenSegment is a version 1 segment with the records "one" and "two". It must stay readable.
const frozenSegment = "414e4c47000000010000000000000000c09a2dcc00000003000000142a94b2e9a1bf37436f6e65" +
	"000000030000002752d8b3a346747d1774776f0000000000000000000000002b60b529"

func TestFrozenSegment(t *testing.T) {
	data, _ := hex.DecodeString(frozenSegment)
	fs, path := vfs.NewMem(), segmentPath(testDir, 0)
	must(t, errors.Join(fs.MkdirAll(testDir), vfs.WriteFile(fs, path, data)))
	if got := replayed(t, fs, 0); !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("replayed %q", got)
	}

	data[7]++
	binary.BigEndian.PutUint32(data[16:], checksum(data[:16]))
	must(t, vfs.WriteFile(fs, path, data))
	if _, _, err := tryOpen(fs, 0); err == nil || !strings.Contains(err.Error(), path+" has format version 2") {
		t.Errorf("newer version: %v", err)
	}
}

func BenchmarkAppend(b *testing.B) {
	l, err := Open(Config{FS: vfs.OS, Dir: b.TempDir()}, nil)
	must(b, err)
	defer l.Close()
	record := make([]byte, 160)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := l.Append(record); err != nil {
			b.Fatal(err)
		}
	}
}
