package coordinator_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/anillodb/anillo/internal/coordinator"
)

var maxNodes = flag.Int("nodes", 12, "the size to which TestCostStaysFlatAsTheClusterGrows grows its cluster")

func TestCostStaysFlatAsTheClusterGrows(t *testing.T) {
	const requestsPerNode = 400
	simulate(t, 3, 3, func(w *world) {
		for size := 3; ; size = min(4*size, *maxNodes) {
			for n := len(w.Nodes()); n < size; n++ {
				w.Grow("east", fmt.Sprintf("n%03d", n))
			}
			w.table = w.CreateTable(fmt.Sprint("size", size), grace)
			nodes, requests := w.Nodes(), size*requestsPerNode
			// Drivers send each request to one of its replicas.
			messagesEach := func(request func(via, key string)) float64 {
				before := w.requestsSent()
				for i := range requests {
					replicas, _ := w.replicasOf(fmt.Sprint(i))
					request(replicas[i%3], fmt.Sprint(i))
				}
				time.Sleep(time.Millisecond)
				return float64(w.requestsSent()-before) / float64(requests)
			}
			equal(w.T, "messages for a write", messagesEach(func(via, key string) { w.Must(w.write(via, Quorum, w.put(key, "v"))) }), 2)
			equal(w.T, "messages for a read", messagesEach(func(via, key string) { w.expect(via, Quorum, key, "v") }), 1)

			var loads []float64
			for _, n := range nodes {
				loads = append(loads, float64(w.partitions(n.Name, w.table.Storage))/(3*requestsPerNode))
			}
			w.T.Logf("%d nodes hold from %.2f to %.2f of a fair share", size, slices.Min(loads), slices.Max(loads))
			if slices.Min(loads) < 0.8 || slices.Max(loads) > 1.2 {
				w.T.Errorf("the load is uneven: %.2f", loads)
			}
			if size == *maxNodes {
				return
			}
		}
	})
}
