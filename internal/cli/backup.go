package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/backup/hostfs"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/cli/repocmd"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

func newBackup() *cobra.Command {
	engine := repocmd.Engine{
		Name: backup.Engine, Program: "anillo backup",
		Audits: archive.Audits,
		Rehearse: func(ctx context.Context, b *repo.Reader, scratch string) (repo.Rows, error) {
			files := hostfs.NewScratch(scratch)
			defer files.Close()
			return restore.Rehearse(ctx, b, store.Rebuilder{}, restore.Scratch{FS: files, Dir: "drill"})
		},
	}
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Take, prove and restore encrypted backups",
		Example: `  export ANILLO_PASSPHRASE=...
  anillo backup create --repo /backups
  anillo backup drill --repo /backups
  anillo backup restore --repo /backups --data ./restored`,
	}
	cmd.AddCommand(newBackupCreate(engine), newBackupRestore(engine))
	cmd.AddCommand(engine.Commands()...)
	return cmd
}

func newBackupCreate(engine repocmd.Engine) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Back up a running node, or its whole cluster",
		Long: `Back up the whole cluster of a node, with its schema and roles, while it takes
writes. This process encrypts and stores the data, so only it needs to reach the
repository, which it creates if it is missing.`,
		Example: `  anillo backup create --repo /backups
  anillo backup create --repo s3://backups/shop --kind incremental --host db1`,
	}
	var node *remote
	var allReplicas bool
	engine.NewCreate(cmd, func(ctx context.Context, s *repocmd.Session, kind repo.Kind, _ []string) (*repo.Backup, error) {
		api, err := node.admin()
		if err != nil {
			return nil, err
		}
		defer api.Close()
		return backup.Take(ctx, api.BackupStep, s.Repository, backup.Options{Kind: kind, AllReplicas: allReplicas})
	})
	cmd.Flags().BoolVar(&allReplicas, "all-replicas", false, "store every replica's files, not one copy and what it lacks")
	node = addRemote(cmd)
	return cmd
}

func (f *serveFlags) addBackups(flags *pflag.FlagSet) {
	b := &f.Backup
	flags.StringVar(&b.Repo, "backup-repo", "", "keep backups at `PLACE`, a folder or s3://BUCKET/PREFIX, with the passphrase in "+repocmd.PassphraseVariable)
	flags.StringVar(&f.passphraseFile, "passphrase-file", "", "read the passphrase of --backup-repo from `FILE` instead")
	flags.StringVar(&b.Schedule, "backup-schedule", "", "follow a `SCHEDULE` in UTC, such as 'full sun 02:00, incremental daily 02:00, drill mon 04:00'")
	flags.BoolVar(&b.AllReplicas, "backup-all-replicas", false, "have scheduled backups store every replica's files, not one copy and what it lacks")
	flags.DurationVar(&b.Archive, "backup-archive", 0, "archive the commit log once in this `DURATION`, for restores to a time; 20s if none is given")
	flags.Lookup("backup-archive").NoOptDefVal = (20 * time.Second).String()
	flags.Var((*repocmd.Days)(&f.hooks.Retention), "backup-retention", "lock backups for this `DURATION`, such as 30d, with S3 Object Lock")
}

func (f *serveFlags) completeBackups() (err error) {
	b := &f.Backup
	if b.Passphrase, err = kit.Secret(f.passphraseFile, repocmd.PassphraseVariable); err == nil && strings.Contains(b.Repo, "://") {
		f.hooks.Bucket, err = repocmd.OpenBucket(b.Repo)
	}
	return err
}
