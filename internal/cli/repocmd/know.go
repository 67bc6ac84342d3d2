package repocmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/backup/hostfs"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cli/kit"
)

// table aligns lines whose cells are separated by tabs.
func table(lines []string) string {
	var text strings.Builder
	w := kit.NewTable(&text)
	fmt.Fprint(w, strings.Join(lines, "\n"))
	_ = w.Flush() // a Builder takes everything
	return text.String()
}

// A listed is a backup as list --json gives it.
type listed struct {
	*repo.Backup
	Parent string `json:"parent,omitempty"`
	Pieces int    `json:"pieces"`
	Whole  bool   `json:"whole"`
}

func (e Engine) newList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the backups, and whether each one's chain is whole",
		Long: `List the backups, oldest first. PIECES is how many backups a restore reads.

A chain is whole if the key and all its objects are there now, at their sizes, and
no verify or drill has found one damaged.`,
		Example: "  PROGRAM list --repo /backups",
	}
	e.NewCommand(cmd, func(ctx context.Context, s *Session, _ []string) error {
		all, _, err := s.Survey(ctx)
		if err != nil {
			return err
		}
		report, lines := []listed{}, []string{"ID\tTIME\tKIND\tPARENT\tSTORED\tDATA\tPIECES\tSOURCE\tCHAIN"}
		for _, b := range all {
			chain, source := "whole", b.Source
			if b.Broken != nil {
				chain = "broken: " + b.Broken.Error()
			} else if b.Overwritten {
				chain = "overwritten: restores from earlier versions"
			}
			if b.Label != nil {
				source = "DynamoDB API"
			}
			report = append(report, listed{b, b.Parent(), len(b.Chain()), b.Broken == nil})
			lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s",
				b.ID, Moment(b.Time), b.Kind, cmp.Or(b.Parent(), "-"), kit.Size(b.Stored), kit.Size(b.Size), len(b.Chain()), source, chain))
		}
		return s.Report(report, "%s", table(lines))
	}).addDeleted()
	return cmd
}

func (e Engine) newVerify() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Read and authenticate the key, every backup and the archived log",
		Example: "  PROGRAM verify --repo s3://backups/shop",
	}
	e.NewCommand(cmd, func(ctx context.Context, s *Session, _ []string) error {
		verified, err := s.verify(ctx)
		// What has been deleted says nothing of the repository as it stands.
		if !s.deleted && (err == nil || repo.IsFinding(err)) {
			if err := s.Record(ctx, repo.Note{Event: repo.Verification}, err); err != nil {
				s.Notify("The outcome could not be recorded: %v", err)
			}
		}
		if err != nil {
			return err
		}
		for _, warning := range verified.Warnings {
			s.Notify("Warning: %s.", warning)
		}
		archive := ""
		if !verified.ArchivedTo.IsZero() {
			archive = " The last piece of the archived log is of " + Moment(verified.ArchivedTo) + "."
		}
		return s.Report(verified, "Verified %s, %s: all intact.%s", kit.Plural(verified.Backups, "backup"), kit.Size(verified.Bytes), archive)
	}).addDeleted()
	return cmd
}

func (s *Session) verify(ctx context.Context) (repo.Verified, error) {
	audits, err := s.audits(ctx)
	if err != nil {
		return repo.Verified{}, err
	}
	verified, err := s.Verify(ctx, audits...)
	if overwrite, ok := errors.AsType[*repo.Overwrite](err); ok && s.deleted {
		count := kit.Plural(len(overwrite.Objects), "object")
		verified.Warnings = append(verified.Warnings, "earlier versions stood in for "+count+", pruned or else deleted or overwritten")
		err = nil
	}
	if err == nil && verified.Backups == 0 {
		err = fmt.Errorf("%s holds no backup%s", s.place, s.deletedHint())
	}
	return verified, err
}

func (s *Session) audits(ctx context.Context) ([]repo.LogAudit, error) {
	if s.Audits == nil {
		return nil, nil
	}
	return s.Audits(ctx, s.Repository)
}

func (e Engine) newDrill() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drill",
		Short: "Prove a backup by restoring it",
		Long: `Restore a backup in a scratch folder, from the repository alone, open it, and
compare its hashes and row counts with those recorded. Fail on any difference,
and on a gap in the archived log.`,
		Example: "  PROGRAM drill --repo /backups",
	}
	s := e.NewCommand(cmd, func(ctx context.Context, s *Session, _ []string) error {
		b, err := s.Choose(ctx, nil)
		if err != nil {
			return err
		}
		return s.drill(ctx, b)
	})
	s.AddChoice()
	s.AddScratch()
	return cmd
}

func (s *Session) drill(ctx context.Context, b *repo.Backup) error {
	// A mistake in --scratch must not be recorded as a backup that failed its drill.
	probe, err := hostfs.NewTemp(s.Scratch())
	if err == nil {
		err = probe.Close()
	}
	if err != nil {
		return err
	}
	report, err := s.Drill(ctx, b, func(ctx context.Context, b *repo.Reader) (repo.Rows, error) { return s.Rehearse(ctx, b, s.Scratch()) })
	if report == nil {
		return err
	} else if err != nil {
		s.Notify("The outcome could not be recorded: %v", err)
	}
	lines := []string{"TABLE\tROWS"}
	for _, name := range slices.Sorted(maps.Keys(report.Rows)) {
		rows := fmt.Sprint(report.Rows[name])
		if report.Rows[name] == repo.Unchecked {
			rows = "not checked: it needs a collation, function, tokenizer or module of its application"
		}
		lines = append(lines, name+"\t"+rows)
	}
	return s.Report(report, "%s\nDrill passed: backup %s of %s restored from %s and checked in %.1fs.",
		table(lines), b.ID, Moment(b.Time), kit.Plural(len(b.Chain()), "piece"), report.Seconds)
}

func (e Engine) newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Check the 3-2-1-1-0 rule, and say what is missing",
		Long: `Check for 3 copies of the data, on 2 kinds of storage, 1 of them off site and
1 immutable, with 0 errors in drills. Each mirror is listed, and each store is asked
for its locks.`,
		Example: "  PROGRAM status --repo /backups",
	}
	e.NewCommand(cmd, func(ctx context.Context, s *Session, _ []string) error {
		audits, err := s.audits(ctx)
		if err != nil {
			return err
		}
		checks, err := s.Status(ctx, audits...)
		if err != nil {
			return err
		}
		var lines []string
		for _, c := range checks {
			verdict := "MISSING"
			if c.Met {
				verdict = "ok"
			}
			lines = append(lines, c.Rule+"\t"+verdict+"\t"+c.Detail)
		}
		return s.Report(checks, "%s", table(lines))
	})
	return cmd
}
