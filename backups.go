package anillo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/schedule"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/hooks"
	"github.com/anillodb/anillo/internal/vfs"
)

// BackupConfig gives a node a backup repository, and says what it does with it.
type BackupConfig struct {
	// Repo is the repository's folder. Only the anillo command links a client for S3.
	Repo string
	// Passphrase unlocks the repository, which is created if it is missing.
	Passphrase string
	// Schedule is such as "full sun 02:00, incremental daily 02:00, drill mon 04:00", in UTC.
	Schedule string
	// AllReplicas has the backups that the node takes by itself store every replica's files, and not one copy.
	AllReplicas bool
	// Archive, if not zero, is how often commit logs are archived, for restores to a time.
	Archive time.Duration
}

func (c *BackupConfig) check(h hooks.Hooks) error {
	_, err := schedule.Parse(c.Schedule)
	switch {
	case err != nil:
		return fmt.Errorf("--backup-schedule: %w", err)
	case c.Repo == "" && (c.Schedule != "" || c.Archive != 0 || c.AllReplicas || h.Retention != 0):
		return errors.New("backups need a place to go: add --backup-repo")
	case c.Repo != "" && c.Passphrase == "":
		return errors.New("--backup-repo needs a passphrase: set ANILLO_PASSPHRASE or give --passphrase-file")
	case h.Bucket == nil && strings.Contains(c.Repo, "://"):
		return fmt.Errorf("the backup repository %s is not a folder, which an embedded node needs", c.Repo)
	case h.Bucket == nil && h.Retention != 0:
		return errors.New("--backup-retention needs a repository in S3, with Object Lock")
	case c.Archive < 0 || h.Retention < 0:
		return errors.New("--backup-archive and --backup-retention cannot be negative")
	}
	return nil
}

// openBackups comes before the cluster starts, because the service answers peers.
func (n *Node) openBackups(context.Context) error {
	c := &n.config.Backup
	tasks, err := schedule.Parse(c.Schedule)
	if err != nil {
		return err
	}
	bucket := n.hooks.Bucket
	if bucket == nil && c.Repo != "" {
		bucket = repo.Folder{FS: vfs.OS, Dir: c.Repo}
	}
	n.backups = node.New(node.Config{
		Cluster: n.cluster, Coordinator: n.coordinator, Replica: n.replica, Door: store.Rebuilder{},
		FS: n.fs, Scratch: n.path(defaults.ScratchDir), Local: n.path(defaults.BackupsDir),
		Bucket: bucket, Passphrase: c.Passphrase, Retention: n.hooks.Retention, Schedule: tasks, AllReplicas: c.AllReplicas, Archive: c.Archive,
		Now: n.cluster.Now, Logger: n.config.Logger,
	})
	n.onClose(func() error {
		n.backups.Close()
		return nil
	})
	return nil
}

func (n *Node) startBackups(ctx context.Context) error {
	if err := n.backups.Start(ctx); err != nil {
		return err
	}
	n.jobs.Start()
	n.onClose(func() error {
		n.jobs.Close()
		return nil
	})
	return nil
}
