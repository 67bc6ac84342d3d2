package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// An item of the workloads has only numbers, and its key is k.
type item = map[string]types.AttributeValue

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

// numberIn returns 0 for an attribute or item that is absent.
func numberIn(it item, name string) int64 {
	attribute, ok := it[name].(*types.AttributeValueMemberN)
	if !ok {
		return 0
	}
	n, _ := strconv.ParseInt(attribute.Value, 10, 64)
	return n
}

func itemKey(k int64) item { return item{"k": number(k)} }

func numericAttribute(name string) types.AttributeDefinition {
	return types.AttributeDefinition{AttributeName: &name, AttributeType: types.ScalarAttributeTypeN}
}

func hashKey(name string) []types.KeySchemaElement {
	return []types.KeySchemaElement{{AttributeName: &name, KeyType: types.KeyTypeHash}}
}

func itemTable(name string) *dynamodb.CreateTableInput {
	return &dynamodb.CreateTableInput{
		TableName:            &name,
		BillingMode:          types.BillingModePayPerRequest,
		KeySchema:            hashKey("k"),
		AttributeDefinitions: []types.AttributeDefinition{numericAttribute("k")},
	}
}

// createTable succeeds if the table exists.
func (c *client) createTable(in *dynamodb.CreateTableInput) error {
	_, err := c.dynamo.CreateTable(context.Background(), in)
	if _, exists := errors.AsType[*types.ResourceInUseException](err); exists {
		return nil
	}
	return err
}

// scan returns one attribute of all items, by key. An item that is there twice is an error.
func (c *client) scan(in *dynamodb.ScanInput, attribute string) (map[int64]int64, error) {
	found := map[int64]int64{}
	for pages := dynamodb.NewScanPaginator(c.dynamo, in); pages.HasMorePages(); {
		page, err := pages.NextPage(context.Background())
		if err != nil {
			return nil, err
		}
		for _, it := range page.Items {
			key := numberIn(it, "k")
			if _, twice := found[key]; twice {
				return nil, fmt.Errorf("a scan has item %d twice", key)
			}
			found[key] = numberIn(it, attribute)
		}
	}
	return found, nil
}
