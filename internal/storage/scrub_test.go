package storage

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

func TestScrubSavesWhatIsReadable(t *testing.T) {
	const partitions = 2000
	for name, c := range map[string]struct {
		harm              func(contents []byte) []byte
		leastLost, atMost int
	}{
		"a data block": {func(b []byte) []byte { b[len(b)/3]++; return b }, 1, 200},
		"the metadata": {func(b []byte) []byte { b[len(b)-20]++; return b }, 0, 0},
		"cut short":    {func(b []byte) []byte { return b[:len(b)/2] }, partitions / 4, partitions * 3 / 4},
		"empty":        {func([]byte) []byte { return nil }, partitions, partitions},
	} {
		t.Run(name, func(t *testing.T) {
			withNode(t, manual("t"), func(t *testing.T, n *node) {
				for p := range partitions {
					n.put(p, 0, "value", 1)
				}
				n.flush()
				path := n.stats().Files[0].Path
				n.put(0, 1, "in a sound file", 1)
				n.flush()
				n.harm(path, c.harm)

				_, err := n.values(row.Query{})
				if err == nil || !strings.Contains(err.Error(), path) {
					t.Fatalf("reading the damaged table: %v", err)
				}
				found, err := n.Verify(t.Context(), n.def.Storage)
				if must(t, err); found.Files != 2 || len(found.Damaged) != 1 || found.Damaged[0].Path != path {
					t.Fatalf("Verify found %+v", found)
				}
				found, err = n.Scrub(t.Context(), n.def.Storage, nil)
				must(t, err)
				report := found.Damaged[0]
				if _, err := n.mem.Open(filepath.Join(dataDir, damagedDir, filepath.Base(path))); err != nil {
					t.Errorf("the original, kept at %q: %v", report.KeptAt, err)
				}

				n.cutPower()
				values, err := n.values(row.Query{})
				must(t, err)
				lost := partitions + 1 - len(values)
				if lost < c.leastLost || lost > c.atMost || (lost > 0) != (len(report.Losses) > 0) {
					t.Errorf("%d rows are lost, and the report lists %d losses", lost, len(report.Losses))
				}
				if found, err = n.Verify(t.Context(), n.def.Storage); err != nil || found.Damaged != nil {
					t.Errorf("after the scrub Verify found %+v, %v", found, err)
				}
			})
		})
	}
}

// harm changes a file while the node is down.
func (n *node) harm(path string, change func([]byte) []byte) {
	must(n.t, n.Close())
	contents, err := vfs.ReadFile(n.mem, path)
	must(n.t, err)
	must(n.t, vfs.WriteFile(n.mem, path, change(contents)))
	must(n.t, n.open())
}
