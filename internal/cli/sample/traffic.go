package sample

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// Visits to the shop come about visitsPerSecond, in waves of wavePeriod.
	visitsPerSecond = 20
	wavePeriod      = 25 * time.Second
	// promoted is the share of the visits that are for one product.
	promoted = 0.3
)

const createCarts = `{"TableName": "Carts", "BillingMode": "PAY_PER_REQUEST",
	"AttributeDefinitions": [{"AttributeName": "customer", "AttributeType": "N"}, {"AttributeName": "sku", "AttributeType": "S"}],
	"KeySchema": [{"AttributeName": "customer", "KeyType": "HASH"}, {"AttributeName": "sku", "KeyType": "RANGE"}]}`

// A shop sends requests to one node.
type shop struct {
	cql       *client.Conn
	http      http.Client
	dynamoURL string
}

// Traffic sends requests to a node that has run Script, until one fails or ctx ends.
func Traffic(ctx context.Context, cqlAddress, dynamoAddress string) error {
	conn, err := client.Dial(ctx, cqlAddress, client.Options{})
	if err != nil {
		return err
	}
	defer conn.Close()
	s := &shop{cql: conn, http: http.Client{Transport: new(http.Transport)}, dynamoURL: "http://" + dynamoAddress}
	defer s.http.CloseIdleConnections()
	// This fails, before anything is created, on a cluster that holds other data than the sample.
	if err := s.query(ctx, "SELECT * FROM demo.products LIMIT 1"); err != nil {
		return err
	}
	if err := s.call(ctx, "CreateTable", createCarts); err != nil && !strings.Contains(err.Error(), "ResourceInUse") {
		return err
	}
	for began := time.Now(); ; {
		if err := s.visit(ctx); err != nil {
			return err
		}
		wave := 1 + math.Sin(2*math.Pi*float64(time.Since(began))/float64(wavePeriod))/2
		if err := wait.Sleep(ctx, time.Duration(float64(time.Second)/(visitsPerSecond*wave))); err != nil {
			return err
		}
	}
}

// visit looks at a product, and may put it in a cart and order it.
func (s *shop) visit(ctx context.Context) error {
	product, customer, interest := sku(rand.IntN(products)), rand.IntN(customers), rand.Float64()
	if rand.Float64() < promoted {
		product = sku(7)
	}
	month := time.Now().UTC().Format("2006-01") + "-01"
	err := errors.Join(
		s.query(ctx, "SELECT * FROM demo.products WHERE sku = '%s'", product),
		s.query(ctx, "SELECT * FROM demo.orders_by_customer WHERE customer = %d AND month = '%s' LIMIT 5", customer, month),
		s.query(ctx, "UPDATE demo.views SET views = views + 1 WHERE sku = '%s'", product),
		s.call(ctx, "Query", fmt.Sprintf(`{"TableName": "Carts", "KeyConditionExpression": "customer = :c", "ExpressionAttributeValues": {":c": {"N": "%d"}}}`, customer)),
	)
	if interest > 0.6 {
		err = errors.Join(err, s.call(ctx, "PutItem",
			fmt.Sprintf(`{"TableName": "Carts", "Item": {"customer": {"N": "%d"}, "sku": {"S": "%s"}, "quantity": {"N": "1"}}}`, customer, product)))
	}
	if interest > 0.8 {
		err = errors.Join(err,
			s.query(ctx, "INSERT INTO demo.orders_by_customer (customer, month, id, sku, quantity) VALUES (%d, '%s', now(), '%s', 1)", customer, month, product),
			s.query(ctx, "INSERT INTO demo.readings (sensor, at, celsius) VALUES ('%s', currentTimestamp(), %.1f)", sensor(rand.IntN(sensors)), 18+rand.NormFloat64()))
	}
	return err
}

func (s *shop) query(ctx context.Context, format string, args ...any) error {
	_, err := s.cql.Query(ctx, fmt.Sprintf(format, args...), &protocol.Params{Consistency: uint16(coordinator.LocalQuorum)})
	return err
}

func (s *shop) call(ctx context.Context, operation, body string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.dynamoURL, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	resp, err := s.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", operation, reply)
	}
	return err
}
