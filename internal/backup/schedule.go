package backup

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

// ParseSchedule reads entries such as "full sun 02:00, incremental daily 02:00,
// drill mon 04:00". The day may also be "hourly", with no time. Times are in UTC.
func ParseSchedule(text string) (s Schedule, err error) {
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
	e = entry{task: words[0], first: sunday, period: time.Hour}
	if len(words) == 2 {
		return e, words[1] == "hourly"
	}
	clock, err := time.Parse("15:04", words[2])
	e.first = e.first.Add(time.Duration(clock.Hour())*time.Hour + time.Duration(clock.Minute())*time.Minute)
	if e.period = day; words[1] == "daily" {
		return e, err == nil
	}
	weekday := slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, words[1])
	e.first, e.period = e.first.AddDate(0, 0, weekday), 7*day
	return e, err == nil && weekday >= 0
}

// due reports whether a task's time has come since it was last done. So a node
// that was down makes up for what it missed, once.
func (s Schedule) due(task string, last, now time.Time) bool {
	return slices.ContainsFunc(s, func(e entry) bool {
		return e.task == task && last.Before(now.Add(-(now.Sub(e.first) % e.period)))
	})
}

// dueBackup returns the kind of backup to take now, or "". A larger kind stands in for a smaller.
func (s Schedule) dueBackup(done repo.Backups, now time.Time) repo.Kind {
	kinds := []repo.Kind{repo.Full, repo.Differential, repo.Incremental}
	for i, kind := range kinds {
		var last time.Time
		if b := done.Where(func(b *repo.Backup) bool { return slices.Contains(kinds[:i+1], b.Kind) }).Newest(); b != nil {
			last = b.Time
		}
		if s.due(string(kind), last, now) {
			return kind
		}
	}
	return ""
}
