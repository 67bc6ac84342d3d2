//go:build unix

package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestIdleConnectionsLeaveDescriptorsToStorage(t *testing.T) {
	t.Parallel()
	const limit, reason = 256, "limit of 256 open files"
	var log strings.Builder
	anillo, _ := exec.LookPath("anillo") // TestMain has put it there
	cmd := exec.CommandContext(t.Context(), "sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" serve`, limit), anillo)
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), freePorts, &log
	node, err := startServer(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = node.stop(syscall.SIGTERM)
		for _, want := range []string{"the limit on open files is low", "refusing connections"} {
			if !strings.Contains(log.String(), want) {
				t.Errorf("the log lacks %q:\n%s", want, &log)
			}
		}
	}()
	post := func(port, path string) (int, string) {
		reply, err := http.Post("http://"+node.addresses[port]+path, "application/json", strings.NewReader("{}"))
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return reply.StatusCode, string(body)
	}

	var conns []*client.Conn
	for err == nil && len(conns) < limit {
		var conn *client.Conn
		conn, err = client.Dial(t.Context(), node.addresses["CQL"], client.Options{})
		if err == nil {
			defer conn.Close()
			conns = append(conns, conn)
		}
	}
	if !cqlerr.Is(err, cqlerr.CodeOverloaded) || !strings.Contains(err.Error(), reason) || len(conns) < limit/2 {
		t.Fatalf("after %d connections: %v", len(conns), err)
	}
	run := func(text string) {
		if _, err := conns[0].Query(t.Context(), text, &protocol.Params{Consistency: uint16(coordinator.One)}); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	for text := range strings.SplitSeq(strings.TrimSuffix(crashSchema, ";"), ";") {
		run(text)
	}
	write := func(n int) {
		run(fmt.Sprintf("INSERT INTO ks.log (writer, n, v) VALUES (0, %d, 0x%0*d)", n, 600_000, 0)) // more than the log's first segments hold
		if status, body := post("ADMIN", "/api/flush"); status != http.StatusOK {
			t.Fatalf("flush: %d %s", status, body)
		}
	}
	write(0)
	if status, body := post("DYNAMODB", "/"); status != http.StatusServiceUnavailable || !strings.Contains(body, reason) {
		t.Errorf("the DynamoDB port answers %d %s", status, body)
	}

	for range limit { // these never send anything
		silent, err := net.Dial("tcp", node.addresses["CQL"])
		if err != nil {
			t.Fatal(err)
		}
		defer silent.Close()
	}
	write(1)
}
