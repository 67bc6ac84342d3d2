// Command size writes the same generated rows to any CQL server, and prints the bytes that each takes
// on disk. It gives the table of docs/sstables.md. Each server must be empty:
//
//	go run ./bench/size -data anillo-data/storage/sstables -compact 'anillo compact size'
//	go run ./bench/size -data cassandra/data/size -compact 'nodetool flush && nodetool compact size'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

const (
	rowsInFlight = 100
	// Rows have the timestamps of a client that writes about 10,000 a second.
	firstTimestamp = 1_800_000_000_000_000
	microsPerRow   = 100
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func params() *protocol.Params { return &protocol.Params{Consistency: uint16(coordinator.One)} }

func (s shape) load(ctx context.Context, conn *client.Conn, options string) {
	must(conn.Query(ctx, fmt.Sprintf("CREATE TABLE size.%s (%s) %s", s.name, s.definition, options), params()))
	markers := "?" + strings.Repeat(", ?", strings.Count(s.columns, ","))
	insert := must(conn.Prepare(ctx, fmt.Sprintf("INSERT INTO size.%s (%s) VALUES (%s)", s.name, s.columns, markers)))
	rng := rand.New(rand.NewPCG(1, 1))
	for n := range s.rows {
		p := params()
		p.Values = s.row(rng, n)
		p.Timestamp = int64(firstTimestamp + n*microsPerRow + rng.IntN(microsPerRow))
		p.HasTimestamp = true
		conn.Queue(insert, p)
		if (n+1)%rowsInFlight == 0 || n+1 == s.rows {
			must(0, errors.Join(must(conn.Flush(ctx))...))
		}
	}
}

// bytesIn adds up the files under dir whose path names the table.
func (s shape) bytesIn(dir string) (bytes int64) {
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(strings.TrimPrefix(path, dir), s.name+"-") {
			bytes += must(entry.Info()).Size()
		}
		return err
	}))
	return bytes
}

func main() {
	address := flag.String("address", "127.0.0.1:9042", "the server")
	data := flag.String("data", "", "the folder with its SSTables")
	compact := flag.String("compact", "", "a shell command that flushes and compacts the keyspace \"size\"")
	options := flag.String("options", "", "a WITH clause for every table")
	flag.Parse()
	ctx := context.Background()
	conn := must(client.Dial(ctx, *address, client.Options{}))
	must(conn.Query(ctx, "CREATE KEYSPACE size WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}", params()))
	for _, s := range shapes {
		s.load(ctx, conn, *options)
	}
	if out, err := exec.Command("sh", "-c", *compact).CombinedOutput(); err != nil {
		log.Fatalf("%v\n%s", err, out)
	}
	for _, s := range shapes {
		fmt.Printf("%-9s %7.1f\n", s.name, float64(s.bytesIn(*data))/float64(s.rows))
	}
}
