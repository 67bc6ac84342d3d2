package load

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"time"
)

// The headers have a signature's shape but no valid one: run the server without authentication.
const dynamoHeaders = "POST / HTTP/1.1\r\nHost: %s\r\nContent-Type: application/x-amz-json-1.0\r\n" +
	"X-Amz-Date: 20260101T000000Z\r\nAuthorization: AWS4-HMAC-SHA256 Credential=yardstick/20260101/us-east-1/dynamodb/aws4_request, " +
	"SignedHeaders=host;x-amz-date;x-amz-target, Signature=0\r\nX-Amz-Target: %s\r\nContent-Length: %d\r\n\r\n%s"

const dynamoTable = `{"TableName":%q,"BillingMode":"PAY_PER_REQUEST",
"KeySchema":[{"AttributeName":"p","KeyType":"HASH"},{"AttributeName":"c","KeyType":"RANGE"}],
"AttributeDefinitions":[{"AttributeName":"p","AttributeType":"S"},{"AttributeName":"c","AttributeType":"N"}]}`

// A DynamoConn is one HTTP connection to Addr, opened when it is first needed.
type DynamoConn struct {
	Addr string
	conn net.Conn
	r    *bufio.Reader
}

// Dynamo runs a workload with one request in flight on each connection.
func Dynamo(o Options) (Result, error) {
	if o.Workload == "lwt" || o.Workload == "counter" {
		return Result{}, fmt.Errorf("workload %q is for cql", o.Workload)
	}
	if err := CreateDynamoTable(o); err != nil {
		return Result{}, err
	}
	return measure(o, func(i int, s *source) (latencies []time.Duration, err error) {
		c := &DynamoConn{Addr: o.addr(i)}
		defer c.Close()
		for r, ok := s.next(); ok; r, ok = s.next() {
			if s.Rate > 0 && time.Until(r.due) > 0 {
				time.Sleep(time.Until(r.due))
				r.due = time.Now()
			}
			if err := c.perform(o.Keyspace, r); err != nil {
				return nil, err
			}
			latencies = append(latencies, time.Since(r.due))
		}
		return latencies, nil
	})
}

// CreateDynamoTable creates the table of a run unless it exists, and waits until every server has it.
func CreateDynamoTable(o Options) error {
	c := &DynamoConn{Addr: o.addr(0)}
	defer c.Close()
	if reply, err := c.Call("CreateTable", fmt.Sprintf(dynamoTable, o.Keyspace)); err != nil && !bytes.Contains(reply, []byte("ResourceInUse")) {
		return err
	}
	for _, addr := range o.Addrs {
		if err := AwaitActive(addr, o.Keyspace); err != nil {
			return err
		}
	}
	return nil
}

// AwaitActive waits until a server says that a table is active.
func AwaitActive(addr, table string) error {
	const attempts, rest = 500, 20 * time.Millisecond
	c := &DynamoConn{Addr: addr}
	defer c.Close()
	var err error
	for range attempts {
		var reply []byte
		reply, err = c.Call("DescribeTable", fmt.Sprintf(`{"TableName":%q}`, table))
		if bytes.Contains(reply, []byte(`"ACTIVE"`)) {
			return nil
		}
		time.Sleep(rest)
	}
	return errors.Join(fmt.Errorf("table %s never became active", table), err)
}

func (c *DynamoConn) perform(table string, r request) error {
	p, first, count := r.row/RowsPerPartition, r.row, 1
	key := fmt.Sprintf(`"p":{"S":"%d"},"c":{"N":"%d"}`, p, r.row%RowsPerPartition)
	var target, body string
	switch r.kind {
	case "write":
		target, count = "PutItem", 0
		body = fmt.Sprintf(`{"TableName":%q,"Item":{%s,"v":{"S":"%s"}}}`, table, key, AppendValue(nil, r.row))
	case "transact":
		target, count = "TransactWriteItems", 0
		const put = `{"Put":{"TableName":%q,"Item":{"p":{"S":"%s%d"},"c":{"N":"0"},"v":{"S":"%s"}}}}`
		n, value := rand.Int64(), AppendValue(nil, r.row) // two new partitions, so that none conflicts
		body = fmt.Sprintf(`{"TransactItems":[`+put+`,`+put+`]}`, table, "a", n, value, table, "b", n, value)
	case "read":
		target = "GetItem"
		body = fmt.Sprintf(`{"TableName":%q,"ConsistentRead":true,"Key":{%s}}`, table, key)
	case "slice":
		target, first, count = "Query", p*RowsPerPartition, RowsPerPartition
		body = fmt.Sprintf(`{"TableName":%q,"ConsistentRead":true,"KeyConditionExpression":"p = :p","ExpressionAttributeValues":{":p":{"S":"%d"}}}`, table, p)
	default:
		return fmt.Errorf("no workload %q", r.kind)
	}
	rest, err := c.Call(target, body)
	for n := first; err == nil && n < first+count; n++ {
		var found bool
		if _, rest, found = bytes.Cut(rest, AppendValue(nil, n)); !found {
			return fmt.Errorf("%s: the reply lacks row %d, or has it out of order", target, n)
		}
	}
	return err
}

// Call performs an operation of DynamoDB. Any status but 200 is an error.
func (c *DynamoConn) Call(operation, body string) ([]byte, error) {
	return c.post("DynamoDB_20120810."+operation, body)
}

// CallStreams is Call for DynamoDB Streams.
func (c *DynamoConn) CallStreams(operation, body string) ([]byte, error) {
	return c.post("DynamoDBStreams_20120810."+operation, body)
}

// Close closes the connection. A later call opens another.
func (c *DynamoConn) Close() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

func (c *DynamoConn) post(target, body string) (reply []byte, err error) {
	if c.conn == nil {
		if c.conn, err = net.Dial("tcp", c.Addr); err != nil {
			return nil, err
		}
		c.r = bufio.NewReader(c.conn)
	}
	_ = c.conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := c.conn.Write(fmt.Appendf(nil, dynamoHeaders, c.Addr, target, len(body), body)); err != nil {
		c.Close()
		return nil, err
	}
	response, err := http.ReadResponse(c.r, nil)
	if err != nil {
		c.Close()
		return nil, err
	}
	defer response.Body.Close()
	if reply, err = io.ReadAll(response.Body); err != nil {
		c.Close()
		return nil, err
	}
	if response.Close {
		c.Close()
	}
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s: %s: %.200s", target, response.Status, reply)
	}
	return reply, nil
}
