package metalog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/storage/commitlog"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	tick           = 100 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 10

	maxMessageBytes     = 1 << 20
	maxInflightMessages = 64
	maxUncommittedBytes = 64 << 20
	// keptEntries is how many applied entries outlive a checkpoint, to spare a slow node a snapshot.
	keptEntries = 64
	// writeRetryDelay is the pause between attempts to write to a disk that is full or failing.
	writeRetryDelay = time.Second
)

// storage gives Raft a snapshot of the present whenever it asks: an older one might not name a new learner.
type storage struct {
	*raft.MemoryStorage
	log *Log
}

func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	index := s.log.applied
	term, err := s.Term(index)
	if err != nil {
		return nil, err
	}
	// The state may be ahead of the index. The entries between will then be superseded.
	state, err := s.log.State().Encode()
	return &raftpb.Snapshot{Data: state, Metadata: &raftpb.SnapshotMetadata{Index: &index, Term: &term, ConfState: s.log.conf}}, err
}

// startRaft starts Raft from the journal's last snapshot.
func (l *Log) startRaft() error {
	snapshot, err := l.journal.raft.Snapshot()
	if err != nil {
		return err
	}
	l.applied = snapshot.GetMetadata().GetIndex()
	l.conf = snapshot.GetMetadata().GetConfState()
	l.roles.Store(new(Roles))
	l.node, err = raft.NewRawNode(&raft.Config{
		ID: uint64(l.self), Storage: storage{l.journal.raft, l}, Applied: l.applied,
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, CheckQuorum: true, PreVote: true, StepDownOnRemoval: true,
		MaxSizePerMsg: maxMessageBytes, MaxInflightMsgs: maxInflightMessages, MaxUncommittedEntriesSize: maxUncommittedBytes,
		Logger: &raft.DefaultLogger{Logger: slog.NewLogLogger(l.cfg.Logger.Handler(), slog.LevelDebug)},
	})
	return err
}

// alone reports whether this node leads a log that has no other reader.
func (l *Log) alone() bool {
	return l.Roles().Leader == l.self && !l.joint() && len(l.State().Nodes)+len(l.conf.GetVoters())+len(l.conf.GetLearners()) == 2
}

// settle does all that Raft asks for. A sole voter campaigns without waiting for a timeout.
func (l *Log) settle() error {
	for campaigned := false; ; campaigned = true {
		for l.node.HasReady() {
			if err := l.handle(l.node.Ready()); err != nil {
				return err
			}
		}
		if campaigned || l.node.BasicStatus().Lead != raft.None || l.joint() || !slices.Equal(l.conf.GetVoters(), []uint64{uint64(l.self)}) {
			break
		}
		if err := l.node.Campaign(); err != nil {
			return err
		}
	}
	l.publishRoles()
	return nil
}

func (l *Log) handle(ready raft.Ready) error {
	if err := l.save(ready); err != nil {
		return err
	}
	for _, m := range ready.Messages {
		l.send(m)
	}
	for _, e := range ready.CommittedEntries {
		if err := l.applyEntry(e); err != nil {
			return err
		}
	}
	l.node.Advance(ready)
	return nil
}

// save makes what Raft hands over durable, the commit index included: the node restarts from it.
func (l *Log) save(ready raft.Ready) error {
	memory := l.journal.raft
	restored := !raft.IsEmptySnap(ready.Snapshot)
	if restored {
		if err := memory.ApplySnapshot(&raftpb.Snapshot{Metadata: ready.Snapshot.GetMetadata()}); err != nil {
			return err
		}
		l.applied = ready.Snapshot.GetMetadata().GetIndex()
		l.conf = ready.Snapshot.GetMetadata().GetConfState()
	}
	err := memory.Append(ready.Entries)
	if !raft.IsEmptyHardState(ready.HardState) {
		err = errors.Join(err, memory.SetHardState(ready.HardState))
	}
	if err != nil {
		return err
	}
	if restored {
		return l.restore(ready.Snapshot.GetData())
	}
	if r := (record{}).withRaft(ready.Entries, ready.HardState); len(r) > 0 {
		return l.retryWrite(func() error { return l.journal.append(r) })
	}
	return nil
}

