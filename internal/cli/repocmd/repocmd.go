// Package repocmd is the commands that work on a backup repository, whatever kind
// of database it holds. Each binary adds its own create and restore.
package repocmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/s3"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/vfs"
)

// PassphraseVariable names the passphrase in the environment.
const PassphraseVariable = "ANILLO_PASSPHRASE"

// An Engine is a kind of database.
type Engine struct {
	Name string
	// Program is how its commands start, for examples.
	Program string
	// Rehearse is its drill, which may use the volume of a folder.
	Rehearse func(ctx context.Context, b *repo.Reader, scratch string) (repo.Rows, error)
	// Audits, if set, returns the checks of what the archived logs hold.
	Audits func(context.Context, *repo.Repository) ([]repo.LogAudit, error)
}

// Commands returns the commands that all engines share.
func (e Engine) Commands() []*cobra.Command {
	return []*cobra.Command{e.newList(), e.newVerify(), e.newDrill(), e.newStatus(), e.newCopy(), e.newPrune(), e.newPassphrase()}
}

// A Session is one run of a command: its flags, and then its open repository.
type Session struct {
	*repo.Repository
	Engine
	cmd *cobra.Command

	place, passphraseFile, id, scratch string
	retention                          Days
	asJSON, create, deleted            bool
	overwritten                        atomic.Bool // an object has been read from an earlier version
}

// NewCommand completes cmd with the flags that name a repository, which it opens before run.
func (e Engine) NewCommand(cmd *cobra.Command, run func(context.Context, *Session, []string) error) *Session {
	s, flags := &Session{Engine: e, cmd: cmd}, cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&s.place, "repo", "", "the repository's `PLACE`: a folder, or s3://BUCKET/PREFIX")
	flags.StringVar(&s.passphraseFile, "passphrase-file", "", "read the passphrase from `FILE`, not "+PassphraseVariable+" or a prompt")
	flags.BoolVar(&s.asJSON, "json", false, "report as JSON")
	cmd.Example = strings.ReplaceAll(cmd.Example, "PROGRAM", e.Program)
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		progress, stop := showProgress(cmd.ErrOrStderr())
		defer stop()
		if err := s.open(cmd.Context(), progress); err != nil {
			return err
		}
		err := run(cmd.Context(), s, args)
		if err == nil && s.overwritten.Load() {
			s.Notify("Warning: objects of the repository are overwritten or deleted; %s.", repo.OverwriteAdvice)
		}
		return err
	}
	return s
}

// OpenBucket returns the bucket at a place.
func OpenBucket(place string) (repo.Bucket, error) {
	switch {
	case strings.HasPrefix(place, s3.Scheme):
		return s3.Open(place, os.Getenv)
	case strings.Contains(place, "://"):
		return nil, fmt.Errorf("a repository is a folder or s3://BUCKET/PREFIX, not %s", place)
	}
	dir, err := filepath.Abs(place) // so that a mirror has one name
	return repo.Folder{FS: vfs.OS, Dir: dir}, err
}

func (s *Session) open(ctx context.Context, progress repo.Progress) error {
	if s.place == "" {
		return errors.New("say where the backups are with --repo: a folder, or s3://BUCKET/PREFIX")
	}
	bucket, err := OpenBucket(s.place)
	if err != nil {
		return err
	}
	options := repo.Options{Progress: progress, Deleted: s.deleted, OpenMirror: OpenBucket, Overwritten: func(string) { s.overwritten.Store(true) }}
	if s.create {
		options.Retention = time.Duration(s.retention)
	}
	if _, folder := bucket.(repo.Folder); folder && options.Retention != 0 {
		return errors.New("--retention needs a repository in S3, with Object Lock")
	}
	var typed bool
	if options.Passphrase, typed, err = s.readPassphrase(s.passphraseFile, PassphraseVariable, "Passphrase: "); err != nil {
		return err
	}
	if s.Repository, err = repo.Open(ctx, bucket, options); !s.create || !errors.Is(err, repo.ErrNoRepository) {
		return err
	}
	if typed {
		if err := s.confirm(options.Passphrase); err != nil {
			return err
		}
	}
	options.Create = true
	if s.Repository, err = repo.Open(ctx, bucket, options); err == nil {
		s.Notify("Created a repository at %s. Keep its passphrase elsewhere: nothing can be restored without it.", s.place)
	}
	return err
}

func (s *Session) readPassphrase(file, variable, prompt string) (passphrase string, typed bool, err error) {
	if passphrase, err = kit.Secret(file, variable); passphrase != "" || err != nil {
		return passphrase, false, err
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return "", false, fmt.Errorf("no passphrase: set %s, or name a file that holds it (see --help)", variable)
	}
	passphrase, err = s.prompt(prompt)
	return passphrase, true, err
}

