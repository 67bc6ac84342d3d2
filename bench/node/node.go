//go:build linux

// Package node runs the server processes of a benchmark, each on a loopback address of its own.
// A process never outlives the benchmark that started it.
package node

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/admin"
)

// The default ports.
const (
	CQLPort    = ":9042"
	DynamoPort = ":8000"
	AdminPort  = ":7080"
	PeerPort   = ":7070"
)

// maxLogTail is how much of a log an error quotes.
const maxLogTail = 2000

// httpClient keeps no connection, because the next cluster has the same addresses.
var httpClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// A Node is a server's process.
type Node struct {
	IP     string
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Address returns the address that lies some steps after base.
func Address(base netip.Addr, steps int) string {
	for range steps {
		base = base.Next()
	}
	return base.String()
}

// Start runs a server that is to listen on ip, and writes its output to the file log.
func Start(cmd *exec.Cmd, ip, log string) (*Node, error) {
	other, err := net.Dial("tcp", ip+CQLPort)
	if err == nil {
		other.Close()
		return nil, fmt.Errorf("another server runs on %s: choose another -base", ip)
	}
	output, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout = output
	cmd.Stderr = output
	// In a group of its own, it leaves a terminal's SIGINT to the benchmark.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	n := &Node{IP: ip, cmd: cmd, log: log, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Exited reports the status
		close(n.exited)
	}()
	return n, nil
}

// PID returns the process's id.
func (n *Node) PID() int { return n.cmd.Process.Pid }

// Kill ends the process, if it still runs, and waits for that.
func (n *Node) Kill() {
	_ = n.cmd.Process.Kill()
	<-n.exited
}

// Stop asks for a clean stop, and waits for it.
func (n *Node) Stop(ctx context.Context) error {
	if err := n.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return n.Explain(err)
	}
	select {
	case <-n.exited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Exited returns nil while the process runs, and then how it ended.
func (n *Node) Exited() error {
	select {
	case <-n.exited:
		return fmt.Errorf("%s has ended: %v", n.IP, n.cmd.ProcessState)
	default:
		return nil
	}
}

// Explain adds the end of the node's log to an error.
func (n *Node) Explain(err error) error {
	said, _ := os.ReadFile(n.log)
	return fmt.Errorf("%w\nthe log of %s ends:\n%s", err, n.IP, said[max(len(said)-maxLogTail, 0):])
}

// Request sends an HTTP request with no body to one of the node's ports.
func (n *Node) Request(method, port, path string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://"+n.IP+port+path, nil)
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
		return nil, fmt.Errorf("%s of %s: %s: %.200s", path, n.IP, response.Status, body)
	}
	return body, err
}

// Metric returns the value of a series, named with its labels, if the node answers and has it.
func (n *Node) Metric(series string) (value float64, ok bool) {
	page, _ := n.Request(http.MethodGet, AdminPort, "/metrics")
	_, rest, _ := strings.Cut(string(page), "\n"+series+" ")
	_, err := fmt.Sscan(rest, &value)
	return value, err == nil
}

// CheckSteady returns nil once the node sees all members up, at the highest level that they speak.
func (n *Node) CheckSteady(members int) error {
	if _, err := n.Request(http.MethodGet, AdminPort, "/health"); err != nil {
		return err
	}
	body, err := n.Request(http.MethodGet, AdminPort, "/api/cluster")
	if err != nil {
		return err
	}
	var status admin.ClusterStatus
	if err := json.Unmarshal(body, &status); err != nil {
		return err
	}
	if status.Move != "" {
		return fmt.Errorf("%s sees a move: %s", n.IP, status.Move)
	}
	steady := status.Steady && len(status.Nodes) == members
	for _, member := range status.Nodes {
		if !member.Up || member.MaxLevel != status.FeatureLevel {
			steady = false
		}
	}
	if !steady {
		return fmt.Errorf("the status of %s is %s", n.IP, body)
	}
	return nil
}

// Addrs returns one port of each node.
func Addrs(nodes []*Node, port string) []string {
	var addrs []string
	for _, n := range nodes {
		addrs = append(addrs, n.IP+port)
	}
	return addrs
}

// CPU returns the CPU time that the nodes have used.
func CPU(nodes []*Node) (time.Duration, error) {
	var pids []int
	for _, n := range nodes {
		pids = append(pids, n.PID())
	}
	seconds, _, err := load.Cost(pids)
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond), err
}
