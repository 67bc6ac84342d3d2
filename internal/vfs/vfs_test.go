package vfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onEach runs a test on every file system, in a fresh directory.
func onEach(t *testing.T, test func(t *testing.T, files FS, dir string)) {
	systems := map[string]FS{
		"os":        OS,
		"mem":       NewMem(),
		"intercept": Intercept(NewMem(), func(Op, string) error { return nil }),
	}
	for name, files := range systems {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			must(t, files.MkdirAll(dir))
			test(t, files, dir)
		})
	}
}

func TestNames(t *testing.T) {
	onEach(t, func(t *testing.T, files FS, dir string) {
		one, two := filepath.Join(dir, "one"), filepath.Join(dir, "two")
		must(t, WriteFile(files, one, []byte("first")))
		must(t, WriteFile(files, two, []byte("second")))
		must(t, files.MkdirAll(filepath.Join(dir, "sub")))
		must(t, files.Rename(one, two))
		if names, err := files.List(dir); !slices.Equal(names, []string{"sub", "two"}) {
			t.Errorf("List = %q, %v", names, err)
		}
		if data, err := ReadFile(files, two); string(data) != "first" {
			t.Errorf("ReadFile = %q, %v", data, err)
		}
		if _, err := files.Open(one); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open of a renamed file: %v", err)
		}
		if files.Remove(dir) == nil {
			t.Error("removed a directory that is not empty")
		}
		must(t, files.Remove(two))
		must(t, files.Remove(filepath.Join(dir, "sub")))
		if err := files.Remove(two); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("second Remove: %v", err)
		}
		if free, err := files.Free(dir); free <= 0 {
			t.Errorf("Free = %d, %v", free, err)
		}
	})
}

func TestLogIsReadableAsWritten(t *testing.T) {
	onEach(t, func(t *testing.T, files FS, dir string) {
		name := filepath.Join(dir, "log")
		f, err := files.CreateLog(name, 4096)
		must(t, err)
		defer f.Close()
		for _, part := range []string{"one ", "two"} {
			_, err := io.WriteString(f, part)
			must(t, err)
		}
		if data, err := ReadFile(files, name); strings.TrimRight(string(data), "\x00") != "one two" {
			t.Errorf("ReadFile = %q, %v", data, err)
		}
		must(t, f.Sync())
	})
}

func TestLockIsExclusive(t *testing.T) {
	onEach(t, func(t *testing.T, files FS, dir string) {
		name := filepath.Join(dir, "lock")
		for range 2 {
			lock, err := files.Lock(name)
			must(t, err)
			if _, err := files.Lock(name); !errors.Is(err, ErrLocked) {
				t.Errorf("second Lock: %v", err)
			}
			must(t, lock.Close())
		}
	})
}

func TestCrashKeepsOnlyWhatWasSynced(t *testing.T) {
	m := NewMem()
	kept, _ := m.Create("kept")
	_, _ = io.WriteString(kept, "synced")
	must(t, errors.Join(kept.Sync(), m.SyncDir(".")))
	_, _ = io.WriteString(kept, strings.Repeat("x", 1000))
	unnamed, _ := m.Create("unnamed")
	must(t, unnamed.Sync())

	after := m.Crash(nil)
	names, _ := after.List(".")
	if data, _ := ReadFile(after, "kept"); string(data) != "synced" || len(names) != 1 {
		t.Errorf("after the crash: %q in %q", data, names)
	}
	outcomes := map[string]bool{}
	for seed := range uint64(20) {
		data, _ := ReadFile(m.Crash(rand.New(rand.NewPCG(seed, 0))), "kept")
		if !strings.HasPrefix(string(data), "synced") {
			t.Fatalf("seed %d lost synced data: %q", seed, data)
		}
		outcomes[string(data)] = true
	}
	if len(outcomes) < 10 {
		t.Errorf("20 seeds tore the file in only %d ways", len(outcomes))
	}
}

func TestCapacity(t *testing.T) {
	m := NewMem()
	m.SetCapacity(10)
	must(t, WriteFile(m, "a", make([]byte, 8)))
	if err := WriteFile(m, "b", make([]byte, 8)); !IsFull(err) {
		t.Fatalf("write past the capacity: %v", err)
	}
	must(t, m.Remove("a"))
	must(t, WriteFile(m, "b", make([]byte, 8)))
	if m.Used() != 8 {
		t.Errorf("Used = %d, want 8", m.Used())
	}
}

func TestAnOldCopyIsPutBackUndamaged(t *testing.T) {
	m := NewMem()
	write := func(name, data string) {
		t.Helper()
		must(t, m.MkdirAll(filepath.Dir(name)))
		must(t, WriteFile(m, name, []byte(data)))
	}
	write("a/deep/file", "old")
	write("ab/file", "old")
	snapshot := m.Clone()
	must(t, m.Damage("a/deep/file", bytes.ToUpper))
	if data, _ := ReadFile(m, "a/deep/file"); string(data) != "OLD" {
		t.Errorf("the damaged file holds %q", data)
	}
	write("a/later", "new")
	write("ab/file", "new")

	m.CopyFrom(snapshot, "a")
	for name, want := range map[string]string{"a/deep/file": "old", "a/later": "", "ab/file": "new"} {
		if data, _ := ReadFile(m.Crash(nil), name); string(data) != want {
			t.Errorf("%s holds %q, want %q", name, data, want)
		}
	}
	if m.Used() != 6 {
		t.Errorf("%d bytes are used, want 6", m.Used())
	}
}

func TestRandomAccess(t *testing.T) {
	onEach(t, func(t *testing.T, files FS, dir string) {
		name, contents := filepath.Join(dir, "file"), bytes.Repeat([]byte("0123456"), 10_000)
		must(t, WriteFile(files, name, contents))
		opened, err := files.Open(name)
		must(t, err)
		f := RandomAccess(opened)
		defer f.Close()
		f.Prefetch(0, int64(2*len(contents)))
		got := make([]byte, 5000)
		if f.TryReadAt(got, 1) && !bytes.Equal(got, contents[1:5001]) {
			t.Error("TryReadAt gave other bytes")
		}
		if n, err := f.ReadAt(got, 9); n != len(got) || !bytes.Equal(got, contents[9:5009]) {
			t.Errorf("ReadAt = %d, %v", n, err)
		}
		nearEnd := int64(len(contents) - 10)
		if n, err := f.ReadAt(got, nearEnd); f.TryReadAt(got, nearEnd) || n != 10 || !errors.Is(err, io.EOF) {
			t.Errorf("past the end, ReadAt = %d, %v", n, err)
		}
	})
}
