// Yardstick puts the same load on any CQL or DynamoDB server on loopback and
// reports what it cost that server. It writes protocol bytes directly, so that
// on a small machine the server, not a client library, is the bottleneck.
// Every reply is checked; a wrong one fails the run.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/anillodb/anillo/bench/load"
)

const usage = `usage: yardstick cql|dynamo [flags]   load a server and print one JSON line
       yardstick gocql [flags]        write, read or mixed through a real driver, after a cql fill
       yardstick floor -addr ADDR     a CQL server that stores nothing: the cost of the network alone
       yardstick http-floor -addr ADDR   the same for DynamoDB writes: an empty net/http handler`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "yardstick:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	var o load.Options
	var addr string
	var pid int
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	flags.StringVar(&addr, "addr", "127.0.0.1:9042", "server address, loopback only")
	flags.StringVar(&o.Workload, "workload", "fill", "fill (each key once; run it first), write, read, mixed, slice; cql also: lwt, counter; dynamo also: transact")
	flags.StringVar(&o.Keyspace, "keyspace", "yardstick", "keyspace (cql) or table (dynamo)")
	flags.IntVar(&pid, "pid", 0, "server process whose CPU time and peak memory are reported")
	flags.IntVar(&o.Conns, "conns", 4, "connections")
	flags.IntVar(&o.Depth, "depth", 64, "requests in flight on each connection (cql)")
	flags.IntVar(&o.RF, "rf", 1, "replication factor (cql); requests use QUORUM")
	flags.IntVar(&o.Keys, "keys", 1_000_000, "rows in the data set, a multiple of 20")
	flags.IntVar(&o.Tables, "tables", 1, "tables over which the partitions are spread (cql)")
	flags.IntVar(&o.Rate, "rate", 0, "requests a second, latency counted from when each was due; 0: flat out")
	flags.DurationVar(&o.Duration, "duration", 20*time.Second, "length of the run (fill ends when done, or after an hour)")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	host, _, err := net.SplitHostPort(addr)
	if err != nil || !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("-addr %q is not a loopback IP address with a port", addr)
	}
	if o.Keys < load.RowsPerPartition || o.Keys%load.RowsPerPartition != 0 {
		return fmt.Errorf("-keys must be a positive multiple of %d", load.RowsPerPartition)
	}

	o.Addrs = []string{addr}
	if pid != 0 {
		o.PIDs = []int{pid}
	}

	var res load.Result
	switch args[0] {
	case "floor":
		return load.ServeFloor(addr)
	case "http-floor":
		return load.ServeHTTPFloor(addr)
	case "cql":
		res, err = load.CQL(o)
	case "gocql":
		res, err = load.Gocql(o)
	case "dynamo":
		res, err = load.Dynamo(o)
	default:
		return errors.New(usage)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(res)
}
