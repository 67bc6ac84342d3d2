// Package rpc is what coordinators ask of replicas: each verb's bytes, and its handler.
// docs/formats/replication.md gives the bytes.
//
// Invariants:
//   - A node reaches its own replica through the same handlers as its peers do, by a function call.
//     [Endpoint.Write] and [Endpoint.Read] do the same work for a request that need not be decoded.
//   - All that comes in is validated before it is logged.
//   - A replica checks a request's epoch after it has done the work, so whatever it acknowledged
//     under an old placement was in its store before any copy of the range began.
//   - A handler does not as a rule wait for the disk: its reply is held back until
//     the log is synced. An increment, a pending commit's choose and background work wait for it themselves.
package rpc

import (
	"log/slog"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/replica"
)

// The verbs that a client waits for.
const (
	VerbWrite = transport.Requests + iota
	VerbForward
	VerbRead
	VerbIncrement
	VerbPrepare
	VerbAccept
	VerbTakeTurn
	VerbEndTurn
	VerbLogBatch
	VerbDropBatch
	// These belong to feature level 4.
	VerbPromise
	VerbWitness
	VerbChoose
	VerbCommit
	VerbSettle
)

// The verbs of background work, which has connections of its own.
const (
	VerbApply = transport.Bulk + iota
	VerbFetch
	VerbHash
	VerbRaiseFloor
	VerbAdopt
)

// The verbs of repair from feature level 5 on.
const (
	VerbBeginRepair = transport.Bulk + 16 + iota
	VerbAssignRepair
	VerbSurvey
	VerbHashSince
	VerbFetchSince
)

// The verbs that move files, on those connections too. They belong to feature level 5.
const (
	VerbMeasure = transport.Bulk + 24 + iota
	VerbExport
	VerbChunk
	VerbLease
)

// An Endpoint sends this node's requests to replicas, and answers those for its own.
type Endpoint struct {
	cluster *cluster.Cluster
	replica *replica.Replica
	memory  *budget.Share
	logger  *slog.Logger
	self    ring.NodeID

	handlers   [1 << 8]Handler
	increments onceFilter
	chained    onceFilter
	turns      turns
	exports    exports
	sweeps     sweepPace
}

// New returns an endpoint that answers the cluster's peers. It must be called before the cluster is started.
func New(member *cluster.Cluster, r *replica.Replica, memory *budget.Share, logger *slog.Logger) *Endpoint {
	e := &Endpoint{cluster: member, replica: r, memory: memory, logger: logger, self: member.Self()}
	e.handleWrites()
	e.handleReads()
	e.handleCounters()
	e.handlePaxos()
	e.handleChainedRounds()
	e.handleTurns()
	e.handleRepairs()
	e.handleExports()
	return e
}

// Close sends away those who wait for a turn, and ends the exports.
func (e *Endpoint) Close() {
	e.turns.close()
	e.exports.tasks.Close()
}
