package cluster_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

var maxNodes = flag.Int("nodes", 30, "the size to which the simulated cluster grows")

// keysPerNode is enough that chance alone puts a node's count within a few percent of its ownership.
const keysPerNode = 400

// A request costs as many messages in a large cluster as in a small one, and every node does its share.
func TestCostAndLoadStayFlatAsTheClusterGrows(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Coordinator.RepairInterval = -1
		for _, size := range []int{3, 10, 30, 100} {
			if size > *maxNodes {
				break
			}
			for n := len(c.Nodes()); n < size; n++ {
				c.Grow("east", fmt.Sprint("node", n))
			}
			write, read, imbalance := measure(c)
			c.T.Logf("%3d nodes: %.2f requests to peers a write, %.2f a read; rows within %.1f%% of even", size, write, read, 100*imbalance)
			// The coordinator is less and less often a replica itself, but there are never more than three.
			local := 3 / float64(size)
			if math.Abs(write-(3-local)) > 0.05 || math.Abs(read-(2-local)) > 0.05 || imbalance > 0.15 {
				c.T.Errorf("want %.2f, %.2f and at most 15%%", 3-local, 2-local)
			}
		}
	})
}

// measure writes and reads a new table at QUORUM with three copies, through every node in turn.
func measure(c *simulation.Cluster) (perWrite, perRead, imbalance float64) {
	t, nodes := c.T, c.Nodes()
	c.Must(c.Replicate(schema.Replication{Factor: 3}))
	table := c.CreateTable(fmt.Sprint("of", len(nodes)), time.Hour)
	defer func() { c.Must(c.Alter(schema.Change{DropKeyspaces: []string{simulation.Keyspace}})) }()
	c.Settle()
	var entries row.Builder
	entries.Row([]byte{row.At})
	entries.Marker(1, 0, 0)

	keys := keysPerNode * len(nodes)
	messagesPer := func(request func(*coordinator.Coordinator, row.Key)) float64 {
		before := sent(nodes)
		for i := range keys {
			request(nodes[i%len(nodes)].Coordinator, row.AppendKey(nil, binary.BigEndian.AppendUint64(nil, uint64(i))))
		}
		synctest.Wait()
		return float64(sent(nodes)-before) / float64(keys)
	}
	perWrite = messagesPer(func(via *coordinator.Coordinator, key row.Key) {
		must(t, via.Write(t.Context(), coordinator.Quorum, row.Mutation{{Table: table.Storage, Key: key, Entries: entries.Entries()}}))
	})
	perRead = messagesPer(func(via *coordinator.Coordinator, key row.Key) {
		if rows, err := via.Read(t.Context(), coordinator.Quorum, &row.Query{Table: table.Storage, Key: key}); count(t, rows, err) != 1 {
			t.Fatalf("key %x is missing", key)
		}
	})
	for _, n := range nodes {
		rows, err := n.Replica.Store().Read(t.Context(), &row.Query{Table: table.Storage})
		imbalance = max(imbalance, math.Abs(float64(count(t, rows, err))/(3*keysPerNode)-1))
	}
	return perWrite, perRead, imbalance
}

func sent(nodes []*simulation.Node) (total uint64) {
	for _, n := range nodes {
		total += n.Cluster.Transport().Sent(transport.Requests) + n.Cluster.Transport().Sent(transport.Bulk)
	}
	return total
}

func count(t *testing.T, rows row.Iterator, err error) (partitions int) {
	must(t, err)
	defer rows.Close()
	for rows.NextPartition() != nil {
		if rows.Next() != nil {
			partitions++
		}
	}
	must(t, rows.Err())
	return partitions
}
