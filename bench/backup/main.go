//go:build linux

// Command backup compares Anillo's backups with restic's of the same files, and
// then follows a week of incrementals. It needs anillo and restic on the path.
//
//	go run ./bench/backup -dir /var/tmp/bench
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/client"
	"github.com/anillodb/anillo/internal/cql/protocol"
)

const (
	rowBytes         = 1000
	rowsPerPartition = 20
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func cpuOf(u *syscall.Rusage) float64 { return float64(u.Utime.Nano()+u.Stime.Nano()) / 1e9 }

// nodeCPU is that of this process, in which the node runs.
func nodeCPU() float64 {
	var u syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return cpuOf(&u)
}

// run prints what a command costs, the node's part included, and the last line that it prints.
func run(line string, args ...any) {
	// GNU time reports the peak: a child of this process would inherit the node's.
	words := strings.Fields(fmt.Sprintf(line, args...))
	cmd := exec.Command("/usr/bin/time", append([]string{"--format=%M", "--output=peak"}, words...)...)
	cmd.Env = append(os.Environ(), "ANILLO_PASSPHRASE=bench", "RESTIC_PASSWORD=bench", "RESTIC_CACHE_DIR=cache")
	started, before := time.Now(), nodeCPU()
	out, err := cmd.CombinedOutput()
	if err != nil {
		log.Fatalf("%s: %v\n%s", words, err, out)
	}
	var peakKB int
	must(fmt.Sscan(string(must(os.ReadFile("peak"))), &peakKB))
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	fmt.Printf("%-22s %6.1f s %6.1f s CPU %5d MB  %s\n", strings.Join(words[:3], " "), time.Since(started).Seconds(),
		cpuOf(cmd.ProcessState.SysUsage().(*syscall.Rusage))+nodeCPU()-before, peakKB/1000, lines[len(lines)-1])
}

// A loader appends partitions of rows that zstd can shrink by a quarter and LZ4 cannot.
type loader struct {
	conn   *client.Conn
	insert *client.Statement
	rng    *rand.ChaCha8
	next   uint64
}

func newLoader(ctx context.Context, address string) *loader {
	l := &loader{conn: must(client.Dial(ctx, address, client.Options{})), rng: rand.NewChaCha8([32]byte{})}
	params := &protocol.Params{Consistency: uint16(coordinator.One)}
	must(l.conn.Query(ctx, "CREATE KEYSPACE b WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}", params))
	must(l.conn.Query(ctx, "CREATE TABLE b.events (source bigint, n int, body blob, PRIMARY KEY (source, n))", params))
	batch := "BEGIN UNLOGGED BATCH "
	for n := range rowsPerPartition {
		batch += fmt.Sprintf("INSERT INTO b.events (source, n, body) VALUES (?, %d, ?);", n)
	}
	l.insert = must(l.conn.Prepare(ctx, batch+"APPLY BATCH"))
	return l
}

func (l *loader) add(ctx context.Context, bytes int) {
	bodies := make([]byte, rowsPerPartition*rowBytes)
	for range bytes / len(bodies) {
		must(l.rng.Read(bodies))
		for i := range bodies {
			bodies[i] = '0' + bodies[i]%64
		}
		params := &protocol.Params{Consistency: uint16(coordinator.One)}
		for n := range rowsPerPartition {
			params.Values = append(params.Values, binary.BigEndian.AppendUint64(nil, l.next), bodies[n*rowBytes:][:rowBytes])
		}
		l.next++
		must(l.conn.Execute(ctx, l.insert, params))
	}
}

// settle waits until the node has stopped compacting.
func settle() {
	for before := -1.0; nodeCPU()-before > 0.02; time.Sleep(2 * time.Second) {
		before = nodeCPU()
	}
}

func main() {
	dir := flag.String("dir", "", "a new folder to work in, with room for six times the data")
	megabytes := flag.Int("mb", 2000, "the size of the data")
	flag.Parse()
	must(0, os.Mkdir(*dir, 0o700))
	must(0, os.Chdir(*dir))

	ctx, node := context.Background(), must(anillo.Open(anillo.Config{Dir: "data", PeriodicSync: true}))
	defer node.Close()
	l, host := newLoader(ctx, node.CQLAddr()), node.AdminAddr()
	l.add(ctx, *megabytes*1e6)
	run("anillo flush b --host %s", host)
	settle()

	run("restic init --quiet --repo restic")
	run("restic backup data/storage/sstables --repo restic")
	run("anillo backup create --repo repo --host %s", host)
	run("restic restore latest --repo restic --target from-restic")
	run("anillo backup restore --repo repo --data from-anillo")
	for range 6 {
		l.add(ctx, *megabytes*1e4)
		run("anillo backup create --repo repo --host %s --kind incremental", host)
		settle()
	}
	run("anillo compact b --host %s", host)
	run("anillo backup create --repo repo --host %s --kind incremental", host)
}
