//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/bench/node"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	clusterSize = 3

	// maxSetUp bounds each wait before a load.
	maxSetUp  = 30 * time.Second
	setUpRest = 20 * time.Millisecond
)

// A cluster is the nodes that are running, in a folder that goes when they do.
type cluster struct {
	nodes   []*node.Node
	procs   int // each node's GOMAXPROCS, if it is set
	dir     string
	network network
}

// startCluster starts nodes on the first addresses from base. If they are to be far apart, their
// relays take the next.
func startCluster(ctx context.Context, binary string, base netip.Addr, e *experiment) (*cluster, error) {
	dir, err := os.MkdirTemp("", "anillo-bench-")
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir, procs: e.lockProcs}
	if err := c.start(ctx, binary, base, e); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *cluster) start(ctx context.Context, binary string, base netip.Addr, e *experiment) error {
	var join []string
	for i := range cmp.Or(e.size, clusterSize) {
		ip := node.Address(base, i)
		advertised := ip
		if e.roundTrip > 0 {
			advertised = node.Address(base, clusterSize+i)
			if err := c.network.relay(advertised+node.PeerPort, ip+node.PeerPort); err != nil {
				return err
			}
		}
		if err := c.launch(ctx, binary, ip, append([]string{"--advertise", advertised}, join...)); err != nil {
			return err
		}
		if i == 0 {
			join = []string{"--join", advertised}
		}
	}
	return nil
}

// launch starts a node, and waits until it has joined.
func (c *cluster) launch(ctx context.Context, binary, ip string, args []string) error {
	args = append([]string{"serve", "--data", filepath.Join(c.dir, ip), "--listen", ip}, args...)
	cmd := exec.CommandContext(ctx, cmp.Or(binary, "/proc/self/exe"), args...)
	cmd.Env = append(os.Environ(), asNode+"="+ip)
	if c.procs > 0 {
		cmd.Env = append(cmd.Env, fmt.Sprint("GOMAXPROCS=", c.procs))
	}
	n, err := node.Start(cmd, ip, filepath.Join(c.dir, ip+".log"))
	if err != nil {
		return err
	}
	c.nodes = append(c.nodes, n)
	for _, member := range c.nodes {
		if err := await(ctx, func() error { return member.CheckSteady(len(c.nodes)) }); err != nil {
			return n.Explain(err)
		}
	}
	return nil
}

// await repeats attempt until it succeeds, for at most maxSetUp.
func await(ctx context.Context, attempt func() error) error {
	ctx, cancel := context.WithTimeout(ctx, maxSetUp)
	defer cancel()
	return wait.Backoff{Delay: setUpRest}.Retry(ctx, attempt, nil)
}

func (c *cluster) close() {
	for _, n := range c.nodes {
		n.Kill()
	}
	c.network.close()
	_ = os.RemoveAll(c.dir)
}

// addrs returns one port of each node.
func (c *cluster) addrs(port string) []string { return node.Addrs(c.nodes, port) }

// dynamo returns the connection of a client. Clients go to each node in turn.
func (c *cluster) dynamo(client int) *load.DynamoConn {
	return &load.DynamoConn{Addr: c.nodes[client%len(c.nodes)].IP + node.DynamoPort}
}

// cpu returns the CPU time that all nodes have used.
func (c *cluster) cpu() (time.Duration, error) { return node.CPU(c.nodes) }

// compact leaves each table in one SSTable.
func (c *cluster) compact() error {
	for _, n := range c.nodes {
		if _, err := n.Request(http.MethodPost, node.AdminPort, "/api/compact"); err != nil {
			return err
		}
	}
	return nil
}
