// Package node is a node's part in backups and restores. It answers the requests of whoever drives
// one (serve.go), archives the cluster's commit logs (archiver.go), and runs the schedule.
//
// Invariants:
//   - Nodes mark their snapshots only while [Service.Gate] is shut on all of them, so no DynamoDB
//     transaction is decided or finished between two marks.
//   - All that a driver has asked for belongs to a session, and is undone if the driver falls silent.
//   - A node vouches for the files of an earlier backup only if its store has that backup's receipt.
//   - A node that has had a repository never replaces it with an empty one.
package node

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/backup/schedule"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

// Config is what a Service stands on, and what it does by itself.
type Config struct {
	Cluster     *cluster.Cluster
	Coordinator *coordinator.Coordinator
	Replica     *replica.Replica
	Door        plan.Door
	FS          vfs.FS
	// Scratch is a folder of the service's own, which it empties.
	Scratch string

	// Bucket is the node's repository, or nil. Without one, a lone node keeps the
	// backups that the DynamoDB API asks for in the folder Local. Any node
	// also remembers there that it has had a repository.
	Bucket     repo.Bucket
	Local      string
	Passphrase string
	Retention  time.Duration
	Schedule   schedule.Schedule
	// AllReplicas has the schedule's backups store every replica's files.
	AllReplicas bool
	// Archive, if not zero, is how often the commit logs are archived.
	Archive time.Duration

	Now    func() time.Time
	Logger *slog.Logger
}

// A Service is a node's part in backups. It is safe for concurrent use.
type Service struct {
	// Gate holds back the steps of the DynamoDB door that must not fall between two nodes' snapshots.
	Gate wait.Gate

	cfg      Config
	store    *storage.Store
	sessions sessions
	opening  wait.Mutex // held while the repository is checked or opened
	opened   *repo.Repository
	runner   *schedule.Runner
	archiver *archiver
	reporter *reporter

	// series and receipts make the receipts of snapshots.
	series    string
	receipts  atomic.Int64
	bytesRead atomic.Int64
	// archivedTo is how much of this node's log is archived, and handoverTail how much must be before it leaves.
	archivedTo, handoverTail atomic.Uint64

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New returns a service that answers peers. It must be called before the cluster starts.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, store: cfg.Replica.Store(), series: backup.NewSessionID(), reporter: newReporter(cfg), stop: func() {}}
	s.archiver = &archiver{Service: s, roundWanted: inline.NewSignal()}
	s.runner = schedule.NewRunner(schedule.Config{
		Schedule:    cfg.Schedule,
		AllReplicas: cfg.AllReplicas,
		Locked:      cfg.Retention != 0,
		Source:      s.source,
		Repository:  s.Repository,
		Call:        s.Do,
		Rehearse: func(ctx context.Context, b *repo.Reader) (repo.Rows, error) {
			return restore.Rehearse(ctx, b, cfg.Door, s.Scratch())
		},
		LeadsSchedule: func(ctx context.Context) bool { return s.leads(ctx, schedules) },
		LeadsArchive:  func(ctx context.Context) bool { return s.leads(ctx, archives) },
		Reporter:      s.reporter,
		Now:           cfg.Now,
		Logger:        cfg.Logger,
	})
	cfg.Cluster.Transport().Handle(verbBackup, s.servePeer)
	if cfg.Archive > 0 {
		s.store.KeepLog(0)
		s.archiver.remember(nil, cfg.Cluster.State())
		cfg.Cluster.Watch(s.archiver.remember)
	}
	return s
}

// Start begins the schedule and the archiving. It fails on a wrong passphrase,
// but not on a repository that is out of reach, which may be back in time.
func (s *Service) Start(ctx context.Context) error {
	s.workers.Go(s.dropAbandoned)
	leftovers := restore.Scratch{FS: s.cfg.FS, Dir: s.cfg.Scratch}
	if err := leftovers.Remove(); err != nil {
		return err
	}
	if s.cfg.Bucket == nil {
		return nil
	}
	first, cancel := context.WithTimeout(ctx, backup.RequestTimeout/2)
	defer cancel()
	if _, err := s.Repository(first); errors.Is(err, repo.ErrWrongPassphrase) {
		return err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.workers.Go(func() { s.runner.Run(ctx) })
	if s.cfg.Archive > 0 {
		s.workers.Go(func() { s.archiver.run(ctx) })
	}
	return nil
}

// Close archives the last of the log, and stops all work.
func (s *Service) Close() {
	s.stop()
	s.workers.Wait()
	s.sessions.close()
}

// source names the cluster in a repository.
func (s *Service) source() string { return s.cfg.Cluster.State().ClusterID.String() }

// Scratch returns a place for one restore or drill.
func (s *Service) Scratch() restore.Scratch {
	return restore.Scratch{FS: s.cfg.FS, Dir: s.cfg.Scratch + "/" + backup.NewSessionID()}
}
