package cql_test

import (
	"fmt"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestParkedWritesAreAnsweredOnceAndKept(t *testing.T) {
	t.Parallel()
	const requests = 1000
	node := anillotest.NewCluster(t, 3, anillotest.CQL(testSchema))[0]
	w := started(t, node)
	var burst []byte
	for i := range requests {
		burst = append(burst, queryFrame(i, fmt.Sprintf("INSERT INTO ks.t (k, c) VALUES (%d, 0)", i))...)
	}
	go func() { _, _ = w.Write(burst) }()
	answered := make([]bool, requests)
	for range requests {
		h, _ := w.expect(protocol.OpResult)
		if answered[h.Stream] {
			t.Fatalf("request %d was answered twice", h.Stream)
		}
		answered[h.Stream] = true
	}
	res := query(t, dial(t, node, client.Options{}), "SELECT count(*) FROM ks.t")
	if got := schema.Int64(res.Rows[0][0]); got != requests {
		t.Errorf("the table has %d rows, want %d", got, requests)
	}
}
