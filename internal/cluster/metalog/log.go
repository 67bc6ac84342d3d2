// Package metalog keeps a cluster's metadata in one replicated log, with Raft.
//
// One, three or five nodes vote, and the rest are learners. A proposal names the epoch that it
// applies to, so applying one twice does nothing. That lets a node learn committed proposals from
// any peer, ahead of Raft, and propose again whenever it is unsure.
//
// Invariants:
//   - A state is durable here before it is published, so a node's epoch never goes back.
//   - One goroutine owns Raft and the journal. Everything else reads published values.
package metalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/storage/commitlog"
)

// maxInbox is how many Raft messages may wait. More are dropped, and Raft sends them again.
const maxInbox = 1024

// ErrClosed means that the log has been closed.
var ErrClosed = errors.New("the metadata log is closed")

// Config connects a log to its node. The functions run on the log's goroutine, and must not call the log.
type Config struct {
	// Send hands a message to [Log.Step] on another node, or loses it. It must not block.
	Send  func(to ring.NodeID, message []byte) error
	Alive func(ring.NodeID) bool
	// Publishing is called with each new state before [Log.State] returns it.
	Publishing func(old, next *metadata.State)
	// Changed is called after the state, the leader or the voters have changed.
	Changed func()
	Logger  *slog.Logger
}

// Log is a node's running copy of the metadata log.
type Log struct {
	cfg  Config
	self ring.NodeID

	published atomic.Pointer[version]
	roles     atomic.Pointer[Roles]
	local     atomic.Pointer[Local]
	trouble   atomic.Pointer[error]

	inbox   chan []byte
	work    chan func()
	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	stopped chan struct{}

	// These belong to the log's goroutine.
	journal *Journal
	node    *raft.RawNode
	conf    *raftpb.ConfState
	applied uint64
	running bool // false while Start replays the journal
}

// version is a state, and the proposals that led to it from a few epochs back.
type version struct {
	state   *metadata.State
	history [][]byte
}

// Start brings the metadata up to what the journal holds, and takes the journal over. A sole voter
// leads when Start returns. Config.Publishing is first called after that.
func (j *Journal) Start(cfg Config) (*Log, error) {
	self := j.state.Host(j.local.HostID)
	if self == nil {
		return nil, ErrRemoved
	}
	l := &Log{
		cfg: cfg, self: self.ID, journal: j,
		inbox: make(chan []byte, maxInbox), work: make(chan func()), stopped: make(chan struct{}),
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.published.Store(&version{state: j.state})
	l.local.Store(new(j.local))
	if err := l.startRaft(); err != nil {
		return nil, err
	}
	if err := l.settle(); err != nil {
		return nil, err
	}
	for _, proposal := range j.learned {
		if err := l.apply(proposal); err != nil {
			return nil, err
		}
	}
	if l.State().Node(l.self) == nil {
		return nil, ErrRemoved
	}
	j.state = nil
	j.learned = nil
	l.running = true
	go l.run()
	return l, nil
}

// ErrRemoved means that the node is no longer a member of its cluster.
var ErrRemoved = errors.New("this node has been removed from its cluster: it can join again only with an empty data folder")

// Self returns this node's id.
func (l *Log) Self() ring.NodeID { return l.self }

// State returns the latest metadata.
func (l *Log) State() *metadata.State { return l.published.Load().state }

// Roles returns the leader and the voters.
func (l *Log) Roles() Roles { return *l.roles.Load() }

// Health returns why the log cannot be written now, or nil. It never waits for the disk.
func (l *Log) Health() error {
	if trouble := l.trouble.Load(); trouble != nil {
		return *trouble
	}
	if err := l.journal.file.Health(); errors.Is(err, commitlog.ErrStalled) || errors.Is(err, commitlog.ErrSyncFailed) {
		return err
	}
	return nil
}

// Propose offers an encoded proposal to the leader. It may be lost: only the state tells what became of it.
func (l *Log) Propose(ctx context.Context, proposal []byte) error {
	return l.do(ctx, func() error {
		_ = l.node.Propose(proposal) // dropped for want of a leader, which the caller waits out
		return nil
	})
}

// Step takes a message that another node's log sent. It does not block.
func (l *Log) Step(message []byte) {
	select {
	case l.inbox <- message:
	default:
	}
}

// do runs f on the log's goroutine. If ctx ends first, f may still run.
func (l *Log) do(ctx context.Context, f func() error) error {
	if trouble := l.trouble.Load(); trouble != nil {
		return *trouble
	}
	result := make(chan error, 1)
	select {
	case l.work <- func() { result <- f() }:
	case <-l.stopped:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done(): // the disk may have stalled
		return ctx.Err()
	}
}

func (l *Log) run() {
	defer close(l.stopped)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		ticks := ticker.C
		if l.alone() {
			ticks = nil // an idle node of one never wakes
		}
		if err := l.turn(ticks); errors.Is(err, ErrClosed) {
			return
		} else if err != nil {
			l.halt(err)
			return
		}
	}
}

// turn waits for one event, and does all that follows from it.
func (l *Log) turn(ticks <-chan time.Time) error {
	applied, ticked := l.applied, false
	select {
	case <-l.ctx.Done():
		return ErrClosed
	case <-ticks:
		l.node.Tick()
		ticked = true
	case message := <-l.inbox:
		if err := l.step(message); err != nil {
			return err
		}
	case f := <-l.work:
		f()
	}
	err := l.settle()
	if err == nil && (ticked || l.applied != applied) && l.reconfigure() {
		err = l.settle()
	}
	if err == nil && l.journal.checkpointDue() {
		err = l.compact()
	}
	return err
}

// ErrHalted means that the log cannot go on until the node is restarted.
var ErrHalted = errors.New("the metadata log has stopped on this node")

// halt reports that the log cannot go on.
func (l *Log) halt(err error) {
	err = fmt.Errorf("%w: %w", ErrHalted, err)
	l.cfg.Logger.Error(err.Error())
	l.trouble.Store(&err)
	roles := l.Roles()
	roles.Leader = 0
	l.roles.Store(&roles)
	l.cfg.Changed()
}

// Close stops the log and closes its journal.
func (l *Log) Close() error {
	l.stop()
	<-l.stopped
	return l.journal.Close()
}
