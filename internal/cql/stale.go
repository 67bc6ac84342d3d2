package cql

import (
	"bytes"
	"crypto/md5" //nolint:gosec // Only its size.
	"sync"

	"github.com/anillodb/anillo/internal/cql/protocol"
)

// A client keeps its own copy of a prepared statement's variables and columns, which a change of
// schema makes stale. No one remedy suits every driver:
//
//   - gocql v1 decodes rows by its copy even if the reply has other columns, and shares that copy
//     among connections, so a request built from the old one may follow the PREPARE of the new.
//     It takes a new id, though. So its ids are pinned: they name the copy.
//   - Java's and Python's drivers fail or loop if an id changes, and Java's keep the old copy when
//     they prepare again. They heed a reply's columns. So before version 5, in which a request
//     names its copy, replies to them always have the columns.
//   - In version 5, Java's decode a reply without columns by the copy that they have by then, which
//     a reply that overtook it may have replaced. So columns that ALTER can change are always sent.
//   - Others, such as Node's, renew their copy only when they prepare again. Cassandra makes them
//     by evicting an altered table's statements, which tells the first client alone. Here every
//     connection is answered Unprepared.

// history is what this node knows of a statement's earlier signatures.
type history struct {
	// generation is unique on this node, and lasts for as long as the signature stays the same.
	generation uint64
	// changed is set by any change of the signature, and columnsChanged by one of the result's columns.
	changed, columnsChanged bool
	// incomplete says that it may have changed while the statement was not in the cache.
	incomplete bool
}

// succeed gives p the history of the plan that it replaces.
func (p *prepared) succeed(old *prepared) {
	if bytes.Equal(p.pinnedID, old.pinnedID) {
		p.history = old.history
		return
	}
	p.changed = true
	p.columnsChanged = old.columnsChanged || p.columnsID != old.columnsID
	p.incomplete = old.incomplete
}

// handOut returns the id under which the client is to know p, whose description it is being sent.
func (c *conn) handOut(p *prepared) []byte {
	if c.driver == gocqlDriver {
		return p.pinnedID
	}
	if p.changed || c.columnsMayBeStale(p) {
		c.informed.add(p.generation)
	}
	return p.id[:]
}

// findCurrent returns the statement with this id, unless the client must first prepare it again.
func (c *conn) findCurrent(id []byte, skipMetadata bool) (*prepared, error) {
	p, err := c.server.findPrepared(id)
	if err != nil {
		return nil, err
	}
	if c.driver == gocqlDriver || len(id) > md5.Size {
		if !bytes.Equal(id, p.pinnedID) {
			return nil, unprepared(id)
		}
		return p, nil
	}
	trustsOldCopy := skipMetadata && c.version < protocol.V5 && c.columnsMayBeStale(p)
	if !p.changed && !trustsOldCopy || c.informed.has(p.generation) {
		return p, nil
	}
	// A client that trusts its copy is refused until it prepares here, since more requests built from
	// the old one may be on their way. Others are told once: they may prepare on another connection.
	if !trustsOldCopy {
		c.informed.add(p.generation)
	}
	return nil, unprepared(id)
}

// mayOmitColumns reports whether a client whose request named p's columns, if it could, will decode the reply by them.
func (c *conn) mayOmitColumns(p *prepared) bool {
	return c.driver == gocqlDriver || c.version >= protocol.V5 && !p.alterable
}

// columnsMayBeStale reports whether the client may hold earlier columns of p.
func (c *conn) columnsMayBeStale(p *prepared) bool {
	return p.columnsChanged || p.incomplete && c.driver == unnamedDriver
}

// maxInformed bounds a generationSet. One that is full starts anew, and the client prepares again.
const maxInformed = 4096

type generationSet struct {
	mu      sync.Mutex
	members map[uint64]struct{}
}

func (s *generationSet) has(generation uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, found := s.members[generation]
	return found
}

func (s *generationSet) add(generation uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil || len(s.members) == maxInformed {
		s.members = map[uint64]struct{}{}
	}
	s.members[generation] = struct{}{}
}
