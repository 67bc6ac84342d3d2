package load

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// Gocql keeps as many requests in flight as CQL does, through one session of a real driver.
func Gocql(o Options) (Result, error) {
	if o.Rate != 0 || o.Tables != 1 || o.Workload != "write" && o.Workload != "read" && o.Workload != "mixed" {
		return Result{}, errors.New("gocql runs write, read or mixed, flat out and on one table")
	}
	cluster := gocql.NewCluster(o.Addrs...)
	cluster.NumConns = o.Conns
	session, err := cluster.CreateSession()
	if err != nil {
		return Result{}, err
	}
	defer session.Close()
	write, read := fmt.Sprintf(cqlStatements["write"], o.Keyspace), fmt.Sprintf(cqlStatements["read"], o.Keyspace)
	o.Conns *= o.Depth
	return measure(o, func(_ int, s *source) (latencies []time.Duration, err error) {
		var want, got []byte
		for r, ok := s.next(); ok; r, ok = s.next() {
			p, c := r.row/RowsPerPartition, r.row%RowsPerPartition
			if want = AppendValue(want[:0], r.row); r.kind == "write" {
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
