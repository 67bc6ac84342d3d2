package dynamo

import (
	"slices"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/simulation"
)

// The clock goes back now and then, as it seems to when nodes take turns, so times are out of order.
func TestAnIteratorStartsAtTheFirstRecordOfItsTime(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		stream, began := d.server(n).store.Catalog.Table("tab").Stream, n.Now().Unix()
		for i := range 80 {
			n.Skew(time.Duration(i/4*20+i%4*7%5) * time.Second)
			c.Must(d.do(n, "PutItem", nil, `{'TableName':'tab','Item':{'p':{'S':'%d'}}}`, i))
		}
		read := func(shard int, at float64) (times []float64) {
			var start struct{ ShardIterator string }
			c.Must(d.do(n, "GetShardIterator", &start, `{'StreamArn':%q,'ShardId':%q,'ShardIteratorType':'AT_TIMESTAMP','Timestamp':%f}`,
				streamARN(stream), shardID(stream, shard), at))
			var got struct {
				Records []struct {
					Dynamodb struct{ ApproximateCreationDateTime float64 }
				}
			}
			c.Must(d.do(n, "GetRecords", &got, `{'ShardIterator':%q}`, start.ShardIterator))
			for _, r := range got.Records {
				times = append(times, r.Dynamodb.ApproximateCreationDateTime)
			}
			return times
		}
		// By the second round, the older half has expired.
		for round, skew := range []time.Duration{time.Hour, 24*time.Hour + 190*time.Second} {
			n.Skew(skew)
			records := 0
			for shard := range catalog.MinShards {
				all := read(shard, 0)
				records += len(all)
				for at := float64(began); at < float64(began+400); at += 1.5 {
					want := all
					for len(want) > 0 && want[0] < at {
						want = want[1:]
					}
					if got := read(shard, at); !slices.Equal(got, want) {
						c.T.Fatalf("shard %d from %.1f: got %.0f, want %.0f", shard, at, got, want)
					}
				}
			}
			if expected := 80 - 40*round; records != expected {
				c.T.Errorf("after %v: %d records, want %d", skew, records, expected)
			}
		}
	})
}
