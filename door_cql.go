package anillo

import (
	"context"
	"fmt"

	"github.com/anillodb/anillo/internal/admission"
	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cql"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/system"
	"github.com/anillodb/anillo/internal/schema"
)

// inFlightLimit bounds the CQL requests that wait at once, parked or on a goroutine. What each
// may hold without drawing on the budget then comes to an eighth of the memory at most.
func inFlightLimit(memory int64) int64 {
	const least, most = 1024, 8192
	return min(max(memory/8/budget.Allowance, least), most)
}

// openCQL builds the CQL server, which takes no clients until serveCQL.
func (n *Node) openCQL(context.Context) error {
	c := &n.config
	env := &statement.Env{
		Coordinator: n.coordinator, Cluster: n.cluster, Auth: n.auth, Tracker: n.tracker, Now: n.cluster.Now,
		TombstoneWarn: c.TombstoneWarn, TombstoneFail: c.TombstoneFail,
	}
	limits := cql.Limits{
		Connections:   c.MaxConnections,
		InFlight:      inFlightLimit(c.Memory),
		PreparedBytes: int(max(c.Memory/32, 8<<20)),
		IdleTimeout:   c.IdleTimeout,
		StallTimeout:  min(stallTimeout, c.IdleTimeout),
		DrainTimeout:  drainTimeout,
	}
	n.cql = cql.NewServer(cql.Config{
		Env: env, TLS: c.TLS, Limits: limits, Resolve: n.hooks.Resolve, Logger: c.Logger, SlowQuery: c.SlowQuery, Controls: n.hooks.Controls,
		SpareCores: admission.SpareCores,
	})
	env.Virtual = system.New(system.Config{
		Cluster: n.cluster, Addresses: n.cql.Addresses, Settings: n.settings(), Clients: n.cql.Clients, Size: n.tableSize,
		IndexBuilt: func(x *schema.Index) bool { return n.replica.Indexes().Built(x.Storage) },
	})
	return nil
}

func (n *Node) serveCQL(ctx context.Context) error {
	l, err := n.cqlPort.open(ctx)
	if err != nil {
		return err
	}
	n.cql.Serve(n.files.Clients(l))
	n.onClose(func() error {
		n.cql.Close()
		return nil
	})
	return nil
}

// settings is system_views.settings. It must hold no secret.
func (n *Node) settings() map[string]string {
	c := &n.config
	settings := map[string]string{}
	for name, v := range map[string]any{
		"data": c.Dir, "in_memory": c.InMemory, "periodic_sync": c.PeriodicSync, "memory": c.Memory,
		"listen": c.Listen, "advertise": c.Advertise, "auth": c.Auth, "tls": c.TLS != nil,
		"max_connections": c.MaxConnections, "idle_timeout": c.IdleTimeout,
		"read_timeout": c.ReadTimeout, "write_timeout": c.WriteTimeout,
		"hint_window": c.HintWindow, "repair_interval": c.RepairInterval, "repair_rate": c.RepairRate,
		"slow_query": c.SlowQuery, "test_controls": c.TestControls, "dynamo_namespaces": c.DynamoNamespaces,
		"tombstone_warn": c.TombstoneWarn, "tombstone_fail": c.TombstoneFail,
	} {
		settings[name] = fmt.Sprint(v)
	}
	return settings
}

// tableSize adds up a table's SSTables. One that has been dropped has none.
func (n *Node) tableSize(t *schema.Table) (size system.Size) {
	stats, _ := n.replica.Store().Stats(t.Storage)
	for _, f := range stats.Files {
		size.Partitions += f.Kept(f.Partitions)
		size.Bytes += f.Kept(f.RawSize)
		size.DiskBytes += f.Size
		if len(f.Largest) > 0 {
			size.LargestPartition = max(size.LargestPartition, f.Largest[0].Size)
		}
	}
	return size
}
