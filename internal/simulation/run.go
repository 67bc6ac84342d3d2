package simulation

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// stormLength is how long clients and faults go on.
	stormLength = 40 * time.Second
	// calmLength is how long requests, hints and logged batches are given to end after that.
	calmLength = 15 * time.Second
	// A client pauses for up to maxThinkTime between its requests.
	maxThinkTime = 400 * time.Millisecond
)

// A Workload is clients that use the cluster, and the judge of what they saw.
type Workload interface {
	// Setup creates the workload's tables, in a cluster that is healthy, and returns the clients.
	Setup(c *Cluster) []Client
	// Check reports on c.T whatever broke a promise. The cluster has been healed and repaired.
	Check(c *Cluster)
}

// A Client makes one request through a node, inside Node.Do. It is called again and again,
// by one goroutine.
type Client func(n *Node, rng *rand.Rand)

// Run builds a cluster whose shape follows from the seed, and plays the workloads against it
// while a nemesis breaks it. It then heals the cluster, requires the replicas of every table
// to be identical, and has each workload check its history. prepare, if not nil, is called
// before the first node starts.
func Run(t *testing.T, seed uint64, prepare func(*Cluster), workloads ...Workload) {
	Test(t, seed, func(c *Cluster) {
		c.Coordinator.RepairInterval = stormLength / 3
		if prepare != nil {
			prepare(c)
		}
		enemy := newNemesis(c)
		var clients []Client
		for _, w := range workloads {
			clients = append(clients, w.Setup(c)...)
		}
		c.Settle()

		storm, cancel := context.WithTimeout(context.Background(), stormLength)
		defer cancel()
		var actors sync.WaitGroup
		for _, client := range clients {
			rng := c.NewRand()
			actors.Go(func() { c.drive(storm, client, rng) })
		}
		enemy.rage(storm)
		actors.Wait()

		c.heal()
		for _, w := range workloads {
			w.Check(c)
		}
	})
}

func (c *Cluster) drive(storm context.Context, client Client, rng *rand.Rand) {
	for pause(storm, rng, maxThinkTime) {
		if nodes := c.Nodes(); len(nodes) > 0 {
			client(nodes[rng.IntN(len(nodes))], rng)
		}
	}
}

// pause sleeps for a random time below limit, and reports whether ctx still runs.
func pause(ctx context.Context, rng *rand.Rand, limit time.Duration) bool {
	return wait.Sleep(ctx, time.Duration(rng.Int64N(int64(limit)))) == nil && ctx.Err() == nil
}

// heal lets the cluster come to rest, repairs it and compares the replicas.
func (c *Cluster) heal() {
	c.Settle()
	time.Sleep(calmLength)
	var tables []*schema.Table
	for _, table := range c.State().Schema.Tables() {
		if c.State().Placement(table.Keyspace) != nil {
			tables = append(tables, table)
		}
	}
	for _, table := range tables {
		// The first use of a connection may still find that its peer has restarted.
		c.Await("a repair succeeds", func() bool {
			_, err := c.Nodes()[0].Repair(table)
			c.Note("repairing %s: %v", table, err)
			return err == nil
		})
	}
	for _, n := range c.Nodes() {
		c.Must(n.Compact())
	}
	for _, table := range tables {
		c.Must(c.Divergence(table))
	}
}
