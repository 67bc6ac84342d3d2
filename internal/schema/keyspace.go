package schema

import (
	"maps"
	"slices"

	"github.com/anillodb/anillo/internal/persistent"
)

// ReplicationClass is a way of choosing a partition's replicas.
type ReplicationClass uint8

// The replication classes.
const (
	// SimpleReplication takes the next Factor nodes on the ring.
	SimpleReplication ReplicationClass = iota
	// NetworkTopologyReplication takes a number of nodes in each datacenter, spread over racks.
	NetworkTopologyReplication
	// LocalReplication keeps data on the node that wrote it.
	LocalReplication
	// AdaptiveReplication takes AdaptiveFactor nodes, or all while there are fewer, and counts
	// quorums among those it has. DynamoDB tables use it, since their API has no replication factor.
	AdaptiveReplication
)

// AdaptiveFactor is the most replicas that [AdaptiveReplication] keeps.
const AdaptiveFactor = 3

// Replication says how many copies of a keyspace there are, and where.
type Replication struct {
	Class ReplicationClass `json:"class"`
	// Factor is the number of copies under SimpleReplication.
	Factor int `json:"factor,omitzero"`
	// Datacenters gives the number of copies in each under NetworkTopologyReplication.
	Datacenters map[string]int `json:"datacenters,omitzero"`
}

// Reaches reports whether a keyspace has replicas in a datacenter.
func (r Replication) Reaches(dc string) bool {
	return r.Class != NetworkTopologyReplication || r.Datacenters[dc] > 0
}

// Equal reports whether both place replicas alike.
func (r Replication) Equal(other Replication) bool {
	return r.Class == other.Class && r.Factor == other.Factor && maps.Equal(r.Datacenters, other.Datacenters)
}

// Keyspace is a namespace of tables and types with one replication setting.
type Keyspace struct {
	Name        string      `json:"name"`
	Replication Replication `json:"replication"`
	// NotDurable records durable_writes = false. It has no effect: every write is logged.
	NotDurable bool `json:"not_durable,omitzero"`
	// Internal keyspaces belong to the server or to another front door: CQL cannot change them.
	Internal bool `json:"internal,omitzero"`

	// Tables and Types are keyed by name. The snapshot fills them in.
	Tables persistent.Map[string, *Table] `json:"-"`
	Types  persistent.Map[string, *Type]  `json:"-"`

	indexed persistent.Map[string, *Table] // by the names of their indexes
}

// SortedTables returns the tables in order of name.
func (k *Keyspace) SortedTables() []*Table { return sortedValues(k.Tables) }

// SortedTypes returns the user types in order of name.
func (k *Keyspace) SortedTypes() []*Type { return sortedValues(k.Types) }

// Index returns the index with this name and its table, or nils. Index names are unique in a keyspace.
func (k *Keyspace) Index(name string) (*Table, *Index) {
	t := k.indexed.Get(name)
	if t == nil {
		return nil, nil
	}
	return t, t.Index(name)
}

func sortedValues[V comparable](m persistent.Map[string, V]) []V {
	values := make([]V, 0, m.Len())
	for _, name := range slices.Sorted(m.Keys()) {
		values = append(values, m.Get(name))
	}
	return values
}
