//go:build unix

package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// A testNodeProcess is a process that has pipes as a test runner's would.
type testNodeProcess struct {
	*exec.Cmd
	stdin  *os.File
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func launch(t *testing.T, environment []string, command ...string) *testNodeProcess {
	t.Helper()
	p := &testNodeProcess{Cmd: exec.CommandContext(t.Context(), command[0], command[1:]...)}
	inReader, inWriter := pipe(t)
	outReader, outWriter := pipe(t)
	p.stdin, p.stdout = inWriter, bufio.NewReader(outReader)
	p.Stdin, p.Stdout, p.Stderr = inReader, outWriter, &p.stderr
	p.Dir, p.Env = t.TempDir(), append(os.Environ(), environment...)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	outWriter.Close()
	t.Cleanup(func() { _ = p.Wait() })
	return p
}

// pipe differs from exec.Cmd's pipes in that Wait leaves it open.
func pipe(t *testing.T) (reader, writer *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

func (p *testNodeProcess) firstLine(t *testing.T) (h handover, failure string) {
	t.Helper()
	var line struct {
		handover
		Error string
	}
	text, _ := p.stdout.ReadBytes('\n')
	if err := json.Unmarshal(text, &line); err != nil {
		t.Fatalf("the first line is %q: %v", text, err)
	}
	return line.handover, line.Error
}

// awaitExit returns once no process holds the standard output.
func (p *testNodeProcess) awaitExit(t *testing.T) {
	t.Helper()
	if rest, _ := io.ReadAll(p.stdout); len(rest) > 0 {
		t.Errorf("more was printed: %q", rest)
	}
}

func requireControls(t *testing.T, h handover) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, h.AdminURL+"/api/test/reset", nil)
	if h.Authorization != "" {
		request.Header.Set("Authorization", h.Authorization)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("reset: %s", response.Status)
	}
}

func TestTestNodeHandsOverAndEndsWithItsInput(t *testing.T) {
	stray := []string{"ANILLO_DATA=data", "ANILLO_ADMIN_PORT=tcp://anillo:7080", "ANILLO_INIT=missing.cql", "ANILLO_SUPERUSER_PASSWORD=x", "ANILLO_CLUSTER_SECRET=y"}
	p := launch(t, stray, "anillo", "test-node", "--dc=east")
	h, failure := p.firstLine(t)
	if failure != "" || h.Host != "127.0.0.1" || h.Datacenter != "east" || h.PID != p.Process.Pid || h.Authorization != "" {
		t.Fatalf("got %+v, %q", h, failure)
	}
	if err := p.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	shell := exec.CommandContext(t.Context(), "anillo", "shell", "--host", fmt.Sprint(h.Host, ":", h.CQLPort), "-e", "SELECT data_center FROM system.local")
	if out, err := shell.CombinedOutput(); err != nil || !strings.Contains(string(out), "east") {
		t.Fatalf("after Ctrl-C: %v: %s", err, out)
	}
	requireControls(t, h)

	p.stdin.Close()
	p.awaitExit(t)
	if err := p.Wait(); err != nil || strings.Contains(p.stderr.String(), "controls") || strings.Contains(p.stderr.String(), "INFO") {
		t.Errorf("%v, with the log %q", err, &p.stderr)
	}
	if left, _ := os.ReadDir(p.Dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestTestNodeHandsOverTheLoginForItsControls(t *testing.T) {
	p := launch(t, []string{"ANILLO_SUPERUSER_PASSWORD=sesame"}, "anillo", "test-node", "--auth")
	h, _ := p.firstLine(t)
	requireControls(t, h)
	if err := p.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := p.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestTestNodeHandsOverItsFailure(t *testing.T) {
	for argument, want := range map[string]string{
		"--init=missing\xff.cql": "missing\ufffd.cql",
		"--data=folder":          "unknown flag: --data",
		"--memory=1KiB":          "--memory must be at least",
		"schema.cql":             `"schema.cql"`,
	} {
		p := launch(t, nil, "anillo", "test-node", argument)
		if _, failure := p.firstLine(t); !strings.Contains(failure, want) {
			t.Errorf("%s: got %q, want %q", argument, failure, want)
		}
		p.awaitExit(t)
		if p.Wait() == nil {
			t.Errorf("%s: it exited with 0", argument)
		}
	}
}

func TestTestNodeEndsDuringItsInit(t *testing.T) {
	script := filepath.Join(t.TempDir(), "endless.cql")
	if err := syscall.Mkfifo(script, 0o600); err != nil {
		t.Fatal(err)
	}
	// The script never ends while a writer has it open.
	writer, err := os.OpenFile(script, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	p := launch(t, nil, "anillo", "test-node", "--init", script)
	// This is more than a pipe holds, so it returns only when the node is reading.
	if _, err := writer.Write(bytes.Repeat([]byte("\n"), 1<<20)); err != nil {
		t.Fatal(err)
	}
	p.stdin.Close()
	p.awaitExit(t)
}

func TestTestNodeEndsWithItsParentThoughTheInputStaysOpen(t *testing.T) {
	p := launch(t, nil, "sh", "-c", "anillo test-node; echo it ended first")
	h, _ := p.firstLine(t)
	requireControls(t, h)
	if err := p.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	p.awaitExit(t)
}

func TestTestNodeEndsWithTheRunnerThoughItsParentLives(t *testing.T) {
	runner := launch(t, nil, "cat")
	p := launch(t, nil, "anillo", "test-node", fmt.Sprint("--exit-with=", runner.Process.Pid))
	h, _ := p.firstLine(t)
	requireControls(t, h)
	runner.stdin.Close()
	if err := runner.Wait(); err != nil {
		t.Fatal(err)
	}
	p.awaitExit(t)
}
