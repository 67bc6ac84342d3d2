package definitions

import (
	"cmp"
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/cloudformation"
	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// maxNesting bounds stacks within stacks, and maxStacks all that are nested.
const (
	maxNesting = 8
	maxStacks  = 500
)

// isTemplate also holds for the bare resources of a file that a template includes, or a single one.
func isTemplate(document *tree.Node) bool {
	for _, resource := range document.Members() {
		if cloudformation.IsTable(resource) {
			return true
		}
	}
	return document.Get("Resources").Is(tree.Map) || cloudformation.IsTable(document)
}

func (r *reader) readTemplateFile(document *tree.Node) {
	if cloudformation.IsTable(document) {
		document = document.Map().Set(stem(document.File), document)
	}
	if document.Get("Resources") == nil {
		document = document.Map().Set("Resources", document)
	}
	r.readTemplate(cloudformation.New(r.resolveFragment(document), r.given, r.samDefaults(document.File)))
}

// readTemplate adds the tables among a template's resources.
func (r *reader) readTemplate(template *cloudformation.Template) {
	resources := template.Resources()
	if resources.Is(tree.Unknown) {
		r.fail(resources.Errorf("the resources cannot be resolved: %s", resources.Text))
	}
	for id, resource := range resources.Members() {
		switch kind := resource.Get("Type").AsText(); {
		case resource.Is(tree.Unknown):
			r.warn(resource.Position, "the resource %s is passed over, since it cannot be resolved: %s", id, resource.Text)
		case strings.HasPrefix(id, "Fn::"):
			r.warn(resource.Position, "%s is not expanded, so any tables in it are passed over", id)
		case kind == "AWS::CloudFormation::Stack" || kind == "AWS::Serverless::Application":
			r.readNestedStack(template, id, resource)
		case cloudformation.IsTable(resource) && r.isCreated(template, id, resource):
			r.addTable(resource.Position, id, r.tableProperties(template, id, resource))
		}
	}
}

// isCreated holds for a resource whose condition is unknown, since a spare table harms no test.
func (r *reader) isCreated(template *cloudformation.Template, id string, resource *tree.Node) bool {
	name := resource.Get("Condition")
	if name.Missing() {
		return true
	}
	truth := template.Condition(name)
	if truth.Is(tree.Unknown) {
		r.warn(truth.Position, "%s is created although its condition cannot be resolved: %s", id, truth.Text)
	} else if isFalse(truth) {
		r.inform(name.Position, "%s is not created, since the condition %s is false", id, name.Text)
	}
	return !isFalse(truth)
}

// readNestedStack follows a stack whose template is a file here.
func (r *reader) readNestedStack(parent *cloudformation.Template, id string, resource *tree.Node) {
	location := cmp.Or(resource.Get("Properties", "TemplateURL"), resource.Get("Properties", "Location")).AsText()
	path := beside(resource.File, cmp.Or(resource.Get("Metadata", "aws:asset:path").AsText(), location))
	if !isRegular(path) {
		r.inform(resource.Position, "the nested stack %s is passed over, since its template is not a file here", id)
		return
	}
	if !r.isCreated(parent, id, resource) {
		return
	}
	r.stacks++
	if r.nesting == maxNesting || r.stacks > maxStacks {
		r.fail(resource.Errorf("stacks are nested more than %d deep, or there are more than %d", maxNesting, maxStacks))
		return
	}
	documents, err := r.parseFile(path)
	if err != nil {
		r.fail(err)
	}
	r.nesting++
	for _, document := range documents {
		r.readTemplate(parent.Nested(document, resource.Get("Properties", "Parameters")))
	}
	r.nesting--
}

// tableProperties returns those of any type of table as an AWS::DynamoDB::Table has them.
func (r *reader) tableProperties(template *cloudformation.Template, id string, resource *tree.Node) *tree.Node {
	properties := template.Resolve(resource.Get("Properties"))
	if properties.Missing() {
		properties = resource.Map()
	}
	switch kind := resource.Get("Type").Text; {
	case !properties.Is(tree.Map):
	case kind == cloudformation.SimpleTable:
		properties.Set("SSESpecification", cmp.Or(properties.Get("SSESpecification"), template.Get("Globals", "SimpleTable", "SSESpecification")))
		return fromSimpleTable(properties)
	case kind == cloudformation.GlobalTable:
		if replicas := properties.Get("Replicas"); replicas.Len() > 1 {
			r.inform(replicas.Position, "%s is one table here, not %d replicas", id, replicas.Len())
		}
		return fromGlobalTable(properties)
	}
	return properties
}

var simpleTypes = map[string]string{"String": "S", "Number": "N", "Binary": "B"}

func fromSimpleTable(n *tree.Node) *tree.Node {
	name, kind := n.Scalar(tree.String, "id"), n.Scalar(tree.String, "S")
	if key := n.Get("PrimaryKey"); !key.Missing() {
		name = key.Get("Name")
		kind = key.Get("Type")
	}
	if letter := simpleTypes[kind.AsText()]; letter != "" {
		kind = kind.Scalar(tree.String, letter)
	}
	table := n.Without("PrimaryKey")
	table.Set("AttributeDefinitions", n.List(n.Map().Set("AttributeName", name).Set("AttributeType", kind)))
	table.Set("KeySchema", n.List(n.Map().Set("AttributeName", name).Set("KeyType", n.Scalar(tree.String, "HASH"))))
	if n.Get("ProvisionedThroughput").Missing() {
		table.Set("BillingMode", n.Scalar(tree.String, onDemand))
	}
	if n.Get("Tags").Is(tree.Map) {
		var tags []*tree.Node
		for key, value := range n.Get("Tags").Members() {
			tags = append(tags, value.Map().Set("Key", value.Scalar(tree.String, key)).Set("Value", value))
		}
		table.Set("Tags", n.List(tags...))
	}
	return table
}

// fromGlobalTable takes the settings of the replica in the node's region, or else of the first.
func fromGlobalTable(n *tree.Node) *tree.Node {
	replicas := n.Get("Replicas").Elements()
	replica := findBy(replicas, "Region", cloudformation.Region)
	if replica == nil && len(replicas) > 0 {
		replica = replicas[0]
	}
	table := withReplica(n.Without("Replicas"), replica)
	for _, name := range []string{"Tags", "TableClass", "DeletionProtectionEnabled", "PointInTimeRecoverySpecification", "ContributorInsightsSpecification"} {
		table.Set(name, replica.Get(name))
	}
	return table.Set("GlobalSecondaryIndexes", n.Get("GlobalSecondaryIndexes").Transform(func(index *tree.Node) *tree.Node {
		return withReplica(index, findBy(replica.Get("GlobalSecondaryIndexes").Elements(), "IndexName", index.Get("IndexName").AsText()))
	}))
}

func findBy(list []*tree.Node, member, value string) *tree.Node {
	for _, n := range list {
		if n.Get(member).AsText() == value {
			return n
		}
	}
	return nil
}

// withReplica joins the write capacity of a global table or its index with a replica's read capacity. Autoscaling stays at its minimum.
func withReplica(n, replica *tree.Node) *tree.Node {
	if !n.Is(tree.Map) {
		return n
	}
	joined := n.Without("WriteProvisionedThroughputSettings", "WriteOnDemandThroughputSettings")
	if write := n.Get("WriteProvisionedThroughputSettings", "WriteCapacityAutoScalingSettings", "MinCapacity"); write != nil {
		settings := replica.Get("ReadProvisionedThroughputSettings")
		read := cmp.Or(settings.Get("ReadCapacityUnits"), settings.Get("ReadCapacityAutoScalingSettings", "MinCapacity"))
		joined.Set("ProvisionedThroughput", n.Map().Set("ReadCapacityUnits", read).Set("WriteCapacityUnits", write))
	}
	maximums := n.Map().
		Set("MaxReadRequestUnits", replica.Get("ReadOnDemandThroughputSettings", "MaxReadRequestUnits")).
		Set("MaxWriteRequestUnits", n.Get("WriteOnDemandThroughputSettings", "MaxWriteRequestUnits"))
	if maximums.Len() > 0 {
		joined.Set("OnDemandThroughput", maximums)
	}
	return joined
}
