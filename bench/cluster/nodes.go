//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	clusterSize = 3

	cqlPort    = ":9042"
	dynamoPort = ":8000"
	adminPort  = ":7080"
	peerPort   = ":7070"

	// maxSetUp bounds each wait before a load.
	maxSetUp  = 30 * time.Second
	setUpRest = 20 * time.Millisecond
)

// httpClient keeps no connection, because the next cluster has the same addresses.
var httpClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

type node struct {
	ip  string
	cmd *exec.Cmd
}

func (n *node) kill() {
	_ = n.cmd.Process.Kill()
	_ = n.cmd.Wait() // its error says that it was killed
}

// request sends an HTTP request with no body to one of the node's ports.
func (n *node) request(method, port, path string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://"+n.ip+port+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s of %s: %s: %.200s", path, n.ip, response.Status, body)
	}
	return body, err
}

// metric returns the value of a series, named with its labels, if the node answers and has it.
func (n *node) metric(series string) (value float64, ok bool) {
	page, _ := n.request(http.MethodGet, adminPort, "/metrics")
	_, rest, _ := strings.Cut(string(page), "\n"+series+" ")
	_, err := fmt.Sscan(rest, &value)
	return value, err == nil
}

// checkSteady returns nil once the node sees all members up, at the highest level that they speak.
func (n *node) checkSteady(members int) error {
	if _, err := n.request(http.MethodGet, adminPort, "/health"); err != nil {
		return err
	}
	body, err := n.request(http.MethodGet, adminPort, "/api/cluster")
	if err != nil {
		return err
	}
	var status admin.ClusterStatus
	if err := json.Unmarshal(body, &status); err != nil {
		return err
	}
	steady := status.Steady && len(status.Nodes) == members
	for _, member := range status.Nodes {
		if !member.Up || member.MaxLevel != status.FeatureLevel {
			steady = false
		}
	}
	if !steady {
		return fmt.Errorf("the status of %s is %s", n.ip, body)
	}
	return nil
}

// A cluster is the nodes that are running, in a folder that goes when they do.
type cluster struct {
	nodes   []*node
	dir     string
	network network
}

// startCluster starts nodes on the first addresses from base. If they are to be far apart, their
// relays take the next.
func startCluster(ctx context.Context, binary string, base netip.Addr, relayed bool) (*cluster, error) {
	dir, err := os.MkdirTemp("", "anillo-bench-")
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir}
	if err := c.start(ctx, binary, base, relayed); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *cluster) start(ctx context.Context, binary string, base netip.Addr, relayed bool) error {
	var join []string
	for i := range clusterSize {
		ip := addressAfter(base, i)
		advertised := ip
		if relayed {
			advertised = addressAfter(base, clusterSize+i)
			if err := c.network.relay(advertised+peerPort, ip+peerPort); err != nil {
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

func addressAfter(base netip.Addr, steps int) string {
	for range steps {
		base = base.Next()
	}
	return base.String()
}

// launch starts a node, and waits until it has joined.
func (c *cluster) launch(ctx context.Context, binary, ip string, args []string) error {
	n := &node{ip: ip}
	if _, err := n.request(http.MethodGet, adminPort, "/health"); err == nil {
		return fmt.Errorf("another server runs on %s: choose another -base", ip)
	}
	log, err := os.Create(filepath.Join(c.dir, ip+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	args = append([]string{"serve", "--data", filepath.Join(c.dir, ip), "--listen", ip}, args...)
	n.cmd = exec.CommandContext(ctx, cmp.Or(binary, "/proc/self/exe"), args...)
	n.cmd.Env = append(os.Environ(), asNode+"="+ip)
	n.cmd.Stderr = log
	n.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := n.cmd.Start(); err != nil {
		return err
	}
	c.nodes = append(c.nodes, n)
	for _, member := range c.nodes {
		if err := await(ctx, func() error { return member.checkSteady(len(c.nodes)) }); err != nil {
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%w\n%s", err, said)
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
		n.kill()
	}
	c.network.close()
	_ = os.RemoveAll(c.dir)
}

// addrs returns one port of each node.
func (c *cluster) addrs(port string) []string {
	var addrs []string
	for _, n := range c.nodes {
		addrs = append(addrs, n.ip+port)
	}
	return addrs
}

// dynamo returns the connection of a client. Clients go to each node in turn.
func (c *cluster) dynamo(client int) *load.DynamoConn {
	return &load.DynamoConn{Addr: c.nodes[client%len(c.nodes)].ip + dynamoPort}
}

// cpu returns the CPU time that all nodes have used.
func (c *cluster) cpu() (time.Duration, error) {
	var pids []int
	for _, n := range c.nodes {
		pids = append(pids, n.cmd.Process.Pid)
	}
	seconds, _, err := load.Cost(pids)
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond), err
}

// compact leaves each table in one SSTable.
func (c *cluster) compact() error {
	for _, n := range c.nodes {
		if _, err := n.request(http.MethodPost, adminPort, "/api/compact"); err != nil {
			return err
		}
	}
	return nil
}
