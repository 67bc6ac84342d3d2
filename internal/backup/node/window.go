package node

import (
	"context"
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// roundTimeout is how long [Service.ArchiveNow] waits, and roundPoll how often it looks.
	roundTimeout = 5 * time.Second
	roundPoll    = 5 * time.Millisecond
)

// Archives reports whether the node has been told to archive the commit logs. A nil Service has not.
func (s *Service) Archives() bool { return s != nil && s.cfg.Archive > 0 }

// Now returns the time by which backups and the archive go.
func (s *Service) Now() time.Time { return s.cfg.Now() }

// ArchiveDays returns how many daily backups the node's schedule keeps the archive for, or zero if it never prunes.
func (s *Service) ArchiveDays() int {
	if s.cfg.Schedule.Prunes() {
		return repo.DefaultPolicy.Daily
	}
	return 0
}

// ArchiveNow archives every write that has been acknowledged, and returns the time of that round.
// It belongs to feature level 3.
func (s *Service) ArchiveNow(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	node := s.leader(ctx, archives)
	if node == 0 {
		return time.Time{}, errors.New("no live node archives the commit log")
	}
	return backup.Ask[time.Time](ctx, s.Do, backup.Request{Op: backup.OpArchive, Node: node})
}

// awaitRound has this node's archiver mark a moment after the present one.
func (s *Service) awaitRound(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, roundTimeout, errors.New("the commit log was not archived in time"))
	defer cancel()
	asked := s.cfg.Now()
	s.archiver.roundWanted.Wake()
	for {
		if reached := s.Report().ArchivedTo; !reached.Before(asked) {
			return reached, nil
		}
		if err := wait.Sleep(ctx, roundPoll); err != nil {
			return time.Time{}, err
		}
	}
}

// Window looks at what the repository holds of this cluster.
func (s *Service) Window(ctx context.Context) (*archive.Window, error) {
	r, err := s.Repository(ctx)
	if err != nil {
		return nil, err
	}
	return archive.FindWindow(ctx, r, s.source())
}
