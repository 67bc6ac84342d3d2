package catalog

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Keyspace holds the API's own tables, and those of the default namespace. Permissions name its tables.
const Keyspace = schema.DynamoKeyspace

// The names of the schema's tables for indexes, streams and the API's own use
// hold a slash, which a user's table name cannot.
const (
	indexInfix  = "/index/"
	streamInfix = "/stream/"
	outboxName  = "/outbox"
	ledgerName  = "/ledger"
)

// OutboxID returns the table of what must follow writes.
func OutboxID() row.TableID { return schema.FixedID(Keyspace, outboxName) }

// LedgerID returns the table of transactions' decisions.
func LedgerID() row.TableID { return schema.FixedID(Keyspace, ledgerName) }

// ErrNoTable refuses a request for an item of a table that does not exist.
var ErrNoTable error = fault.New(fault.ResourceNotFound, "Requested resource not found")

// A Catalog reads and changes the definitions of one namespace.
type Catalog struct {
	cluster   *cluster.Cluster
	now       func(keyspace string) time.Time
	latest    *atomic.Pointer[view] // of the default namespace
	namespace string
}

// New returns the catalog of a cluster's default namespace.
func New(c *cluster.Cluster, now func(keyspace string) time.Time) *Catalog {
	return &Catalog{cluster: c, now: now, latest: new(atomic.Pointer[view])}
}

// In returns the catalog of a namespace.
func (c *Catalog) In(namespace string) *Catalog {
	if namespace == c.namespace {
		return c
	}
	other := *c
	other.namespace = namespace
	return &other
}

// Keyspace returns the keyspace of the schema that holds the catalog's tables.
func (c *Catalog) Keyspace() string { return schema.NamespaceKeyspace(c.namespace) }

// Now reads the namespace's clock.
func (c *Catalog) Now() time.Time { return c.now(c.Keyspace()) }

// Rewinds counts the resets and restores of the namespace by test controls.
func (c *Catalog) Rewinds() uint64 { return c.cluster.State().Rewinds(c.Keyspace()) }

// AwaitRewind returns once Rewinds is above a count, or ctx has ended.
func (c *Catalog) AwaitRewind(ctx context.Context, count uint64) {
	_, _ = c.cluster.Await(ctx, func(s *metadata.State) bool { return s.Rewinds(c.Keyspace()) > count })
}

func (c *Catalog) view(s *metadata.State) *view { return c.defaultView(s).in(s, c.namespace) }

func (c *Catalog) defaultView(s *metadata.State) *view {
	v := c.latest.Load()
	if v == nil || v.schema != s.Schema {
		v = newView(s, "")
		c.latest.Store(v)
	}
	return v
}

// viewOf returns a table of the schema and the view of its namespace, or nils if it is not of this API.
func (c *Catalog) viewOf(id row.TableID) (*schema.Table, *view) {
	s := c.cluster.State()
	stored := s.Schema.Stored(id)
	if stored == nil {
		return nil, nil
	}
	namespace, ok := schema.NamespaceOf(stored.Keyspace)
	if !ok {
		return nil, nil
	}
	return stored, c.defaultView(s).in(s, namespace)
}

// Table returns the table with this name, or nil.
func (c *Catalog) Table(name string) *Table { return c.view(c.cluster.State()).table(name) }

// Current returns the latest definition of the table that has this id, in any namespace, or ErrNoTable.
func (c *Catalog) Current(id row.TableID) (*Table, error) {
	if stored, v := c.viewOf(id); stored != nil && defines(stored) {
		return v.table(stored.Name), nil
	}
	return nil, ErrNoTable
}

// Names returns the names of all tables, in order.
func (c *Catalog) Names() []string {
	return c.view(c.cluster.State()).names(func(name string) bool { return !strings.Contains(name, "/") })
}

// Stream returns a table's stream by its label, or nil.
func (c *Catalog) Stream(table, label string) *Stream {
	return c.view(c.cluster.State()).stream(table + streamInfix + label)
}

// StreamByID returns the stream, of any namespace, whose records are in a table of the schema, or nil.
func (c *Catalog) StreamByID(id row.TableID) *Stream {
	stored, v := c.viewOf(id)
	if stored == nil || !strings.Contains(stored.Name, streamInfix) {
		return nil
	}
	if s, ok := v.streams.Load(id); ok {
		return s.(*Stream)
	}
	s := v.stream(stored.Name)
	v.streams.Store(id, s)
	return s
}

