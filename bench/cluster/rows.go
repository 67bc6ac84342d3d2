//go:build linux

package main

import (
	"fmt"
	"time"
)

const (
	farApart   = 50 * time.Millisecond
	hotClients = 100
	// maxClients keeps the keys of different clients apart.
	maxClients = 1000
)

// These choose the key of a client's request i.
func oneKey(_, _ int) int            { return 0 }
func ownKey(client, _ int) int       { return client }
func newKey(client, i int) int       { return i*maxClients + client }
func eachKeyTwice(client, i int) int { return newKey(client, i/2) }

func near(name string, run func(*trial) (outcome, error)) *experiment {
	return &experiment{name: name, run: run}
}

func far(name string, run func(*trial) (outcome, error)) *experiment {
	return &experiment{name: name, roundTrip: farApart, run: run}
}

func puts(tb table) func(*trial) (outcome, error) {
	return itemLoad{table: tb, clients: spreadClients, write: put, key: newKey}.throughput
}

func hotItem(tb table, clients int) func(*trial) (outcome, error) {
	return itemLoad{table: tb, clients: clients}.counter
}

func updates(clients int, key func(client, i int) int) func(*trial) (outcome, error) {
	return itemLoad{clients: clients, write: add, key: key}.throughput
}

var (
	plain     = table{}
	streaming = table{stream: true}
	burst     = itemLoad{table: table{stream: true, indexes: 1}, clients: hotClients, write: put, key: eachKeyTwice}

	// Other rows are compared with these.
	spreadPuts   = near("put", puts(plain))
	spreadClaims = near("cql-conditional", spreadCQL("lwt"))
	oneItem      = near("hot-item", hotItem(plain, hotClients))
	onePartition = near("hot-partition", claims(hotClients, oneKey))
)

var rows = []row{
	cpuRow("CQL write at `QUORUM`", near("cql-write", spreadCQL("write")), 2),
	cpuRow("CQL read at `QUORUM`", near("cql-read", spreadCQL("read")), 2),
	cpuRow("`PutItem` on spread keys", spreadPuts, 3),
	cpuRow("CQL conditional write", spreadClaims, 3),
	cpuRow("`TransactWriteItems` of two items", near("transact", transact), 2),

	shareRow("`PutItem` with a stream", near("stream", puts(streaming)), spreadPuts, 60),
	shareRow("`PutItem` with five global indexes", near("indexes", puts(table{indexes: maxIndexes})), spreadPuts, 50),
	shareRow("one item, 100 clients", oneItem, spreadPuts, 50),
	shareRow("one item with a stream, 100 clients", near("hot-stream", hotItem(streaming, hotClients)), spreadPuts, 50),
	shareRow("one CQL partition, 100 clients", onePartition, spreadClaims, 50),

	rateRow("one item at 50 ms", far("far-item", hotItem(plain, hotClients)), 500),
	rateRow("one item with a stream at 50 ms", far("far-stream", hotItem(streaming, hotClients)), 500),
	rateRow("one CQL partition at 50 ms", far("far-partition", claims(hotClients, oneKey)), 500),

	tripsRow("CQL, new keys", far("trips-cql-new", connected(claims(clusterSize, newKey)))),
	tripsRow("CQL, a key for each node", far("trips-cql-repeated", connected(claims(clusterSize, ownKey)))),
	tripsRow("CQL, one key through each node in turn", far("trips-cql-moving", connected(claims(1, oneKey)))),
	tripsRow("DynamoDB, new keys", far("trips-item-new", connected(updates(clusterSize, newKey)))),
	tripsRow("DynamoDB, a key for each node", far("trips-item-repeated", connected(updates(clusterSize, ownKey)))),
	tripsRow("DynamoDB, one key through each node in turn", far("trips-item-moving", connected(updates(1, oneKey)))),

	lagRow("lag of stream and index after a burst at 50 ms", far("lag-burst", withLagMetric(burst.lagAfterBurst))),
	lagRow("lag of stream and index after a coordinator is killed", near("lag-kill", withLagMetric(burst.lagAfterKill))),

	clientsRow("clients-item", "one item", oneItem, func(clients int) *experiment {
		return near(fmt.Sprint("hot-item-", clients), hotItem(plain, clients))
	}),
	clientsRow("clients-partition", "one CQL partition", onePartition, func(clients int) *experiment {
		return near(fmt.Sprint("hot-partition-", clients), claims(clients, oneKey))
	}),

	lagRow("lag of 25 items' expiry, after many have expired", near("expiry", expiryAfterMany)),
	idleRow("CPU that expiry takes while no item is due", near("expiry-idle", idleExpiry)),
}
