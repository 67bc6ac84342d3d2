package drivers_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/anillodb/anillo/anillotest"
)

func TestGocqlUnderstandsInjectedFailures(t *testing.T) {
	t.Parallel()
	nodes := anillotest.NewCluster(t, 3, anillotest.CQL(`CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3};
		CREATE TABLE app.hits (id int PRIMARY KEY, n counter); CREATE TABLE app.locks (id int PRIMARY KEY)`))
	s := connect(t, nodes[0], func(c *gocql.ClusterConfig) { c.Timeout = time.Minute })
	const increment = "UPDATE hits SET n = n + 1 WHERE id = 1"

	anillotest.StaleRead(t, nodes[0], 1, anillotest.Requests{Table: "hits"})
	anillotest.Unavailable(t, nodes[0], 1, anillotest.Requests{})
	anillotest.TimeOutApplied(t, nodes[0], 1, anillotest.Requests{})
	anillotest.Conflict(t, nodes[0], 1, anillotest.Requests{})
	err := s.Query(increment).Exec()
	if e, ok := errors.AsType[*gocql.RequestErrUnavailable](err); !ok || e.Consistency != gocql.Quorum || e.Required != 2 || e.Alive != 1 {
		t.Errorf("unavailable: %v", err)
	}
	err = s.Query(increment).Exec()
	if e, ok := errors.AsType[*gocql.RequestErrWriteTimeout](err); !ok || e.WriteType != "COUNTER" {
		t.Errorf("a timeout after the write: %v", err)
	}
	err = s.Query("INSERT INTO locks (id) VALUES (1) IF NOT EXISTS").Exec()
	if e, ok := errors.AsType[*gocql.RequestErrWriteTimeout](err); !ok || e.WriteType != "CAS" {
		t.Errorf("a conflict: %v", err)
	}
	expect(s, []int64{1}, "SELECT n FROM hits WHERE id = 1")
	expect(s, []int(nil), "SELECT id FROM locks")
	if err := s.Query("SELECT n FROM hits WHERE id = 1").Consistency(gocql.One).Scan(new(int64)); !errors.Is(err, gocql.ErrNotFound) {
		t.Errorf("a stale read: %v", err)
	}
}

func TestTheSDKRetriesInjectedFailures(t *testing.T) {
	t.Parallel()
	node, table := anillotest.New(t), singleTable()
	client := dynamodb.New(dynamoClient(node).Options(), func(o *dynamodb.Options) { o.Retryer = retry.AddWithMaxBackoffDelay(o.Retryer, time.Millisecond) })
	if _, err := client.CreateTable(t.Context(), table); err != nil {
		t.Fatal(err)
	}
	key, one := texts("pk", "a", "sk", "b"), map[string]types.AttributeValue{":one": &types.AttributeValueMemberN{Value: "1"}}
	update := &dynamodb.UpdateItemInput{TableName: table.TableName, Key: key, UpdateExpression: new("ADD n :one"), ExpressionAttributeValues: one}
	transact := func() error {
		_, err := client.TransactWriteItems(t.Context(), &dynamodb.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{
			{Update: &types.Update{TableName: table.TableName, Key: key, UpdateExpression: update.UpdateExpression, ExpressionAttributeValues: one}},
		}})
		return err
	}

	anillotest.Conflict(t, node, 1, anillotest.Requests{})
	if e, ok := errors.AsType[*types.TransactionCanceledException](transact()); !ok || *e.CancellationReasons[0].Code != "TransactionConflict" {
		t.Errorf("a conflict: %v", e)
	}
	anillotest.TimeOutApplied(t, node, 1, anillotest.Requests{})
	if err := transact(); err != nil {
		t.Error(err)
	}
	anillotest.TimeOutApplied(t, node, 1, anillotest.Requests{})
	update.ReturnValues = types.ReturnValueAllNew
	out, err := client.UpdateItem(t.Context(), update)
	if err != nil || out.Attributes["n"].(*types.AttributeValueMemberN).Value != "3" {
		t.Errorf("the transaction must count once and the update twice: %v, %v", out, err)
	}
	anillotest.Unavailable(t, node, client.Options().Retryer.MaxAttempts(), anillotest.Requests{})
	_, err = client.UpdateItem(t.Context(), update)
	if e, ok := errors.AsType[*awshttp.ResponseError](err); !ok || e.HTTPStatusCode() != http.StatusServiceUnavailable {
		t.Errorf("unavailable: %v", err)
	}
}
