package anillo_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

// A tableMaker changes the tables of a node through both doors.
type tableMaker struct {
	testing.TB
	node *anillo.Node
	conn *client.Conn
	read *client.Statement // of a table that does not change
}

func newTableMaker(t testing.TB) *tableMaker {
	m := &tableMaker{TB: t, node: open(t, anillo.Config{InMemory: true})}
	ask(t, m.node, coordinator.One, strings.SplitN(counterSchema, ";", 2)...)
	var err error
	m.conn, err = client.Dial(t.Context(), m.node.CQLAddr(), client.Options{})
	m.must(err)
	t.Cleanup(func() { _ = m.conn.Close() })
	m.read, err = m.conn.Prepare(t.Context(), "SELECT n FROM ks.hits WHERE k = 0")
	m.must(err)
	return m
}

func (m *tableMaker) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

var atOne = &protocol.Params{Consistency: uint16(coordinator.One)}

func (m *tableMaker) query(format string, i int) *client.Result {
	res, err := m.conn.Query(m.Context(), fmt.Sprintf(format, i), atOne)
	m.must(err)
	return res
}

// create also does what a driver and its application do next.
func (m *tableMaker) create(i int) {
	m.query("CREATE TABLE ks.t%d (k int PRIMARY KEY, v text)", i)
	for table, want := range map[string]int{"tables": 1, "columns": 2, "indexes": 0} {
		res := m.query("SELECT * FROM system_schema."+table+" WHERE keyspace_name = 'ks' AND table_name = 't%d'", i)
		if len(res.Rows) != want {
			m.Fatalf("system_schema.%s has %d rows for table %d", table, len(res.Rows), i)
		}
	}
	_, err := m.conn.Execute(m.Context(), m.read, atOne)
	m.must(err)
}

func (m *tableMaker) index(i int) { m.query("CREATE INDEX ON ks.t%d (v)", i) }
func (m *tableMaker) drop(i int)  { m.query("DROP TABLE ks.t%d", i) }

func (m *tableMaker) call(operation, format string, i int) {
	request, err := http.NewRequestWithContext(m.Context(), http.MethodPost, "http://"+m.node.DynamoAddr(), strings.NewReader(fmt.Sprintf(format, i)))
	m.must(err)
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	reply, err := http.DefaultClient.Do(request)
	m.must(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		m.Fatalf("%s: %s, %v", operation, body, err)
	}
}

func (m *tableMaker) createItems(i int) {
	m.call("CreateTable", `{"TableName": "table%d", "BillingMode": "PAY_PER_REQUEST", "KeySchema": [{"AttributeName": "k", "KeyType": "HASH"}],
		"AttributeDefinitions": [{"AttributeName": "k", "AttributeType": "S"}]}`, i)
}

func (m *tableMaker) dropItems(i int) { m.call("DeleteTable", `{"TableName": "table%d"}`, i) }

// The steps in the life of table i, by door.
var tableLives = map[string][]func(m *tableMaker, i int){
	"cql":      {(*tableMaker).create, (*tableMaker).index, (*tableMaker).drop},
	"dynamodb": {(*tableMaker).createItems, (*tableMaker).dropItems},
}

// costs puts n tables through a step, and returns the bytes that the process has allocated for each
// run of ten, beginning with the first table.
func (m *tableMaker) costs(step func(*tableMaker, int), n int) (bytes []uint64) {
	const run = 10
	var before, after runtime.MemStats
	for first := 0; first < n; first += run {
		runtime.ReadMemStats(&before)
		for i := range run {
			step(m, first+i)
		}
		runtime.ReadMemStats(&after)
		bytes = append(bytes, after.TotalAlloc-before.TotalAlloc)
	}
	return bytes
}

// median passes over the runs in which the metadata log has made a segment or a checkpoint.
func median(costs []uint64) float64 {
	return float64(slices.Sorted(slices.Values(costs))[len(costs)/2])
}

func TestAChangeOfOneTableCostsTheSameAmongMany(t *testing.T) {
	const few, many, mostGrowth = 100, 1000, 1.4
	for door, steps := range tableLives {
		small, large := newTableMaker(t), newTableMaker(t)
		for i, step := range steps {
			growth := median(large.costs(step, many)) / median(small.costs(step, few))
			if growth > mostGrowth {
				t.Errorf("%s, step %d allocates %.1f times as much among %d tables as among %d", door, i, growth, many, few)
			}
		}
	}
}

// BenchmarkManyTables creates so many tables on a new node in memory.
func BenchmarkManyTables(b *testing.B) {
	for _, door := range []string{"cql", "dynamodb"} {
		for _, tables := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(door, "/", tables), func(b *testing.B) {
				for b.Loop() {
					m := newTableMaker(b)
					for i := range tables {
						tableLives[door][0](m, i)
					}
					m.must(m.node.Close())
				}
			})
		}
	}
}
