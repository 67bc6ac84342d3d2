package cluster_test

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodbstreams"
)

// driverTimeout is longer than a node's own timeouts, so that its verdict is what a client gets.
const driverTimeout = 20 * time.Second

// cqlConfig is for sessions that use only these nodes, and retry nothing.
func cqlConfig(nodes ...*process) *gocql.ClusterConfig {
	var hosts []string
	for _, p := range nodes {
		hosts = append(hosts, p.ip)
	}
	config := gocql.NewCluster(hosts...)
	config.NumConns = 1
	config.Timeout = driverTimeout
	config.AddressTranslator = gocql.AddressTranslatorFunc(func(ip net.IP, port int) (net.IP, int) { return behindRelay(ip), port })
	config.HostFilter = gocql.HostFilterFunc(func(h *gocql.HostInfo) bool { return slices.Contains(hosts, h.ConnectAddress().String()) })
	return config
}

// A client is a driver for each API.
type client struct {
	name    string
	cql     *gocql.Session
	dynamo  *dynamodb.Client
	streams *dynamodbstreams.Client
}

// newClient turns off the SDK's retries, which would hide what an error promises.
func newClient(name string, session *gocql.Session, host string, transport http.RoundTripper) *client {
	anyKey := func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "any", SecretAccessKey: "any"}, nil
	}
	config := aws.Config{
		Region:       "eu-west-1",
		BaseEndpoint: new("http://" + host + ":8000"),
		Credentials:  aws.CredentialsProviderFunc(anyKey),
		HTTPClient:   &http.Client{Transport: transport, Timeout: driverTimeout},
		Retryer:      func() aws.Retryer { return aws.NopRetryer{} },
	}
	return &client{name, session, dynamodb.NewFromConfig(config), dynamodbstreams.NewFromConfig(config)}
}

// directClients has a client for each node, which sends everything to that node and retries nothing.
// So requests reach nodes that a driver would avoid, such as those on the wrong side of a partition.
type directClients struct {
	mu     sync.Mutex
	byNode map[*process]*client
}

func (d *directClients) all() []*client {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(maps.Values(d.byNode), func(a, b *client) int { return strings.Compare(a.name, b.name) })
}

// set replaces the node's client, or removes it if c is nil.
func (d *directClients) set(p *process, c *client) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if old := d.byNode[p]; old != nil {
		go old.cql.Close() // it may wait for a node that is paused
		delete(d.byNode, p)
	}
	if c != nil {
		d.byNode[p] = c
	}
}

// keep gives the node a client as soon as it listens, and a new one after each restart, until ctx ends.
func (d *directClients) keep(ctx context.Context, p *process) {
	defer d.set(p, nil)
	var session *gocql.Session
	for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
		if session != nil && !errors.Is(session.Query(`SELECT key FROM system.local`).ExecContext(ctx), gocql.ErrNoConnections) {
			continue
		}
		if fresh, err := cqlConfig(p).CreateSession(); err == nil {
			session = fresh
			d.set(p, newClient(p.advertised, session, p.ip, httpClient.Transport))
		}
	}
}
