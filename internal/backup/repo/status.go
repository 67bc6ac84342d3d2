package repo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A backup or a drill counts for so long. Each is the usual period, and some slack.
const (
	freshBackup = 26 * time.Hour
	freshDrill  = 8 * 24 * time.Hour
)

// A Check is one clause of the 3-2-1-1-0 rule.
type Check struct {
	Rule string `json:"rule"`
	Met  bool   `json:"met"`
	// Detail says what meets the clause, or what to do about it.
	Detail    string    `json:"detail"`
	CheckedAt time.Time `json:"checked_at"`
}

// A place has been seen to hold the key and a fresh, whole backup.
type place struct {
	*Repository
	all    Backups
	newest *Backup
}

func (p place) remote() bool { return strings.Contains(p.String(), "://") }

var errStale = errors.New("no whole backup is from the last day")

func (r *Repository) asPlace(all Backups) (place, error) {
	fresh := all.Whole().Where(func(b *Backup) bool { return b.Label == nil && r.now().Sub(b.Time) < freshBackup })
	if len(fresh) == 0 {
		return place{}, errStale
	}
	return place{r, all, fresh.Newest()}, nil
}

// visitMirror looks at a place that a note says was copied to.
func (r *Repository) visitMirror(ctx context.Context, name string) (place, error) {
	if r.options.OpenMirror == nil {
		return place{}, errors.New("it is out of this program's reach")
	}
	bucket, err := r.options.OpenMirror(name)
	if err != nil {
		return place{}, err
	}
	mirror, err := Open(ctx, bucket, Options{Passphrase: r.options.Passphrase, Now: r.options.Now, Progress: r.options.Progress})
	if err != nil {
		return place{}, err
	}
	if !bytes.Equal(mirror.master, r.master) {
		return place{}, errors.New("it holds another repository")
	}
	all, _, err := mirror.Survey(ctx)
	if err != nil {
		return place{}, err
	}
	return mirror.asPlace(all)
}

// Status checks the 3-2-1-1-0 rule. Notes only tell it where to look: it lists
// each mirror, and asks the stores for their locks.
func (r *Repository) Status(ctx context.Context, audits ...LogAudit) ([]Check, error) {
	all, notes, err := r.Survey(ctx)
	if err != nil {
		return nil, err
	}
	var places []place
	lack := "no mirror has a backup of the last day: run copy"
	for _, n := range notes {
		if n.Event != Mirroring || notes.superseded(n) {
			continue
		}
		if mirror, err := r.visitMirror(ctx, n.Mirror); err == nil {
			places = append(places, mirror)
		} else if !errors.Is(err, errStale) {
			lack = fmt.Sprintf("the mirror %s does not count: %v", n.Mirror, err)
		}
	}
	if own, err := r.asPlace(all); err == nil {
		places = slices.Insert(places, 0, own)
	} else {
		lack = err.Error() + ": run create"
	}
	copies := Check{Rule: "3 copies", Detail: lack}
	if len(places) >= 2 {
		copies.Met, copies.Detail = true, fmt.Sprintf("the database, and %d with a backup of the last day", len(places))
	}
	remote := func(rule, met, advice string) Check {
		if i := slices.IndexFunc(places, place.remote); i >= 0 {
			return Check{Rule: rule, Met: true, Detail: places[i].String() + met}
		}
		return Check{Rule: rule, Detail: advice}
	}
	checks := []Check{
		copies,
		remote("2 kinds of storage", " is object storage", "every copy is in a folder, perhaps on one disk: copy to an S3 bucket"),
		remote("1 off site", ", provided that its server is elsewhere", "no copy is known to be elsewhere: copy to an S3 bucket"),
		checkImmutable(ctx, places),
		r.checkErrors(ctx, all, notes, audits),
	}
	for i := range checks {
		checks[i].CheckedAt = r.now()
	}
	return checks, ctx.Err()
}

func checkImmutable(ctx context.Context, places []place) Check {
	const rule, advice = "1 immutable", ": create or copy with --retention, in a bucket with Object Lock"
	lack := "no fresh backup is locked"
	for _, p := range places {
		if !p.remote() {
			continue
		}
		until, err := p.immutableUntil(ctx, p.all, p.newest)
		if err == nil {
			return Check{Rule: rule, Met: true, Detail: fmt.Sprintf("%s confirms Object Lock on backup %s until %s", p, p.newest.ID, until.UTC().Format(time.RFC3339))}
		}
		lack = err.Error()
	}
	return Check{Rule: rule, Detail: lack + advice}
}

func (r *Repository) checkErrors(ctx context.Context, all Backups, notes Notes, audits []LogAudit) Check {
	c := Check{Rule: "0 errors"}
	verified, drilled := notes.Last(Verification), notes.Last(Drill)
	archive := r.CheckLogs(ctx, "", audits...)
	switch broken := len(all) - len(all.Whole()); {
	case broken > 0:
		c.Detail = fmt.Sprintf("%d of %d backups cannot be restored: run verify", broken, len(all))
	case len(all.Overwritten()) > 0:
		c.Detail = fmt.Sprintf("%d of %d backups are overwritten or deleted; %s", len(all.Overwritten()), len(all), OverwriteAdvice)
	case archive != nil:
		c.Detail = archive.Error()
	case verified != nil && verified.Failure != "":
		c.Detail = "the last verify failed: " + verified.Failure
	case drilled == nil || r.now().Sub(drilled.Time) > freshDrill:
		c.Detail = "no restore has been tried in the last week: run drill"
	case drilled.Failure != "":
		c.Detail = "the last drill failed: " + drilled.Failure
	case len(notes.findings()) > 0:
		c.Detail = "damage has been found, and no verify has passed since: run verify"
	case len(all) == 0:
		c.Detail = "the backup that was drilled is gone, with all others"
	default:
		c.Met, c.Detail = true, "the drill of "+drilled.Time.Format(time.RFC3339)+" passed"
	}
	return c
}
