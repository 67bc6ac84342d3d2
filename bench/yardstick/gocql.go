package main

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// loadGocql keeps as many requests in flight as loadCQL does, through one session of a real driver.
func loadGocql(o options) (result, error) {
	if o.rate != 0 || o.tables != 1 || o.workload != "write" && o.workload != "read" && o.workload != "mixed" {
		return result{}, errors.New("gocql runs write, read or mixed, flat out and on one table")
	}
	cluster := gocql.NewCluster(o.addr)
	cluster.NumConns = o.conns
	session, err := cluster.CreateSession()
	if err != nil {
		return result{}, err
	}
	defer session.Close()
	write, read := fmt.Sprintf(cqlStatements["write"], o.keyspace), fmt.Sprintf(cqlStatements["read"], o.keyspace)
	o.conns *= o.depth
	return measure(o, func(_ int, s *source) (latencies []time.Duration, err error) {
		var want, got []byte
		for r, ok := s.next(); ok; r, ok = s.next() {
			p, c := r.row/rowsPerPartition, r.row%rowsPerPartition
			if want = appendValue(want[:0], r.row); r.kind == "write" {
				err = session.Query(write, p, c, want).Exec()
			} else if err = session.Query(read, p, c).Scan(&got); err == nil && !bytes.Equal(got, want) {
				err = fmt.Errorf("wrong reply: %.200q", got)
			}
			if err != nil {
				return nil, fmt.Errorf("%s of row %d: %w", r.kind, r.row, err)
			}
			latencies = append(latencies, time.Since(r.due))
		}
		return latencies, nil
	})
}
