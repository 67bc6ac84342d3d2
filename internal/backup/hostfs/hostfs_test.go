//go:build unix

package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestResolve(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	check(t, os.MkdirAll(filepath.Join(root, "deep/folder"), 0o700))
	for link, target := range map[string]string{"shortcut": "deep/folder", "deep/folder/up": "../missing", "twice": "shortcut/", "loop": "loop"} {
		check(t, os.Symlink(target, filepath.Join(root, link)))
	}
	for path, want := range map[string]string{"new/file": "new/file", "deep": "deep", "twice/": "deep/folder", "shortcut/up": "deep/missing"} {
		if got, err := Resolve(root + "/" + path); got != filepath.Join(root, want) {
			t.Errorf("%s leads to %s (%v)", path, got, err)
		}
	}
	if _, err := Resolve(root + "/loop"); err == nil || !strings.Contains(err.Error(), "symbolic links") {
		t.Errorf("a loop: %v", err)
	}
}

func TestScratchFilesHaveNoNameOnDisk(t *testing.T) {
	dir := t.TempDir()
	s := NewScratch(dir)
	check(t, s.MkdirAll("a"))
	check(t, vfs.WriteFile(s, "a/file", []byte("old")))
	old, err := s.Open("a/file")
	check(t, err)
	check(t, vfs.WriteFile(s, "a/file", []byte("newer")))
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("the folder has %v (%v)", left, err)
	}
	if names, err := s.List("a"); !slices.Equal(names, []string{"file"}) {
		t.Errorf("listed %v (%v)", names, err)
	}
	if data, err := vfs.ReadFile(s, "./a/file"); string(data) != "newer" {
		t.Errorf("read %q (%v)", data, err)
	}

	data := make([]byte, 3)
	if _, err := old.ReadAt(data, 0); string(data) != "old" {
		t.Errorf("a replaced file that is still open has %q (%v)", data, err)
	}
	check(t, old.Close())
	if _, err := old.ReadAt(data, 0); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("a file without a name or a reader is not freed: %v", err)
	}
	check(t, s.Remove("a/file"))
	if _, err := s.Open("a/file"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a removed file: %v", err)
	}
	check(t, s.Close())
}
