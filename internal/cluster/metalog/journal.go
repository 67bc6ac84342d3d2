package metalog

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/storage/commitlog"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	// formatVersion starts every record. See docs/formats/metadata.md.
	formatVersion = 1
	segmentBytes  = 1 << 20
	// checkpointAfter is the fewest records that follow a checkpoint before another is written.
	checkpointAfter = 512
)

// A record is a list of sections, written atomically. Peers exchange records too.
type record []byte

type section byte

const (
	sectionCheckpoint section = iota + 1 // empty: what came before is void
	sectionLocal
	sectionState
	sectionProposal // committed, and learned from a peer ahead of Raft
	sectionSnapshot // where the Raft log starts, and its configuration there
	sectionEntry
	sectionHardState
)

func (r record) with(s section, data []byte) record {
	if len(r) == 0 {
		r = append(r, formatVersion)
	}
	return codec.AppendBytes(append(r, byte(s)), data)
}

func (r record) withProto(s section, m proto.Message) record {
	data, _ := proto.Marshal(m) // Raft's messages have no field that can be invalid
	return r.with(s, data)
}

func (r record) withRaft(entries []*raftpb.Entry, hard *raftpb.HardState) record {
	for _, e := range entries {
		r = r.withProto(sectionEntry, e)
	}
	if !raft.IsEmptyHardState(hard) {
		r = r.withProto(sectionHardState, hard)
	}
	return r
}

func (r record) isCheckpoint() bool { return len(r) > 1 && section(r[1]) == sectionCheckpoint }

func (r record) each(visit func(section, []byte) error) error {
	in := codec.NewReader(r)
	if version := in.Byte(); in.Err() == nil && version != formatVersion {
		return fmt.Errorf("it has format version %d and this build reads version %d: upgrade Anillo", version, formatVersion)
	}
	for in.Err() == nil && in.Len() > 0 {
		if s, data := section(in.Byte()), in.Bytes(); in.Err() == nil {
			if err := visit(s, data); err != nil {
				return err
			}
		}
	}
	return in.Err()
}

// contents is what some records add up to.
type contents struct {
	local   Local
	state   *metadata.State
	learned [][]byte
	raft    *raft.MemoryStorage
}

func (c *contents) read(r record) error {
	return r.each(func(s section, data []byte) (err error) {
		switch s {
		case sectionCheckpoint:
		case sectionLocal:
			c.local = Local{}
			err = codec.UnmarshalStrict(data, &c.local)
		case sectionState:
			c.state, err = metadata.DecodeState(data)
		case sectionProposal:
			c.learned = append(c.learned, data)
		case sectionSnapshot:
			m := new(raftpb.SnapshotMetadata)
			err = proto.Unmarshal(data, m)
			if err == nil {
				err = c.raft.ApplySnapshot(&raftpb.Snapshot{Metadata: m})
			}
		case sectionEntry:
			e := new(raftpb.Entry)
			err = proto.Unmarshal(data, e)
			if err == nil {
				err = c.raft.Append([]*raftpb.Entry{e})
			}
		case sectionHardState:
			hard := new(raftpb.HardState)
			err = proto.Unmarshal(data, hard)
			if err == nil {
				err = c.raft.SetHardState(hard)
			}
		default:
			err = fmt.Errorf("it has a section of unknown kind %d", s)
		}
		return err
	})
}

// Journal is a node's metadata on disk. [Journal.Start] turns it into a [Log].
type Journal struct {
	contents
	file    *commitlog.Log
	records int // since the last checkpoint
	// Bytes of the last checkpoint, and of the records since.
	checkpointBytes, laterBytes int
}

