//go:build linux

package main

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	batchItems  = 25 // the most that BatchWriteItem takes
	fillClients = 2 * clusterSize
)

// fill writes the items that have these numbers, which all expire at one time.
func (t *trial) fill(from, to int, expiry time.Time) error {
	var taken atomic.Int64
	conns := t.dialDynamo(fillClients)
	defer closeDynamo(conns)
	return wait.Each(t.ctx, conns, func(_ int, conn *load.DynamoConn) error {
		for {
			first := from + int(taken.Add(batchItems)) - batchItems
			if first >= to {
				return nil
			}
			body := batchOf(first, min(first+batchItems, to), expiry)
			if err := await(t.ctx, func() error { return writeBatch(conn, body) }); err != nil {
				return err
			}
		}
	})
}

func writeBatch(conn *load.DynamoConn, body string) error {
	var reply struct{ UnprocessedItems map[string]any }
	err := call(conn.Call, "BatchWriteItem", body, &reply)
	if len(reply.UnprocessedItems) > 0 {
		return fmt.Errorf("items were not written: %v", reply.UnprocessedItems)
	}
	return err
}

func batchOf(from, to int, expiry time.Time) string {
	var puts []string
	for i := from; i < to; i++ {
		puts = append(puts, fmt.Sprintf(`{"PutRequest":{"Item":{"p":{"S":"%d"},"n":{"N":"%d"}}}}`, i, expiry.Unix()))
	}
	return fmt.Sprintf(`{"RequestItems":{%q:[%s]}}`, tableName, strings.Join(puts, ","))
}

// createMortal makes a table of items that expire at one time.
func (t *trial) createMortal(expiry time.Time) error {
	if _, err := t.create(plain); err != nil {
		return err
	}
	return t.fill(0, t.items, expiry)
}

func (t *trial) enableExpiry() error {
	conn := t.dynamo(0)
	defer conn.Close()
	_, err := conn.Call("UpdateTimeToLive", fmt.Sprintf(`{"TableName":%q,"TimeToLiveSpecification":{"Enabled":true,"AttributeName":"n"}}`, tableName))
	return err
}

// awaitGone reports whether the items with these numbers are gone by the deadline.
func (t *trial) awaitGone(from, to, step int, deadline time.Time) (bool, error) {
	conn := t.dynamo(0)
	defer conn.Close()
	found, err := t.poll(func() (bool, error) {
		for ; from < to; from += step {
			var reply struct{ Item *item }
			body := fmt.Sprintf(`{"TableName":%q,"Key":{"p":{"S":"%d"}},"ConsistentRead":true}`, tableName, from)
			if err := call(conn.Call, "GetItem", body, &reply); err != nil || reply.Item != nil {
				return false, err
			}
		}
		return true, nil
	}, deadline)
	return found.all, err
}

// awaitEmpty reports whether the table is empty by the deadline. Scans are dear, so it watches a sample first.
func (t *trial) awaitEmpty(deadline time.Time) (bool, error) {
	const sample = 200
	if gone, err := t.awaitGone(0, t.items, max(t.items/sample, 1), deadline); !gone {
		return false, err
	}
	conn := t.dynamo(0)
	defer conn.Close()
	found, err := t.poll(func() (bool, error) {
		left := 0
		err := scan(conn, `"ConsistentRead":true`, func(version) { left++ })
		return left == 0 && err == nil, err
	}, deadline)
	return found.all, err
}

// expiryAfterMany measures the rate at which many items expire, and then the lag of a few more.
func expiryAfterMany(t *trial) (outcome, error) {
	if err := t.createMortal(time.Now()); err != nil {
		return outcome{}, err
	}
	if err := t.enableExpiry(); err != nil {
		return outcome{}, err
	}
	if err := t.begin(); err != nil {
		return outcome{}, err
	}
	if empty, err := t.awaitEmpty(t.began.Add(t.maxWait)); !empty {
		return outcome{lag: never}, err
	}
	o := outcome{rate: float64(t.items) / time.Since(t.began).Seconds()}
	used, err := t.end()
	if err != nil {
		return o, err
	}
	o.cpu = used / time.Duration(t.items)

	due := time.Now().Add(2 * time.Second).Truncate(time.Second)
	if err := t.fill(t.items, t.items+batchItems, due); err != nil {
		return o, err
	}
	gone, err := t.awaitGone(t.items, t.items+batchItems, 1, due.Add(t.maxWait))
	o.lag = time.Since(due)
	if !gone {
		o.lag = never
	} else if o.lag < 0 {
		return o, fmt.Errorf("%w: items expired %v early", errWrong, -o.lag)
	}
	return o, err
}

// idleExpiry measures the CPU time that expiry adds to each second in which no item is due.
func idleExpiry(t *trial) (outcome, error) {
	if err := t.createMortal(time.Now().Add(24 * time.Hour)); err != nil {
		return outcome{}, err
	}
	without, err := t.idleCPU()
	if err != nil {
		return outcome{}, err
	}
	if err := t.enableExpiry(); err != nil {
		return outcome{}, err
	}
	with, err := t.idleCPU()
	return outcome{rate: 1, cpu: max(with-without, 0)}, err
}

// idleCPU returns the CPU time of a second, once the nodes have settled.
func (t *trial) idleCPU() (time.Duration, error) {
	if _, err := t.settle(time.Now().Add(t.maxWait)); err != nil {
		return 0, err
	}
	if err := t.begin(); err != nil {
		return 0, err
	}
	if err := wait.Sleep(t.ctx, t.duration); err != nil {
		return 0, err
	}
	watched := time.Since(t.began)
	used, err := t.end()
	return time.Duration(float64(used) / watched.Seconds()), err
}
