package definitions

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// A shape is what a part of a table's definition must be like.
type shape struct {
	kind    tree.Kind
	members members
	element *shape
	// minor is set for what has no bearing on a test. It is left out, with a warning, if any of it is unknown.
	minor bool
}

type members map[string]*shape

var (
	text    = &shape{kind: tree.String}
	integer = &shape{kind: tree.Number}
	boolean = &shape{kind: tree.Bool}
)

func object(m members) *shape { return &shape{kind: tree.Map, members: m} }
func listOf(s *shape) *shape  { return &shape{kind: tree.List, element: s} }

func minor(s *shape) *shape {
	copied := *s
	copied.minor = true
	return &copied
}

var (
	keySchemaShape = listOf(object(members{"AttributeName": text, "KeyType": text}))
	capacityShapes = members{
		"ProvisionedThroughput": minor(object(members{"ReadCapacityUnits": integer, "WriteCapacityUnits": integer})),
		"OnDemandThroughput":    minor(object(members{"MaxReadRequestUnits": integer, "MaxWriteRequestUnits": integer})),
		"WarmThroughput":        minor(object(members{"ReadUnitsPerSecond": integer, "WriteUnitsPerSecond": integer})),
	}
	indexesShape = listOf(object(withCapacity(members{
		"IndexName":  text,
		"KeySchema":  keySchemaShape,
		"Projection": object(members{"ProjectionType": text, "NonKeyAttributes": listOf(text)}),
	})))
	// tableShape is CreateTable's, with the members that CloudFormation adds or spells in its own way.
	tableShape = object(withCapacity(members{
		"TableName":                 text,
		"AttributeDefinitions":      listOf(object(members{"AttributeName": text, "AttributeType": text})),
		"KeySchema":                 keySchemaShape,
		"GlobalSecondaryIndexes":    indexesShape,
		"LocalSecondaryIndexes":     indexesShape,
		"StreamSpecification":       object(members{"StreamEnabled": boolean, "StreamViewType": text}),
		"BillingMode":               minor(text),
		"TableClass":                minor(text),
		"DeletionProtectionEnabled": minor(boolean),
		"Tags":                      minor(listOf(minor(object(members{"Key": text, "Value": text})))),
		"SSESpecification":          minor(object(members{"Enabled": boolean, "SSEEnabled": boolean, "SSEType": text, "KMSMasterKeyId": minor(text)})),

		"TimeToLiveSpecification":          object(members{"AttributeName": text, "Enabled": boolean}),
		"PointInTimeRecoverySpecification": minor(object(members{"PointInTimeRecoveryEnabled": boolean})),
		"ContributorInsightsSpecification": minor(object(members{"Enabled": boolean})),
	}))
)

func withCapacity(m members) members {
	maps.Copy(m, capacityShapes)
	return m
}

// described has the members of a description that tell of a table's state, and so are no loss.
var described = []string{
	"TableStatus", "TableArn", "TableId", "TableSizeBytes", "ItemCount", "CreationDateTime", "LatestStreamArn", "LatestStreamLabel",
	"IndexStatus", "IndexArn", "IndexSizeBytes", "Backfilling", "Status", "NumberOfDecreasesToday", "LastIncreaseDateTime", "LastDecreaseDateTime",
}

// fit returns a value in its shape, with strings for numbers and booleans converted, or else the part that keeps it from that.
func (r *reader) fit(n *tree.Node, s *shape, path string) (fitted *tree.Node, err error) {
	switch {
	case n.Missing():
		return nil, nil
	case n.Is(tree.Unknown):
		err = n.Errorf("%s cannot be resolved: %s", path, n.Text)
	case s.kind == tree.Map && n.Is(tree.Map):
		fitted, err = r.fitMembers(n, s, path)
	case s.kind == tree.List && n.Is(tree.List):
		fitted, err = r.fitElements(n, s, path)
	default:
		fitted, err = fitScalar(n, s.kind, path)
	}
	if cause, ok := errors.AsType[*tree.Error](err); ok && s.minor {
		r.warn(cause.Position, "%s is left out, since %s", path, strings.Replace(cause.Err.Error(), path+" ", "it ", 1))
		return nil, nil
	}
	return fitted, err
}

func (r *reader) fitMembers(n *tree.Node, s *shape, path string) (*tree.Node, error) {
	fitted := n.Map()
	for name, value := range n.Members() {
		member := s.members[name]
		if member == nil {
			if !slices.Contains(described, name) && !value.Missing() {
				r.warn(value.Position, "%s.%s is left out: it is not a setting that is read", path, name)
			}
			continue
		}
		value, err := r.fit(value, member, path+"."+name)
		if err != nil {
			return nil, err
		}
		fitted.Set(name, value)
	}
	return fitted, nil
}

// fitElements leaves an empty list out: templates and descriptions have them, and CreateTable refuses them.
func (r *reader) fitElements(n *tree.Node, s *shape, path string) (*tree.Node, error) {
	elements := make([]*tree.Node, n.Len())
	for i, element := range n.Elements() {
		var err error
		if elements[i], err = r.fit(element, s.element, path+"["+strconv.Itoa(i)+"]"); err != nil {
			return nil, err
		}
	}
	if list := n.List(elements...); list.Len() > 0 {
		return list, nil
	}
	return nil, nil
}

// booleans has YAML 1.1's spellings too, which CloudFormation follows.
var booleans = map[string]string{"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}

func fitScalar(n *tree.Node, kind tree.Kind, path string) (*tree.Node, error) {
	if !n.IsScalar() {
		return nil, n.Errorf("%s must be %s, not %s", path, kind, n.Kind)
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(n.Text), 64)
	isInteger := err == nil && number == float64(int64(number))
	switch truth := booleans[strings.ToLower(n.Text)]; {
	case kind == tree.String:
		return n.Scalar(kind, n.Text), nil
	case kind == tree.Number && isInteger:
		return n.Scalar(kind, strconv.FormatInt(int64(number), 10)), nil
	case kind == tree.Bool && truth != "":
		return n.Scalar(kind, truth), nil
	}
	return nil, n.Errorf("%s must be %s, not %q", path, kind, n.Text)
}
