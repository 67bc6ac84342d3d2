package definitions

import (
	"cmp"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// readModel adds the tables of a NoSQL Workbench model, with their items and those of their facets.
func (r *reader) readModel(model *tree.Node) {
	for _, n := range model.Get("DataModel").Elements() {
		table := r.addTable(n.Position, "", fromModel(n))
		if table == nil {
			continue
		}
		r.addItems(table, n.Get("TableData").Elements())
		for _, facet := range n.Get("TableFacets").Elements() {
			r.addItems(table, facet.Get("TableData").Elements())
		}
	}
}

func fromModel(n *tree.Node) *tree.Node {
	var attributes []*tree.Node
	keySchema := func(owner *tree.Node) *tree.Node {
		var elements []*tree.Node
		for _, role := range [][2]string{{"PartitionKey", "HASH"}, {"SortKey", "RANGE"}} {
			for _, key := range owner.Get("KeyAttributes", role[0]).OneOrMany() {
				name := nonEmpty(key.Get("AttributeName"))
				if name == nil {
					continue
				}
				elements = append(elements, key.Map().Set("AttributeName", name).Set("KeyType", key.Scalar(tree.String, role[1])))
				if findBy(attributes, "AttributeName", name.Text) == nil {
					attributes = append(attributes, key.Map().Set("AttributeName", name).Set("AttributeType", key.Get("AttributeType")))
				}
			}
		}
		return owner.List(elements...)
	}
	table := n.Map().Set("TableName", n.Get("TableName")).Set("KeySchema", keySchema(n))
	capacity := n.Get("ProvisionedCapacitySettings", "ProvisionedThroughput")
	if capacity == nil || n.Get("BillingMode").AsText() == onDemand {
		capacity = nil
		table.Set("BillingMode", n.Scalar(tree.String, onDemand))
	}
	table.Set("ProvisionedThroughput", capacity)
	table.Set("GlobalSecondaryIndexes", n.Get("GlobalSecondaryIndexes").Transform(func(index *tree.Node) *tree.Node {
		projection := cmp.Or(index.Get("Projection"), index.Map().Set("ProjectionType", index.Scalar(tree.String, "ALL")))
		return index.Map().Set("IndexName", index.Get("IndexName")).Set("KeySchema", keySchema(index)).
			Set("Projection", projection).Set("ProvisionedThroughput", capacity)
	}))
	return table.Set("AttributeDefinitions", n.List(attributes...))
}
