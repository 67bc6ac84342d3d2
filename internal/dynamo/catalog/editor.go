package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// An editor turns definitions into a change of the schema.
type editor struct {
	*view
	change schema.Change
	// indexExpiry gives each table with a TTL attribute an expiry index.
	indexExpiry bool
	err         error
}

// Clone returns a definition that the caller may change.
func (t *Table) Clone() *Table {
	if t == nil {
		return nil
	}
	c := *t
	c.Tags, c.Indexes = maps.Clone(t.Tags), slices.Clone(t.Indexes)
	for i, x := range c.Indexes {
		c.Indexes[i] = new(*x)
	}
	if t.Stream != nil {
		c.Stream = new(*t.Stream)
	}
	return &c
}

// ensureKeyspace makes the namespace's keyspace, and the API's own tables, unless they exist.
func (e *editor) ensureKeyspace() error {
	if e.namespace != "" && e.schema.Keyspace(e.keyspace()) == nil {
		e.addKeyspace(e.keyspace())
	}
	if keyspace := e.schema.Keyspace(Keyspace); keyspace != nil {
		if !keyspace.Internal {
			return fault.New(fault.ResourceInUse, "A CQL keyspace has the name %q, which the DynamoDB API needs for its tables", Keyspace)
		}
		return nil
	}
	e.addKeyspace(Keyspace)
	outbox := e.put(outboxName, new(OutboxID()), nil)
	outbox.Options.GCGraceSeconds = 0 // a message that comes back is only delivered again
	outbox.Keyspace = Keyspace
	e.put(ledgerName, new(LedgerID()), nil).Keyspace = Keyspace
	return nil
}

// addKeyspace gives every namespace the same replicas, so that a write and its outbox message lie together.
func (e *editor) addKeyspace(name string) {
	keyspace := &schema.Keyspace{Name: name, Internal: true, Replication: schema.Replication{Class: schema.AdaptiveReplication}}
	e.change.Keyspaces = append(e.change.Keyspaces, keyspace)
}

// put adds or replaces a table of the schema, minting its id if it has none.
func (e *editor) put(name string, id *row.TableID, extension any) *schema.Table {
	if *id == (row.TableID{}) {
		*id = row.TableID(uuid.New())
	}
	t := schema.LocalTable(name) // like those, it has raw keys and cells
	t.ID, t.Storage, t.Keyspace, t.Local, t.Options = *id, *id, e.keyspace(), false, schema.DefaultOptions()
	if extension != nil {
		var err error
		t.Extension, err = json.Marshal(extension)
		e.err = cmp.Or(e.err, err)
	}
	e.change.Tables = append(e.change.Tables, t)
	return t
}

func (e *editor) drop(name string) {
	e.change.DropTables = append(e.change.DropTables, schema.QualifiedName{Keyspace: e.keyspace(), Name: name})
}

// retire drops or disables what old has and next does not.
func (e *editor) retire(old, next *Table, now time.Time) {
	if old == nil {
		return
	}
	if next == nil {
		e.drop(old.Name)
		next = &Table{}
	}
	for _, x := range old.Indexes {
		if kept := next.Index(x.Name); kept == nil || kept.ID != x.ID {
			e.drop(old.Name + indexInfix + x.Name)
		}
	}
	if old.Streaming() && (next.Stream == nil || next.Stream.ID != old.Stream.ID) {
		disabled := *old.Stream
		disabled.Disabled = now
		e.putStream(&disabled)
	}
}

func (e *editor) putTable(t *Table) {
	if t == nil {
		return
	}
	d := description{Table: t}
	if t.Stream != nil {
		e.putStream(t.Stream)
		d.StreamLabel = t.Stream.Label()
	}
	for _, x := range t.Indexes {
		e.put(t.Name+indexInfix+x.Name, &x.ID, nil)
	}
	stored := e.put(t.Name, &t.ID, d)
	stored.Derived = e.expiryIndex(t)
}

func (e *editor) putStream(s *Stream) {
	for s.ID == (row.TableID{}) && e.stream(s.name()) != nil { // labels are unique, even on a clock that stands still
		s.Created = s.Created.Add(time.Millisecond)
	}
	e.put(s.name(), &s.ID, s).Options.GCGraceSeconds = int64(StreamRetention / time.Second)
}
