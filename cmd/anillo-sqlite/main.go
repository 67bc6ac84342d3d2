// Command anillo-sqlite backs up SQLite databases, to the same repositories as
// Anillo. It is a binary of its own so that the server links no SQLite.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/sqlite"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/cli/repocmd"
)

func main() { os.Exit(kit.Main(newRoot())) }

func newRoot() *cobra.Command {
	engine := repocmd.Engine{Name: sqlite.Engine, Program: "anillo-sqlite", Rehearse: sqlite.Rehearse}
	root := &cobra.Command{
		Use:   engine.Program,
		Short: "Encrypted, incremental backups of SQLite databases",
		Long: `Encrypted, incremental backups of SQLite databases, taken while they are in use.

Every flag can also be set in the environment: --repo is ANILLO_REPO.`,
		Example: `  export ANILLO_PASSPHRASE=...
  anillo-sqlite create --repo /backups shop.db
  anillo-sqlite drill --repo /backups
  anillo-sqlite restore --repo /backups restored.db`,
	}
	root.AddCommand(newCreate(engine), newRestore(engine))
	root.AddCommand(engine.Commands()...)
	return root
}

func newCreate(engine repocmd.Engine) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create FILE",
		Short:   "Back up a database, which may be in use",
		Example: "  anillo-sqlite create --repo /backups --kind incremental shop.db",
		Args:    cobra.ExactArgs(1),
	}
	engine.NewCreate(cmd, func(ctx context.Context, s *repocmd.Session, kind repo.Kind, args []string) (*repo.Backup, error) {
		return sqlite.Create(ctx, s.Repository, kind, args[0], s.Scratch(), time.Now())
	}).AddScratch()
	return cmd
}

func newRestore(engine repocmd.Engine) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Restore a database to a file",
		Example: "  anillo-sqlite restore --repo /backups restored.db\n  anillo-sqlite restore --repo /backups --backup 3f9c01ab22e7 --force shop.db",
		Args:    cobra.ExactArgs(1),
	}
	var force bool
	engine.NewCommand(cmd, func(ctx context.Context, s *repocmd.Session, args []string) error {
		path, err := filepath.Abs(args[0])
		if err != nil {
			return err
		}
		b, err := s.Choose(ctx, func(all repo.Backups) (repo.Backups, error) { return backupsFor(all, path) })
		if err != nil {
			return err
		}
		reader, err := s.Read(ctx, b)
		if err == nil {
			err = sqlite.Restore(ctx, reader, path, force)
		}
		if err != nil {
			return s.Explain(ctx, err)
		}
		return s.Report(b, "Restored backup %s of %s, as of %s, to %s.", b.ID, b.Source, repocmd.Moment(b.Time), args[0])
	}).AddChoice()
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if it exists; no program may have it open")
	return cmd
}

// backupsFor returns the backups of the database that was at path, or of the only one there is.
func backupsFor(all repo.Backups, path string) (repo.Backups, error) {
	if own := all.Of(path); len(own) > 0 {
		return own, nil
	}
	if len(all.Of(all[0].Source)) < len(all) {
		return nil, fmt.Errorf("the repository holds several databases, and none was at %s: choose with --backup", path)
	}
	return all, nil
}
