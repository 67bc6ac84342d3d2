package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"

	"github.com/anillodb/anillo/internal/vfs"
)

// The folders of a node's disk.
const (
	WholeDisk   = "."
	MetadataDir = "metadata"
	StorageDir  = "storage"
)

// A Hook runs ahead of a file call, and may delay it or fail it. If it waits, it must give up
// when ctx ends, which is when the node stops.
//
// Simulated time stands still while any goroutine waits for a mutex, so a hook must not delay a
// call that is made under one.
type Hook func(ctx context.Context, op vfs.Op, name string) error

// Disk is a machine's disk, which outlasts the runs of its node.
type Disk struct {
	mu      sync.Mutex
	files   *vfs.Mem
	hook    Hook
	release context.CancelFunc // ends the hooks of the current run
}

func newDisk() *Disk { return &Disk{files: vfs.NewMem()} }

// Disk returns the disk of a node, which need not be running.
func (c *Cluster) Disk(name string) *Disk {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machines[name].disk
}

// Disk returns the node's disk.
func (n *Node) Disk() *Disk { return n.machine.disk }

// Files returns what is on the disk, with no hook in the way. A power cut replaces it.
func (d *Disk) Files() *vfs.Mem {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.files
}

// Intercept sets the hook on the node's file calls, for this run and later ones. Nil removes it.
func (d *Disk) Intercept(hook Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// Copy returns a snapshot of the disk.
func (d *Disk) Copy() *vfs.Mem { return d.Files().Clone() }

// PutBack replaces a folder with that of a snapshot. The node must be stopped.
func (d *Disk) PutBack(snapshot *vfs.Mem, dir string) { d.Files().CopyFrom(snapshot, dir) }

// Empty deletes a folder. The node must be stopped.
func (d *Disk) Empty(dir string) { d.Files().RemoveAll(dir) }

// Find returns the paths, below dir, of the files whose names end in suffix.
func (d *Disk) Find(dir, suffix string) (paths []string) {
	names, _ := d.Files().List(dir) // a file lists nothing
	for _, name := range names {
		path := filepath.Join(dir, name)
		if strings.HasSuffix(name, suffix) {
			paths = append(paths, path)
		} else {
			paths = append(paths, d.Find(path, suffix)...)
		}
	}
	return paths
}

// FlipBit damages a file, at a fraction of its length that is at least 0 and below 1.
func (d *Disk) FlipBit(path string, at float64) error {
	empty := false
	err := d.Files().Damage(path, func(data []byte) []byte {
		empty = len(data) == 0
		if !empty {
			data[int(at*float64(len(data)))] ^= 1
		}
		return data
	})
	if empty {
		return fmt.Errorf("%s has no bit to flip", path)
	}
	return err
}

// mount returns the file system of one run of the node.
func (d *Disk) mount() vfs.FS {
	ctx, release := context.WithCancel(context.Background())
	d.mu.Lock()
	defer d.mu.Unlock()
	d.release = release
	return vfs.Intercept(d.files, func(op vfs.Op, name string) error {
		d.mu.Lock()
		hook := d.hook
		d.mu.Unlock()
		if hook == nil || ctx.Err() != nil {
			return nil
		}
		return hook(ctx, op, name)
	})
}

// unmount frees the calls that a hook holds up, so that the node can close.
func (d *Disk) unmount() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.release()
}

// crash keeps what a power cut would. The run that ends is left with the old files.
func (d *Disk) crash(rng *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.files = d.files.Crash(rng)
	d.release()
}
