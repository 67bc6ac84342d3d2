// Package backup backs up a cluster into a repository, and restores it.
//
// One process drives a backup and alone has the passphrase: the command line, or
// a node with a schedule. It sends requests to one node's [Service], which passes
// on those for its peers. So a repository need be in reach of nothing else.
//
// A restore first lays out a backup's SSTables, and any archived log, as a store
// of its own: a [Stage]. Offline, that becomes the new data folder. Online, its
// rows are written to hidden tables, which take their names in one schema change.
//
// Invariant: nodes mark their snapshots only while the [Service.Gate] is shut on all of
// them, so no DynamoDB transaction is decided or finished between two marks.
package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

// Engine marks the backups that this package makes.
const Engine = "anillo"

// JobRecord is the kind of the metadata's records of backups and restores that are under way.
// They are of no use to a restored cluster.
const JobRecord = "backup-job"

// Config is what a Service stands on, and what it does by itself.
type Config struct {
	Cluster     *cluster.Cluster
	Coordinator *coordinator.Coordinator
	Store       *storage.Store
	Door        Door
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
	Schedule   Schedule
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
	sessions sessions
	opening  wait.Mutex // held while the repository is checked or opened
	opened   *repo.Repository
	reopened wait.Signal // what was known of the repository may be out of date
	wanted   wait.Signal // the archive needs a new backup to go on from
	// roundWanted has the archiver start its next round at once.
	roundWanted wait.Signal

	mu     sync.Mutex
	report Report
	// lostKey is set from when the key is missed in lostFrom until another is listed.
	lostKey  *repo.Damage
	lostFrom *repo.Repository
	// archivingSince is zero unless this node is the one that archives.
	archivingSince time.Time
	failed         map[string]string // why each kind of work failed when it was last tried
	history        []change          // of the metadata, since the last round of archiving

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// verbBackup is clear of the coordinator's verbs in the same lane.
const verbBackup = transport.Bulk + 32

// New returns a service that answers peers. It must be called before the cluster starts.
func New(cfg Config) *Service {
	s := &Service{
		cfg: cfg, failed: map[string]string{}, stop: func() {},
		reopened: wait.NewSignal(), wanted: wait.NewSignal(),
		roundWanted: wait.NewSignal(),
	}
	cfg.Cluster.Transport().Handle(verbBackup, s.servePeer)
	if cfg.Bucket != nil {
		s.report.Repository = cfg.Bucket.String()
	}
	if cfg.Archive > 0 {
		cfg.Store.KeepLog(0)
		s.remember(nil, cfg.Cluster.State())
		cfg.Cluster.Watch(s.remember)
	}
	return s
}

// Start begins the schedule and the archiving. It fails on a wrong passphrase,
// but not on a repository that is out of reach, which may be back in time.
func (s *Service) Start(ctx context.Context) error {
	s.workers.Go(s.dropAbandoned)
	if err := removeAll(s.cfg.FS, s.cfg.Scratch); err != nil || s.cfg.Bucket == nil {
		return err
	}
	first, cancel := context.WithTimeout(ctx, requestTimeout/2)
	defer cancel()
	if _, err := s.Repository(first); errors.Is(err, repo.ErrWrongPassphrase) {
		return err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.workers.Go(func() { s.keepSchedule(ctx) })
	if s.cfg.Archive > 0 {
		s.workers.Go(func() { s.keepArchive(ctx) })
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
func (s *Service) Scratch() Scratch { return Scratch{s.cfg.FS, s.cfg.Scratch + "/" + newSessionID()} }

// A Request is one step of a backup or a restore. Which fields count depends on Op.
type Request struct {
	Op string `json:"op"`
	// Node is the one to take the step, or zero for the one that is asked.
	Node    ring.NodeID `json:"node,omitzero"`
	Session string      `json:"session,omitzero"`
	Table   row.TableID `json:"table,omitzero"`
	File    int         `json:"file,omitzero"`
	// From and To bound a stretch of a file or of the commit log. For a snapshot, To is the asker's epoch.
	From int64  `json:"from,omitzero"`
	To   int64  `json:"to,omitzero"`
	Data []byte `json:"data,omitzero"`
}

// MaxRequestBytes bounds an encoded Request.
const MaxRequestBytes = 256 << 20

// A Caller has a node answer a request: it is [Service.Do], or a way to reach that.
type Caller func(context.Context, Request) ([]byte, error)

// ask is a call whose answer is JSON.
func ask[T any](ctx context.Context, call Caller, req Request) (answer T, err error) {
	reply, err := call(ctx, req)
	if err == nil {
		err = json.Unmarshal(reply, &answer)
	}
	return answer, err
}

func reply[T any](answer T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(answer)
}

// The operations. docs/formats/backup.md describes them.
const (
	opCut      = "cut"
	opFlush    = "flush"
	opShut     = "shut"
	opReopen   = "reopen"
	opSnapshot = "snapshot"
	opRead     = "read"
	opCount    = "count"
	opRenew    = "renew"
	opRelease  = "release"
	opDuties   = "duties"
	opTail     = "tail"
	opLog      = "log"
	opArchive  = "archive"
	opRequire  = "require"
	opBegin    = "begin"
	opLoad     = "load"
	opPublish  = "publish"
)

// A peer has so long for a request, or for one that goes through a whole table.
const (
	requestTimeout = 30 * time.Second
	scanTimeout    = 24 * time.Hour
)

// Do answers a request, or has the node that it names do so.
func (s *Service) Do(ctx context.Context, req Request) ([]byte, error) {
	if req.Node == 0 || req.Node == s.cfg.Cluster.Self() {
		return s.serve(ctx, req)
	}
	timeout := requestTimeout
	if req.Op == opCount || req.Op == opFlush || req.Op == opSnapshot {
		timeout = scanTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	payload, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	answer, err := s.cfg.Cluster.Transport().Call(ctx, transport.Message{To: req.Node, Verb: verbBackup, Epoch: s.cfg.Cluster.State().Epoch, Payload: payload})
	if err != nil {
		return nil, fmt.Errorf("node %d: %w", req.Node, err)
	}
	return answer, nil
}

func (s *Service) servePeer(ctx context.Context, m transport.Request, buffer []byte) ([]byte, error) {
	var req Request
	if err := json.Unmarshal(m.Payload, &req); err != nil {
		return nil, err
	}
	inline.Leave(ctx)
	answer, err := s.serve(ctx, req)
	return append(buffer, answer...), err
}

func (s *Service) serve(ctx context.Context, req Request) ([]byte, error) {
	switch req.Op {
	case opCut:
		return reply(s.cut(ctx))
	case opFlush:
		return nil, s.cfg.Store.Flush(ctx)
	case opShut:
		return nil, s.shut(ctx, req.Session)
	case opReopen:
		return reply(s.sessions.end(req.Session), nil)
	case opSnapshot:
		return reply(s.snapshot(ctx, req.Session, uint64(req.To)))
	case opRead:
		return s.readFile(req)
	case opCount:
		return reply(s.count(ctx, req))
	case opRenew:
		_, err := find[any](&s.sessions, req.Session)
		return nil, err
	case opRelease:
		s.sessions.end(req.Session)
		return nil, nil
	case opDuties:
		return reply(duties{Schedule: len(s.cfg.Schedule) > 0, Archive: s.cfg.Archive > 0}, nil)
	case opTail:
		s.cfg.Store.KeepLog(storage.Position(req.From))
		return reply(s.cfg.Store.Tail(), nil)
	case opLog:
		return s.readLog(ctx, storage.Position(req.From), storage.Position(req.To))
	case opArchive:
		return reply(s.awaitRound(ctx))
	case opRequire:
		return nil, s.cfg.Cluster.State().Require(metadata.Level(req.From), string(req.Data))
	case opBegin:
		return nil, s.beginLoad(ctx, req)
	case opLoad:
		return nil, s.load(ctx, req)
	case opPublish:
		return nil, s.publish(ctx, req.Session)
	}
	return nil, fmt.Errorf("this node knows no backup operation %q: run the same release of Anillo everywhere", req.Op)
}
