package storage

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

func TestAReadFromInsideARowSkipsItsBlocks(t *testing.T) {
	const elements, maxReads = 1000, 50
	elementKey := func(i int) []byte { return []byte{byte(i >> 8), byte(i)} }
	withNode(t, richTable("t"), func(t *testing.T, n *node) {
		for _, c := range [][]byte{row.Static, clustering(0), clustering(1)} {
			n.write(1, func(b *row.Builder) {
				b.Row(c)
				b.Marker(1, 0, 0)
				for i := range elements {
					b.Element(elementKey(i), row.NewCell(mapColumn, make([]byte, 1500), 1, 0, 0))
				}
			})
		}
		n.compact()
		var reads atomic.Int64
		n.intercept(func(op vfs.Op, name string) error {
			if op == vfs.OpRead && strings.HasSuffix(name, fileSuffix) {
				reads.Add(1)
			}
			return nil
		})
		for _, from := range []int{0, 1, 2, 3, 4, 255, 256, 777, elements - 1, elements} {
			n.restart()
			reads.Store(0)
			q := &row.Query{Table: n.def.Storage, Key: key(1), Resume: position(0, row.Before)}
			q.From = row.Entry{Clustering: clustering(0), Path: row.AppendPath(nil, mapColumn, elementKey(from))}
			it, err := n.Read(t.Context(), q)
			must(t, err)
			it.NextPartition()
			want := []row.Entry{{Clustering: row.Static}, {Clustering: clustering(0)}, q.From}
			if from == elements {
				want[2] = row.Entry{Clustering: clustering(1)}
			}
			for i := range want {
				if e := it.Next(); e == nil || row.Compare(e, &want[i], false) != 0 {
					t.Fatalf("from element %d: entry %d is %.20x, want %x", from, i, e, want[i])
				}
			}
			if it.Close(); reads.Load() > maxReads {
				t.Errorf("from element %d: %d blocks were read", from, reads.Load())
			}
		}
	})
}
