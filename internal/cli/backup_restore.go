package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/backup/hostfs"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/cli/repocmd"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/schema"
)

type restoreFlags struct {
	node    *remote
	dir, to string
	tables  []string
	force   bool
}

// restored is the report of a restore.
type restored struct {
	Backup  string    `json:"backup"`
	Time    time.Time `json:"time"`
	MovedTo string    `json:"moved_to,omitempty"`
}

func newBackupRestore(engine repocmd.Engine) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore (--data DIR | --table NAME[=NEW],...)",
		Short: "Restore to a new data folder, or restore tables into a running cluster",
		Long: `With --data, write the folder of a new one-node cluster that has all the data,
schema and roles. No server need run. Start it, and let other nodes join.

With --table, restore tables as new ones into the running cluster of --host.
A table is KEYSPACE.TABLE, or dynamodb.TABLE.`,
		Example: `  anillo backup restore --repo /backups --data ./restored
  anillo backup restore --repo /backups --data ./restored --to latest
  anillo backup restore --repo /backups --table shop.orders=orders_old --to 2026-03-01T09:30:00Z`,
	}
	f := new(restoreFlags)
	s := engine.NewCommand(cmd, func(ctx context.Context, s *repocmd.Session, _ []string) error {
		return s.Explain(ctx, f.restore(ctx, s))
	})
	s.AddChoice()
	flags := cmd.Flags()
	flags.StringVar(&f.to, "to", "", "replay the archived commit log up to `TIME`, such as 2026-03-01T09:30:00Z, or latest")
	flags.StringVar(&f.dir, "data", "", "restore everything to the folder `DIR`")
	flags.BoolVar(&f.force, "force", false, "if --data is not empty, move it aside")
	flags.StringSliceVar(&f.tables, "table", nil, "restore `KEYSPACE.TABLE[=[KEYSPACE.]NAME],...` into a running cluster")
	s.AddScratch()
	f.node = addRemote(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case (f.dir == "") == (len(f.tables) == 0):
			return errors.New("give either --data, to restore everything to a new folder, or --table, to restore into a running cluster")
		case f.force && f.dir == "":
			return errors.New("--force goes with --data; a table is never replaced: drop it, or restore it under another name")
		}
		for _, name := range []string{"host", "scratch"} {
			if f.dir != "" && flags.Changed(name) {
				s.Notify("Warning: --%s has no effect with --data.", name)
			}
		}
		return nil
	}
	return cmd
}

func (f *restoreFlags) restore(ctx context.Context, s *repocmd.Session) error {
	p, err := f.locate(ctx, s)
	if err != nil {
		return err
	}
	if p.Warning != "" {
		s.Notify("Warning: %s.", p.Warning)
	}
	report := restored{Backup: p.Backup.ID, Time: p.Time}
	if f.dir == "" {
		if err := f.restoreTables(ctx, s, p); err != nil {
			return err
		}
		return s.Report(report, "Restored %s as of %s from backup %s.", kit.Plural(len(f.tables), "table"), repocmd.Moment(p.Time), p.Backup.ID)
	}
	if report.MovedTo, err = p.RestoreFolder(ctx, store.Rebuilder{}, f.dir, f.force); report.MovedTo != "" {
		s.Notify("What was in %s is now in %s.", f.dir, report.MovedTo)
	}
	if err != nil {
		return err
	}
	if n := len(p.State.Nodes); n > 1 {
		s.Notify("The backup is of %d nodes. Keyspaces keep their replication, so quorums need other nodes to --join this one.", n)
	}
	for _, keyspace := range p.Strays() {
		s.Notify("Keyspace %s now also has a replica in %s, the datacenter of the restored node.", keyspace, p.Founder().DC)
	}
	return s.Report(report, "Restored backup %s as of %s. Start it with: anillo serve --data %s", p.Backup.ID, repocmd.Moment(p.Time), f.dir)
}

// locate finds the moment to restore.
func (f *restoreFlags) locate(ctx context.Context, s *repocmd.Session) (*restore.Point, error) {
	to := restore.Latest
	if f.to != "" && f.to != "latest" {
		var err error
		if to, err = time.Parse(time.RFC3339, f.to); err != nil {
			return nil, fmt.Errorf("--to takes latest, or a time with its zone such as 2026-03-01T09:30:00Z, not %q", f.to)
		}
	}
	b, err := s.Choose(ctx, func(all repo.Backups) (repo.Backups, error) {
		before := all.Where(func(b *repo.Backup) bool { return !b.Time.After(to) })
		if len(before) == 0 {
			return nil, fmt.Errorf("the oldest backup is of %s, after the time to restore", repocmd.Moment(all[0].Time))
		}
		return before, nil
	})
	if err != nil {
		return nil, err
	}
	reader, err := s.Read(ctx, b)
	if err != nil {
		return nil, err
	}
	p, err := restore.At(reader)
	if err == nil && f.to != "" {
		err = p.Advance(ctx, s.Repository, to)
	}
	return p, err
}

func (f *restoreFlags) restoreTables(ctx context.Context, s *repocmd.Session, p *restore.Point) error {
	var copies []*plan.Copy
	for _, text := range f.tables {
		from, to, err := parseRename(text)
		if err != nil {
			return err
		}
		c, err := p.Plan(store.Rebuilder{}, from, to)
		if err != nil {
			return err
		}
		copies = append(copies, c)
	}
	api, err := f.node.admin()
	if err != nil {
		return err
	}
	defer api.Close()
	files := hostfs.NewScratch(s.Scratch())
	defer files.Close()
	return p.RestoreTables(ctx, api.BackupStep, restore.Scratch{FS: files, Dir: "restore"}, copies...)
}

// parseRename reads KEYSPACE.TABLE[=[KEYSPACE.]NAME].
func parseRename(text string) (from, to schema.QualifiedName, err error) {
	old, name, renamed := strings.Cut(text, "=")
	var ok bool
	if from.Keyspace, from.Name, ok = strings.Cut(old, "."); !ok {
		return from, to, fmt.Errorf("--table takes KEYSPACE.TABLE, or dynamodb.TABLE, not %q", old)
	}
	if !renamed {
		return from, from, nil
	}
	// The name of a DynamoDB table may have dots of its own.
	if to.Keyspace, to.Name, ok = strings.Cut(name, "."); !ok || from.Keyspace == catalog.Keyspace && to.Keyspace != from.Keyspace {
		to = schema.QualifiedName{Keyspace: from.Keyspace, Name: name}
	}
	return from, to, nil
}
