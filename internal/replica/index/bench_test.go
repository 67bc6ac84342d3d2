package index

import (
	"testing"

	"github.com/anillodb/anillo/internal/schema"
)

func BenchmarkLookupOfOneRow(b *testing.B) {
	const partitions = 100_000
	n := newNode(b)
	x := n.createIndex("v", schema.IndexWhole)
	for p := range partitions - 1 {
		n.set(p, 0, p, 1)
	}
	n.settle()
	check(n.store.Flush(b.Context()))
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 12_347) % partitions {
		it := must(n.Read(b.Context(), n.between(x, i, i)))
		for it.NextPartition() != nil && it.Next() != nil {
		}
		it.Close()
	}
}
