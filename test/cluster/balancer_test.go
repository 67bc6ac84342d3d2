package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// startHAProxy runs the documented configuration, and returns its address.
func startHAProxy(t *testing.T, binary string, nodes []*process) string {
	ip := loopbackAddress(t)
	cmd := exec.CommandContext(t.Context(), binary, "-db", "-f", "../../packaging/haproxy.cfg")
	cmd.Env = []string{"LISTEN=" + ip}
	for i, p := range nodes {
		cmd.Env = append(cmd.Env, fmt.Sprintf("NODE%d=%s", i+1, p.ip))
	}
	cmd.Stderr = t.Output()
	endWithTests(cmd)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	await(t, "HAProxy listens", func() bool { return statusOf("http://"+ip+":8000/") == http.StatusOK })
	return ip
}

// statusOf returns 0 if a GET has no answer.
func statusOf(url string) int {
	response, err := httpClient.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// countUp adds to a counter twice, in ways that must not be repeated, and reads it back.
func (c *client) countUp(ctx context.Context, key, from int64) error {
	table, add, one := new("counts"), new("ADD n :one"), item{":one": number(1)}
	if _, err := c.dynamo.UpdateItem(ctx, &dynamodb.UpdateItemInput{TableName: table, Key: itemKey(key), UpdateExpression: add, ExpressionAttributeValues: one}); err != nil {
		return err
	}
	if _, err := c.dynamo.TransactWriteItems(ctx, &dynamodb.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{
		{Update: &types.Update{TableName: table, Key: itemKey(key), UpdateExpression: add, ExpressionAttributeValues: one}},
		{Put: &types.Put{TableName: table, Item: itemKey(-key)}},
	}}); err != nil {
		return err
	}
	if _, err := c.dynamo.Scan(ctx, &dynamodb.ScanInput{TableName: table}); err != nil {
		return err
	}
	got, err := c.dynamo.GetItem(ctx, &dynamodb.GetItemInput{TableName: table, Key: itemKey(key), ConsistentRead: new(true)})
	if err == nil && numberIn(got.Item, "n") != from+2 {
		return fmt.Errorf("counter %d went from %d to %d", key, from, numberIn(got.Item, "n"))
	}
	return err
}

func TestRollingRestartBehindHAProxy(t *testing.T) {
	const clients, callsPerRound = 8, 4
	binary, err := exec.LookPath("haproxy")
	if err != nil {
		t.Skip("HAProxy is not installed")
	}
	t.Parallel()
	nodes := startCluster(t, 3)
	c := newClient("HAProxy", nil, startHAProxy(t, binary, nodes), httpClient.Transport)
	must(t, c.createTable(itemTable("counts")))

	var rounds atomic.Int64
	var done atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer done.Store(true)
	for key := int64(1); key <= clients; key++ {
		running.Go(func() {
			for count := int64(0); !done.Load(); count += 2 {
				if err := c.countUp(t.Context(), key, count); err != nil {
					t.Error(err)
					return
				}
				rounds.Add(1)
			}
		})
	}
	for _, p := range nodes {
		served := func() bool { return t.Failed() || p.dynamoRequests() > 100 }
		await(t, "HAProxy sends to "+p.ip, served)
		p.stop()
		p.start()
		await(t, "HAProxy sends again to "+p.ip, served)
	}
	t.Logf("%d calls", callsPerRound*rounds.Load())
}

func TestANodeThatIsNotReadyRefusesClients(t *testing.T) {
	t.Parallel()
	absent := newProcess(t, nil)
	joining := newProcess(t, absent).launch()
	await(t, "the admin port answers", func() bool { return statusOf("http://"+joining.ip+":7080/health") == http.StatusServiceUnavailable })
	for _, port := range []string{":9042", ":8000"} {
		if _, err := net.Dial("tcp", joining.ip+port); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("connecting to port %s gave %v", port, err)
		}
	}
}

func TestAStoppingNodeServesWhileItSaysSo(t *testing.T) {
	t.Parallel()
	p := startCluster(t, 2, "--dynamo-drain", "1h")[1]
	must(t, p.callDynamo("ListTables", nil, "{}"))
	p.stopping.Store(true)
	must(t, p.cmd.Process.Signal(os.Interrupt))
	await(t, "both health checks fail", func() bool {
		return statusOf("http://"+p.ip+":8000/") == http.StatusServiceUnavailable &&
			statusOf("http://"+p.ip+":7080/health") == http.StatusServiceUnavailable
	})
	must(t, p.callDynamo("ListTables", nil, "{}"))
	response, err := httpClient.Get("http://" + p.ip + ":8000/")
	must(t, err)
	defer response.Body.Close()
	if !response.Close {
		t.Error("the client is not told to close its connection")
	}
}

// dynamoRequests counts the requests that the node has served since it started.
func (p *process) dynamoRequests() (requests int) {
	for name, n := range p.metrics() {
		if strings.Contains(name, "request_duration_seconds_count") && strings.Contains(name, `"dynamodb"`) {
			requests += n
		}
	}
	return requests
}
