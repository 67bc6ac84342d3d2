package advice

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/schema"
)

// A keyName is a keyspace, and the name of a column that is a whole partition key in it.
type keyName struct{ keyspace, column string }

// keyedBy returns the tables with such a key, other than a bucket.
func (in *Input) keyedBy(key keyName) []*schema.Table {
	if in.byKey == nil {
		in.byKey = map[keyName][]*schema.Table{}
		for _, t := range in.State.Schema.Tables() {
			if len(t.PartitionKey) == 1 && !isBucket(t.PartitionKey[0]) {
				name := keyName{t.Keyspace, t.PartitionKey[0].Name}
				in.byKey[name] = append(in.byKey[name], t)
			}
		}
	}
	return in.byKey[key]
}

// listsEntities reports whether the table ends its key with another table's partition key, as
// orders by customer does. It grows as fast as people make things, not as fast as a clock.
func (t *table) listsEntities() bool {
	last := t.Clustering[len(t.Clustering)-1]
	someTable := func(key string, test func(other *schema.Table) bool) bool {
		return slices.ContainsFunc(t.in.keyedBy(keyName{t.Keyspace, key}), func(other *schema.Table) bool {
			return test(other) && other.PartitionKey[0].Type.Equal(last.Type)
		})
	}
	listed := someTable(last.Name, func(other *schema.Table) bool {
		rest, extends := strings.CutPrefix(t.Name, other.Name)
		if extends && strings.HasPrefix(rest, "_by_") {
			return true
		}
		// A key named id is known by its table's name, as orders.id is in orders_open.
		return len(other.Clustering) == 0 && (last.Name != "id" || extends && strings.HasPrefix(rest, "_"))
	})
	for i, r := range last.Name {
		if r == '_' && !listed { // orders.id is order_id.
			listed = someTable(last.Name[i+1:], func(other *schema.Table) bool {
				return len(other.Clustering) == 0 && strings.HasPrefix(other.Name, last.Name[:i])
			})
		}
	}
	return listed
}
