package metalog

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/storage/commitlog"
	"github.com/anillodb/anillo/internal/vfs"
)

// start starts the log of a lone node, founding it if fs is empty.
func start(fs vfs.FS) (*Log, error) {
	j, err := OpenJournal(fs, "log")
	if err != nil {
		return nil, err
	}
	var l *Log
	if !j.Member() {
		err = j.Found(metadata.Found(uuid.UUID{1}, metadata.Node{HostID: uuid.UUID{2}, Address: "db1:7070", Tokens: []int64{-5, 5}}))
	}
	if err == nil {
		l, err = j.Start(Config{
			Send:       func(ring.NodeID, []byte) error { return nil },
			Publishing: func(_, _ *metadata.State) {},
			Changed:    func() {},
			Logger:     slog.New(slog.DiscardHandler),
		})
	}
	if err != nil {
		j.Close()
	}
	return l, err
}

func mustStart(t *testing.T, fs vfs.FS) *Log {
	t.Helper()
	l, err := start(fs)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// put proposes a value, and waits until the log has done all it can.
func put(t *testing.T, l *Log, value string) error {
	change := metadata.Change{Records: []metadata.Record{{Kind: "test", Name: "k", Value: []byte(value)}}}
	proposal, err := (&metadata.Proposal{Base: l.State().Epoch, Change: change}).Encode()
	if err == nil {
		err = l.Propose(t.Context(), proposal)
	}
	synctest.Wait()
	return err
}

func value(l *Log) string { return string(l.State().Record("test", "k")) }

// The power is cut before each call to the file system in turn, the founding and a checkpoint included.
func TestWhatWasPublishedSurvivesAPowerCutAtAnyPoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type crash struct {
			disk      *vfs.Mem
			published uint64
		}
		var (
			crashes   []crash
			published atomic.Uint64
			disk      = vfs.NewMem()
		)
		l := mustStart(t, vfs.Intercept(disk, func(vfs.Op, string) error {
			if epoch := published.Load(); epoch < 4 || epoch > checkpointAfter/2-4 {
				crashes = append(crashes, crash{disk.Crash(nil), epoch})
			}
			return nil
		}))
		for l.State().Epoch < checkpointAfter/2+4 {
			published.Store(l.State().Epoch)
			if err := put(t, l, fmt.Sprint(l.State().Epoch+1)); err != nil {
				t.Fatal(err)
			}
		}
		for _, c := range crashes {
			again := mustStart(t, c.disk)
			if epoch := again.State().Epoch; epoch < c.published || epoch > 1 && value(again) != strconv.FormatUint(epoch, 10) {
				t.Errorf("epoch %d was published, and came back as %d with value %q", c.published, epoch, value(again))
			}
		}
	})
}

func TestFullDiskHoldsChangesUpUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		l := mustStart(t, vfs.Intercept(vfs.NewMem(), func(op vfs.Op, _ string) error {
			if full.Load() && op == vfs.OpWrite {
				return syscall.ENOSPC
			}
			return nil
		}))
		full.Store(true)
		_ = put(t, l, "waits")
		if err := put(t, l, "is refused"); !vfs.IsFull(err) || value(l) != "" {
			t.Errorf("on a full disk got %v, and the value %q", err, value(l))
		}
		full.Store(false)
		time.Sleep(2 * writeRetryDelay)
		if value(l) != "waits" {
			t.Errorf("with room again the value is %q", value(l))
		}
	})
}

// The fixtures are checkpoint records of each feature level. Every later build must read them.
func TestFrozenCheckpoint(t *testing.T) {
	for name, want := range map[string]string{
		"checkpoint.v1": "2 [node 1 (db1:7070)] [-5 5] {1 [1] []} frozen",
		"checkpoint.v2": "1 [node 1 (db1:7070)] [-5 5] {0 [1 2 3] [1]} ", // halfway through a change of voters
	} {
		fixture, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		disk := vfs.NewMem()
		file, err := commitlog.Open(commitlog.Config{FS: disk, Dir: "log"}, nil)
		if err == nil {
			_, err = file.Append(fixture)
		}
		if err != nil || file.Close() != nil {
			t.Fatal(err)
		}
		l := mustStart(t, disk)
		s := l.State()
		if got := fmt.Sprint(s.Epoch, s.Nodes, s.Nodes[0].Tokens, l.Roles(), " ", value(l)); got != want {
			t.Errorf("%s gives %s, want %s", name, got, want)
		}
	}
}

func TestCheckpointsOfALargeStateCostNoMoreThanTheChanges(t *testing.T) {
	const stateBytes = 1 << 20
	l := mustStart(t, vfs.NewMem())
	change := func(r metadata.Record) {
		p := metadata.Proposal{Base: l.State().Epoch, Change: metadata.Change{Records: []metadata.Record{r}}}
		encoded, _ := p.Encode()
		// The second call returns once the log has done all that follows from the first.
		if err := errors.Join(l.Propose(t.Context(), encoded), l.do(t.Context(), func() error { return nil })); err != nil {
			t.Fatal(err)
		}
	}
	change(metadata.Record{Kind: "test", Name: "large", Value: make([]byte, stateBytes)})
	for range 4 * checkpointAfter {
		change(metadata.Record{Kind: "test", Name: "small", Value: []byte{1}})
	}
	// The large change and one checkpoint, each in base 64, and the small changes.
	if written := l.journal.file.End(); written < 2*stateBytes || written > 4*stateBytes {
		t.Errorf("the journal took %d bytes for a state of %d", written, stateBytes)
	}
}
