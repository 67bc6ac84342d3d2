package dynamo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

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
	maxUnits         = 1_000_000_000_000
)

const (
	billedByRequest   = "PAY_PER_REQUEST"
	billedByProvision = "PROVISIONED"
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

// checkAgainst refuses definitions that repeat, contradict a key's type, or define no key of the table.
func (all attributeDefinitions) checkAgainst(t *catalog.Table) error {
	keys := t.KeyAttributes()
	for i, d := range all {
		switch {
		case slices.Index(all.names(), d.AttributeName) < i:
			return fault.Parameter("Duplicate AttributeName in AttributeDefinitions: %s", d.AttributeName)
		case !keys.Has(d.AttributeName) && len(t.Indexes) == 0:
			return fault.Parameter("Number of attributes in KeySchema does not exactly match number of attributes defined in AttributeDefinitions")
		case !keys.Has(d.AttributeName):
			return fault.Parameter("Some AttributeDefinitions are not used. AttributeDefinitions: [%s], keys used: [%s]",
				strings.Join(all.names(), ", "), strings.Join(keys.Names(), ", "))
		case !slices.Contains(keys, catalog.Key{Name: d.AttributeName, Type: item.Type(d.AttributeType)}):
			return fault.Parameter("Attributes cannot be redefined: %s is already a key of another type", d.AttributeName)
		}
	}
	return nil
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
		v.oneOf(member+"keyType", e.KeyType, hashKey, rangeKey)
	}
}

func (s keySchema) resolve(defined attributeDefinitions, attributes int) (keys catalog.KeySchema, err error) {
	for i, e := range s {
		switch at := slices.Index(defined.names(), e.AttributeName); {
		case i == 0 && e.KeyType != hashKey:
			return nil, fault.Invalid("Invalid KeySchema: The first KeySchemaElement is not a HASH key type")
		case i == 1 && e.KeyType != rangeKey && attributes == 1:
			return nil, fault.Invalid("Invalid KeySchema: The second KeySchemaElement is not a RANGE key type")
		case i > 0 && e.KeyType == hashKey && s[i-1].KeyType != hashKey:
			return nil, fault.Invalid("Invalid KeySchema: All HASH key attributes must come before the RANGE key attributes")
		case keys.Has(e.AttributeName):
			return nil, fault.Invalid("Invalid KeySchema: Both the Hash Key and the Range Key element in the KeySchema have the same name")
		case at < 0:
			return nil, fault.Parameter("Some index key attributes are not defined in AttributeDefinitions. Keys: [%s], AttributeDefinitions: [%s]",
				e.AttributeName, strings.Join(defined.names(), ", "))
		default:
			keys = append(keys, catalog.Key{Name: e.AttributeName, Type: item.Type(defined[at].AttributeType), InPartition: i > 0 && e.KeyType == hashKey})
		}
	}
	if len(keys.Partition()) > attributes || len(keys.Sort()) > attributes {
		return nil, fault.Invalid("Invalid KeySchema: An index can have at most %d HASH and %[1]d RANGE key attributes", attributes)
	}
	return keys, nil
}

type throughput struct{ ReadCapacityUnits, WriteCapacityUnits *int }

func (t *throughput) constrain(v *constraints, field string) {
	if t == nil {
		return
	}
	v.required(field+".writeCapacityUnits", t.WriteCapacityUnits != nil)
	v.between(field+".writeCapacityUnits", t.WriteCapacityUnits, 1, maxUnits)
	v.required(field+".readCapacityUnits", t.ReadCapacityUnits != nil)
	v.between(field+".readCapacityUnits", t.ReadCapacityUnits, 1, maxUnits)
}

func (t *throughput) resolve() catalog.Throughput {
	if t == nil {
		return catalog.Throughput{}
	}
	return catalog.Throughput{Read: int64(*t.ReadCapacityUnits), Write: int64(*t.WriteCapacityUnits)}
}

type projection struct {
	ProjectionType   string
	NonKeyAttributes []string
}

type indexDefinition struct {
	IndexName             *string
	KeySchema             keySchema
	Projection            *projection
	ProvisionedThroughput *throughput
	newerThroughput
}

// newerThroughput is refused, on a table and on an index alike.
type newerThroughput struct{ OnDemandThroughput, WarmThroughput jsontext.Value }

func (n *newerThroughput) refuse() error {
	return cmp.Or(refuse("OnDemandThroughput", n.OnDemandThroughput), refuse("WarmThroughput", n.WarmThroughput))
}

// refuse names a parameter that is not supported, if it asks for anything.
func refuse(name string, value jsontext.Value) error {
	if slices.Contains([]string{"", "null", "false", "[]"}, string(value)) {
		return nil
	}
	return fault.Invalid("%s is not supported by this server", name)
}

// keyAttributes returns how many attributes an index may have in each key.
func keyAttributes(local bool) int {
	if local {
		return 1
	}
	return catalog.MaxKeyAttributes
}

