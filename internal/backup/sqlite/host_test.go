//go:build unix

package sqlite

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/vfs"
)

func TestARestoreFollowsALinkAndKeepsTheOwner(t *testing.T) {
	l := newLedger(t, newRepository(t), "wal", 4096)
	b, link := l.take(repo.Full), filepath.Join(t.TempDir(), "link.db")
	check(t, l.book())
	check(t, l.Close())
	check(t, os.Symlink(l.path, link))
	check(t, os.WriteFile(l.path+"-wal", []byte("stale"), 0o600))
	check(t, os.Chmod(l.path, 0o640))
	owner := os.Geteuid()
	if owner == 0 {
		owner = 1234
		check(t, os.Chown(l.path, owner, owner))
	}

	check(t, Restore(t.Context(), b, link, true))
	if target, err := os.Readlink(link); target != l.path {
		t.Errorf("the link leads to %q (%v)", target, err)
	}
	info, err := os.Stat(l.path)
	check(t, err)
	if uid := int(info.Sys().(*syscall.Stat_t).Uid); uid != owner || info.Mode().Perm() != 0o640 {
		t.Errorf("the file is user %d's, with the mode %v", uid, info.Mode())
	}
	if _, err := os.Stat(l.path + "-wal"); err == nil {
		t.Error("the target's journal is left")
	}
	if entries := audit(t, l.path); entries != 2000 {
		t.Errorf("the target has %d entries", entries)
	}
}

// Whatever has a name in the scratch folder at some moment is what a kill at that moment would leave.
func TestAKillLeavesNothingInScratch(t *testing.T) {
	scratch, stages := t.TempDir(), map[string]bool{}
	look := func(stage string, _, _ int64) {
		stages[stage] = true
		check(t, filepath.WalkDir(scratch, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				t.Fatalf("%s: a kill would leave %s", strings.ToLower(stage), path)
			}
			return err
		}))
	}
	r, err := repo.Open(t.Context(), repo.Folder{FS: vfs.NewMem(), Dir: "repo"}, repo.Options{Passphrase: "secret", Create: true, Progress: look})
	check(t, err)
	l := newLedger(t, r, "wal", 4096)
	b, err := Create(t.Context(), r, repo.Full, l.path, scratch, l.take(repo.Full).Time)
	check(t, err)
	reader, err := r.Read(t.Context(), b)
	check(t, err)
	rows, err := Rehearse(t.Context(), reader, scratch)
	if err != nil || rows["entries"] != 2000 || !stages["Copying the database"] || !stages["Checking the database"] {
		t.Errorf("%v, %v, after %v", rows, err, stages)
	}
}
