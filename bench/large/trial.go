//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/bench/node"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// maxStart bounds the start of a node that has no data to fetch.
	maxStart  = 3 * time.Minute
	awaitRest = 100 * time.Millisecond
)

// A trial is one run of a part, with all that it has started, mounted and made.
type trial struct {
	*sitting
	part
	ctx     context.Context
	dir     string
	running []*server
	undo    []func() error
}

// A server is a node with its data.
type server struct {
	*node.Node
	dir    string
	cgroup *cgroup // nil with -no-limit
}

func (s *server) cql() string { return s.IP + node.CQLPort }

func nodesOf(servers []*server) []*node.Node {
	var nodes []*node.Node
	for _, s := range servers {
		nodes = append(nodes, s.Node)
	}
	return nodes
}

// addrs returns the CQL ports of the running servers.
func (t *trial) addrs() []string { return node.Addrs(nodesOf(t.running), node.CQLPort) }

func (t *trial) onExit(undo func() error) { t.undo = append(t.undo, undo) }

// close undoes everything, from last to first.
func (t *trial) close() error {
	var errs []error
	for _, undo := range slices.Backward(t.undo) {
		errs = append(errs, undo())
	}
	t.undo = nil
	return errors.Join(errs...)
}

// explain adds to an error what the servers have to say.
func (t *trial) explain(err error) error {
	for _, s := range t.running {
		err = s.Explain(errors.Join(err, s.Exited()))
	}
	return err
}

// await repeats attempt until it succeeds, the time is up, or a server has died.
func (t *trial) await(limit time.Duration, attempt func() error) error {
	ctx, cancel := context.WithTimeout(t.ctx, limit)
	defer cancel()
	return wait.Backoff{Delay: awaitRest}.Retry(ctx, attempt, func(error) bool {
		return !slices.ContainsFunc(t.running, func(s *server) bool { return s.Exited() != nil })
	})
}

// launch starts a server on address number i, with none of its files in the page cache.
func (t *trial) launch(cmd *exec.Cmd, i int, dir string, limit int64) (s *server, err error) {
	s = &server{dir: dir}
	if err := evict(dir); err != nil {
		return nil, err
	}
	if !t.noLimit {
		s.cgroup, err = t.newCgroup(limit)
		if err != nil {
			return nil, err
		}
	}
	ip := node.Address(t.base, i)
	s.Node, err = node.Start(cmd, ip, filepath.Join(t.dir, ip+".log"))
	if err != nil {
		return nil, err
	}
	t.onExit(func() error {
		s.Kill()
		return nil
	})
	t.running = append(t.running, s)
	if t.noLimit {
		return s, nil
	}
	return s, s.cgroup.set("cgroup.procs", int64(s.PID()))
}

// launchNode starts node number i, which joins the first if it is new.
func (t *trial) launchNode(i int, dir string, flags ...string) (*server, error) {
	// A scheduled repair would count against whatever is being measured.
	args := []string{"serve", "--data", dir, "--listen", node.Address(t.base, i), "--memory", fmt.Sprint(int64(t.memory)), "--repair-interval=-1s"}
	if i > 0 {
		args = append(args, "--join", t.base.String())
	}
	return t.launch(exec.Command(t.binary, append(args, flags...)...), i, dir, int64(t.limit))
}

// start runs a cluster with a node on each folder.
func (t *trial) start(dirs []string, flags ...string) error {
	for i, dir := range dirs {
		if _, err := t.launchNode(i, dir, flags...); err != nil {
			return err
		}
	}
	return t.awaitSteady(maxStart)
}

func (t *trial) awaitSteady(limit time.Duration) error { return t.await(limit, t.checkSteady) }

func (t *trial) checkSteady() error {
	for _, s := range t.running {
		if err := s.CheckSteady(len(t.running)); err != nil {
			return err
		}
	}
	return nil
}

// kill ends all servers as a crash would.
func (t *trial) kill() {
	for _, s := range t.running {
		s.Kill()
	}
	t.running = nil
}

// stop ends servers cleanly.
func (t *trial) stop(servers ...*server) error {
	ctx, cancel := context.WithTimeout(t.ctx, t.maxWait)
	defer cancel()
	for _, s := range servers {
		if err := s.Stop(ctx); err != nil {
			return err
		}
		t.running = slices.DeleteFunc(slices.Clone(t.running), func(other *server) bool { return other == s })
	}
	return nil
}

// command runs the binary as a client, and returns the bytes that it read from the disk.
func (t *trial) command(args ...string) (read int64, err error) {
	ctx, cancel := context.WithTimeout(t.ctx, t.maxWait)
	defer cancel()
	cmd := exec.CommandContext(ctx, t.binary, args...)
	cmd.Env = append(os.Environ(), "ANILLO_PASSPHRASE=of a benchmark's rows")
	if _, err := output(cmd); err != nil {
		return 0, errors.Join(err, ctx.Err())
	}
	return int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Inblock) * 512, nil //nolint:unconvert // it is narrower on some systems
}

func (t *trial) flush() error {
	for _, s := range t.running {
		if _, err := t.command("flush", "--host", s.IP); err != nil {
			return err
		}
	}
	return nil
}

// settle flushes the running nodes, and waits until compaction has nothing more to do.
func (t *trial) settle() error {
	if err := t.flush(); err != nil {
		return err
	}
	return t.awaitQuiet()
}

// execute runs statements in turn on the first server.
func (t *trial) execute(statements ...string) error {
	conn, err := dial(t.ctx, t.running[0].cql())
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, statement := range statements {
		if _, err := conn.Query(statement, load.All); err != nil {
			return err
		}
	}
	return nil
}
