package backup_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup/repo"
)

func (n *node) awaitFailure(cause string) {
	n.t.Helper()
	await(n.t, "the failure "+cause, func() bool { return strings.Contains(n.report().Failure, cause) })
}

func TestANodeNoticesThatItsKeyIsGone(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	keys, aside := filepath.Join(place, "keys"), filepath.Join(t.TempDir(), "keys")
	v, n := openVault(t, place), start(t, archiving(place))
	b := n.firstBackup()

	check(t, os.Rename(keys, aside))
	n.awaitFailure("has backups but no key")
	if r := n.report(); len(r.Backups.Whole()) > 0 || r.BackupAgeSeconds != nil {
		t.Errorf("without a key, the report is %+v", r)
	}
	if _, err := v.Drill(t.Context(), b, rehearse); err == nil {
		t.Error("a drill passed with a key that is only in memory")
	}

	check(t, os.Rename(aside, keys))
	await(t, "the report to recover", func() bool {
		r := n.report()
		return r.Failure == "" && len(r.Backups.Whole()) == 1
	})
}

func TestANodeDoesNotReplaceARepositoryThatIsGone(t *testing.T) {
	t.Parallel()
	place := filepath.Join(t.TempDir(), "mounted")
	config := anillo.Config{Dir: t.TempDir(), Backup: anillo.BackupConfig{Repo: place, Passphrase: passphrase, Schedule: "full sun 02:00"}}
	n := start(t, config)
	n.firstBackup()
	check(t, os.Rename(place, place+".away"))
	if err := n.dynamo("ListBackups", "{}", nil); err == nil {
		t.Fatal("a repository that is gone was listed as empty")
	}
	n.awaitFailure("there is no backup repository")

	check(t, n.Close())
	n = start(t, config)
	n.awaitFailure("there is no backup repository")
	if _, err := os.Stat(place); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the node wrote to the place where its repository was: %v", err)
	}

	// An operator starts afresh.
	v := openVault(t, place)
	check(t, n.dynamo("ListBackups", "{}", nil))
	await(t, "a backup in the new repository", func() bool {
		all, err := v.List(t.Context())
		return err == nil && len(all.Whole()) == 1 && all[0].Kind == repo.Full && n.report().Failure == ""
	})
}

func TestANodeNoticesThatItsBackupsAreGone(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	n := start(t, anillo.Config{Backup: anillo.BackupConfig{Repo: place, Passphrase: passphrase}})
	b := openVault(t, place).take(n, repo.Full)
	// A key that goes and returns has the node look at once.
	prompt := func() {
		check(t, os.Rename(place, place+".away"))
		if err := n.dynamo("ListBackups", "{}", nil); err == nil {
			t.Fatal("a repository that is gone was listed")
		}
		check(t, os.Rename(place+".away", place))
		check(t, n.dynamo("ListBackups", "{}", nil))
	}
	prompt()
	n.firstBackup()
	check(t, os.RemoveAll(filepath.Join(place, "backups")))
	prompt()
	n.awaitFailure("backup " + b.ID)
}

func TestANodeThatStartsMissesTheBackupThatWasDrilled(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	config := anillo.Config{Dir: t.TempDir(), Backup: anillo.BackupConfig{Repo: place, Passphrase: passphrase}}
	v, n := openVault(t, place), start(t, config)
	_, err := v.Drill(t.Context(), v.take(n, repo.Full), rehearse)
	check(t, err)
	check(t, n.Close())
	check(t, os.RemoveAll(filepath.Join(place, "backups")))
	start(t, config).awaitFailure("is gone from the repository, with all others")
}

func TestTheArchiveLagGrowsWhileArchivingFails(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	n := start(t, archiving(place))
	n.firstBackup()
	n.awaitArchive()
	check(t, os.Rename(filepath.Join(place, "keys"), filepath.Join(place, "away")))
	n.awaitFailure("no key")
	await(t, "a lag of many rounds", func() bool { return *n.report().ArchiveLagSeconds > 1 })
	if lag := start(t, inMemory()).report().ArchiveLagSeconds; lag != nil {
		t.Errorf("a node that does not archive has a lag of %v", *lag)
	}
}

func TestABackupThatIsDatedAheadDoesNotHoldUpTheSchedule(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	config := anillo.Config{Dir: t.TempDir()}
	n := start(t, config)
	var status struct {
		ClusterID string `json:"cluster_id"`
	}
	check(t, n.api.Get(t.Context(), "/api/cluster", &status))
	check(t, n.Close())
	_, err := openVault(t, place).Create(t.Context(), repo.Full, &repo.Snapshot{
		Time: time.Now().Add(48 * time.Hour), Source: status.ClusterID, Contents: func() (any, error) { return nil, nil },
	})
	check(t, err)

	config.Backup = anillo.BackupConfig{Repo: place, Passphrase: passphrase, Schedule: "full sun 02:00"}
	n = start(t, config)
	n.awaitFailure("by a wrong clock")
	await(t, "a backup of today", func() bool { return len(n.report().Backups) == 2 })
}
