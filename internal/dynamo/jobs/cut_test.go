package jobs_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

func TestARestoreThatEndsDuringASnapshotIsNotBackedUpInPart(t *testing.T) {
	withSite(t, one, func(s *site) {
		arn := s.backUp("a", "first")
		s.bucket.stalled.Store(true)
		s.must("a", "RestoreTableFromBackup", restoreTo, arn, "copy")
		s.addItem("a") // for the snapshot to flush
		s.Disk("a").Intercept(func(ctx context.Context, op vfs.Op, name string) error {
			if op != vfs.OpCreate || !strings.HasPrefix(name, simulation.StorageDir) || !strings.HasSuffix(name, ".sst") {
				return nil
			}
			s.bucket.stalled.Store(false)
			return wait.Sleep(ctx, 3*time.Second)
		})
		ctx, backups := s.T.Context(), s.door("a").backups
		r, err := backups.Repository(ctx)
		s.Must(err)
		b, err := backup.Take(ctx, backups.Do, r, backup.Options{Kind: repo.Full})
		s.Must(err)
		reader, err := r.Read(ctx, b)
		s.Must(err)
		p, err := restore.At(reader)
		s.Must(err)
		plan, err := store.Rebuilder{}.Rebuild(p.State.Schema, p.State.Schema.Table("dynamodb", "copy"), "again")
		s.Must(err)
		s.Must(p.RestoreTables(ctx, backups.Do, backups.Scratch(), plan))
		s.expectRestored("a", "again")
	})
}
