package commitlog

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/vfs"
)

func TestAStallKeepsNobodyWaitingAndPasses(t *testing.T) {
	for _, stalled := range []vfs.Op{vfs.OpCreate, vfs.OpSync} {
		synctest.Test(t, func(t *testing.T) {
			ends := time.Now().Add(time.Minute)
			fs := vfs.Intercept(vfs.NewMem(), func(op vfs.Op, _ string) error {
				if op == stalled {
					time.Sleep(time.Until(ends))
				}
				return nil
			})
			l, err := Open(Config{FS: fs, Dir: testDir, SyncTimeout: time.Second}, nil)
			must(t, err)
			defer l.Close()
			write := func() error {
				end, err := l.Append([]byte("record"))
				if err != nil {
					return err
				}
				return l.Await(end)
			}
			if err := write(); !errors.Is(err, ErrStalled) || time.Until(ends) != 59*time.Second {
				t.Errorf("%s: %v, with %v of the stall to go", stalled, err, time.Until(ends))
			}
			if time.Sleep(StallAfter); !errors.Is(l.Health(), ErrStalled) {
				t.Errorf("%s: the log's health is %v", stalled, l.Health())
			}
			time.Sleep(time.Minute)
			must(t, errors.Join(l.Health(), write()))
		})
	}
}

func TestOneFailedAppendDoesNotCountAgainstAnIdleLogForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failed atomic.Bool
		l, _ := open(t, vfs.Intercept(vfs.NewMem(), func(op vfs.Op, _ string) error {
			if op == vfs.OpCreate && !failed.Swap(true) {
				return syscall.EMFILE
			}
			return nil
		}), 0)
		defer l.Close()
		if _, err := l.Append([]byte("record")); err == nil || l.Health() == nil {
			t.Errorf("the append gave %v, and the health is %v", err, l.Health())
		}
		time.Sleep(refusalLifetime)
		must(t, l.Health())
	})
}

func TestALogIsSlowDuringALongSyncAndForAWhileAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay atomic.Int64
		fs := vfs.Intercept(vfs.NewMem(), func(op vfs.Op, _ string) error {
			if op == vfs.OpSync {
				time.Sleep(time.Duration(delay.Swap(0)))
			}
			return nil
		})
		l, err := Open(Config{FS: fs, Dir: testDir, SyncTimeout: time.Minute}, nil)
		must(t, err)
		defer l.Close()
		beginSync := func(length time.Duration) {
			delay.Store(int64(length))
			end, err := l.Append([]byte("record"))
			must(t, err)
			l.Notify(nil, end, func(bool) {})
		}
		expectAfter := func(pause time.Duration, when string, want bool) {
			time.Sleep(pause)
			if l.Slow() != want {
				t.Errorf("%s, slow is %v", when, !want)
			}
		}
		beginSync(slowAfter / 2)
		expectAfter(slowAfter, "after a short sync", false)
		beginSync(time.Second)
		expectAfter(time.Second/2, "during a long one", true)
		expectAfter(slowMemory, "soon after it", true)
		expectAfter(time.Second, "later", false)
	})
}

func TestAnyFailedSyncOfItsDirectoryEndsTheLog(t *testing.T) {
	for name, records := range map[string]int{"for the first segment": 0, "for a discarded one": 30} {
		var failing atomic.Bool
		l, _ := open(t, vfs.Intercept(vfs.NewMem(), func(op vfs.Op, _ string) error {
			if op == vfs.OpSyncDir && failing.Swap(false) {
				return syscall.EIO
			}
			return nil
		}), 0)
		fill(t, l, records)
		failing.Store(true)
		_ = l.Discard(l.End()) // an empty log meets the failure in the append
		if _, err := l.Append([]byte("record")); !errors.Is(err, ErrSyncFailed) || !errors.Is(l.Health(), ErrSyncFailed) {
			t.Errorf("%s: the append gave %v, and the health is %v", name, err, l.Health())
		}
		_ = l.Close()
	}
}