// OpenJournal reads the journal in dir, or creates an empty one.
func OpenJournal(fs vfs.FS, dir string) (*Journal, error) {
	var records []record
	file, err := commitlog.Open(commitlog.Config{FS: fs, Dir: dir, SegmentBytes: segmentBytes}, func(_ commitlog.Position, r []byte) error {
		if record(r).isCheckpoint() {
			records = nil
		}
		records = append(records, bytes.Clone(r))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("open the metadata log: %w", err)
	}
	j := &Journal{contents: contents{raft: raft.NewMemoryStorage()}, file: file}
	for _, r := range records {
		j.count(r)
		if err := j.read(r); err != nil {
			return nil, errors.Join(fmt.Errorf("read the metadata log in %s: %w", dir, err), file.Close())
		}
	}
	return j, nil
}

// HostID returns the node's host id, which is zero in an empty journal.
func (j *Journal) HostID() uuid.UUID { return j.local.HostID }

// Member reports whether the node has founded or joined a cluster.
func (j *Journal) Member() bool { return j.state != nil }

// Name saves a host id before the node asks to join, so that asking again after a crash is harmless.
func (j *Journal) Name(hostID uuid.UUID) error {
	j.local.HostID = hostID
	return j.append(record{}.withLocal(j.local))
}

// Found makes the node the only voter of a cluster whose metadata is s.
func (j *Journal) Found(s *metadata.State) error {
	j.local.HostID = s.Nodes[0].HostID
	return j.restart(s, true)
}

// Join makes the node a member of the cluster whose metadata is s. The leader will send it the log.
func (j *Journal) Join(s *metadata.State) error {
	j.local.Cleaned = s.Settled
	return j.restart(s, false)
}

// restart begins a new Raft log at s, with this node as its voter or with nothing in it.
func (j *Journal) restart(s *metadata.State, voter bool) error {
	storage := raft.NewMemoryStorage()
	if voter {
		one := uint64(1)
		conf := &raftpb.ConfState{Voters: []uint64{uint64(s.Host(j.local.HostID).ID)}}
		if err := errors.Join(
			storage.ApplySnapshot(&raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: &one, Term: &one, ConfState: conf}}),
			storage.SetHardState(&raftpb.HardState{Term: &one, Commit: &one}),
		); err != nil {
			return err
		}
	}
	if err := j.checkpoint(s, storage); err != nil {
		return err
	}
	j.state = s
	j.raft = storage
	return nil
}

// checkpoint writes everything in one record, and deletes what came before.
func (j *Journal) checkpoint(s *metadata.State, storage *raft.MemoryStorage) error {
	state, err := s.Encode()
	if err != nil {
		return err
	}
	r := record{}.with(sectionCheckpoint, nil).withLocal(j.local).with(sectionState, state)
	// A MemoryStorage fails only when asked for what it has not got.
	snapshot, _ := storage.Snapshot()
	hard, _, _ := storage.InitialState()
	last, _ := storage.LastIndex()
	start := snapshot.GetMetadata().GetIndex()
	if start > 0 {
		r = r.withProto(sectionSnapshot, snapshot.GetMetadata())
	}
	var entries []*raftpb.Entry
	if last > start {
		entries, _ = storage.Entries(start+1, last+1, commitlog.MaxRecordBytes)
	}
	before := j.file.End()
	if err := j.append(r.withRaft(entries, hard)); err != nil {
		return err
	}
	return j.file.Discard(before)
}

// append makes a record durable.
func (j *Journal) append(r record) error {
	end, err := j.file.Append(r)
	if err == nil {
		err = j.file.Sync(end)
	}
	if err != nil {
		return fmt.Errorf("write the metadata log: %w", err)
	}
	j.count(r)
	return nil
}

func (j *Journal) count(r record) {
	if r.isCheckpoint() {
		j.checkpointBytes = len(r)
		j.records, j.laterBytes = 0, 0
		return
	}
	j.records++
	j.laterBytes += len(r)
}

// checkpointDue lets the records grow as large as their checkpoint, so that the share of
// checkpoints in what is written does not rise with the number of tables.
func (j *Journal) checkpointDue() bool {
	return j.records >= checkpointAfter && j.laterBytes >= j.checkpointBytes
}

// Close closes a journal that was not started.
func (j *Journal) Close() error { return j.file.Close() }
