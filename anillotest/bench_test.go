package anillotest_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
)

var (
	benchTables = flag.Int("tables", 20, "the tables of BenchmarkState")
	benchRows   = flag.Int("rows", 10_000, "the rows of BenchmarkState, in all tables")
)

func withRows(b *testing.B) *anillo.Node {
	var script strings.Builder
	for table := range *benchTables {
		fmt.Fprintf(&script, "CREATE TABLE t%d (id int PRIMARY KEY, owner text, note text);\n", table)
	}
	for id := range *benchRows {
		fmt.Fprintf(&script, "INSERT INTO t%d (id, owner, note) VALUES (%d, 'o%[2]d', '%s');\n", id%*benchTables, id, rand.Text()+rand.Text())
	}
	return anillotest.New(b, anillotest.CQL(script.String()), anillotest.InitKeyspace("shop"))
}

// withItems gives each table a global index and a stream.
func withItems(b *testing.B) *anillo.Node {
	node := anillotest.New(b)
	for table := range *benchTables {
		name := fmt.Sprint("tasks", table)
		dynamoAs(b, node, "", "CreateTable", strings.Replace(createTasks, "tasks", name, 1))
		puts := make([]string, *benchRows / *benchTables)
		for id := range puts {
			puts[id] = fmt.Sprintf(`{"PutRequest": {"Item": {"id": {"S": "%d"}, "owner": {"S": "o%[1]d"}, "note": {"S": %q}}}}`, id, rand.Text()+rand.Text())
		}
		for batch := range slices.Chunk(puts, 25) {
			reply := dynamoAs(b, node, "", "BatchWriteItem", fmt.Sprintf(`{"RequestItems": {%q: [%s]}}`, name, strings.Join(batch, ",")))
			if !strings.Contains(reply, `"UnprocessedItems":{}`) {
				b.Fatal(reply)
			}
		}
	}
	return node
}

// BenchmarkState reports the first save of a node's tables, the restore that follows it at once, and percentiles of all restores.
func BenchmarkState(b *testing.B) {
	for name, fill := range map[string]func(*testing.B) *anillo.Node{"cql": withRows, "dynamodb": withItems} {
		b.Run(name, func(b *testing.B) {
			node := fill(b)
			began := time.Now()
			restore := anillotest.Save(b, node)
			saving := time.Since(began)
			var times []time.Duration
			for b.Loop() {
				began := time.Now()
				restore(b)
				times = append(times, time.Since(began))
			}
			b.ReportMetric(times[0].Seconds()*1000, "ms-first")
			slices.Sort(times)
			b.ReportMetric(saving.Seconds()*1000, "ms/save")
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "ms-p50")
			b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "ms-p99")
		})
	}
}
