// Package cluster_test tests whole clusters: as real processes through a real driver, and at scale
// in simulation.
package cluster_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cli"
)

const (
	// asCommand, in the environment, makes the test binary run as the anillo command.
	asCommand = "RUN_AS_ANILLO"
	patience  = time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Main())
	}
	os.Exit(m.Run())
}

// thisBuild names the code under test, where the path of a binary could stand.
const thisBuild = ""

func command(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(binary, os.Args[0]), args...)
	// A race-detecting build would otherwise idle for a second on every exit.
	cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	endWithTests(cmd)
	return cmd
}

// process is a node. Each has a loopback address of its own, and the default ports on it.
type process struct {
	t          *testing.T
	ip         string
	advertised string // its ip, or that of the relay in front of it
	binary     string
	data       string
	args       []string
	seeds      []*process
	log        *nodeLog

	cmd   *exec.Cmd
	ended chan struct{}
	// Unless it is leaving the ring or has been told to stop, a node that exits fails the test.
	leaving, stopping atomic.Bool
}

// loopbackAddress returns an address that no other node has, even in another run of these tests:
// it belongs to whoever listens on its claimPort.
func loopbackAddress(t *testing.T) string {
	const claimPort = ":7069"
	for {
		ip := fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
		claim, err := net.Listen("tcp", ip+claimPort)
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err != nil {
			t.Skipf("this system has one loopback address only: %v", err)
		}
		t.Cleanup(func() { claim.Close() })
		return ip
	}
}

// newProcess prepares a node that joins seed, or founds a cluster if that is nil.
// If the test fails, the node's log and data are kept.
func newProcess(t *testing.T, seed *process, args ...string) *process {
	ip := loopbackAddress(t)
	dir, err := os.MkdirTemp("", "anillo-"+ip+"-")
	must(t, err)
	p := &process{t: t, ip: ip, advertised: ip, data: filepath.Join(dir, "data"), args: args, log: newNodeLog(t, filepath.Join(dir, "log"))}
	if seed != nil {
		p.seeds = []*process{seed}
	}
	t.Cleanup(func() {
		if p.cmd != nil {
			p.kill()
		}
		p.log.close()
		if !t.Failed() {
			must(t, os.RemoveAll(dir))
		}
	})
	return p
}

func (p *process) String() string { return p.advertised }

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

func (p *process) serveArgs() []string {
	args := []string{"serve", "--data", p.data, "--listen", p.ip, "--advertise", p.advertised, "--memory", "128MiB"}
	for _, seed := range p.seeds {
		args = append(args, "--join", seed.advertised)
	}
	return append(args, p.args...)
}

func (p *process) launch() *process {
	cmd, ended := command(context.Background(), p.binary, p.serveArgs()...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = p.log.writer, p.log.writer
	p.stopping.Store(false)
	must(p.t, cmd.Start())
	p.cmd, p.ended = cmd, ended
	go func() {
		defer close(ended)
		_ = cmd.Wait()
		if !p.stopping.Load() && !p.leaving.Load() {
			p.t.Errorf("%s ended by itself, with %s", p, cmd.ProcessState)
		}
	}()
	return p
}

func (p *process) awaitReady() *process {
	p.t.Helper()
	await(p.t, p.advertised+" is ready", func() bool {
		response, err := httpClient.Get("http://" + p.ip + ":7080/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return p
}

func (p *process) start() *process { return p.launch().awaitReady() }

func (p *process) kill() {
	p.stopping.Store(true)
	_ = p.cmd.Process.Kill()
	<-p.ended
}

func (p *process) stop() {
	p.stopping.Store(true)
	must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.awaitExit()
}

func (p *process) awaitEnd() {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("%s does not exit", p)
	}
}

// awaitExit waits for the node to end with success.
func (p *process) awaitExit() {
	p.t.Helper()
	p.awaitEnd()
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%s ended with %s", p, p.cmd.ProcessState)
	}
}

// try runs a client command of the node's own binary against it, and returns its standard output.
func (p *process) try(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	ctx, cancel := context.WithTimeout(ctx, max(patience, *soakTime/3))
	defer cancel()
	cmd := command(ctx, p.binary, slices.Concat(args, []string{"--host", p.ip})...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("anillo %s through %s: %w\n%s", strings.Join(args, " "), p, err, &stderr)
	}
	return string(out), nil
}

// run is try for a command that must succeed.
func (p *process) run(args ...string) string {
	p.t.Helper()
	out, err := p.try(p.t.Context(), args...)
	must(p.t, err)
	return out
}

// awaitUp waits until the node sees so many nodes up, itself included.
func (p *process) awaitUp(want int) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s sees %d nodes up", p, want), func() error {
		up, status := 0, p.status()
		for _, n := range status.Nodes {
			if n.Up {
				up++
			}
		}
		if up != want {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
}

func (p *process) awaitSteady(size int) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s sees a steady ring of %d", p, size), func() error { return p.checkSteady(size) })
}

func (p *process) checkSteady(size int) error {
	if status := p.status(); !status.Steady || len(status.Nodes) != size {
		return fmt.Errorf("the status of %s is %+v", p, status)
	}
	return nil
}

// eventually repeats attempt until it succeeds, and ends the test if that takes too long.
func eventually(t *testing.T, what string, attempt func() error) {
	t.Helper()
	within(t, patience, what, attempt)
}

func within(t *testing.T, limit time.Duration, what string, attempt func() error) {
	t.Helper()
	for start, delay := time.Now(), 5*time.Millisecond; ; delay = min(2*delay, max(200*time.Millisecond, time.Since(start)/10)) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Since(start) > limit {
			t.Fatalf("waited in vain until %s: %v", what, err)
		}
		time.Sleep(delay)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	eventually(t, what, func() error {
		if !done() {
			return os.ErrDeadlineExceeded
		}
		return nil
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
