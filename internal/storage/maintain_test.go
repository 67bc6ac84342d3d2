package storage

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/anillodb/anillo/internal/row"
)

func TestMajorCompactionLeavesRoomWhileItsInputsAreHeld(t *testing.T) {
	const partitions = 4000
	withSmallFiles(t, manual("t"), func(t *testing.T, n *node) {
		n.load(partitions)
		n.mem.SetCapacity(n.mem.Used() + n.reserve() + fileBytes(n.stats())/2)
		scan, err := n.Read(t.Context(), &row.Query{Table: n.def.Storage})
		must(t, err)

		if err := n.Compact(t.Context(), n.def.Storage); !errors.Is(err, errFilesHeld) {
			t.Errorf("beside a scan that never ends, the compaction ended with: %v", err)
		}
		if err := n.Health(); err != nil {
			t.Errorf("the compaction took the writers' room: %v", err)
		}
		scan.Close()
		n.settle()

		scan, err = n.Read(t.Context(), &row.Query{Table: n.def.Storage})
		must(t, err)
		ended := make(chan error, 1)
		go func() { ended <- n.Compact(t.Context(), n.def.Storage) }()
		synctest.Wait()
		if len(ended) > 0 {
			t.Error("the compaction did not wait for the scan")
		}
		scan.Close()
		must(t, <-ended)
		n.expectAllBut(partitions, noKeys)
	})
}
