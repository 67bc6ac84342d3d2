package anillo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/vfs"
)

// BackupConfig gives a node a backup repository, and says what it does with it.
type BackupConfig struct {
	// Repo is the repository's folder. Bucket, if set, holds the repository instead.
	Repo   string
	Bucket Bucket
	// Passphrase unlocks the repository, which is created if it is missing.
	Passphrase string
	// Schedule is such as "full sun 02:00, incremental daily 02:00, drill mon 04:00", in UTC.
	Schedule string
	// Archive, if not zero, is how often commit logs are archived, for restores to a time.
	Archive time.Duration
	// Retention, if not zero, is how long a Bucket keeps each object from being destroyed.
	Retention time.Duration
}

// A Bucket is object storage, such as S3, whose client this package does not link.
type Bucket = repo.Bucket

func (c *BackupConfig) check() error {
	_, err := backup.ParseSchedule(c.Schedule)
	switch {
	case err != nil:
		return fmt.Errorf("--backup-schedule: %w", err)
	case c.bucket() == nil && (c.Schedule != "" || c.Archive != 0 || c.Retention != 0):
		return errors.New("backups need a place to go: add --backup-repo")
	case c.bucket() != nil && c.Passphrase == "":
		return errors.New("--backup-repo needs a passphrase: set ANILLO_PASSPHRASE or give --passphrase-file")
	case c.Bucket == nil && strings.Contains(c.Repo, "://"):
		return fmt.Errorf("the backup repository %s is not a folder, and no Bucket was given", c.Repo)
	case c.Bucket == nil && c.Retention != 0:
		return errors.New("--backup-retention needs a repository in S3, with Object Lock")
	case c.Archive < 0 || c.Retention < 0:
		return errors.New("--backup-archive and --backup-retention cannot be negative")
	}
	return nil
}

func (c *BackupConfig) bucket() Bucket {
	if c.Bucket == nil && c.Repo != "" {
		return repo.Folder{FS: vfs.OS, Dir: c.Repo}
	}
	return c.Bucket
}

// openBackups comes before the cluster starts, because the service answers peers.
func (n *Node) openBackups(context.Context) error {
	c := &n.config.Backup
	schedule, err := backup.ParseSchedule(c.Schedule)
	if err != nil {
		return err
	}
	n.backups = backup.New(backup.Config{
		Cluster: n.cluster, Coordinator: n.coordinator, Store: n.replica.Store(), Door: store.Rebuilder{},
		FS: n.fs, Scratch: n.path(defaults.ScratchDir), Local: n.path(defaults.BackupsDir),
		Bucket: c.bucket(), Passphrase: c.Passphrase, Retention: c.Retention, Schedule: schedule, Archive: c.Archive,
		Now: time.Now, Logger: n.config.Logger,
	})
	n.onClose(func() error {
		n.backups.Close()
		return nil
	})
	return nil
}

func (n *Node) startBackups(ctx context.Context) error { return n.backups.Start(ctx) }