// Streams returns all streams, in order of table and age.
func (c *Catalog) Streams() (streams []*Stream) {
	v := c.view(c.cluster.State())
	for _, name := range v.names(func(name string) bool { return strings.Contains(name, streamInfix) }) {
		streams = append(streams, v.stream(name))
	}
	return streams
}

// Change creates, alters or deletes a table. Edit is given a copy of the
// definition, or nil if there is none, and returns the new one, or nil. It may
// be called again if another change comes first. A table, index or stream
// without an ID is new, and a stream that is replaced or loses its table is disabled.
func (c *Catalog) Change(ctx context.Context, name string, edit func(*Table) (*Table, error)) (*Table, error) {
	return c.ChangeAs(ctx, "", name, edit)
}

// ChangeAs is Change by a role, which gets every permission on a table that it creates.
func (c *Catalog) ChangeAs(ctx context.Context, role, name string, edit func(*Table) (*Table, error)) (next *Table, err error) {
	err = c.cluster.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		old := c.view(s).table(name)
		var err error
		if next, err = edit(old.Clone()); err != nil {
			return metadata.Change{}, err
		}
		if old.Restoring() {
			return metadata.Change{}, fault.New(fault.ResourceInUse, "Attempt to change a resource which is still in use: Table is being created: %s", name)
		}
		return c.Replace(s, role, name, next)
	})
	return next, err
}

// Replace returns the change of a state that gives a table a definition, or deletes it if that is nil.
func (c *Catalog) Replace(s *metadata.State, role, name string, next *Table) (metadata.Change, error) {
	if next != nil {
		next.Namespace = c.namespace
		if err := next.CheckLevel(s); err != nil {
			return metadata.Change{}, err
		}
		if !s.Speaks(metadata.Level3) {
			next.forgetHistory()
		}
		if next.Stream != nil && next.Stream.ID == (row.TableID{}) && s.Speaks(metadata.Level4) {
			next.Stream.Shards = min(max(len(s.Nodes), MinShards), MaxShards)
		}
	}
	e := editor{view: c.view(s), indexExpiry: s.Speaks(metadata.Level4)}
	if err := e.ensureKeyspace(); err != nil {
		return metadata.Change{}, err
	}
	old := e.table(name)
	e.retire(old, next, c.Now())
	e.putTable(next)
	// Permissions go by name, so they begin and end in the same step as their table.
	roles := auth.Load(s)
	if old == nil || next == nil {
		roles.Forget(auth.Table(c.Keyspace(), name))
	}
	if old == nil {
		roles.GrantCreator(role, auth.Table(c.Keyspace(), name))
	}
	return metadata.Change{Schema: []schema.Change{e.change}, Records: roles.Changes()}, e.err
}

// ChangeStream alters a stream. Edit is given a copy, and may be called again if another change comes first.
func (c *Catalog) ChangeStream(ctx context.Context, s *Stream, edit func(*Stream) error) error {
	return c.editStream(ctx, s, func(e *editor, s *Stream) {
		e.err = edit(s)
		e.putStream(s)
	})
}

// CloseStream records that a disabled stream will get no more records.
func (c *Catalog) CloseStream(ctx context.Context, s *Stream) error {
	return c.ChangeStream(ctx, s, func(s *Stream) error {
		s.Closed = true
		return nil
	})
}

// DropStream deletes a stream and its records.
func (c *Catalog) DropStream(ctx context.Context, s *Stream) error {
	return c.editStream(ctx, s, func(e *editor, s *Stream) { e.drop(s.name()) })
}

func (c *Catalog) editStream(ctx context.Context, stream *Stream, edit func(*editor, *Stream)) error {
	return c.cluster.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		e := editor{view: c.In(stream.Namespace).view(s)}
		current := e.stream(stream.name())
		if current == nil || current.ID != stream.ID { // a test may have restored one of that name
			return metadata.Change{}, nil
		}
		edit(&e, current)
		return metadata.Change{Schema: []schema.Change{e.change}}, cmp.Or(e.err, requireLevel3(s, current.level3Feature()))
	})
}

func (s *Stream) name() string { return s.Table + streamInfix + s.Label() }
