package main

import (
	"bufio"
	"bytes"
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
	"SignedHeaders=host;x-amz-date;x-amz-target, Signature=0\r\nX-Amz-Target: DynamoDB_20120810.%s\r\nContent-Length: %d\r\n\r\n%s"

const dynamoTable = `{"TableName":%q,"BillingMode":"PAY_PER_REQUEST",
"KeySchema":[{"AttributeName":"p","KeyType":"HASH"},{"AttributeName":"c","KeyType":"RANGE"}],
"AttributeDefinitions":[{"AttributeName":"p","AttributeType":"S"},{"AttributeName":"c","AttributeType":"N"}]}`

type dynamoConn struct {
	addr string
	conn net.Conn
	r    *bufio.Reader
}

func loadDynamo(o options) (result, error) {
	if o.workload == "lwt" || o.workload == "counter" {
		return result{}, fmt.Errorf("workload %q is for cql", o.workload)
	}
	if err := createDynamoTable(o); err != nil {
		return result{}, err
	}
	return measure(o, func(_ int, s *source) (latencies []time.Duration, err error) {
		c := &dynamoConn{addr: o.addr}
		for r, ok := s.next(); ok; r, ok = s.next() {
			if s.rate > 0 && time.Until(r.due) > 0 {
				time.Sleep(time.Until(r.due))
				r.due = time.Now()
			}
			if err := c.perform(o.keyspace, r); err != nil {
				return nil, err
			}
			latencies = append(latencies, time.Since(r.due))
		}
		return latencies, nil
	})
}

func createDynamoTable(o options) error {
	c := &dynamoConn{addr: o.addr}
	if reply, err := c.call("CreateTable", fmt.Sprintf(dynamoTable, o.keyspace)); err != nil && !bytes.Contains(reply, []byte("ResourceInUse")) {
		return err
	}
	for range 100 {
		reply, err := c.call("DescribeTable", fmt.Sprintf(`{"TableName":%q}`, o.keyspace))
		if err != nil || bytes.Contains(reply, []byte(`"ACTIVE"`)) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return fmt.Errorf("table %s never became active", o.keyspace)
}

func (c *dynamoConn) perform(table string, r request) error {
	p, first, count := r.row/rowsPerPartition, r.row, 1
	key := fmt.Sprintf(`"p":{"S":"%d"},"c":{"N":"%d"}`, p, r.row%rowsPerPartition)
	var target, body string
	switch r.kind {
	case "write":
		target, count = "PutItem", 0
		body = fmt.Sprintf(`{"TableName":%q,"Item":{%s,"v":{"S":"%s"}}}`, table, key, appendValue(nil, r.row))
	case "transact":
		target, count = "TransactWriteItems", 0
		const put = `{"Put":{"TableName":%q,"Item":{"p":{"S":"%s%d"},"c":{"N":"0"},"v":{"S":"%s"}}}}`
		n, value := rand.Int64(), appendValue(nil, r.row) // two new partitions, so that none conflicts
		body = fmt.Sprintf(`{"TransactItems":[`+put+`,`+put+`]}`, table, "a", n, value, table, "b", n, value)
	case "read":
		target = "GetItem"
		body = fmt.Sprintf(`{"TableName":%q,"ConsistentRead":true,"Key":{%s}}`, table, key)
	case "slice":
		target, first, count = "Query", p*rowsPerPartition, rowsPerPartition
		body = fmt.Sprintf(`{"TableName":%q,"ConsistentRead":true,"KeyConditionExpression":"p = :p","ExpressionAttributeValues":{":p":{"S":"%d"}}}`, table, p)
	default:
		return fmt.Errorf("no workload %q", r.kind)
	}
	rest, err := c.call(target, body)
	for n := first; err == nil && n < first+count; n++ {
		var found bool
		if _, rest, found = bytes.Cut(rest, appendValue(nil, n)); !found {
			return fmt.Errorf("%s: the reply lacks row %d, or has it out of order", target, n)
		}
	}
	return err
}

func (c *dynamoConn) call(target, body string) (reply []byte, err error) {
	if c.conn == nil {
		if c.conn, err = net.Dial("tcp", c.addr); err != nil {
			return nil, err
		}
		c.r = bufio.NewReader(c.conn)
	}
	_ = c.conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := c.conn.Write(fmt.Appendf(nil, dynamoHeaders, c.addr, target, len(body), body)); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.r, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if reply, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}
	if response.Close {
		_ = c.conn.Close()
		c.conn = nil
	}
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s: %s: %.200s", target, response.Status, reply)
	}
	return reply, nil
}