func (l *Log) restore(snapshot []byte) error {
	s, err := metadata.DecodeState(snapshot)
	if err != nil {
		return err
	}
	if s.Epoch <= l.State().Epoch {
		s = l.State()
	}
	if err := l.retryWrite(func() error { return l.journal.checkpoint(s, l.journal.raft) }); err != nil {
		return err
	}
	if s != l.State() {
		l.publish(&version{state: s})
	}
	return nil
}

// retryWrite repeats a write for as long as the disk refuses it, since Raft cannot take a step back.
func (l *Log) retryWrite(write func() error) error {
	defer l.trouble.Store(nil)
	retryable := func(err error) bool { return l.running && !errors.Is(err, commitlog.ErrSyncFailed) }
	err := wait.Backoff{Delay: writeRetryDelay}.Retry(l.ctx, func() error {
		err := write()
		if err != nil {
			l.trouble.Store(&err)
		}
		return err
	}, retryable)
	if err != nil && retryable(err) {
		return ErrClosed // nothing else ends the retries
	}
	return err
}

// compact replaces the applied entries with a checkpoint.
func (l *Log) compact() error {
	memory := l.journal.raft
	if _, err := memory.CreateSnapshot(l.applied, l.conf, nil); err != nil && !errors.Is(err, raft.ErrSnapOutOfDate) {
		return err
	}
	if first, _ := memory.FirstIndex(); l.applied > first+keptEntries {
		if err := memory.Compact(l.applied - keptEntries); err != nil {
			return err
		}
	}
	return l.retryWrite(func() error { return l.journal.checkpoint(l.State(), memory) })
}

func (l *Log) applyEntry(e *raftpb.Entry) error {
	l.applied = e.GetIndex()
	switch {
	case e.GetType() == raftpb.EntryConfChange:
		return l.applyConfChange(e, new(raftpb.ConfChange))
	case e.GetType() == raftpb.EntryConfChangeV2:
		return l.applyConfChange(e, new(raftpb.ConfChangeV2))
	case len(e.GetData()) == 0: // a new leader's first entry
		return nil
	default:
		return l.apply(e.GetData())
	}
}

// A confChange is either version of Raft's message.
type confChange interface {
	proto.Message
	raftpb.ConfChangeI
}

func (l *Log) applyConfChange(e *raftpb.Entry, change confChange) error {
	if err := proto.Unmarshal(e.GetData(), change); err != nil {
		return fmt.Errorf("read a change of voters: %w", err)
	}
	l.conf = l.node.ApplyConfChange(change)
	return nil
}

// send prefixes a message with its generation: the logs from before and after a recovery must not mix.
func (l *Log) send(m *raftpb.Message) {
	message, err := proto.MarshalOptions{}.MarshalAppend(binary.AppendUvarint(nil, l.State().Generation()), m)
	if err == nil {
		err = l.cfg.Send(ring.NodeID(m.GetTo()), message)
	}
	if err != nil {
		l.node.ReportUnreachable(m.GetTo())
	}
	if m.GetType() == raftpb.MsgSnap {
		// Nothing confirms delivery. If it was lost, the next probe is rejected and brings another.
		l.node.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
	}
}

func (l *Log) step(message []byte) error {
	m := new(raftpb.Message)
	generation, n := binary.Uvarint(message)
	if n <= 0 || generation != l.State().Generation() || proto.Unmarshal(message[n:], m) != nil {
		return nil //nolint:nilerr // as if it had been lost
	}
	// Raft would panic at this, and rightly: the node may also have forgotten how it voted.
	if last, _ := l.journal.raft.LastIndex(); m.GetType() == raftpb.MsgHeartbeat && m.GetCommit() > last && m.GetTerm() >= l.node.BasicStatus().GetTerm() {
		return errors.New("the log lacks entries that the node once had. If its data folder is an old copy, empty it and start with --replace")
	}
	_ = l.node.Step(m) // refused only if the sender is no longer a member, or for want of a leader
	return nil
}
