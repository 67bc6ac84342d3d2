package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Keyspace holds everything of the DynamoDB API. Permissions name its tables.
const Keyspace = auth.DynamoKeyspace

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

// A Catalog reads and changes definitions.
type Catalog struct {
	cluster *cluster.Cluster
	now     func() time.Time
	latest  atomic.Pointer[view]
}

// New returns the catalog of a cluster.
func New(c *cluster.Cluster, now func() time.Time) *Catalog { return &Catalog{cluster: c, now: now} }

// Keyspace returns the keyspace of the schema that holds the catalog's tables.
func (c *Catalog) Keyspace() string { return Keyspace }

// A view decodes the definitions of one schema as they are asked for.
type view struct {
	schema  *schema.Snapshot
	tables  sync.Map // by name
	streams sync.Map // by id
}

// description is what a table's Extension holds.
type description struct {
	*Table
	StreamLabel string `json:"stream,omitzero"`
}

func (c *Catalog) view(s *metadata.State) *view {
	v := c.latest.Load()
	if v == nil || v.schema != s.Schema {
		v = &view{schema: s.Schema}
		c.latest.Store(v)
	}
	return v
}

// decode reads an Extension. This package wrote it, and the metadata log checks it.
func decode(stored *schema.Table, into any) {
	if err := json.Unmarshal(stored.Extension, into); err != nil {
		panic(fmt.Sprintf("catalog: the definition of %s: %v", stored.Name, err))
	}
}

func (v *view) table(name string) *Table {
	if t, ok := v.tables.Load(name); ok {
		return t.(*Table)
	}
	stored := v.schema.Table(Keyspace, name)
	if stored == nil || !defines(stored) {
		return nil
	}
	d := description{Table: &Table{ID: stored.Storage}}
	decode(stored, &d)
	for _, x := range d.Indexes {
		x.ID = v.schema.Table(Keyspace, name+indexInfix+x.Name).Storage
	}
	d.Stream = v.stream(name + streamInfix + d.StreamLabel)
	v.tables.Store(name, d.Table)
	return d.Table
}

func (v *view) stream(name string) *Stream {
	stored := v.schema.Table(Keyspace, name)
	if stored == nil {
		return nil
	}
	s := &Stream{ID: stored.Storage}
	decode(stored, s)
	return s
}

func (v *view) names(keep func(name string) bool) (names []string) {
	if keyspace := v.schema.Keyspace(Keyspace); keyspace != nil && keyspace.Internal {
		for name := range keyspace.Tables.Keys() {
			if keep(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// Table returns the table with this name, or nil.
func (c *Catalog) Table(name string) *Table { return c.view(c.cluster.State()).table(name) }

// Current returns the latest definition of the table that had this name and id, or ErrNoTable.
func (c *Catalog) Current(name string, id row.TableID) (*Table, error) {
	if t := c.Table(name); t != nil && t.ID == id {
		return t, nil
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

// StreamByID returns the stream whose records are in a table of the schema, or nil.
func (c *Catalog) StreamByID(id row.TableID) *Stream {
	v := c.view(c.cluster.State())
	if s, ok := v.streams.Load(id); ok {
		return s.(*Stream)
	}
	stored := v.schema.Stored(id)
	if stored == nil || !strings.Contains(stored.Name, streamInfix) {
		return nil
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
	e.retire(old, next, c.now())
	e.putTable(next)
	// Permissions go by name, so they begin and end in the same step as their table.
	roles := auth.Load(s)
	if old == nil || next == nil {
		roles.Forget(auth.Table(Keyspace, name))
	}
	if old == nil {
		roles.GrantCreator(role, auth.Table(Keyspace, name))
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
		e := editor{view: c.view(s)}
		current := e.stream(stream.name())
		if current == nil {
			return metadata.Change{}, nil
		}
		edit(&e, current)
		return metadata.Change{Schema: []schema.Change{e.change}}, cmp.Or(e.err, requireLevel3(s, current.level3Feature()))
	})
}

func (s *Stream) name() string { return s.Table + streamInfix + s.Label() }
