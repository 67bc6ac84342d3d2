//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/bench/node"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	tableName     = "bench"
	spreadClients = 64
	maxIndexes    = 5

	lagMetric      = `anillo_handoff_lag_seconds{queue="outbox"}`
	metricInterval = 200 * time.Millisecond
)

// A table says what is derived from the items.
type table struct {
	stream  bool
	indexes int // global ones, of all attributes
}

// An item is what the checks read of one: its key, and a number that rises with each write.
type item struct {
	P struct{ S string }
	N struct {
		N int `json:",string"`
	}
}

func (it item) version() version { return version{it.P.S, it.N.N} }

func indexName(i int) string { return fmt.Sprintf("index%d", i) }

// call performs an operation and decodes its reply.
func call(perform func(operation, body string) ([]byte, error), operation, body string, reply any) error {
	text, err := perform(operation, body)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, reply)
}

func (tb table) definition() string {
	attributes := `{"AttributeName":"p","AttributeType":"S"}`
	var indexes []string
	for i := range tb.indexes {
		attributes += fmt.Sprintf(`,{"AttributeName":"g%d","AttributeType":"S"}`, i)
		indexes = append(indexes, fmt.Sprintf(
			`{"IndexName":%q,"KeySchema":[{"AttributeName":"g%d","KeyType":"HASH"}],"Projection":{"ProjectionType":"ALL"}}`, indexName(i), i))
	}
	text := fmt.Sprintf(`{"TableName":%q,"BillingMode":"PAY_PER_REQUEST","KeySchema":[{"AttributeName":"p","KeyType":"HASH"}],`+
		`"AttributeDefinitions":[%s]`, tableName, attributes)
	if tb.indexes > 0 {
		text += `,"GlobalSecondaryIndexes":[` + strings.Join(indexes, ",") + `]`
	}
	if tb.stream {
		text += `,"StreamSpecification":{"StreamEnabled":true,"StreamViewType":"NEW_IMAGE"}`
	}
	return text + "}"
}

// create creates the table, waits until every node has it, and returns the ARN of its stream.
func (t *trial) create(tb table) (stream string, err error) {
	conn := t.dynamo(0)
	defer conn.Close()
	var reply struct {
		TableDescription struct{ LatestStreamArn string }
	}
	if err := call(conn.Call, "CreateTable", tb.definition(), &reply); err != nil {
		return "", err
	}
	for _, addr := range t.addrs(node.DynamoPort) {
		if err := load.AwaitActive(addr, tableName); err != nil {
			return "", err
		}
	}
	return reply.TableDescription.LatestStreamArn, nil
}

func (t *trial) dialDynamo(clients int) []*load.DynamoConn {
	conns := make([]*load.DynamoConn, clients)
	for client := range conns {
		conns[client] = t.dynamo(client)
	}
	return conns
}

func closeDynamo(conns []*load.DynamoConn) {
	for _, conn := range conns {
		conn.Close()
	}
}

// A write changes the item with a key. It is its client's request i, and returns the item's new number.
type write func(conn *load.DynamoConn, key string, i int) (int, error)

// put writes a value of 200 bytes and the keys of five indexes, whether the table has them or not.
func put(conn *load.DynamoConn, key string, i int) (int, error) {
	body := fmt.Appendf(nil, `{"TableName":%q,"Item":{"p":{"S":"%s"},"n":{"N":"%d"}`, tableName, key, i)
	for index := range maxIndexes {
		body = fmt.Appendf(body, `,"g%d":{"S":"%d.%s"}`, index, index, key)
	}
	body = load.AppendValue(append(body, `,"v":{"S":"`...), i)
	_, err := conn.Call("PutItem", string(append(body, `"}}}`...)))
	return i, err
}

// add adds one to the item's number, on a condition that always holds.
func add(conn *load.DynamoConn, key string, _ int) (int, error) {
	body := fmt.Sprintf(`{"TableName":%q,"Key":{"p":{"S":"%s"}},"UpdateExpression":"ADD n :one","ConditionExpression":"attribute_not_exists(locked)",`+
		`"ExpressionAttributeValues":{":one":{"N":"1"}},"ReturnValues":"UPDATED_NEW"}`, tableName, key)
	var reply struct{ Attributes item }
	err := call(conn.Call, "UpdateItem", body, &reply)
	return reply.Attributes.N.N, err
}

// An itemLoad is clients that write items.
type itemLoad struct {
	table   table
	clients int
	write   write
	key     func(client, i int) int
}

// start runs the load, with meanwhile beside it, and returns its tally and the ARN of the stream.
func (l itemLoad) start(t *trial, acknowledged *history, meanwhile func()) (*tally, string, error) {
	stream, err := t.create(l.table)
	if err != nil {
		return nil, "", err
	}
	conns := t.dialDynamo(max(l.clients, clusterSize))
	defer closeDynamo(conns)
	if err := t.begin(); err != nil {
		return nil, "", err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		meanwhile()
	}()
	counts := t.drive(l.clients, func(client, i int) error {
		key := fmt.Sprint(l.key(client, i))
		n, err := l.write(conns[connectionOf(client, i, l.clients)], key, i)
		if err == nil {
			acknowledged.add(version{key, n})
		}
		return err
	})
	<-done
	return counts, stream, acknowledged.err
}

