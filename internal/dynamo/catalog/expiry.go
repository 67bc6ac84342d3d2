package catalog

import (
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// An expiry index orders the items of a table by their TTL attribute, on each replica.
const (
	// ExpiryClass is the class of such an index.
	ExpiryClass = "dynamodb.expiry"
	// ExpiryAttribute is its option that names the attribute.
	ExpiryAttribute = "attribute"
	// ItemColumn is the column that holds an item.
	ItemColumn row.ColumnID = 1
)

// ExpiryIndex returns the storage id of a table's expiry index, if it has one. Every change of a
// table at feature level 4 sees to that.
func (c *Catalog) ExpiryIndex(t *Table) (id row.TableID, ok bool) {
	if x := c.view(c.cluster.State()).keptExpiryIndex(t); x != nil {
		return x.Storage, true
	}
	return id, false
}

// keptExpiryIndex returns the schema's expiry index of a table, if it suits this definition.
func (v *view) keptExpiryIndex(t *Table) *schema.Index {
	stored := v.schema.Stored(t.ID)
	if stored == nil || stored.Derived == nil || stored.Derived.Options[ExpiryAttribute] != t.TTL {
		return nil
	}
	return stored.Derived
}

// expiryIndex returns the expiry index that a definition is to be stored with, or nil.
func (e *editor) expiryIndex(t *Table) *schema.Index {
	if t.TTL == "" || !e.indexExpiry {
		return nil
	}
	if kept := e.keptExpiryIndex(t); kept != nil {
		return kept
	}
	return &schema.Index{
		Name: "expiry", Storage: row.TableID(uuid.New()), Column: ItemColumn,
		Class: ExpiryClass, Options: map[string]string{ExpiryAttribute: t.TTL},
	}
}
