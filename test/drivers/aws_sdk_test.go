package drivers_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
)

func dynamoClient(node *anillo.Node) *dynamodb.Client {
	anyKey := func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "any", SecretAccessKey: "any"}, nil
	}
	return dynamodb.New(dynamodb.Options{Region: "eu-west-1", BaseEndpoint: new("http://" + node.DynamoAddr()), Credentials: aws.CredentialsProviderFunc(anyKey)})
}

// texts makes an item of string attributes from names and values in turn.
func texts(pairs ...string) map[string]types.AttributeValue {
	item := map[string]types.AttributeValue{}
	for pair := range slices.Chunk(pairs, 2) {
		item[pair[0]] = &types.AttributeValueMemberS{Value: pair[1]}
	}
	return item
}

func singleTable() *dynamodb.CreateTableInput {
	keys := func(partition, sort string) []types.KeySchemaElement {
		return []types.KeySchemaElement{{AttributeName: &partition, KeyType: types.KeyTypeHash}, {AttributeName: &sort, KeyType: types.KeyTypeRange}}
	}
	all := &types.Projection{ProjectionType: types.ProjectionTypeAll}
	in := &dynamodb.CreateTableInput{
		TableName: new("app"), BillingMode: types.BillingModePayPerRequest, KeySchema: keys("pk", "sk"),
		GlobalSecondaryIndexes: []types.GlobalSecondaryIndex{
			{IndexName: new("by_link"), KeySchema: keys("link", "sk"), Projection: all},
			{IndexName: new("unpaid"), KeySchema: keys("pk", "due"), Projection: all},
		},
	}
	for _, name := range []string{"pk", "sk", "link", "due"} {
		in.AttributeDefinitions = append(in.AttributeDefinitions, types.AttributeDefinition{AttributeName: &name, AttributeType: types.ScalarAttributeTypeS})
	}
	return in
}

func TestSingleTableDesign(t *testing.T) {
	t.Parallel()
	client, table := dynamoClient(anillotest.New(t)), singleTable()
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(client.CreateTable(t.Context(), table))
	var founding dynamodb.TransactWriteItemsInput
	for _, attributes := range [][]string{
		{"sk", "PROFILE", "link", "PLAN#team"}, {"sk", "MEMBER#7", "link", "USER#7"},
		{"sk", "INVOICE#08-30", "due", "09-30"}, {"sk", "INVOICE#09-01", "due", "10-01"}, {"sk", "INVOICE#09-15", "due", "10-15"},
	} {
		put := types.Put{TableName: table.TableName, Item: texts(append(attributes, "pk", "ORG#1")...), ConditionExpression: new("attribute_not_exists(pk)")}
		founding.TransactItems = append(founding.TransactItems, types.TransactWriteItem{Put: &put})
	}
	must(client.TransactWriteItems(t.Context(), &founding))
	founding.ClientRequestToken = nil // the SDK filled one in, which would make this a harmless repeat
	_, err := client.TransactWriteItems(t.Context(), &founding)
	if e, ok := errors.AsType[*types.TransactionCanceledException](err); !ok || *e.CancellationReasons[4].Code != "ConditionalCheckFailed" {
		t.Errorf("founding the organisation again: %v", err)
	}
	must(client.UpdateItem(t.Context(), &dynamodb.UpdateItemInput{
		TableName: table.TableName, Key: texts("pk", "ORG#1", "sk", "INVOICE#09-01"), UpdateExpression: new("REMOVE due"),
	}))

	for _, c := range []struct {
		index     *string
		condition string
		values    []string
		want      string
	}{
		{nil, "pk = :p", []string{":p", "ORG#1"}, "INVOICE#08-30 INVOICE#09-01 INVOICE#09-15 MEMBER#7 PROFILE"},
		{nil, "pk = :p AND begins_with(sk, :s)", []string{":p", "ORG#1", ":s", "INVOICE#09"}, "INVOICE#09-01 INVOICE#09-15"},
		{new("by_link"), "link = :l", []string{":l", "USER#7"}, "MEMBER#7"},
		{new("by_link"), "link = :l", []string{":l", "PLAN#team"}, "PROFILE"},
		{new("unpaid"), "pk = :p", []string{":p", "ORG#1"}, "INVOICE#08-30 INVOICE#09-15"},
	} {
		var got []string
		pages := dynamodb.NewQueryPaginator(client, &dynamodb.QueryInput{
			TableName: table.TableName, IndexName: c.index, KeyConditionExpression: &c.condition, ExpressionAttributeValues: texts(c.values...), Limit: new(int32(2)),
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(t.Context())
			must(page, err)
			for _, item := range page.Items {
				got = append(got, item["sk"].(*types.AttributeValueMemberS).Value)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s %v: got %v, want %s", c.condition, c.values, got, c.want)
		}
	}
}

func TestDynamoDoorGuards(t *testing.T) {
	t.Parallel()
	open := anillotest.New(t)
	cors := anillotest.New(t, anillotest.Configure(func(c *anillo.Config) { c.DynamoCORS = true }))
	locked := anillotest.New(t, anillotest.Configure(func(c *anillo.Config) { c.Auth, c.SuperuserPassword = true, "sesame" }))
	for _, c := range []struct {
		what                 string
		node                 *anillo.Node
		method, origin, body string
		want                 int
	}{
		{"a health check", locked, http.MethodGet, "", "", http.StatusOK},
		{"a plain request", open, http.MethodPost, "", "{}", http.StatusOK},
		{"a web page", open, http.MethodPost, "https://example.com", "{}", http.StatusForbidden},
		{"a web page that is let in", cors, http.MethodPost, "https://example.com", "{}", http.StatusOK},
		{"no signature", locked, http.MethodPost, "", "{}", http.StatusBadRequest},
		{"malformed JSON", open, http.MethodPost, "", `{"Limit":`, http.StatusBadRequest},
		{"an oversized body", open, http.MethodPost, "", strings.Repeat(" ", 16<<20) + "{}", http.StatusRequestEntityTooLarge},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), c.method, "http://"+c.node.DynamoAddr(), strings.NewReader(c.body))
		if request.Header.Set("X-Amz-Target", "DynamoDB_20120810.ListTables"); c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatalf("%s: %v", c.what, err)
		}
		if response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%s: status %d, want %d", c.what, response.StatusCode, c.want)
		}
	}
}

func TestCQLSaysWhyItCannotReadADynamoTable(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t)
	if _, err := dynamoClient(node).CreateTable(t.Context(), singleTable()); err != nil {
		t.Fatal(err)
	}
	session, err := gocql.NewCluster(node.CQLAddr()).CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if err := session.Query("SELECT * FROM dynamodb.app").Exec(); err == nil || !strings.Contains(err.Error(), "through the DynamoDB API") {
		t.Errorf("got %v", err)
	}
}
