package cluster_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"testing"
	"testing/synctest"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

var maxNodes = flag.Int("nodes", 30, "the size to which the simulated cluster grows")

// keysPerNode is enough that chance alone puts a node's count within a few percent of its ownership.
const keysPerNode = 400

type simulatedNode struct {
	cluster     *cluster.Cluster
	replica     *replica.Replica
	coordinator *coordinator.Coordinator
}

func startSimulated(t *testing.T, network *simnet.Network, number int) (n simulatedNode) {
	address, disk := fmt.Sprint("node", number), vfs.NewMem()
	var err error
	n.cluster, err = cluster.Open(t.Context(), cluster.Config{
		FS: disk, Dir: "metadata", Found: number == 0, Join: []string{"node0"},
		Listener: network.Listen(address), Dial: network.Dialer(address), Liveness: network.Detector(address),
	})
	must(t, err)
	n.replica, err = replica.Open(t.Context(), storage.Config{FS: disk, Dir: "data", Epoch: n.cluster.State().Epoch}, n.cluster.State().Schema)
	must(t, err)
	n.coordinator = coordinator.New(coordinator.Config{Cluster: n.cluster, Replica: n.replica, RepairInterval: -1})
	t.Cleanup(func() {
		n.coordinator.Close()
		must(t, n.cluster.Close())
		must(t, n.replica.Close())
	})
	must(t, n.cluster.Start(n.coordinator))
	must(t, n.cluster.Ready(t.Context()))
	return n
}

// A request costs as many messages in a large cluster as in a small one, and every node does its share.
func TestCostAndLoadStayFlatAsTheClusterGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := simnet.New(1)
		var nodes []simulatedNode
		for _, size := range []int{3, 10, 30, 100} {
			if size > *maxNodes {
				break
			}
			for len(nodes) < size {
				nodes = append(nodes, startSimulated(t, network, len(nodes)))
			}
			for _, n := range nodes {
				_, err := n.cluster.Await(t.Context(), func(s *metadata.State) bool { return s.Steady() && n.cluster.Alive(ring.NodeID(size)) })
				must(t, err)
			}
			write, read, imbalance := measure(t, nodes)
			t.Logf("%3d nodes: %.2f requests to peers a write, %.2f a read; rows within %.1f%% of even", size, write, read, 100*imbalance)
			// The coordinator is less and less often a replica itself, but there are never more than three.
			local := 3 / float64(size)
			if math.Abs(write-(3-local)) > 0.05 || math.Abs(read-(2-local)) > 0.05 || imbalance > 0.15 {
				t.Errorf("want %.2f, %.2f and at most 15%%", 3-local, 2-local)
			}
		}
	})
}

// measure writes and reads a new table at QUORUM with three copies, through every node in turn.
func measure(t *testing.T, nodes []simulatedNode) (perWrite, perRead, imbalance float64) {
	table := schema.NewTable(row.TableID{byte(len(nodes))}, "ks", "t", schema.Column{Name: "k", Type: schema.Bigint, Kind: schema.PartitionKeyColumn})
	changeSchema(t, nodes[0], schema.Change{
		Keyspaces: []*schema.Keyspace{{Name: "ks", Replication: schema.Replication{Factor: 3}}}, Tables: []*schema.Table{table},
	})
	defer changeSchema(t, nodes[0], schema.Change{DropKeyspaces: []string{"ks"}})
	var entries row.Builder
	entries.Row([]byte{row.At})
	entries.Marker(1, 0, 0)

	keys := keysPerNode * len(nodes)
	messagesPer := func(request func(*coordinator.Coordinator, row.Key)) float64 {
		before := sent(nodes)
		for i := range keys {
			request(nodes[i%len(nodes)].coordinator, row.AppendKey(nil, binary.BigEndian.AppendUint64(nil, uint64(i))))
		}
		synctest.Wait()
		return float64(sent(nodes)-before) / float64(keys)
	}
	perWrite = messagesPer(func(c *coordinator.Coordinator, key row.Key) {
		must(t, c.Write(t.Context(), coordinator.Quorum, row.Mutation{{Table: table.Storage, Key: key, Entries: entries.Entries()}}))
	})
	perRead = messagesPer(func(c *coordinator.Coordinator, key row.Key) {
		if rows, err := c.Read(t.Context(), coordinator.Quorum, &row.Query{Table: table.Storage, Key: key}); count(t, rows, err) != 1 {
			t.Fatalf("key %x is missing", key)
		}
	})
	for _, n := range nodes {
		rows, err := n.replica.Store().Read(t.Context(), &row.Query{Table: table.Storage})
		imbalance = max(imbalance, math.Abs(float64(count(t, rows, err))/(3*keysPerNode)-1))
	}
	return perWrite, perRead, imbalance
}

func changeSchema(t *testing.T, n simulatedNode, change schema.Change) {
	must(t, n.cluster.Update(t.Context(), func(*metadata.State) (metadata.Change, error) {
		return metadata.Change{Schema: []schema.Change{change}}, nil
	}))
}

func sent(nodes []simulatedNode) (total uint64) {
	for _, n := range nodes {
		total += n.cluster.Transport().Sent(transport.Requests) + n.cluster.Transport().Sent(transport.Bulk)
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
