package definitions

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// readModel adds the tables of a NoSQL Workbench model, with their items and those of their facets.
func (r *reader) readModel(model *tree.Node) {
	for _, n := range model.Get("DataModel").Elements() {
		table := r.addTable(n.Position, "", fromModel(n))
		if table == nil {
			continue
		}
		r.addItems(table, modelItems(n))
		for _, facet := range n.Get("TableFacets").Elements() {
			r.addItems(table, modelItems(facet))
		}
	}
}

func modelItems(owner *tree.Node) []*tree.Node {
	return owner.Get("TableData").Transform(func(it *tree.Node) *tree.Node { return it.Transform(modelValue) }).Elements()
}

// modelValue returns a value as DynamoDB JSON. Workbench keeps the JSON that was typed into a map or a list, with types or without.
func modelValue(n *tree.Node) *tree.Node {
	for name, content := range n.Members() {
		switch kind := item.Type(name); {
		case n.Len() > 1 || !slices.Contains(item.Types, kind):
		case kind == item.Map || kind == item.List:
			return n.Map().Set(name, content.Transform(modelValue))
		case kind == item.Number && content.Is(tree.Number):
			return withType(content)
		default:
			return n
		}
	}
	switch n.Kind {
	case tree.Map:
		return n.Map().Set("M", n.Transform(modelValue))
	case tree.List:
		return n.Map().Set("L", n.Transform(modelValue))
	}
	return withType(n)
}

func fromModel(n *tree.Node) *tree.Node {
	var attributes []*tree.Node
	defined := map[string]bool{}
	keySchema := func(owner *tree.Node) *tree.Node {
		var elements []*tree.Node
		for _, role := range [][2]string{{"PartitionKey", "HASH"}, {"SortKey", "RANGE"}} {
			for _, key := range owner.Get("KeyAttributes", role[0]).OneOrMany() {
				name := nonEmpty(key.Get("AttributeName"))
				if name == nil {
					continue
				}
				elements = append(elements, key.Map().Set("AttributeName", name).Set("KeyType", key.Scalar(tree.String, role[1])))
				if !defined[name.Text] {
					defined[name.Text] = true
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