func (d *indexDefinition) constrain(v *constraints, field string, local bool) {
	v.required(field+".indexName", d.IndexName != nil)
	v.name(field+".indexName", d.IndexName)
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
		Name: *d.IndexName, Local: local, Throughput: d.ProvisionedThroughput.resolve(),
		Projection: d.Projection.ProjectionType, Included: d.Projection.NonKeyAttributes,
	}
	if x.Keys, err = d.KeySchema.resolve(defined, keyAttributes(local)); err != nil {
		return nil, err
	}
	if err := cmp.Or(d.refuse(), checkProjection(x), checkIndexFits(t, x)); err != nil {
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
	switch provisioned := x.Throughput != (catalog.Throughput{}); {
	case t.OnDemand() && provisioned:
		return fault.Parameter("ProvisionedThroughput should not be specified for index: %s when BillingMode is PAY_PER_REQUEST", x.Name)
	case !t.OnDemand() && !provisioned:
		return fault.Parameter("ProvisionedThroughput must be specified for index: %s", x.Name)
	}
	return nil
}

func checkIndexLimits(t *catalog.Table) error {
	local, included := 0, 0
	for _, x := range t.Indexes {
		if included += len(x.Included); x.Local {
			local++
		}
	}
	switch {
	case local > maxLocalIndexes:
		return fault.Parameter("Number of LocalSecondaryIndexes exceeds per-table limit of %d", maxLocalIndexes)
	case len(t.Indexes)-local > maxGlobalIndexes:
		return fault.Parameter("GlobalSecondaryIndex count exceeds the per-table limit of %d", maxGlobalIndexes)
	case included > maxIncludedInAll:
		return fault.Parameter("Number of projected attributes in all indexes exceeds limit of %d, number of projected attributes: %d", maxIncludedInAll, included)
	}
	return nil
}

type streamSpecification struct {
	StreamEnabled  *bool
	StreamViewType string
}

// settings is the parameters that CreateTable and UpdateTable share.
type settings struct {
	TableName                 *string
	AttributeDefinitions      attributeDefinitions
	BillingMode               string
	ProvisionedThroughput     *throughput
	StreamSpecification       *streamSpecification
	TableClass                string
	DeletionProtectionEnabled *bool

	// These are refused.
	newerThroughput
	SSESpecification                                                                    *struct{ Enabled jsontext.Value }
	ResourcePolicy, VectorIndexes, VectorIndexUpdates                                   jsontext.Value
	ReplicaUpdates, MultiRegionConsistency, DisassociationProtectionEnabled             jsontext.Value
	GlobalTableSourceArn, GlobalTableSettingsReplicationMode, GlobalTableWitnessUpdates jsontext.Value
}

func (s *settings) constrain(v *constraints) {
	v.table("tableName", s.TableName)
	s.AttributeDefinitions.constrain(v)
	v.oneOf("billingMode", s.BillingMode, billedByProvision, billedByRequest)
	s.ProvisionedThroughput.constrain(v, "provisionedThroughput")
	v.oneOf("tableClass", s.TableClass, "STANDARD", "STANDARD_INFREQUENT_ACCESS")
	if stream := s.StreamSpecification; stream != nil {
		v.required("streamSpecification.streamEnabled", stream.StreamEnabled != nil)
		v.oneOf("streamSpecification.streamViewType", stream.StreamViewType, catalog.ViewOld, catalog.ViewKeys, catalog.ViewBoth, catalog.ViewNew)
	}
}

func (s *settings) check() error {
	err := cmp.Or(s.refuse(), refuse("ResourcePolicy", s.ResourcePolicy),
		refuse("VectorIndexes", s.VectorIndexes), refuse("VectorIndexUpdates", s.VectorIndexUpdates),
		refuse("ReplicaUpdates", s.ReplicaUpdates), refuse("MultiRegionConsistency", s.MultiRegionConsistency),
		refuse("DisassociationProtectionEnabled", s.DisassociationProtectionEnabled), refuse("GlobalTableSourceArn", s.GlobalTableSourceArn),
		refuse("GlobalTableSettingsReplicationMode", s.GlobalTableSettingsReplicationMode), refuse("GlobalTableWitnessUpdates", s.GlobalTableWitnessUpdates))
	if s.SSESpecification != nil {
		err = cmp.Or(err, refuse("SSESpecification", s.SSESpecification.Enabled))
	}
	switch stream := s.StreamSpecification; {
	case err != nil:
		return err
	case s.BillingMode == billedByRequest && s.ProvisionedThroughput != nil:
		return errOnDemandThroughput
	case stream != nil && *stream.StreamEnabled && stream.StreamViewType == "":
		return fault.Parameter("StreamViewType must be specified when StreamEnabled is true")
	}
	return nil
}

var (
	errOnDemandThroughput = fault.Parameter("Neither ReadCapacityUnits nor WriteCapacityUnits can be specified when BillingMode is PAY_PER_REQUEST")
	errNoThroughput       = fault.Parameter("ReadCapacityUnits and WriteCapacityUnits must both be specified when BillingMode is PROVISIONED")
)

// applySettings sets what is set in the same way on a new table and an old one.
func (c *call) applySettings(s *settings, t *catalog.Table) {
	if t.Class = cmp.Or(s.TableClass, t.Class); s.DeletionProtectionEnabled != nil {
		t.Protected = *s.DeletionProtectionEnabled
	}
	if stream := s.StreamSpecification; stream != nil && *stream.StreamEnabled {
		t.Stream = &catalog.Stream{Table: t.Name, Created: c.now(), Keys: t.Keys, View: stream.StreamViewType}
	}
}
