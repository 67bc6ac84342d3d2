//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

const cgroupRoot = "/sys/fs/cgroup"

// A cgroup limits the memory of its processes, and with it their use of the page cache.
type cgroup struct {
	dir string
	cgroupFiles
}

// cgroupFiles are the names that differ between the two versions.
type cgroupFiles struct{ limit, swap string }

// newCgroup makes one that lasts as long as the trial. It must be made before its process is
// started, so that it is removed after that has ended.
func (t *trial) newCgroup(limit int64) (*cgroup, error) {
	parent, files, err := cgroupParent()
	if err != nil {
		return nil, noCgroup(err)
	}
	dir, err := os.MkdirTemp(parent, "anillo-large-")
	if err != nil {
		return nil, noCgroup(err)
	}
	t.onExit(func() error { return os.Remove(dir) })
	g := &cgroup{dir, files}
	err = g.set(g.swap, 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a kernel without swap lacks the file
		return nil, err
	}
	return g, g.set(g.limit, limit)
}

func noCgroup(err error) error {
	return fmt.Errorf("cannot make a memory cgroup, which keeps the page cache from helping: %w; run as root, or do without by -no-limit", err)
}

// cgroupParent finds the nearest place to this process's own cgroup where one can limit memory.
func cgroupParent() (string, cgroupFiles, error) {
	self, err := procfs.Self()
	if err != nil {
		return "", cgroupFiles{}, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return "", cgroupFiles{}, err
	}
	unified := "/"
	for _, m := range memberships {
		if slices.Contains(m.Controllers, "memory") {
			return filepath.Join(cgroupRoot, "memory", m.Path), cgroupFiles{"memory.limit_in_bytes", "memory.swappiness"}, nil
		}
		if m.HierarchyID == 0 {
			unified = m.Path
		}
	}
	// In version 2, a cgroup with processes of its own hands no controller down.
	for dir := filepath.Join(cgroupRoot, unified); strings.HasPrefix(dir, cgroupRoot); dir = filepath.Dir(dir) {
		controllers, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
		if slices.Contains(strings.Fields(string(controllers)), "memory") {
			return dir, cgroupFiles{"memory.max", "memory.swap.max"}, nil
		}
	}
	return "", cgroupFiles{}, errors.New("no cgroup has the memory controller")
}

func (g *cgroup) set(name string, value int64) error {
	f, err := os.OpenFile(filepath.Join(g.dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(f, value)
	return errors.Join(err, f.Close())
}
