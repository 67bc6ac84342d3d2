package cql

import (
	"maps"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/schema"
)

// eventKind is a kind of event, and its bit in conn.events.
type eventKind int

const (
	topologyChange eventKind = iota
	statusChange
	schemaChange
)

var eventNames = []string{"TOPOLOGY_CHANGE", "STATUS_CHANGE", "SCHEMA_CHANGE"}

func (w *worker) register(r *protocol.Reader) error {
	var kinds uint32
	for _, name := range r.Strings() {
		kind := slices.Index(eventNames, strings.ToUpper(name))
		if kind < 0 {
			return cqlerr.Protocol("Invalid value '%s' for Type", name)
		}
		kinds |= 1 << kind
	}
	if err := r.Err(); err != nil {
		return err
	}
	w.conn.events.Or(kinds)
	w.begin(protocol.OpReady)
	return nil
}

// broadcast sends an event to the clients that registered for its kind.
func (s *Server) broadcast(kind eventKind, body []byte) {
	s.eachConn(func(c *conn) {
		if c.events.Load()&(1<<kind) == 0 {
			return
		}
		frame := protocol.AppendHeader(nil, protocol.Header{Version: c.version, Response: true, Stream: protocol.EventStream, Op: protocol.OpEvent})
		frame = append(protocol.AppendString(frame, eventNames[kind]), body...)
		protocol.SetLength(frame)
		c.out.push(frame)
	})
}

// announceChanges derives events from the metadata log, so that clients hear of
// changes that were made through any node or front door.
func (s *Server) announceChanges(old, next *metadata.State) {
	if old == nil {
		return
	}
	if old.Schema != next.Schema {
		for _, change := range schemaChanges(old.Schema, next.Schema) {
			s.broadcast(schemaChange, appendSchemaChange(nil, &change))
		}
	}
	s.announceTopology(old, next)
}

// schemaChanges lists what differs between two snapshots, which share whatever
// did not change.
func schemaChanges(old, next *schema.Snapshot) []statement.SchemaChange {
	var changes []statement.SchemaChange
	for _, k := range old.Keyspaces() {
		if next.Keyspace(k.Name) == nil {
			changes = appendChanges(changes, k.Name, statement.TargetTable, k.Tables, nil, nil)
			changes = appendChanges(changes, k.Name, statement.TargetType, k.Types, nil, nil)
			changes = append(changes, statement.SchemaChange{Kind: statement.Dropped, Target: statement.TargetKeyspace, Keyspace: k.Name})
		}
	}
	for _, k := range next.Keyspaces() {
		was := old.Keyspace(k.Name)
		change := statement.SchemaChange{Target: statement.TargetKeyspace, Keyspace: k.Name}
		switch {
		case was == k:
			continue
		case was == nil:
			was, change.Kind = &schema.Keyspace{}, statement.Created
		case !was.Replication.Equal(k.Replication) || was.NotDurable != k.NotDurable:
			change.Kind = statement.Updated
		}
		if change.Kind != "" {
			changes = append(changes, change)
		}
		changes = appendChanges(changes, k.Name, statement.TargetType, was.Types, k.Types, func(a, b *schema.Type) bool { return !a.Equal(b) })
		// TRUNCATE gives a table new storage, which is no news to a driver.
		changes = appendChanges(changes, k.Name, statement.TargetTable, was.Tables, k.Tables, func(a, b *schema.Table) bool {
			return a.ID != b.ID || a.Storage == b.Storage
		})
	}
	return changes
}

func appendChanges[T any](changes []statement.SchemaChange, keyspace string, target statement.Target, old, next map[string]*T, visible func(a, b *T) bool) []statement.SchemaChange {
	kinds := map[string]statement.ChangeKind{}
	for name := range old {
		if next[name] == nil {
			kinds[name] = statement.Dropped
		}
	}
	for name, is := range next {
		if was := old[name]; was == nil {
			kinds[name] = statement.Created
		} else if was != is && visible(was, is) {
			kinds[name] = statement.Updated
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		changes = append(changes, statement.SchemaChange{Kind: kinds[name], Target: target, Keyspace: keyspace, Name: name})
	}
	return changes
}