// throughput measures the rate and cost of the load, up to when its streams and indexes have caught up.
func (l itemLoad) throughput(t *trial) (outcome, error) {
	acknowledged := newHistory()
	counts, stream, err := l.start(t, acknowledged, func() {})
	if err != nil {
		return outcome{}, err
	}
	o := counts.outcome()
	ended := time.Now()
	deadline := ended.Add(t.maxWait)
	// Reading costs the nodes too, so it waits until they are idle, and counts only if it finds work undone.
	caughtUp, err := t.settle(deadline)
	if err != nil {
		return o, err
	}
	used, err := t.end()
	if err != nil {
		return o, err
	}
	if l.table != (table{}) {
		found, err := t.follow(l.table, stream, acknowledged, deadline)
		if err != nil {
			return o, err
		}
		if found.waited {
			caughtUp = time.Now()
			after, err := t.cpu()
			if err != nil {
				return o, err
			}
			used = after - t.cpuBefore
		}
		o.lag = caughtUp.Sub(ended)
		o.rate = float64(counts.acknowledged()) / (counts.elapsed + o.lag).Seconds()
		if !found.all {
			o.lag = never
		}
	}
	o.cpu = used / time.Duration(max(counts.acknowledged(), 1))
	return o, nil
}

// counter is throughput for a load that adds to item 0 alone, and checks the sum.
func (l itemLoad) counter(t *trial) (outcome, error) {
	var counts tally
	l.key = oneKey
	l.write = func(conn *load.DynamoConn, key string, i int) (int, error) {
		n, err := add(conn, key, i)
		counts.add(0, err)
		return n, err
	}
	o, err := l.throughput(t)
	if err != nil {
		return o, err
	}
	conn := t.dynamo(0)
	defer conn.Close()
	var reply struct{ Item item }
	err = await(t.ctx, func() error {
		return call(conn.Call, "GetItem", fmt.Sprintf(`{"TableName":%q,"Key":{"p":{"S":"0"}},"ConsistentRead":true}`, tableName), &reply)
	})
	return o, cmp.Or(err, counts.checkApplied(reply.Item.N.N))
}

// withLagMetric adds to an experiment the peak of the nodes' own measure of lag, if they have one.
func withLagMetric(run func(*trial) (outcome, error)) func(*trial) (outcome, error) {
	return func(t *trial) (outcome, error) {
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		nodes := t.nodes
		peak, found := 0.0, false
		var watching sync.WaitGroup
		watching.Go(func() {
			for running := true; running; running = wait.Sleep(ctx, metricInterval) == nil {
				for _, n := range nodes {
					if seconds, ok := n.Metric(lagMetric); ok {
						peak = max(peak, seconds)
						found = true
					}
				}
			}
		})
		o, err := run(t)
		stop()
		watching.Wait()
		o.metricPeak = time.Duration(peak * float64(time.Second))
		o.hasMetric = found
		return o, err
	}
}

// lagAfterBurst measures how long after the load's end a reader has found every write.
func (l itemLoad) lagAfterBurst(t *trial) (outcome, error) {
	acknowledged := newHistory()
	counts, stream, err := l.start(t, acknowledged, func() {})
	if err != nil {
		return outcome{}, err
	}
	return l.lag(t, counts, stream, acknowledged, time.Now())
}

// lagAfterKill is lagAfterBurst with a node killed just before the load ends. What it committed
// but never acknowledged must arrive too.
func (l itemLoad) lagAfterKill(t *trial) (outcome, error) {
	acknowledged := newHistory()
	var killed time.Time
	counts, stream, err := l.start(t, acknowledged, func() {
		time.Sleep(t.duration * 9 / 10)
		killed = time.Now()
		t.nodes[0].Kill()
	})
	if err != nil {
		return outcome{}, err
	}
	t.nodes = t.nodes[1:]
	conn := t.dynamo(0)
	defer conn.Close()
	err = await(t.ctx, func() error { return scan(conn, `"ConsistentRead":true`, acknowledged.addStored) })
	if err != nil {
		return outcome{}, err
	}
	o, err := l.lag(t, counts, stream, acknowledged, killed)
	o.failed = 0 // those of the dead node's clients
	return o, err
}

func (l itemLoad) lag(t *trial, counts *tally, stream string, acknowledged *history, since time.Time) (outcome, error) {
	o := counts.outcome()
	found, err := t.follow(l.table, stream, acknowledged, since.Add(t.maxWait))
	if err != nil {
		return o, err
	}
	o.lag = time.Since(since)
	if !found.all {
		o.lag = never
	}
	_, err = t.end()
	return o, err
}

// transact runs the yardstick's transactions of two new items.
func transact(t *trial) (outcome, error) {
	o := load.Options{Addrs: t.addrs(node.DynamoPort), Workload: "transact", Keyspace: tableName, Conns: spreadClients, Keys: spreadRows, Duration: t.duration}
	if err := load.CreateDynamoTable(o); err != nil {
		return outcome{}, err
	}
	return t.yardstick(load.Dynamo, o)
}

// connected runs an experiment once each node has dialled the others, which takes round trips of its own.
func connected(run func(*trial) (outcome, error)) func(*trial) (outcome, error) {
	const name, writes = "warm", 60
	return func(t *trial) (outcome, error) {
		conns := t.dialDynamo(clusterSize)
		defer closeDynamo(conns)
		if _, err := conns[0].Call("CreateTable", strings.Replace(table{}.definition(), tableName, name, 1)); err != nil {
			return outcome{}, err
		}
		for n, addr := range t.addrs(node.DynamoPort) {
			err := load.AwaitActive(addr, name)
			for i := 0; i < writes && err == nil; i++ {
				_, err = conns[n].Call("PutItem", fmt.Sprintf(`{"TableName":%q,"Item":{"p":{"S":"%d"}}}`, name, i))
			}
			if err != nil {
				return outcome{}, err
			}
		}
		return run(t)
	}
}
