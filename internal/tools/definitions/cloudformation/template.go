// Package cloudformation evaluates the parameters, conditions and intrinsic functions of a
// CloudFormation or SAM template, without a stack. What only AWS could tell is an unknown value.
package cloudformation

import (
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// The pseudo parameters are those of the node's ARNs.
const (
	Region  = "us-east-1"
	Account = "123456789012"
	// StackName is what `sam local` calls a stack.
	StackName = "local"
)

// A Template is one being evaluated.
type Template struct {
	root  *tree.Node
	given *tree.Parameters
	// defaults has the values that a parent has set: of parameters, and of pseudo parameters.
	defaults *tree.Node
	// derived has the parameters that a parent has too, and passes on: a value that is given is the parent's.
	derived map[string]bool
	// conditions has those that have been evaluated.
	conditions   map[string]*tree.Node
	depth, steps int
}

// New returns a template. A value that is given wins over one of defaults, which is a map or nil,
// and that over the template's own.
func New(root *tree.Node, given *tree.Parameters, defaults *tree.Node) *Template {
	for name := range root.Get("Parameters").Members() {
		given.Lookup(root.Position, name) // it is the template's, though no table may need it
	}
	return &Template{root: root, given: given, defaults: defaults, conditions: map[string]*tree.Node{}}
}

// Nested returns the template of a stack within this one, which passes it parameters.
func (t *Template) Nested(root, parameters *tree.Node) *Template {
	defaults := root.Map().Set("AWS::Region", t.defaults.Get("AWS::Region"))
	nested := New(root, t.given, defaults)
	nested.derived = map[string]bool{}
	passed := t.Resolve(parameters)
	for name := range root.Get("Parameters").Members() {
		value := passed.Get(name)
		defaults.Set(name, value)
		nested.derived[name] = value.IsScalar() && t.root.Get("Parameters", name) != nil
	}
	return nested
}

// Get returns a part of the template, with its functions evaluated.
func (t *Template) Get(path ...string) *tree.Node { return t.Resolve(t.root.Get(path...)) }

// Resolve returns a value with its functions evaluated, or nil for AWS::NoValue.
func (t *Template) Resolve(n *tree.Node) *tree.Node {
	if n == nil {
		return nil
	}
	t.steps += n.Cost()
	t.depth++
	defer func() { t.depth-- }()
	switch {
	case t.depth > tree.MaxDepth:
		return n.Unknown("it refers to itself, or through more than %d others", tree.MaxDepth)
	case t.steps > tree.MaxExpanded:
		return tooLarge(n.Position)
	case n.Is(tree.String):
		return t.dynamicReferences(n)
	case n.Len() == 1:
		for name, argument := range n.Members() {
			if name == "Ref" || strings.HasPrefix(name, "Fn::") {
				value := t.call(n.Position, name, argument)
				t.steps += value.Cost()
				return value
			}
		}
	}
	return n.Transform(t.Resolve)
}

func tooLarge(at tree.Position) *tree.Node {
	return at.Unknown("the template expands to more than %d values", tree.MaxExpanded)
}

// Condition returns a boolean, or an unknown value.
func (t *Template) Condition(name *tree.Node) *tree.Node {
	if name.Is(tree.Unknown) {
		return name
	}
	if known := t.conditions[name.Text]; known != nil {
		return known
	}
	definition := t.root.Get("Conditions", name.Text)
	if definition == nil {
		return name.Unknown("the template has no condition %q", name.Text)
	}
	t.conditions[name.Text] = name.Unknown("the condition %s refers to itself, or through more than %d others", name.Text, tree.MaxDepth)
	if t.depth < tree.MaxDepth {
		t.depth++
		t.conditions[name.Text] = t.truth(definition)
		t.depth--
	}
	return t.conditions[name.Text]
}

func (t *Template) truth(n *tree.Node) *tree.Node {
	if name := n.Get("Condition"); name != nil {
		return t.Condition(name)
	}
	switch value := t.Resolve(n); {
	case value.Is(tree.Unknown):
		return value
	case value.AsText() == "true" || value.AsText() == "false":
		return value.Scalar(tree.Bool, value.Text)
	}
	return n.Unknown("a condition must be true or false")
}

func (t *Template) ref(at tree.Position, name string) *tree.Node {
	if name == "AWS::NoValue" {
		return nil
	}
	if declared := t.root.Get("Parameters", name); declared != nil {
		return t.parameter(at, name, declared)
	}
	if value := t.supplied(at, name); value != nil {
		return value
	}
	if value, ok := pseudoParameters[name]; ok {
		return at.Scalar(tree.String, value)
	}
	if name == "AWS::StackId" {
		return t.substitute(at, "arn:aws:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/00000000-0000-0000-0000-000000000000", nil)
	}
	resource := t.root.Get("Resources", name)
	switch {
	case resource == nil:
		return t.given.Require(at, name, "the template has no parameter or resource "+name)
	case IsTable(resource):
		if tableName := t.Resolve(resource.Get("Properties", "TableName")); !tableName.Missing() {
			return tableName
		}
		return at.Scalar(tree.String, name)
	}
	return t.given.Require(at, name, "only AWS knows the id of the resource "+name)
}

var pseudoParameters = map[string]string{
	"AWS::Region": Region, "AWS::AccountId": Account, "AWS::StackName": StackName,
	"AWS::Partition": "aws", "AWS::URLSuffix": "amazonaws.com",
}

// The types of resource that are tables.
const (
	Table       = "AWS::DynamoDB::Table"
	GlobalTable = "AWS::DynamoDB::GlobalTable"
	SimpleTable = "AWS::Serverless::SimpleTable"
)

// IsTable reports whether a resource is a DynamoDB table.
func IsTable(resource *tree.Node) bool {
	kind := resource.Get("Type").AsText()
	return kind == Table || kind == GlobalTable || kind == SimpleTable
}

func (t *Template) supplied(at tree.Position, name string) *tree.Node {
	if value := t.given.Lookup(at, name); value != nil && !t.derived[name] {
		return value
	}
	return t.defaults.Get(name)
}

func (t *Template) parameter(at tree.Position, name string, declared *tree.Node) *tree.Node {
	kind := declared.Get("Type").AsText()
	value := t.supplied(at, name)
	switch fallback := declared.Get("Default"); {
	case value != nil:
	case strings.HasPrefix(kind, "AWS::SSM::Parameter::Value"):
		return t.given.Require(at, name, "the parameter "+name+" is kept in Systems Manager")
	case fallback.Missing():
		return t.given.Require(at, name, "the parameter "+name+" has no default")
	default:
		value = t.Resolve(fallback)
	}
	if !value.IsScalar() || !strings.Contains(kind, "List") {
		return value
	}
	var elements []*tree.Node
	for element := range strings.SplitSeq(value.Text, ",") {
		elements = append(elements, at.Scalar(tree.String, strings.TrimSpace(element)))
	}
	t.steps += len(elements)
	return at.List(elements...)
}

// dynamicReferences replaces each {{resolve:ssm:name}} with the parameter ssm:name.
func (t *Template) dynamicReferences(n *tree.Node) *tree.Node {
	if !strings.Contains(n.Text, "{{resolve:") {
		return n
	}
	return replace(n.Position, n.Text, "{{resolve:", "}}", func(name string) *tree.Node {
		if strings.Contains(name, "${") { // Fn::Sub comes first
			return n.Scalar(tree.String, "{{resolve:"+name+"}}")
		}
		return t.given.Require(n.Position, name, "only AWS can resolve a dynamic reference")
	})
}
