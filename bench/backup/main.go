//go:build linux

// Command backup prints the tables of docs/backup.md. It needs GNU time, and restic for the first.
//
//	go run ./bench/backup         # beside restic on the same files, and then a week of incrementals
//	go run ./bench/backup copies  # three replicas: what is read and stored
//	go run ./bench/backup tables  # three replicas of many small tables
package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

const (
	rowBytes         = 1000
	rowsPerPartition = 20
	createKeyspace   = "CREATE KEYSPACE b WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d}"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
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

// A cost is what a command took. Its CPU time includes the node's.
type cost struct {
	seconds, cpu float64
	peakKB       int
}

func (c cost) String() string {
	return fmt.Sprintf("%.1f s, %.1f s of CPU, %d MB", c.seconds, c.cpu, c.peakKB*1024/1e6)
}

// run returns the output and the cost of a command, which starts with nothing left for the disk to write.
func run(line string, args ...any) ([]byte, cost) {
	// GNU time reports the peak: a child of this process would inherit the node's.
	words := strings.Fields(fmt.Sprintf(line, args...))
	cmd := exec.Command("/usr/bin/time", append([]string{"--format=%M", "--output=peak"}, words...)...)
	cmd.Env = append(os.Environ(), "ANILLO_PASSPHRASE=bench", "RESTIC_PASSWORD=bench", "RESTIC_CACHE_DIR=cache")
	var remarks strings.Builder
	cmd.Stderr = &remarks
	syscall.Sync()
	started, before := time.Now(), nodeCPU()
	out, err := cmd.Output()
	if err != nil {
		log.Panicf("%s: %v\n%s", words, err, &remarks)
	}
	c := cost{seconds: time.Since(started).Seconds(), cpu: cpuOf(cmd.ProcessState.SysUsage().(*syscall.Rusage)) + nodeCPU() - before}
	must(fmt.Sscan(string(must(os.ReadFile("peak"))), &c.peakKB))
	return out, c
}

func backUp(host string, kind repo.Kind) (b repo.Backup, c cost) {
	out, c := run("./anillo backup create --json --repo repo --host %s --kind %s", host, kind)
	must(0, json.Unmarshal(out, &b))
	return b, c
}

// A loader appends partitions of rows that zstd can shrink by a quarter and LZ4 cannot.
type loader struct {
	conn   *client.Conn
	insert *client.Statement
	rng    *rand.ChaCha8
	next   uint64
}

func newLoader(ctx context.Context, address string, factor int) *loader {
	l := &loader{conn: must(client.Dial(ctx, address, client.Options{})), rng: rand.NewChaCha8([32]byte{})}
	params := &protocol.Params{Consistency: uint16(coordinator.One)}
	must(l.conn.Query(ctx, fmt.Sprintf(createKeyspace, factor), params))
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
		params := &protocol.Params{Consistency: uint16(coordinator.All)}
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

// compare prints the cost of a full backup and of its restore, and returns that backup.
func compare(host string) repo.Backup {
	version, _ := run("restic version")
	run("restic init --repo restic")
	_, theirBackup := run("restic backup data/storage/sstables --repo restic")
	full, ourBackup := backUp(host, repo.Full)
	_, theirRestore := run("restic restore latest --repo restic --target restored")
	must(0, os.RemoveAll("restored"))
	_, ourRestore := run("./anillo backup restore --repo repo --data restored")
	must(0, os.RemoveAll("restored"))
	fmt.Printf("| %.1f GB of SSTables | Anillo | restic %s |\n|---|---|---|\n", float64(full.Size)/1e9, strings.Fields(string(version))[1])
	fmt.Printf("| full backup | %s | %s |\n| restore | %s | %s |\n\n", ourBackup, theirBackup, ourRestore, theirRestore)
	return full
}

// week prints what incrementals store, when grow adds the rows of each of six days.
func week(host string, full repo.Backup, grow func()) {
	share := func(stored int64) string { return fmt.Sprintf("%.1f%%", 100*float64(stored)/float64(full.Stored)) }
	shares, last, sum := map[bool][]string{}, full, int64(0)
	for range 6 {
		grow()
		b, _ := backUp(host, repo.Incremental)
		compacted := b.Changed > b.Size-last.Size
		shares[compacted], last, sum = append(shares[compacted], share(b.Stored)), b, sum+b.Stored
		settle()
	}
	run("./anillo compact b --host %s", host)
	rewritten, _ := backUp(host, repo.Incremental)
	fmt.Print("| an incremental after | stores, of the full backup's size |\n|---|---|\n")
	fmt.Printf("| a day's 1%% of new rows | %s |\n", strings.Join(shares[false], ", "))
	fmt.Printf("| the same, and a compaction | %s |\n", cmp.Or(strings.Join(shares[true], ", "), "there was none"))
	fmt.Printf("| those six days together | %s |\n| `anillo compact` | %s |\n", share(sum), share(rewritten.Stored))
}

func main() {
	parent := flag.String("dir", os.TempDir(), "where to work, with room for five times the data")
	megabytes := flag.Int("mb", 2000, "the size of the data")
	tables := flag.Int("tables", 1000, "the smaller number of tables")
	address := flag.String("address", "127.0.0.1", "the first of three loopback addresses for a cluster")
	flag.Parse()
	dir := must(filepath.Abs(must(os.MkdirTemp(*parent, "bench-backup-"))))
	defer os.RemoveAll(dir)
	if out, err := exec.Command("go", "build", "-o", dir, "github.com/anillodb/anillo/cmd/anillo").CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	must(0, os.Chdir(dir))

	ctx, base := context.Background(), must(netip.ParseAddr(*address))
	switch flag.Arg(0) {
	case "":
		measureAlone(ctx, *megabytes*1e6)
	case "copies":
		measureCopies(ctx, base, *megabytes*1e6)
	case "tables":
		measureTables(ctx, base, *tables)
	default:
		log.Panicf("there is no measurement %q", flag.Arg(0))
	}
}

func measureAlone(ctx context.Context, bytes int) {
	alone := must(anillo.Open(anillo.Config{Dir: "data", PeriodicSync: true}))
	defer alone.Close()
	l, host := newLoader(ctx, alone.CQLAddr(), 1), alone.AdminAddr()
	l.add(ctx, bytes)
	run("./anillo flush b --host %s", host)
	settle()
	week(host, compare(host), func() { l.add(ctx, bytes/100) })
}
