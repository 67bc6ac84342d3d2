package repo

import (
	"cmp"
	"context"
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
	Detail string `json:"detail"`
}

// A place holds a fresh backup.
type place struct {
	name        string
	lockedUntil time.Time
}

func (p place) remote() bool { return strings.Contains(p.name, "://") }

// lockedUntil returns when the first link of a backup's chain comes unlocked.
func (all Backups) lockedUntil(b *Backup) time.Time {
	var ends []time.Time
	for _, id := range b.Chain() {
		ends = append(ends, cmp.Or(all.Find(id), new(Backup)).LockedUntil)
	}
	return slices.MinFunc(ends, time.Time.Compare)
}

// Status checks the 3-2-1-1-0 rule, as far as the repository's own records tell.
func (r *Repository) Status(ctx context.Context) ([]Check, error) {
	all, notes, err := r.Survey(ctx)
	if err != nil {
		return nil, err
	}
	now := r.now()
	fresh := all.Whole().Where(func(b *Backup) bool { return b.Label == nil && now.Sub(b.Time) < freshBackup })
	var places []place
	if b := fresh.Newest(); b != nil {
		places = append(places, place{r.String(), all.lockedUntil(b)})
	}
	for _, n := range notes {
		if n.Event == Mirroring && !notes.superseded(n) && fresh.Find(n.Backup) != nil {
			places = append(places, place{n.Mirror, n.LockedUntil})
		}
	}
	where := func(rule string, match func(place) bool, met, advice string) Check {
		if i := slices.IndexFunc(places, match); i >= 0 {
			return Check{rule, true, places[i].name + met}
		}
		return Check{rule, false, advice}
	}
	copies := Check{"3 copies", len(places) >= 2, fmt.Sprintf("the database, and %d with a backup of the last day", len(places))}
	if len(places) == 0 {
		copies.Detail = "no whole backup is from the last day: run create"
	} else if !copies.Met {
		copies.Detail = "no mirror has a backup of the last day: run copy"
	}
	return []Check{
		copies,
		where("2 kinds of storage", place.remote, " is object storage", "every copy is in a folder, perhaps on one disk: copy to an S3 bucket"),
		where("1 off site", place.remote, ", provided that its server is elsewhere", "no copy is known to be elsewhere: copy to an S3 bucket"),
		where("1 immutable", func(p place) bool { return p.lockedUntil.After(now) }, " is under Object Lock",
			"no fresh backup is locked: create or copy with --retention, in a bucket with Object Lock"),
		checkErrors(all, notes, now),
	}, nil
}

func checkErrors(all Backups, notes Notes, now time.Time) Check {
	c := Check{Rule: "0 errors"}
	verified, drilled := notes.Last(Verification), notes.Last(Drill)
	switch broken := len(all) - len(all.Whole()); {
	case broken > 0:
		c.Detail = fmt.Sprintf("%d of %d backups cannot be restored: run verify", broken, len(all))
	case verified != nil && verified.Failure != "":
		c.Detail = "the last verify failed: " + verified.Failure
	case drilled == nil || now.Sub(drilled.Time) > freshDrill:
		c.Detail = "no restore has been tried in the last week: run drill"
	case drilled.Failure != "":
		c.Detail = "the last drill failed: " + drilled.Failure
	default:
		c.Met, c.Detail = true, "the drill of "+drilled.Time.Format(time.RFC3339)+" passed"
	}
	return c
}
