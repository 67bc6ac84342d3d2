package storage

import (
	"testing"

	"github.com/anillodb/anillo/internal/row"
)

// stageImage stages a copy of a table that has a row in a file and one in a memtable.
// The original takes a later write, and is dropped, before the image is used.
func stageImage(t *testing.T, n *node, copied row.TableID) {
	n.put(1, 0, "flushed", 1)
	n.flush()
	n.put(2, 0, "unflushed", 1)
	images, err := n.Capture(t.Context(), []row.TableID{n.def.Storage})
	must(t, err)
	image := images[n.def.Storage]
	n.put(3, 0, "later", 1)
	n.setTables(plainTable("other"))
	n.settle()
	for range 2 {
		must(t, n.Stage(t.Context(), n.cfg.Epoch+1, map[row.TableID]Image{copied: image}))
	}
}

func TestAStagedTableWaitsForItsEpochThroughAPowerCut(t *testing.T) {
	withNode(t, plainTable("original"), func(t *testing.T, n *node) {
		copied := plainTable("copy")
		stageImage(t, n, copied.Storage)
		n.cutPower()
		n.SetTables(n.cfg.Epoch, n.cfg.Tables)
		n.setTables(copied)
		n.expect(1, "flushed")
		n.expect(2, "unflushed")
		n.expect(3)
		if files := n.filesOnDisk(); len(files) != 2 {
			t.Errorf("the copy has the files %v", files)
		}
	})
}

func TestAStagedTableGoesIfItsEpochDoesNotListIt(t *testing.T) {
	withNode(t, plainTable("original"), func(t *testing.T, n *node) {
		copied := plainTable("copy")
		stageImage(t, n, copied.Storage)
		n.setTables(plainTable("another"))
		n.settle()
		_, err := n.Stats(copied.Storage)
		expectError(t, err, ErrNoTable)
		if files := n.filesOnDisk(); len(files) > 0 {
			t.Errorf("%v are left", files)
		}
	})
}
