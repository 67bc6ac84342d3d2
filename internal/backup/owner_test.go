//go:build unix

package backup_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// giveAway makes a folder another user's if the test may, and returns its owner.
func giveAway(t *testing.T, dir string) (owner int) {
	if owner = os.Geteuid(); owner == 0 {
		owner = 1234
		check(t, os.Chown(dir, owner, owner))
	}
	return owner
}

func expectOwner(t *testing.T, dir string, owner int) {
	t.Helper()
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != owner {
			t.Errorf("%s is not user %d's", path, owner)
		}
		return err
	}))
}

func TestARestoreFollowsALinkAndKeepsTheOwner(t *testing.T) {
	t.Parallel()
	v, n := openVault(t, t.TempDir()), start(t, inMemory())
	n.createShop(1)
	n.trade(0)
	b, orders := v.take(n, repo.Full), n.cql(selectOrders, "shop.orders")

	// As systemd lays out the folder of a dynamic user.
	lib := t.TempDir()
	link, target := filepath.Join(lib, "anillo"), filepath.Join(lib, "private", "anillo")
	check(t, os.Symlink(filepath.Join("private", "anillo"), link))
	restore := func() {
		t.Helper()
		_, err := v.at(b).RestoreFolder(t.Context(), store.Rebuilder{}, link, true)
		check(t, err)
		if _, err := os.Readlink(link); err != nil {
			t.Fatalf("the link is replaced: %v", err)
		}
	}
	check(t, os.Mkdir(filepath.Dir(target), 0o755))
	parentsOwner := giveAway(t, filepath.Dir(target))
	restore() // to a target that is missing
	expectOwner(t, target, parentsOwner)
	check(t, os.Chown(filepath.Dir(target), os.Geteuid(), os.Getegid()))
	check(t, os.Chmod(target, 0o750))
	owner := giveAway(t, target)
	restore()
	expectOwner(t, target, owner)
	if info, err := os.Stat(target); err != nil || info.Mode().Perm() != 0o750 {
		t.Errorf("the folder is %v (%v)", info.Mode(), err)
	}
	start(t, anillo.Config{Dir: link}).expectShop(orders, "1")
}

func TestRootLeavesARepositoryToItsOwner(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	owner := giveAway(t, place)
	openVault(t, place).take(start(t, inMemory()), repo.Full)
	expectOwner(t, place, owner)
}
