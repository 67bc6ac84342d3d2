package backup_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/backup/repo"
)

func TestEveryMissingPieceOfTheArchiveIsNoticed(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	v, n := openVault(t, place), start(t, archiving(place))
	b := n.firstBackup()
	n.awaitArchive()
	n.createShop(1)
	n.trade(0)
	for range 3 { // pieces that hold no write
		n.awaitArchive()
	}
	check(t, n.Close())
	_, err := v.Verify(t.Context())
	check(t, err)
	_, err = v.Drill(t.Context(), b, rehearse)
	check(t, err)

	logs, err := v.Logs(t.Context(), b.Source, time.Time{})
	check(t, err)
	for i, l := range logs[1 : len(logs)-1] {
		path := filepath.Join(place, "logs", l.Name)
		check(t, os.Rename(path, path+".away"))
		_, verifying := v.Verify(t.Context())
		_, drilling := v.Drill(t.Context(), b, rehearse)
		for _, err := range []error{verifying, drilling} {
			if err == nil || !strings.Contains(err.Error(), "has a gap") {
				t.Fatalf("without piece %d of %d: %v", i+2, len(logs), err)
			}
		}
		check(t, os.Rename(path+".away", path))
	}
}

// archiveAround runs an archiving node for the length of some work, and returns the pieces.
func archiveAround(t *testing.T, config anillo.Config, v vault, work func(*node)) []repo.Log {
	n := start(t, config)
	b := n.firstBackup()
	work(n)
	check(t, n.Close())
	logs, err := v.Logs(t.Context(), b.Source, time.Time{})
	check(t, err)
	return logs
}

func (v vault) audits() []repo.LogAudit {
	audits, err := archive.Audits(v.t.Context(), v.Repository)
	check(v.t, err)
	return audits
}

func TestTheStartOfTheArchiveIsMissed(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	v, config := openVault(t, place), archiving(place)
	config.Dir = t.TempDir()
	logs := archiveAround(t, config, v, func(n *node) {
		n.createShop(1)
		n.trade(0)
		n.awaitArchive()
	})
	for _, l := range logs[:len(logs)-1] {
		check(t, os.Remove(filepath.Join(place, "logs", l.Name)))
	}
	all, err := v.List(t.Context())
	check(t, err)
	_, verifying := v.Verify(t.Context(), v.audits()...)
	_, drilling := v.Drill(t.Context(), all[0], rehearse)
	for _, err := range []error{verifying, drilling, v.CheckLogs(t.Context(), "", v.audits()...)} {
		if _, ok := errors.AsType[*repo.Gap](err); !ok {
			t.Errorf("got %v", err)
		}
	}

	n := start(t, config)
	n.awaitFailure("has a gap")
	await(t, "a backup to bridge the gap", func() bool { return len(n.report().Backups) == 2 })
}

func TestAPauseInArchivingIsNoDamage(t *testing.T) {
	t.Parallel()
	place := t.TempDir()
	v, config := openVault(t, place), archiving(place)
	config.Dir = t.TempDir()
	archiveAround(t, config, v, func(n *node) {
		n.createShop(1)
		n.createBank()
		n.enableRecovery("bank")
	})
	for day := range 2 { // a start lets go of the log that the last run flushed
		n := start(t, anillo.Config{Dir: config.Dir})
		n.trade(day)
		n.refuses("--backup-archive", "RestoreTableToPointInTime", restoreToTime, "bank", "copy", `"UseLatestRestorableTime": true`)
		n.cut() // which also flushes the node's own tables
		check(t, n.Close())
	}
	var bridge *repo.Backup
	archiveAround(t, config, v, func(n *node) {
		await(t, "a backup to bridge the pause", func() bool { return len(n.report().Backups) == 2 })
		bridge = n.report().Backups[1]
		n.awaitArchive()
		if earliest, _ := n.restorable("bank"); earliest != seconds(bridge.Time) {
			t.Errorf("the earliest restorable time is %v, and the pause was bridged at %v", earliest, seconds(bridge.Time))
		}
	})
	check(t, v.CheckLogs(t.Context(), "", v.audits()...))
	verified, err := v.Verify(t.Context(), v.audits()...)
	if err != nil || len(verified.Warnings) != 1 || !strings.Contains(verified.Warnings[0], "before it was archived") {
		t.Errorf("%+v, %v", verified, err)
	}
	_, err = v.Drill(t.Context(), bridge, rehearse)
	check(t, err)
}
