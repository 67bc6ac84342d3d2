package cql

import (
	"cmp"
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

// schemaChanges lists what differs between two snapshots.
func schemaChanges(old, next *schema.Snapshot) []statement.SchemaChange {
	var dropped, kept []string
	for was, is := range next.KeyspacesSince(old) {
		if is == nil {
			dropped = append(dropped, was.Name)
		} else {
			kept = append(kept, is.Name)
		}
	}
	slices.Sort(dropped)
	slices.Sort(kept)
	var changes []statement.SchemaChange
	for _, name := range dropped {
		was, empty := old.Keyspace(name), new(schema.Keyspace)
		changes = append(changes, tableChanges(was, empty)...)
		changes = append(changes, typeChanges(was, empty)...)
		changes = append(changes, statement.SchemaChange{Kind: statement.Dropped, Target: statement.TargetKeyspace, Keyspace: name})
	}
	for _, name := range kept {
		was, is := old.Keyspace(name), next.Keyspace(name)
		change := statement.SchemaChange{Target: statement.TargetKeyspace, Keyspace: name}
		switch {
		case was == nil:
			was = &schema.Keyspace{Name: name}
			change.Kind = statement.Created
		case !was.Replication.Equal(is.Replication) || was.NotDurable != is.NotDurable:
			change.Kind = statement.Updated
		}
		if change.Kind != "" {
			changes = append(changes, change)
		}
		changes = append(changes, typeChanges(was, is)...)
		changes = append(changes, tableChanges(was, is)...)
	}
	return changes
}

func tableChanges(old, next *schema.Keyspace) (changes []statement.SchemaChange) {
	for was, is := range next.Tables.Since(old.Tables) {
		// TRUNCATE gives a table new storage, which is no news to a driver.
		if was != nil && is != nil && was.Storage != is.Storage && was.SameDefinition(is) {
			continue
		}
		changes = append(changes, statement.SchemaChange{
			Kind: kindOfChange(was, is), Target: statement.TargetTable, Keyspace: old.Name, Name: cmp.Or(was, is).Name,
		})
	}
	slices.SortFunc(changes, byName)
	return changes
}

func typeChanges(old, next *schema.Keyspace) (changes []statement.SchemaChange) {
	for was, is := range next.Types.Since(old.Types) {
		if was != nil && is != nil && was.Equal(is) {
			continue
		}
		changes = append(changes, statement.SchemaChange{
			Kind: kindOfChange(was, is), Target: statement.TargetType, Keyspace: old.Name, Name: cmp.Or(was, is).Name,
		})
	}
	slices.SortFunc(changes, byName)
	return changes
}

func kindOfChange[T any](was, is *T) statement.ChangeKind {
	switch {
	case was == nil:
		return statement.Created
	case is == nil:
		return statement.Dropped
	}
	return statement.Updated
}

func byName(a, b statement.SchemaChange) int { return strings.Compare(a.Name, b.Name) }
