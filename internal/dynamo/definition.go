package dynamo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// AWS's limits on a table's definition.
const (
	maxLocalIndexes  = 5
	maxGlobalIndexes = 20
	maxIncluded      = 20  // attributes that one index names
	maxIncludedInAll = 100 // and that all of a table's do
)

type attributeDefinition struct{ AttributeName, AttributeType string }

type attributeDefinitions []attributeDefinition

func (all attributeDefinitions) constrain(v *constraints) {
	for i, d := range all {
		if v.full() {
			return
		}
		field := fmt.Sprintf("attributeDefinitions.%d.member.attribute", i+1)
		v.length(field+"Name", d.AttributeName, len(d.AttributeName), 1, maxNameLength)
		v.required(field+"Type", d.AttributeType != "")
		v.oneOf(field+"Type", d.AttributeType, "B", "N", "S")
	}
}

func (all attributeDefinitions) names() (names []string) {
	for _, d := range all {
		names = append(names, d.AttributeName)
	}
	return names
}

func (all attributeDefinitions) checkDistinct() error {
	seen := map[string]bool{}
	for _, d := range all {
		if seen[d.AttributeName] {
			return fault.Invalid("Attribute Name is duplicated: %s", d.AttributeName)
		}
		seen[d.AttributeName] = true
	}
	return nil
}

// checkUsed refuses a definition of something that is no key. Only CreateTable does: UpdateTable drops it.
func (all attributeDefinitions) checkUsed(t *catalog.Table) error {
	switch keys := t.KeyAttributes(); {
	case len(keys) == len(all):
		return nil
	case len(t.Indexes) == 0:
		return fault.Parameter("Number of attributes in KeySchema does not exactly match number of attributes defined in AttributeDefinitions")
	default:
		return fault.Parameter("Some AttributeDefinitions are not used. AttributeDefinitions: [%.*s], keys used: [%s]",
			maxQuoted, strings.Join(all.names(), ", "), strings.Join(keys.Names(), ", "))
	}
}

type keyElement struct{ AttributeName, KeyType string }

type keySchema []keyElement

const (
	hashKey  = "HASH"
	rangeKey = "RANGE"
)

func describeKeys(keys catalog.KeySchema) (s keySchema) {
	for _, k := range keys.Partition() {
		s = append(s, keyElement{k.Name, hashKey})
	}
	for _, k := range keys.Sort() {
		s = append(s, keyElement{k.Name, rangeKey})
	}
	return s
}

func (s keySchema) String() string {
	s = s[:min(len(s), maxViolations)]
	elements := make([]string, len(s))
	for i, e := range s {
		elements[i] = fmt.Sprintf("KeySchemaElement(attributeName=%s, keyType=%s)", e.AttributeName, e.KeyType)
	}
	return "[" + strings.Join(elements, ", ") + "]"
}

// constrain allows so many attributes in each of the two keys.
func (s keySchema) constrain(v *constraints, field string, attributes int) {
	if v.required(field, s != nil) {
		v.length(field, s, len(s), 1, 2*attributes)
	}
	for i, e := range s[:min(len(s), 2*attributes)] {
		member := fmt.Sprintf("%s.%d.member.", field, i+1)
		v.length(member+"attributeName", e.AttributeName, len(e.AttributeName), 1, maxNameLength)
		v.required(member+"keyType", e.KeyType != "")
		v.oneOf(member+"keyType", e.KeyType, hashKey, rangeKey)
	}
}

func (s keySchema) names() (names []string) {
	for _, e := range s {
		names = append(names, e.AttributeName)
	}
	return names
}

// check takes a schema that has passed constrain.
func (s keySchema) check(attributes int) error {
	hashes := 0
	for hashes < len(s) && s[hashes].KeyType == hashKey {
		hashes++
	}
	repeats := len(slices.Compact(slices.Sorted(slices.Values(s.names())))) < len(s)
	switch {
	case hashes == 0:
		return fault.Invalid("Invalid KeySchema: The first KeySchemaElement is not a HASH key type")
	case hashes > 1 && attributes == 1:
		return fault.Invalid("Invalid KeySchema: The second KeySchemaElement is not a RANGE key type")
	case slices.ContainsFunc(s[hashes:], func(e keyElement) bool { return e.KeyType == hashKey }):
		return fault.Parameter("All HASH key attributes must precede RANGE key attributes in the KeySchema")
	case hashes > attributes:
		return fault.Parameter("The KeySchema exceeds the maximum allowed number of HASH key attributes")
	case len(s)-hashes > attributes:
		return fault.Parameter("The KeySchema exceeds the maximum allowed number of RANGE key attributes")
	case repeats && len(s) == 2 && hashes == 1:
		return fault.Invalid("Invalid KeySchema: Both the Hash Key and the Range Key element in the KeySchema have the same name")
	case repeats:
		return fault.Invalid("The KeySchema contains multiple key attributes with the same name")
	}
	return nil
}

func (s keySchema) resolve(defined attributeDefinitions, attributes int) (keys catalog.KeySchema, err error) {
	if err := s.check(attributes); err != nil {
		return nil, err
	}
	names := defined.names()
	for i, e := range s {
		at := slices.Index(names, e.AttributeName)
		if at < 0 {
			return nil, fault.Parameter("Some index key attributes are not defined in AttributeDefinitions. Keys: [%s], AttributeDefinitions: [%.*s]",
				strings.Join(s.names(), ", "), maxQuoted, strings.Join(names, ", "))
		}
		keys = append(keys, catalog.Key{Name: e.AttributeName, Type: item.Type(defined[at].AttributeType), InPartition: i > 0 && e.KeyType == hashKey})
	}
	return keys, nil
}

