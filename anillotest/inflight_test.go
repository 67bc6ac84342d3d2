package anillotest_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
)

// transactOn has clients put pairs of new tasks, each pair in a transaction, until stop. All must succeed.
func transactOn(t *testing.T, nodes []*anillo.Node) (stop func()) {
	var clients sync.WaitGroup
	var stopped atomic.Bool
	for c := range 4 {
		clients.Go(func() {
			for i := 0; !stopped.Load(); i++ {
				body := fmt.Sprintf(`{"TransactItems": [{"Put": %s}, {"Put": %s}]}`, task(fmt.Sprint(c, "a", i)), task(fmt.Sprint(c, "b", i)))
				req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+nodes[c%len(nodes)].DynamoAddr(), strings.NewReader(body))
				req.Header.Set("X-Amz-Target", "DynamoDB_20120810.TransactWriteItems")
				req.Close = true
				resp, err := http.DefaultClient.Do(req)
				if err != nil {
					t.Error(err)
					return
				}
				reply, _ := io.ReadAll(resp.Body)
				_ = resp.Body.Close()
				if resp.StatusCode != http.StatusOK {
					t.Errorf("a transaction that ran beside a control got %s", reply)
					return
				}
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		clients.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (w worker) wantWholePairs() {
	w.t.Helper()
	count := len(quoted("S", w.want("Scan", tasks, "Count"))) / 2 // an id and an owner
	if count%2 != 0 {
		w.t.Fatalf("%d items are half of a transaction", count)
	}
	w.wantItems(tasksIndex, count)
	if records := len(w.readStream().checkpoints); records != count {
		w.t.Fatalf("%d items have %d records", count, records)
	}
}

func TestACopyHasAllOfARunningWriteOrNone(t *testing.T) {
	t.Parallel()
	for size, copies := range map[int]int{1: 40, 3: 5} {
		nodes := anillotest.NewCluster(t, size, anillotest.Namespaces())
		w := worker{t, nodes[0], ""}
		w.want("CreateTable", createTasks, "TableArn")
		stop := transactOn(t, nodes)
		var restores []func(testing.TB)
		for i := range copies {
			restores = append(restores, anillotest.Scope{Keyspace: "dynamodb"}.Save(t, w.node))
			worker{t, w.node, fmt.Sprint("key", i)}.want("ListTables", "{}", "tasks")
		}
		stop()
		for i, restore := range restores {
			restore(t)
			w.wantWholePairs()
			worker{t, w.node, fmt.Sprint("key", i)}.wantWholePairs()
		}
	}
}

func TestARequestFollowsItsTableThroughARestore(t *testing.T) {
	t.Parallel()
	w := worker{t, anillotest.New(t), ""}
	w.want("CreateTable", createTasks, "TableArn")
	restore := anillotest.Save(t, w.node)
	for range 15 {
		stop := transactOn(t, []*anillo.Node{w.node})
		for range 8 { // no more rewinds than one request may follow
			restore(t)
			w.want("PutItem", task("a"), "{}")
			anillotest.Reset(t, w.node)
			w.want("PutItem", task("a"), "{}")
		}
		stop()
	}
}

func TestAStateHasAllOfARunningBatchOrNone(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"))
	const batches, rows = 150, 20
	var writer sync.WaitGroup
	var written atomic.Bool
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		defer written.Store(true)
		for batch := range batches {
			var text strings.Builder
			for i := range rows {
				fmt.Fprintf(&text, "INSERT INTO shop.carts (id) VALUES (%d) ", batch*rows+i)
			}
			if _, err := query(t, node, coordinator.One, "BEGIN BATCH "+text.String()+"APPLY BATCH"); err != nil {
				t.Error(err)
			}
		}
	})
	var restores []func(testing.TB)
	for len(restores) < 300 && !written.Load() {
		restores = append(restores, anillotest.Save(t, node))
	}
	writer.Wait()
	for _, restore := range restores {
		restore(t)
		if count, err := query(t, node, coordinator.One, "SELECT id FROM shop.carts"); count%rows != 0 || err != nil {
			t.Fatalf("%d rows are no whole number of batches; error %v", count, err)
		}
	}
}