func (s *Session) prompt(text string) (string, error) {
	fmt.Fprint(s.cmd.ErrOrStderr(), text)
	defer fmt.Fprintln(s.cmd.ErrOrStderr())
	typed, err := term.ReadPassword(int(os.Stdin.Fd()))
	return string(typed), err
}

func (s *Session) confirm(passphrase string) error {
	again, err := s.prompt("The same again: ")
	if err == nil && again != passphrase {
		return errors.New("the passphrases differ")
	}
	return err
}

// Notify tells the user something that is not the command's result.
func (s *Session) Notify(format string, args ...any) {
	fmt.Fprintf(s.cmd.ErrOrStderr(), format+"\n", args...)
}

// Report prints the command's result: report with --json, or else a line of text.
func (s *Session) Report(report any, format string, args ...any) error {
	if s.asJSON {
		return kit.PrintJSON(s.cmd.OutOrStdout(), report)
	}
	_, err := fmt.Fprintf(s.cmd.OutOrStdout(), format+"\n", args...)
	return err
}

// Moment formats a time as --to reads it.
func Moment(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// AddChoice adds the flag that picks a backup for [Session.Choose].
func (s *Session) AddChoice() {
	s.cmd.Flags().StringVar(&s.id, "backup", "", "the backup's `ID` (default the newest)")
	s.addDeleted()
}

func (s *Session) addDeleted() {
	s.cmd.Flags().BoolVar(&s.deleted, "deleted", false, "also read what a deletion has hidden in an S3 bucket with versions")
}

// deletedHint ends a complaint that there is no backup.
func (s *Session) deletedHint() string {
	if s.deleted || !strings.Contains(s.place, "://") {
		return ""
	}
	return "; if its bucket keeps versions, try list, verify or restore with --deleted"
}

// Choose returns the backup that the user has named, or else the newest of those
// that narrow leaves. That may be a broken one: no older one silently stands in.
func (s *Session) Choose(ctx context.Context, narrow func(repo.Backups) (repo.Backups, error)) (*repo.Backup, error) {
	all, err := s.List(ctx)
	if err != nil {
		return nil, err
	}
	if s.id != "" {
		switch b := all.Find(s.id); {
		case b == nil:
			return nil, fmt.Errorf("there is no backup %s: see '%s list'", s.id, s.Program)
		case b.Engine != s.Name && b.Broken == nil:
			return nil, fmt.Errorf("backup %s is of a database of the kind %s, which %s does not restore", s.id, b.Engine, s.Program)
		default:
			return b, nil
		}
	}
	if undated := all.Where(func(b *repo.Backup) bool { return b.Time.IsZero() }).Newest(); undated != nil {
		return nil, fmt.Errorf("%w; name one with --backup", s.Explain(ctx, undated.Broken))
	}
	own := all.Where(func(b *repo.Backup) bool { return b.Engine == s.Name && b.Label == nil })
	if len(own) == 0 {
		return nil, fmt.Errorf("%s holds no backup made by %s%s", s.place, s.Program, s.deletedHint())
	}
	if narrow != nil {
		if own, err = narrow(own); err != nil {
			return nil, err
		}
	}
	b := own.Newest()
	if len(own.Of(b.Source)) < len(own) {
		s.Notify("The repository holds several databases. The newest backup is of %s; --backup chooses another.", b.Source)
	}
	return b, nil
}

// AddScratch adds the flag behind [Session.Scratch].
func (s *Session) AddScratch() {
	s.cmd.Flags().StringVar(&s.scratch, "scratch", "", "work in `DIR`, which needs room for the data (default the system's temporary folder)")
}

// Scratch returns the folder for data in the clear, which must be in files without a name: see package hostfs.
func (s *Session) Scratch() string { return cmp.Or(s.scratch, os.TempDir()) }

// Days is a flag for a duration that may be in days, such as 30d.
type Days time.Duration

// Set implements pflag.Value.
func (d *Days) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		duration = time.Duration(n) * 24 * time.Hour
	}
	if *d = Days(duration); err != nil || duration < 0 {
		return errors.New("expected a duration such as 30d or 12h")
	}
	return nil
}

func (d *Days) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

// Type implements pflag.Value.
func (*Days) Type() string { return "duration" }

func (s *Session) addRetention() {
	s.cmd.Flags().Var(&s.retention, "retention", "lock what is written for this `DURATION`, such as 30d, with S3 Object Lock")
}