type projection struct {
	ProjectionType   string
	NonKeyAttributes []string
}

type indexDefinition struct {
	IndexName  *string
	KeySchema  keySchema
	Projection *projection
	capacitySettings
}

// keyAttributes returns how many attributes an index may have in each key.
func keyAttributes(local bool) int {
	if local {
		return 1
	}
	return catalog.MaxKeyAttributes
}

func constrainIndexes(v *constraints, field string, all []indexDefinition, local bool) {
	for i := 0; i < len(all) && !v.full(); i++ {
		all[i].constrain(v, fmt.Sprintf("%s.%d.member", field, i+1), local)
	}
}

func (d *indexDefinition) constrain(v *constraints, field string, local bool) {
	v.required(field+".indexName", d.IndexName != nil)
	v.definedName(field+".indexName", d.IndexName)
	d.KeySchema.constrain(v, field+".keySchema", keyAttributes(local))
	d.ProvisionedThroughput.constrain(v, field+".provisionedThroughput")
	if !v.required(field+".projection", d.Projection != nil) {
		return
	}
	v.oneOf(field+".projection.projectionType", d.Projection.ProjectionType, catalog.ProjectAll, catalog.ProjectIncluded, catalog.ProjectKeys)
	if included := d.Projection.NonKeyAttributes; included != nil {
		v.count(field+".projection.nonKeyAttributes", true, len(included), 1, maxIncluded)
		for _, name := range included {
			v.length(field+".projection.nonKeyAttributes.member", name, len(name), 1, maxNameLength)
		}
	}
}

// addTo gives the table the index.
func (d *indexDefinition) addTo(t *catalog.Table, defined attributeDefinitions, local bool) (x *catalog.Index, err error) {
	x = &catalog.Index{
		Name: *d.IndexName, Local: local, Projection: d.Projection.ProjectionType, Included: d.Projection.NonKeyAttributes,
	}
	if x.Keys, err = d.KeySchema.resolve(defined, keyAttributes(local)); err != nil {
		return nil, err
	}
	if !local { // the API's local indexes have no such members
		x.Throughput = d.ProvisionedThroughput.resolve()
		err = d.initialize(&x.Capacity, x.Name)
	}
	if err := cmp.Or(checkProjection(x), checkIndexFits(t, x), err); err != nil {
		return nil, err
	}
	t.Indexes = append(t.Indexes, x)
	return x, checkIndexLimits(t)
}

func checkProjection(x *catalog.Index) error {
	switch {
	case x.Projection == "":
		return fault.Parameter("Unknown ProjectionType: null")
	case x.Projection == catalog.ProjectIncluded && x.Included == nil:
		return fault.Parameter("ProjectionType is INCLUDE, but NonKeyAttributes is not specified")
	case x.Projection != catalog.ProjectIncluded && x.Included != nil:
		return fault.Parameter("ProjectionType is %s, but NonKeyAttributes is specified", x.Projection)
	case len(slices.Compact(slices.Sorted(slices.Values(x.Included)))) < len(x.Included):
		return fault.Parameter("Duplicate element in NonKeyAttributes of index %s", x.Name)
	}
	return nil
}

func checkIndexFits(t *catalog.Table, x *catalog.Index) error {
	for _, old := range t.KeyAttributes() {
		if slices.ContainsFunc(x.Keys, func(k catalog.Key) bool { return k.Name == old.Name && k.Type != old.Type }) {
			return fault.Parameter("Attributes cannot be redefined: %s is already a key of another type", old.Name)
		}
	}
	switch {
	case t.Index(x.Name) != nil:
		return fault.Parameter("Duplicate index name: %s", x.Name)
	case !x.Local:
		return checkIndexBilling(t, x)
	case len(t.Keys) < 2:
		return fault.Parameter("Table KeySchema does not have a range key, which is required when specifying a LocalSecondaryIndex")
	case len(x.Keys) < 2:
		return fault.Parameter("Index KeySchema does not have a range key for index: %s", x.Name)
	case x.Keys[0] != t.Keys[0]:
		return fault.Parameter("Index KeySchema does not have the same leading hash key as table KeySchema for index: %s. "+
			"index hash key: %s, table hash key: %s", x.Name, x.Keys[0].Name, t.Keys[0].Name)
	}
	return nil
}

func checkIndexBilling(t *catalog.Table, x *catalog.Index) error {
	switch {
	case t.OnDemand() && !x.OnDemand():
		return fault.Parameter("ProvisionedThroughput should not be specified for index: %s when BillingMode is PAY_PER_REQUEST", x.Name)
	case !t.OnDemand() && x.OnDemand():
		return fault.Parameter("ProvisionedThroughput must be specified for index: %s", x.Name)
	}
	return nil
}

func countGlobalIndexes(t *catalog.Table) (n int) {
	for _, x := range t.Indexes {
		if !x.Local {
			n++
		}
	}
	return n
}

func checkIndexLimits(t *catalog.Table) error {
	included := 0
	for _, x := range t.Indexes {
		included += len(x.Included)
	}
	switch global := countGlobalIndexes(t); {
	case len(t.Indexes)-global > maxLocalIndexes:
		return fault.Parameter("Number of LocalSecondaryIndexes exceeds per-table limit of %d", maxLocalIndexes)
	case global > maxGlobalIndexes:
		return fault.Parameter("GlobalSecondaryIndex count exceeds the per-table limit of %d", maxGlobalIndexes)
	case included > maxIncludedInAll:
		return fault.Parameter("Number of projected attributes in all indexes exceeds limit of %d, number of projected attributes: %d", maxIncludedInAll, included)
	}
	return nil
}
