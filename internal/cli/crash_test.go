package cli

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/tools/client"
)

var kills = flag.Int("kills", 20, "how many times TestKilledNodeKeepsAcknowledgedWrites kills the node")

const crashSchema = `
CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
CREATE TABLE ks.log (writer int, n int, v blob, PRIMARY KEY (writer, n));`

// Each writer appends rows 0, 1, 2... to its own partition, while flushes and
// compactions run back to back. A kill leaves the page cache intact, so this
// tests the order of steps; the storage package's tests cut the power.
func TestKilledNodeKeepsAcknowledgedWrites(t *testing.T) {
	t.Parallel()
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
	if err := os.WriteFile(dir+"/schema.cql", []byte(crashSchema), 0o600); err != nil {
		t.Fatal(err)
	}
	acknowledged := make([]int, 16)
	for round := 0; ; round++ {
		cmd := exec.CommandContext(t.Context(), "anillo", "serve", "--init=schema.cql", "--memory=16MiB", "--log-level=error")
		cmd.Dir, cmd.Env, cmd.Stderr = dir, freePorts, os.Stderr
		node, err := startServer(cmd)
		if err != nil {
			t.Fatalf("after %d kills: %v", round, err)
		}
		if err := checkRows(t.Context(), node, acknowledged); err != nil || round == *kills {
			_ = node.stop(os.Kill)
			if err != nil {
				t.Fatalf("after %d kills: %v", round, err)
			}
			t.Logf("rows by writer: %v", acknowledged)
			return
		}
		loadAndKill(t, node, acknowledged, 200+random.Int64N(1500))
	}
}

// loadAndKill kills the node once it has taken so many more writes.
func loadAndKill(t *testing.T, node *server, acknowledged []int, writes int64) {
	var load sync.WaitGroup
	var written atomic.Int64
	enough := make(chan struct{})
	for writer := range acknowledged {
		load.Go(func() {
			conn, err := client.Dial(t.Context(), node.addresses["CQL"], client.Options{})
			if err != nil {
				return
			}
			defer conn.Close()
			for n := &acknowledged[writer]; ; *n++ {
				values := [][]byte{value.Int(int32(writer)), value.Int(int32(*n)), payload(writer, *n)}
				params := protocol.Params{Consistency: uint16(coordinator.One), Values: values}
				if _, err := conn.Query(t.Context(), "INSERT INTO ks.log (writer, n, v) VALUES (?, ?, ?)", &params); err != nil {
					return
				}
				if written.Add(1) == writes {
					close(enough)
				}
			}
		})
	}
	load.Go(func() {
		api := admin.NewClient(node.addresses["ADMIN"], nil)
		defer api.Close()
		for i := 0; api.Post(t.Context(), []string{"/api/flush", "/api/flush", "/api/compact"}[i%3], admin.Tables{}, nil) == nil; i++ {
		}
	})
	select {
	case <-enough:
	case <-time.After(time.Minute):
		t.Errorf("the node took only %d writes", written.Load())
	}
	_ = node.stop(os.Kill)
	load.Wait()
}

func payload(writer, n int) []byte { return bytes.Repeat(fmt.Append(nil, writer, n), 1+n%20) }

func checkRows(ctx context.Context, node *server, acknowledged []int) error {
	conn, err := client.Dial(ctx, node.addresses["CQL"], client.Options{})
	if err != nil {
		return err
	}
	defer conn.Close()
	for writer, want := range acknowledged {
		res, err := conn.Query(ctx, fmt.Sprint("SELECT n, v FROM ks.log WHERE writer = ", writer), &protocol.Params{Consistency: uint16(coordinator.One)})
		if err != nil {
			return err
		}
		// The write that the kill cut short may or may not be there.
		if got := len(res.Rows); got != want && got != want+1 {
			return fmt.Errorf("writer %d had %d writes acknowledged, and has %d rows", writer, want, got)
		}
		for n, row := range res.Rows {
			if schema.Int64(row[0]) != int64(n) || !bytes.Equal(row[1], payload(writer, n)) {
				return fmt.Errorf("row %d of writer %d is %q", n, writer, row)
			}
		}
	}
	return nil
}
