//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// replicas is the size of a cluster, and its number of copies.
const replicas = 3

// A dataset is loaded rows, in a folder for each node. Parts work on clones of it.
type dataset struct {
	name, title string
	strategy    string
	nodes       int
}

var (
	tiered        = &dataset{"tiered", "size-tiered", "SizeTieredCompactionStrategy", 1}
	leveled       = &dataset{"leveled", "leveled", "LeveledCompactionStrategy", 1}
	window        = &dataset{"window", "time-window", "TimeWindowCompactionStrategy", 1}
	replicated    = &dataset{"replicated", "three nodes", tiered.strategy, replicas}
	cassandraRows = &dataset{"cassandra", "Cassandra", tiered.strategy, 1}
)

func datasetNames() []string {
	return []string{tiered.name, leveled.name, window.name, replicated.name, cassandraRows.name}
}

func createKeyspace(copies int) string {
	return fmt.Sprintf("CREATE KEYSPACE large WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d}", copies)
}

func (d *dataset) schema() []string {
	table := fmt.Sprintf("CREATE TABLE large.rows (p bigint PRIMARY KEY, v text) WITH compaction = {'class': '%s'}", d.strategy)
	return []string{createKeyspace(d.nodes), table}
}

// nodeDirs returns the folders of some nodes within one folder.
func nodeDirs(dir string, nodes int) []string {
	var dirs []string
	for i := range nodes {
		dirs = append(dirs, filepath.Join(dir, fmt.Sprint("node", i+1)))
	}
	return dirs
}

func (s *sitting) rowsOf(d *dataset) int {
	if d.nodes > 1 {
		return int(s.replicaSize / valueSize)
	}
	return int(s.size / valueSize)
}

func (t *trial) newLedger() ledger { return make(ledger, t.rowsOf(t.uses)) }

// folderName has in it all that must be the same for kept data to serve again.
func (s *sitting) folderName(d *dataset) string {
	name := fmt.Sprintf("anillo-large-%s-%d-%s", d.name, s.rowsOf(d), s.base)
	if d == cassandraRows {
		return name
	}
	return name + "-" + s.build
}

// loading returns the folders in which the part's dataset is to be loaded.
func (t *trial) loading() []string { return nodeDirs(filepath.Join(t.dir, "loading"), t.uses.nodes) }

// store stops the nodes, and makes what they have loaded the part's dataset.
func (t *trial) store() error {
	if err := t.stop(t.running...); err != nil {
		return err
	}
	parent := t.scratch
	if slices.Contains(t.keep, t.uses.name) {
		parent = t.options.dir
	}
	dir := filepath.Join(parent, t.folderName(t.uses))
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(filepath.Dir(t.loading()[0]), dir)
}

// stored returns the folders of the part's dataset, or nil if it has not been loaded.
func (t *trial) stored() []string {
	for _, parent := range []string{t.scratch, t.options.dir} {
		dir := filepath.Join(parent, t.folderName(t.uses))
		if _, err := os.Stat(dir); err == nil {
			return nodeDirs(dir, t.uses.nodes)
		}
	}
	return nil
}

// loaded returns the folders of the part's dataset, which it loads if it must.
func (t *trial) loaded() ([]string, error) {
	if t.stored() != nil {
		return t.stored(), nil
	}
	if err := t.start(t.loading()); err != nil {
		return nil, err
	}
	if _, err := t.fill(); err != nil {
		return nil, err
	}
	if err := t.settle(); err != nil {
		return nil, err
	}
	if err := t.store(); err != nil {
		return nil, err
	}
	return t.stored(), nil
}

// clone returns folders that a part may change, and that take next to no space.
func (t *trial) clone(dirs []string) ([]string, error) {
	clone := filepath.Join(t.dir, "clone")
	return nodeDirs(clone, len(dirs)), copyTree(t.ctx, filepath.Dir(dirs[0]), clone, cloneFile)
}

// startClone runs nodes on a clone of the part's dataset.
func (t *trial) startClone(flags ...string) error {
	dirs, err := t.loaded()
	if err != nil {
		return err
	}
	dirs, err = t.clone(dirs)
	if err != nil {
		return err
	}
	if err := t.start(dirs, flags...); err != nil {
		return err
	}
	return t.awaitQuiet()
}
