// Package schedule takes, drills and prunes a cluster's backups unasked, and watches their repository.
//
// Invariants:
//   - What has been done is learnt from the repository, so a restart or a change of leader repeats and skips nothing.
//   - One task's failure stops no other.
//   - Nothing that a wrong clock has dated ahead passes for fresh.
package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
)

// The tasks of a schedule, besides the kinds of backup.
const (
	taskDrill = "drill"
	taskPrune = "prune"
)

var tasks = []string{string(repo.Full), string(repo.Differential), string(repo.Incremental), taskDrill, taskPrune}

// A Schedule says when a node does what.
type Schedule []entry

// An entry is a task that comes round every period, from its first time on.
type entry struct {
	task   string
	first  time.Time
	period time.Duration
}

// Parse reads entries such as "full sun 02:00, incremental daily 02:00,
// drill mon 04:00". The day may also be "hourly", with no time. Times are in UTC.
func Parse(text string) (s Schedule, err error) {
	if text == "" {
		return nil, nil
	}
	for part := range strings.SplitSeq(text, ",") {
		e, ok := parseEntry(strings.Fields(strings.ToLower(part)))
		if !ok {
			return nil, fmt.Errorf("%q is not an entry of a schedule: that is one of %s, and then hourly, daily HH:MM, or a day such as sun HH:MM",
				strings.TrimSpace(part), strings.Join(tasks, ", "))
		}
		s = append(s, e)
	}
	return s, nil
}

func parseEntry(words []string) (e entry, ok bool) {
	const day = 24 * time.Hour
	if len(words) < 2 || len(words) > 3 || !slices.Contains(tasks, words[0]) {
		return e, false
	}
	sunday := time.Date(2000, time.January, 2, 0, 0, 0, 0, time.UTC)
	if len(words) == 2 {
		return entry{task: words[0], first: sunday, period: time.Hour}, words[1] == "hourly"
	}
	clock, err := time.Parse("15:04", words[2])
	if err != nil {
		return e, false
	}
	first := sunday.Add(time.Duration(clock.Hour())*time.Hour + time.Duration(clock.Minute())*time.Minute)
	if words[1] == "daily" {
		return entry{task: words[0], first: first, period: day}, true
	}
	weekday := slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, words[1])
	return entry{task: words[0], first: first.AddDate(0, 0, weekday), period: 7 * day}, weekday >= 0
}

// Prunes reports whether the schedule ever removes old backups.
func (s Schedule) Prunes() bool {
	return slices.ContainsFunc(s, func(e entry) bool { return e.task == taskPrune })
}

// due reports whether a task's time has come since it was last done. So a node
// that was down makes up for what it missed, once.
func (s Schedule) due(task string, last, now time.Time) bool {
	return slices.ContainsFunc(s, func(e entry) bool {
		latest := now.Add(-(now.Sub(e.first) % e.period))
		return e.task == task && last.Before(latest)
	})
}

// dueBackup returns the kind of backup to take now, or "". A larger kind stands in for a smaller.
func (s Schedule) dueBackup(done repo.Backups, now time.Time) repo.Kind {
	kinds := []repo.Kind{repo.Full, repo.Differential, repo.Incremental}
	for i, kind := range kinds {
		var last time.Time
		newest := done.Where(func(b *repo.Backup) bool { return slices.Contains(kinds[:i+1], b.Kind) }).Newest()
		if newest != nil {
			last = newest.Time
		}
		if s.due(string(kind), last, now) {
			return kind
		}
	}
	return ""
}
