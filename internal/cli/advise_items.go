package cli

import (
	"errors"
	"fmt"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/insight/advice"
	"github.com/anillodb/anillo/internal/tools/definitions"
)

// A tableRequest is what advice needs of a CreateTable.
type tableRequest struct {
	AttributeDefinitions                          []struct{ AttributeName, AttributeType string }
	KeySchema                                     []keyElement
	GlobalSecondaryIndexes, LocalSecondaryIndexes []indexRequest
	BillingMode                                   string
}

type keyElement struct{ AttributeName, KeyType string }

type indexRequest struct {
	IndexName  string
	KeySchema  []keyElement
	Projection struct {
		ProjectionType   string
		NonKeyAttributes []string
	}
}

// Names go into the commands that advice suggests, so only those that DynamoDB takes are judged.
var errInvalidName = errors.New(`a name must have 3 to 255 letters, digits, "_", "." or "-"`)

// describeForAdvice gives a defined table, with its items for a sample.
func describeForAdvice(t *definitions.Table) (*advice.ItemTable, error) {
	var request tableRequest
	if err := json.Unmarshal(t.Request, &request); err != nil {
		return nil, err
	}
	if !catalog.ValidName(t.Name) {
		return nil, fmt.Errorf("the table %q: %w", t.Name, errInvalidName)
	}
	described := &advice.ItemTable{
		Name: t.Name, Source: t.Position.String(), TTL: t.TTL, Tags: t.Tags, Provisioned: request.BillingMode != "PAY_PER_REQUEST",
	}
	var err error
	if described.ItemKeys, err = request.keys(request.KeySchema, t.Items); err != nil {
		return nil, fmt.Errorf("the table %s: %w", t.Name, err)
	}
	for i, x := range slices.Concat(request.GlobalSecondaryIndexes, request.LocalSecondaryIndexes) {
		if !catalog.ValidName(x.IndexName) {
			return nil, fmt.Errorf("the index %q of %s: %w", x.IndexName, t.Name, errInvalidName)
		}
		index := &advice.ItemIndex{
			Name: x.IndexName, Local: i >= len(request.GlobalSecondaryIndexes), Projection: x.Projection.ProjectionType, Included: x.Projection.NonKeyAttributes,
		}
		if index.ItemKeys, err = request.keys(x.KeySchema, t.Items); err != nil {
			return nil, fmt.Errorf("the index %s of %s: %w", x.IndexName, t.Name, err)
		}
		described.Indexes = append(described.Indexes, index)
	}
	return described, nil
}

func (r *tableRequest) keys(schema []keyElement, items []definitions.Item) (keys advice.ItemKeys, err error) {
	types := map[string]string{}
	for _, d := range r.AttributeDefinitions {
		types[d.AttributeName] = d.AttributeType
	}
	for _, k := range schema {
		attribute := advice.Attribute{Name: k.AttributeName, Type: types[k.AttributeName]}
		switch {
		case attribute.Type == "":
			return keys, fmt.Errorf("its key %q is not in AttributeDefinitions", k.AttributeName)
		case k.KeyType == "HASH":
			keys.Partition = append(keys.Partition, attribute)
		case k.KeyType == "RANGE":
			keys.Sort = append(keys.Sort, attribute)
		default:
			return keys, fmt.Errorf("the KeyType of %q must be HASH or RANGE, not %q", k.AttributeName, k.KeyType)
		}
	}
	if keys.Partition == nil {
		return keys, errors.New("it has no key of type HASH")
	}
	for _, it := range items {
		partition, sort := it.Value.Get(keys.Partition[0].Name), it.Value.Get(schema[len(schema)-1].AttributeName)
		if partition.Exists() && sort.Exists() {
			keys.Sample.Add(partition.Text, sort.Text)
		}
	}
	return keys, nil
}
