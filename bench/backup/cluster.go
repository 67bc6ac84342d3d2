//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/netip"
	"os/exec"
	"time"

	"github.com/anillodb/anillo/bench/node"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

const (
	replicas = 3
	// maxStart is how long the nodes have to form a cluster.
	maxStart = 2 * time.Minute
	// idleCPU is the most that three nodes use in two seconds once they have stopped compacting.
	idleCPU = 100 * time.Millisecond
)

// A cluster is three processes, each with a replica of everything.
type cluster []*node.Node

func (c *cluster) start(base netip.Addr) {
	for i := range replicas {
		ip := node.Address(base, i)
		args := []string{"serve", "--data", ip, "--listen", ip, "--sync", "periodic", "--repair-interval=-1s"}
		if i > 0 {
			args = append(args, "--join", base.String())
		}
		*c = append(*c, must(node.Start(exec.Command("./anillo", args...), ip, ip+".log")))
		deadline := time.Now().Add(maxStart)
		for _, n := range *c {
			for n.CheckSteady(len(*c)) != nil {
				if time.Now().After(deadline) {
					log.Panic(n.Explain(n.CheckSteady(len(*c))))
				}
				time.Sleep(100 * time.Millisecond)
			}
		}
	}
}

func (c *cluster) kill() {
	for _, n := range *c {
		n.Kill()
	}
}

// settle flushes, and waits until the nodes have stopped compacting.
func (c *cluster) settle() {
	for _, n := range *c {
		run("./anillo flush b --host %s", n.IP)
	}
	for before := -time.Second; must(node.CPU(*c))-before > idleCPU; time.Sleep(2 * time.Second) {
		before = must(node.CPU(*c))
	}
}

// backUp prints a row of the table, and returns the backup.
func (c *cluster) backUp(what, flags string) (b repo.Backup) {
	before := must(node.CPU(*c))
	out, command := run("./anillo backup create --json --host %s %s", (*c)[0].IP, flags)
	must(0, json.Unmarshal(out, &b))
	cpu := command.cpu + (must(node.CPU(*c)) - before).Seconds()
	megabytes := func(bytes int64) string { return fmt.Sprintf("%.1f", float64(bytes)/1e6) }
	fmt.Printf("| %s | %s, %s, %s MB | %s MB | %.1f s |\n",
		what, megabytes(b.ReadByNode[1]), megabytes(b.ReadByNode[2]), megabytes(b.ReadByNode[3]), megabytes(b.Stored), cpu)
	return b
}

const clusterHeading = "| backup | the nodes read | stored | CPU |\n|---|---|---|---|"

// measureCopies prints what one copy and every copy cost, and then incrementals.
func measureCopies(ctx context.Context, base netip.Addr, bytes int) {
	var c cluster
	defer c.kill()
	c.start(base)
	l := newLoader(ctx, c[0].IP+node.CQLPort, replicas)
	l.add(ctx, bytes)
	c.settle()
	fmt.Println(clusterHeading)
	c.backUp("full, `--all-replicas`", "--repo all --all-replicas")
	c.backUp("full", "--repo repo")
	c.backUp("incremental, with nothing changed", "--repo repo --kind incremental")
	l.next = 0 // tokens are hashes, so the first partitions lie all over the ring
	l.add(ctx, bytes/100)
	c.backUp("incremental, with 1% overwritten", "--repo repo --kind incremental")
	run("./anillo backup drill --repo repo --scratch .")
}

// measureTables prints the cost of backups of so many tables of one row, and of ten times as many.
func measureTables(ctx context.Context, base netip.Addr, tables int) {
	var c cluster
	defer c.kill()
	c.start(base)
	conn := must(client.Dial(ctx, c[0].IP+node.CQLPort, client.Options{}))
	defer conn.Close()
	params := &protocol.Params{Consistency: uint16(coordinator.All)}
	must(conn.Query(ctx, fmt.Sprintf(createKeyspace, replicas), params))
	fmt.Println(clusterHeading)
	created := 0
	for _, count := range []int{tables, 10 * tables} {
		for ; created < count; created++ {
			must(conn.Query(ctx, fmt.Sprintf("CREATE TABLE b.t%d (k int PRIMARY KEY)", created), params))
			must(conn.Query(ctx, fmt.Sprintf("INSERT INTO b.t%d (k) VALUES (1)", created), params))
		}
		c.settle()
		c.backUp(fmt.Sprintf("full, of %d tables", count), "--repo repo")
		c.backUp("incremental, with nothing changed", "--repo repo --kind incremental")
	}
}
