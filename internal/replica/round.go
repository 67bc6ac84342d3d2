package replica

import (
	"bytes"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// A Ballot is a time in microseconds, and the latest timestamp of the cells proposed under it.
// It names no proposer: an acceptor promises each ballot once, so of two proposers that
// pick the same, only one gets a quorum.
type Ballot int64

// A Subject is what one sequence of Paxos rounds agrees on: a partition, or one row of it.
type Subject struct {
	Table row.TableID
	Key   row.Key
	Item  []byte // the row's clustering; empty for the partition
}

// Hash returns the key under which the subject is locked.
func (s *Subject) Hash() uint64 {
	h := xxhash.Sum64(s.Key) ^ xxhash.Sum64(s.Table[:])
	if len(s.Item) > 0 {
		h = h*31 + xxhash.Sum64(s.Item)
	}
	return h
}

// Equal reports whether two subjects are the same.
func (s *Subject) Equal(other *Subject) bool {
	return s.Table == other.Table && bytes.Equal(s.Key, other.Key) && bytes.Equal(s.Item, other.Item)
}

// Clone returns a copy that shares no memory with s.
func (s *Subject) Clone() Subject {
	name := slices.Concat(s.Key, s.Item)
	return Subject{Table: s.Table, Key: name[:len(s.Key):len(s.Key)], Item: name[len(s.Key):]}
}

// AppendSubject appends a subject in the encoding that slots and peers share.
func AppendSubject(dst []byte, s *Subject) []byte {
	dst = append(dst, s.Table[:]...)
	dst = codec.AppendBytes(dst, s.Key)
	return codec.AppendBytes(dst, s.Item)
}

// ReadSubject undoes AppendSubject. The result aliases the reader's buffer.
func ReadSubject(r *codec.Reader) Subject {
	return Subject{Table: r.ID(), Key: r.Bytes(), Item: r.Bytes()}
}

// clustering returns the row of the rounds table that holds the subject's Round.
func (s *Subject) clustering() []byte {
	if len(s.Item) == 0 {
		return row.Static
	}
	return s.Item
}

// RoundsTable returns the id of the table that holds a table's Paxos state, under the
// same keys. It is therefore moved, truncated and dropped as that table is.
func RoundsTable(table row.TableID) row.TableID {
	for i := range table {
		table[i] ^= 0xA5
	}
	return table
}

// A Round is what an acceptor remembers of a subject.
//
// It is stored as two cells whose timestamps are ballots, so the ordinary merge of two
// versions is the Paxos one: the higher promise and the later proposal win.
type Round struct {
	Promised Ballot
	// Proposed is the ballot of the latest proposal that was accepted or settled.
	Proposed Ballot
	// Proposal is its encoded mutation. It is empty if it writes nothing, and once it has been
	// settled, which means that a quorum has applied it.
	Proposal []byte
}

const (
	promiseColumn row.ColumnID = iota + 1
	proposalColumn
)

// Open reports whether the latest proposal may still have to be committed.
func (r *Round) Open() bool { return len(r.Proposal) > 0 }

// Highest returns the highest ballot that the round has seen.
func (r *Round) Highest() Ballot { return max(r.Promised, r.Proposed) }

// A ballot owns two timestamps, so that a settled proposal supersedes itself as accepted.
func (b Ballot) early() int64 { return int64(b) << 1 }
func (b Ballot) late() int64  { return int64(b)<<1 | 1 }

func promiseCell(b Ballot) row.Cell { return row.Cell{Column: promiseColumn, Timestamp: b.early()} }
func settledCell(b Ballot) row.Cell { return row.Cell{Column: proposalColumn, Timestamp: b.late()} }

func acceptedCell(b Ballot, proposal []byte) row.Cell {
	return row.Cell{Column: proposalColumn, Timestamp: b.early(), Value: proposal}
}

// DecodeRound decodes a row of a rounds table. The proposal aliases body.
func DecodeRound(body []byte) (r Round) {
	header, cells := row.DecodeBody(body)
	for c := (row.Cell{}); cells.Next(&c); {
		switch {
		case header.Deletion.Covers(c.Timestamp):
		case c.Column == promiseColumn:
			r.Promised = Ballot(c.Timestamp >> 1)
		case c.Column == proposalColumn:
			r.Proposed, r.Proposal = Ballot(c.Timestamp>>1), c.Value
		}
	}
	return r
}

// SubjectOf returns the subject whose round is at a key and clustering of table's rounds table.
func SubjectOf(table row.TableID, key row.Key, clustering []byte) Subject {
	s := Subject{Table: table, Key: bytes.Clone(key)}
	if !row.IsHead(clustering) {
		s.Item = bytes.Clone(clustering)
	}
	return s
}

// update returns the write of one row of the rounds table.
func (s *Subject) update(header row.Header, cells ...row.Cell) row.Update {
	body := row.NewBody(nil, header)
	for i := range cells {
		body.Add(&cells[i])
	}
	entry := row.Entry{Clustering: s.clustering(), Body: body.Body}
	return row.Update{Table: RoundsTable(s.Table), Key: s.Key, Entries: row.AppendEntry(nil, &entry)}
}

// Settled returns the write which records that a quorum has applied the proposal of a
// ballot, and sheds its payload. It needs no lock and no sync: an acceptor that misses it
// only has the proposal committed again.
func (s *Subject) Settled(ballot Ballot) row.Update {
	return s.update(row.Header{}, settledCell(ballot))
}

// Forgotten returns the write that deletes the subject's rounds up to a ballot. That is
// safe once they are closed on every replica, and every replica's floor has reached it.
func (s *Subject) Forgotten(ballot Ballot, now int64) row.Update {
	return s.update(row.Header{Deletion: row.Deletion{Timestamp: ballot.late(), DeletedAt: now}})
}
