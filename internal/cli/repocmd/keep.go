package repocmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cli/kit"
)

// NewCreate completes an engine's create command.
func (e Engine) NewCreate(cmd *cobra.Command, take func(context.Context, *Session, repo.Kind, []string) (*repo.Backup, error)) *Session {
	var kind repo.Kind
	s := e.NewCommand(cmd, func(ctx context.Context, s *Session, args []string) error {
		started := time.Now()
		b, err := take(ctx, s, kind, args)
		if err != nil {
			return err
		}
		if s.retention != 0 && b.LockedUntil.IsZero() {
			return fmt.Errorf("backup %s is stored, but --retention is not confirmed: %s", b.ID, b.Warning)
		}
		if b.Warning != "" {
			s.Notify("Warning: %s.", b.Warning)
		}
		if b.Kind != kind {
			s.Notify("There was no whole backup of this database to build on, so this one is full.")
		}
		read := ""
		if b.Read != nil {
			read = kit.Size(*b.Read) + " read and "
		}
		return s.Report(b, "Created %s backup %s in %.1fs: %s%s stored for %s of data; a restore needs %s.",
			b.Kind, b.ID, time.Since(started).Seconds(), read, kit.Size(b.Stored), kit.Size(b.Size), kit.Plural(len(b.Chain()), "piece"))
	})
	name := cmd.Flags().String("kind", string(repo.Full), "`KIND` full; differential, since the last full; or incremental, since the last backup")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		kind, err = repo.ParseKind(*name)
		return err
	}
	s.create = true
	s.addRetention()
	return s
}

func (e Engine) newCopy() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy --to PLACE",
		Short: "Mirror the repository to a second one",
		Long: `Copy to a mirror the backups that it lacks, authenticating them on the way.

The mirror is a repository with the same passphrase. Nothing is deleted from it.`,
		Example: "  PROGRAM copy --repo /backups --to s3://offsite/shop --retention 30d",
	}
	var to string
	s := e.NewCommand(cmd, func(ctx context.Context, s *Session, _ []string) error {
		mirror, err := OpenBucket(to)
		if err != nil {
			return err
		}
		copied, err := s.Copy(ctx, mirror, time.Duration(s.retention))
		if err != nil {
			return err
		}
		return s.Report(copied, "Copied %s, %s, to %s.", kit.Plural(copied.Backups, "backup"), kit.Size(copied.Bytes), to)
	})
	s.addRetention()
	s.addDeleted()
	cmd.Flags().StringVar(&to, "to", "", "the mirror's `PLACE`")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

func (e Engine) newPrune() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove old backups",
		Long: `Keep the last backup of each recent day, week and month that has one, and all
that those need. Remove the rest. It is safe beside a running backup.`,
		Example: "  PROGRAM prune --repo /backups --dry-run\n  PROGRAM prune --repo /backups --keep-monthly 12",
	}
	policy, dryRun := repo.DefaultPolicy, false
	e.NewCommand(cmd, func(ctx context.Context, s *Session, _ []string) error {
		pruned, err := s.Prune(ctx, policy, dryRun)
		if err != nil {
			return err
		}
		verb := "Removed"
		if dryRun {
			verb = "Would remove"
		}
		var lines string
		for _, b := range pruned.Removed {
			lines += b.ID + "  " + Moment(b.Time) + "  " + string(b.Kind) + "\n"
		}
		return s.Report(pruned, "%s%s %s, %s.", lines, verb, kit.Plural(len(pruned.Removed), "backup"), kit.Size(pruned.Bytes))
	})
	flags := cmd.Flags()
	flags.IntVar(&policy.Daily, "keep-daily", policy.Daily, "keep a backup of each of `N` days")
	flags.IntVar(&policy.Weekly, "keep-weekly", policy.Weekly, "keep a backup of each of `N` weeks")
	flags.IntVar(&policy.Monthly, "keep-monthly", policy.Monthly, "keep a backup of each of `N` months")
	flags.BoolVar(&dryRun, "dry-run", false, "only say what would be removed")
	return cmd
}

func (e Engine) newPassphrase() *cobra.Command {
	const variable = "ANILLO_NEW_PASSPHRASE"
	cmd := &cobra.Command{
		Use:     "passphrase",
		Short:   "Change the repository's passphrase",
		Example: "  PROGRAM passphrase --repo /backups",
	}
	var file string
	e.NewCommand(cmd, func(ctx context.Context, s *Session, _ []string) error {
		passphrase, typed, err := s.readPassphrase(file, variable, "New passphrase: ")
		if err == nil && typed {
			err = s.confirm(passphrase)
		}
		if err == nil {
			err = s.ChangePassphrase(ctx, passphrase)
		}
		if err != nil {
			return err
		}
		return s.Report(struct{}{}, "Changed the passphrase. Change it on each mirror too, and restart each node that uses the repository with it.")
	})
	cmd.Flags().StringVar(&file, "new-passphrase-file", "", "read the new passphrase from `FILE`, not "+variable+" or a prompt")
	return cmd
}
