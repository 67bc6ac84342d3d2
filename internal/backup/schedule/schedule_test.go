package schedule

import (
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
)

func TestScheduleOverTwoWeeks(t *testing.T) {
	s, err := Parse("full Sun 02:00, differential wed 02:00, incremental daily 02:00")
	if err != nil {
		t.Fatal(err)
	}
	var done repo.Backups
	var got []string
	friday := time.Date(2026, time.January, 2, 15, 0, 0, 0, time.UTC)
	for now := friday; now.Before(friday.AddDate(0, 0, 12)); now = now.Add(time.Hour) {
		down := now.Day() >= 9 && now.Day() < 12
		if kind := s.dueBackup(done, now); kind != "" && !down {
			done, got = append(done, &repo.Backup{Kind: kind, Time: now}), append(got, now.Format("Mon 15 ")+string(kind[:4]))
		}
	}
	want := "Fri 15 full, Sat 02 incr, Sun 02 full, Mon 02 incr, Tue 02 incr, Wed 02 diff, Thu 02 incr, Mon 00 full, Mon 02 incr, Tue 02 incr, Wed 02 diff"
	if strings.Join(got, ", ") != want {
		t.Errorf("got %s", strings.Join(got, ", "))
	}
	for _, text := range []string{"full", "full sun", "weekly sun 02:00", "full sun 25:00", "full someday 02:00", "full hourly 02:00", "full hourly,"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q passed", text)
		}
	}
}
