package repocmd

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cli/kit"
)

// progressInterval is how often a long operation says how far it has come.
const progressInterval = 2 * time.Second

type step struct {
	stage       string
	done, total int64
}

func (s step) String() string {
	switch {
	case s.total > 0:
		return fmt.Sprintf("%s: %d%% of %s", s.stage, 100*s.done/s.total, kit.Size(s.total))
	case s.done > 0:
		return s.stage + ": " + kit.Size(s.done)
	}
	return s.stage + "..."
}

// showProgress prints the latest report at intervals, if it is news, until stop is
// called. Whole lines suit a log as well as a terminal.
func showProgress(w io.Writer) (report repo.Progress, stop func()) {
	var mu sync.Mutex
	var latest, shown step
	var ticking sync.WaitGroup
	ticker, stopped := time.NewTicker(progressInterval), make(chan struct{})
	ticking.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			mu.Lock()
			next := latest
			mu.Unlock()
			if next != shown {
				fmt.Fprintln(w, next)
				shown = next
			}
		}
	})
	report = func(stage string, done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		latest = step{stage, done, total}
	}
	return report, func() {
		close(stopped)
		ticking.Wait()
	}
}
