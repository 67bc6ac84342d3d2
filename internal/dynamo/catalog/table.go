// Package catalog keeps the definitions of DynamoDB tables in the cluster's schema.
//
// A table, each of its indexes and each of its streams is a table of an internal
// keyspace, of which each namespace has one. Definitions are immutable: a change makes a new one.
package catalog

import (
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// A Table is one version of a table's definition.
type Table struct {
	// Namespace is the access key that the table belongs to, or empty.
	Namespace string `json:"-"`
	// Rewinds counts the resets and restores of the namespace by test controls.
	Rewinds uint64 `json:"-"`

	Name    string      `json:"name"`
	ID      row.TableID `json:"-"`
	Created time.Time   `json:"created"`
	Keys    KeySchema   `json:"keys"`
	Indexes []*Index    `json:"indexes,omitzero"`
	Capacity
	Class     string            `json:"class,omitzero"`
	Protected bool              `json:"protected,omitzero"`
	Tags      map[string]string `json:"tags,omitzero"`
	// TTL names the attribute that says when an item expires.
	TTL string `json:"ttl,omitzero"`
	// Encryption names the KMS key that the definition asks for. Nothing is encrypted with it.
	Encryption string `json:"encryption,omitzero"`
	Policy     Policy `json:"policy,omitzero"`
	// Recovery is nil unless point-in-time recovery is on.
	Recovery *Recovery `json:"recovery,omitzero"`
	// Origin is nil unless the table was restored or imported through the API.
	Origin *Origin `json:"origin,omitzero"`
	// Stream is the latest stream, which may have been disabled.
	Stream *Stream `json:"-"`
}

// Keyspace returns the keyspace of the schema that holds the table.
func (t *Table) Keyspace() string { return schema.NamespaceKeyspace(t.Namespace) }

// Index returns the index with this name, or nil.
func (t *Table) Index(name string) *Index {
	if i := slices.IndexFunc(t.Indexes, func(x *Index) bool { return x.Name == name }); i >= 0 {
		return t.Indexes[i]
	}
	return nil
}

// HasLocalIndex reports whether the table has item collections.
func (t *Table) HasLocalIndex() bool {
	return slices.ContainsFunc(t.Indexes, func(x *Index) bool { return x.Local })
}

// Streaming reports whether writes are recorded in a stream.
func (t *Table) Streaming() bool { return t.Stream != nil && t.Stream.Disabled.IsZero() }

// KeyAttributes returns the attributes that key the table or any index, each once.
func (t *Table) KeyAttributes() KeySchema {
	all := slices.Clone(t.Keys)
	for _, x := range t.Indexes {
		all = all.union(x.Keys)
	}
	return all
}

// EntryKeys returns the attributes that together identify an entry of an index,
// or of the table if x is nil.
func (t *Table) EntryKeys(x *Index) KeySchema {
	if x == nil {
		return t.Keys
	}
	return slices.Clone(x.Keys).union(t.Keys)
}

// Entry returns what an index holds of an item: nothing, unless the item has its keys.
func (t *Table) Entry(x *Index, it item.Item) item.Item {
	switch {
	case x.Keys.Check(it) != nil:
		return nil
	case x.Projection == ProjectAll:
		return it
	}
	return it.Only(append(t.EntryKeys(x).Names(), x.Included...))
}

// projects reports whether an index holds an attribute.
func (t *Table) projects(x *Index, name string) bool {
	return x.Projection == ProjectAll || x.Keys.Has(name) || t.Keys.Has(name) || slices.Contains(x.Included, name)
}

// Unprojected returns those of the attributes that an index lacks, each once.
func (t *Table) Unprojected(x *Index, names []string) (lacking []string) {
	seen := map[string]bool{}
	for _, name := range names {
		if !t.projects(x, name) && !seen[name] {
			seen[name] = true
			lacking = append(lacking, name)
		}
	}
	return lacking
}

// CheckFilter refuses a query of an index whose filter has attributes that the index lacks.
// To a scan's filter they are just missing.
func (t *Table) CheckFilter(x *Index, names []string) error {
	if lacking := t.Unprojected(x, names); lacking != nil {
		return fault.Parameter("Secondary index %s does not project one or more filter attributes: [%s]", x.Name, strings.Join(lacking, ", "))
	}
	return nil
}

// A Policy is a resource-based policy, which is stored and not enforced. The zero value is none.
type Policy struct {
	Document string `json:"document"`
	Revision string `json:"revision"`
}

// The kinds of projection.
const (
	ProjectAll      = "ALL"
	ProjectKeys     = "KEYS_ONLY"
	ProjectIncluded = "INCLUDE"
)

// An Index is a local or global secondary index.
type Index struct {
	Name       string      `json:"name"`
	ID         row.TableID `json:"-"`
	Local      bool        `json:"local,omitzero"`
	Keys       KeySchema   `json:"keys"`
	Projection string      `json:"projection"`
	Included   []string    `json:"included,omitzero"`
	Capacity
	// Backfilling is set until the items that are older than the index are in it.
	Backfilling bool `json:"backfilling,omitzero"`
}

// The views of a change that a stream can give.
const (
	ViewKeys = "KEYS_ONLY"
	ViewNew  = "NEW_IMAGE"
	ViewOld  = "OLD_IMAGE"
	ViewBoth = "NEW_AND_OLD_IMAGES"
)

// StreamRetention is how long a record, and a stream that has ended, can be read.
const StreamRetention = 24 * time.Hour

// A Stream is a record of a table's changes. It outlives being disabled, and its table.
type Stream struct {
	// Namespace and Rewinds are as in [Table].
	Namespace string `json:"-"`
	Rewinds   uint64 `json:"-"`

	ID       row.TableID `json:"-"`
	Table    string      `json:"table"`
	Created  time.Time   `json:"created"`
	Keys     KeySchema   `json:"keys"`
	View     string      `json:"view"`
	Disabled time.Time   `json:"disabled,omitzero"`
	// Shards is zero for a stream that was made below feature level 4, or by a restore.
	Shards int `json:"shards,omitzero"`
	// Closed is set once the last record of a disabled stream has arrived.
	Closed bool   `json:"closed,omitzero"`
	Policy Policy `json:"policy,omitzero"`
}

// A stream has a shard for each node that its cluster had when it was made, within these bounds.
const (
	MinShards = 4
	MaxShards = 64
)

// ShardCount returns how many shards the stream has. An item's token picks its shard.
func (s *Stream) ShardCount() int { return max(s.Shards, MinShards) }

// Label tells the stream from the table's others.
func (s *Stream) Label() string { return s.Created.UTC().Format("2006-01-02T15:04:05.000") }
