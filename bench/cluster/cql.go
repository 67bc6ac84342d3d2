//go:build linux

package main

import (
	"errors"
	"sync/atomic"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/bench/node"
)

const (
	// A spread load of CQL keeps cqlDepth requests in flight on each of cqlConns connections.
	cqlConns = 2 * clusterSize
	cqlDepth = 32
	// spreadRows is what writes are spread over, and readRows what is filled for reads.
	spreadRows = 1_000_000
	readRows   = 50_000
)

var errNotApplied = errors.New("a conditional write found a row that nobody had written")

func (t *trial) cqlOptions(workload string, rows int) load.Options {
	return load.Options{
		Addrs: t.addrs(node.CQLPort), Workload: workload, Keyspace: "bench", RF: len(t.nodes),
		Conns: cqlConns, Depth: cqlDepth, Keys: rows, Tables: 1, Duration: t.duration,
	}
}

// dialCQL creates the schema, and opens a connection for each client.
func (t *trial) dialCQL(clients int) ([]*load.CQLConn, error) {
	conns := make([]*load.CQLConn, 0, clients)
	for client := range clients {
		var conn *load.CQLConn
		err := await(t.ctx, func() (err error) { // a node may not have heard of the schema yet
			conn, err = load.DialCQL(t.cqlOptions("", 0), client)
			return err
		})
		if err != nil {
			closeCQL(conns)
			return nil, err
		}
		conns = append(conns, conn)
	}
	return conns, nil
}

func closeCQL(conns []*load.CQLConn) {
	for _, conn := range conns {
		conn.Close()
	}
}

// spreadCQL runs one of the yardstick's workloads.
func spreadCQL(workload string) func(*trial) (outcome, error) {
	return pipelinedCQL(workload, cqlConns, cqlDepth)
}

// pipelinedCQL is spreadCQL with depth requests in flight on each of some connections.
func pipelinedCQL(workload string, connections, depth int) func(*trial) (outcome, error) {
	return func(t *trial) (outcome, error) {
		conns, err := t.dialCQL(clusterSize)
		if err != nil {
			return outcome{}, err
		}
		closeCQL(conns)
		o := t.cqlOptions(workload, spreadRows)
		o.Conns, o.Depth = connections, depth
		if workload == "read" || workload == "mixed" {
			o.Keys = readRows
			if err := t.fillCQL(); err != nil {
				return outcome{}, err
			}
		}
		return t.yardstick(load.CQL, o)
	}
}

func (t *trial) fillCQL() error {
	if _, err := load.CQL(t.cqlOptions("fill", readRows)); err != nil {
		return err
	}
	return t.compact()
}

func (t *trial) yardstick(run func(load.Options) (load.Result, error), o load.Options) (outcome, error) {
	if err := t.begin(); err != nil {
		return outcome{}, err
	}
	result, err := run(o)
	if err != nil {
		return outcome{}, err
	}
	cpu, err := t.finish(result.Ops)
	return outcome{rate: result.OpsPerSec, cpu: cpu}, err
}

// claim has clients insert new rows IF NOT EXISTS, each into the partition that it is told.
// Afterwards it counts the rows of partition 0.
func (t *trial) claim(clients int, partition func(client, i int) int) (o outcome, err error) {
	conns, err := t.dialCQL(max(clients, clusterSize))
	if err != nil {
		return o, err
	}
	defer closeCQL(conns)
	if err := t.begin(); err != nil {
		return o, err
	}
	var rows atomic.Int64
	var notApplied atomic.Bool
	var inFirst tally // the writes to partition 0
	counts := t.drive(clients, func(client, i int) error {
		p := partition(client, i)
		applied, err := conns[connectionOf(client, i, clients)].Claim(p, int(rows.Add(1)))
		if err == nil && !applied {
			notApplied.Store(true)
		}
		if p == 0 {
			inFirst.add(0, err)
		}
		return err
	})
	if notApplied.Load() {
		return o, errNotApplied
	}
	o = counts.outcome()
	o.cpu, err = t.finish(counts.acknowledged())
	if err != nil {
		return o, err
	}
	stored, err := conns[0].Count(0)
	if err != nil {
		return o, err
	}
	return o, inFirst.checkApplied(stored)
}

// connectionOf returns the connection for a client's request i. A lone client goes to each node in turn.
func connectionOf(client, i, clients int) int {
	if clients == 1 {
		return i % clusterSize
	}
	return client
}

func claims(clients int, partition func(client, i int) int) func(*trial) (outcome, error) {
	return func(t *trial) (outcome, error) { return t.claim(clients, partition) }
}
