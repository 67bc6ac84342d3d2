// Package cluster_test tests whole clusters: as real processes through a real driver, and at scale
// in simulation.
package cluster_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli"
)

const (
	// asCommand, in the environment, makes the test binary run as the anillo command.
	asCommand = "RUN_AS_ANILLO"
	patience  = time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		// The input ends with the tests, so that not even their crash leaves a node behind.
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(1)
		}()
		os.Exit(cli.Main())
	}
	os.Exit(m.Run())
}

func command(ctx context.Context, t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	// A race-detecting build would otherwise idle for a second on every exit.
	cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	_, err := cmd.StdinPipe()
	must(t, err)
	return cmd
}

// process is a node. Each has a loopback address of its own, and the default ports on it.
type process struct {
	t     *testing.T
	ip    string
	data  string
	args  []string
	log   *os.File
	cmd   *exec.Cmd
	ended chan struct{}
}

var addressesUsed atomic.Int32

// loopbackAddress returns an address that no other node has, even in another run of these tests.
func loopbackAddress(t *testing.T) string {
	ip := fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()>>8%250, os.Getpid()%256, addressesUsed.Add(1)%250+1)
	l, err := net.Listen("tcp", ip+":0")
	if err != nil {
		t.Skipf("this system has one loopback address only: %v", err)
	}
	l.Close()
	return ip
}

// newProcess prepares a node that joins seed, or founds a cluster if that is nil.
func newProcess(t *testing.T, seed *process, args ...string) *process {
	dir := t.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	p := &process{t: t, ip: loopbackAddress(t), data: filepath.Join(dir, "data"), log: log}
	p.args = append([]string{"serve", "--data", p.data, "--listen", p.ip, "--memory", "128MiB"}, args...)
	if seed != nil {
		p.args = append(p.args, "--join", seed.ip)
	}
	t.Cleanup(func() {
		if p.cmd != nil {
			p.kill()
		}
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("log of %s:\n%s", p.ip, text)
		}
		log.Close()
	})
	return p
}

// startCluster starts nodes all at once, and waits until they have joined.
func startCluster(t *testing.T, size int, args ...string) []*process {
	nodes := []*process{newProcess(t, nil, args...).launch()}
	for len(nodes) < size {
		nodes = append(nodes, newProcess(t, nodes[0], args...).launch())
	}
	for _, p := range nodes {
		p.awaitReady()
	}
	nodes[0].awaitSteady(size)
	return nodes
}

func (p *process) launch() *process {
	cmd, ended := command(p.t.Context(), p.t, p.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = p.log, p.log
	must(p.t, cmd.Start())
	p.cmd, p.ended = cmd, ended
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	return p
}

func (p *process) awaitReady() *process {
	p.t.Helper()
	await(p.t, p.ip+" is ready", func() bool {
		response, err := http.Get("http://" + p.ip + ":7080/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return p
}

func (p *process) start() *process { return p.launch().awaitReady() }

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

func (p *process) stop() {
	must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.awaitExit()
}

func (p *process) awaitExit() {
	p.t.Helper()
	select {
	case <-p.ended:
		if !p.cmd.ProcessState.Success() {
			p.t.Fatalf("%s ended with %s", p.ip, p.cmd.ProcessState)
		}
	case <-time.After(patience):
		p.t.Fatalf("%s does not exit", p.ip)
	}
}

// run runs a client command against the node, and returns its standard output.
func (p *process) run(args ...string) string {
	p.t.Helper()
	var stderr bytes.Buffer
	ctx, cancel := context.WithTimeout(p.t.Context(), max(patience, *soakTime/3))
	defer cancel()
	cmd := command(ctx, p.t, append(args, "--host", p.ip)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("anillo %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out)
}

func (p *process) status() (status admin.ClusterStatus) {
	p.t.Helper()
	must(p.t, json.Unmarshal([]byte(p.run("status", "--json")), &status))
	return status
}

// awaitUp waits until the node sees so many nodes up, itself included.
func (p *process) awaitUp(want int) {
	p.t.Helper()
	await(p.t, strconv.Itoa(want)+" nodes are up", func() bool {
		up := 0
		for _, n := range p.status().Nodes {
			if n.Up {
				up++
			}
		}
		return up == want
	})
}

func (p *process) awaitSteady(size int) {
	p.t.Helper()
	await(p.t, strconv.Itoa(size)+" nodes are steady", func() bool {
		status := p.status()
		return status.Steady && len(status.Nodes) == size
	})
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start, delay := time.Now(), 5*time.Millisecond; !done(); delay = min(2*delay, 200*time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("waited in vain until %s", what)
		}
		time.Sleep(delay)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
