package repocmd

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressShowsWhatLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		report, stop := showProgress(&out)
		time.Sleep(progressInterval * 3 / 2)
		for _, s := range []step{{"Storing", 1 << 20, 4 << 20}, {"Counting rows", 0, 0}, {"Writing rows", 2 << 20, 0}} {
			report("Brief", 0, 0)
			report(s.stage, s.done, s.total)
			time.Sleep(3 * progressInterval)
		}
		if stop(); out.String() != "Storing: 25% of 4MiB\nCounting rows...\nWriting rows: 2MiB\n" {
			t.Errorf("got %q", out.String())
		}
	})
}
