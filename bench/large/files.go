//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anillodb/anillo/internal/wait"
)

// sampleInterval is the time between two looks at a node's folder.
const sampleInterval = 100 * time.Millisecond

// files maps the paths under a folder to the disk space that each takes.
type files map[string]int64

// list reads a folder from which files may be vanishing.
func list(dir string) files {
	found := files{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			found[path] = allocated(path)
		}
		return nil
	})
	return found
}

// allocated returns a file's disk space, with what is reserved for it, or 0 if it is gone.
func allocated(path string) int64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Blocks * 512
}

func isSSTable(path string) bool { return filepath.Ext(path) == ".sst" }

func (f files) sstables() files {
	kept := maps.Clone(f)
	maps.DeleteFunc(kept, func(path string, _ int64) bool { return !isSSTable(path) })
	return kept
}

func (f files) total() (bytes int64) {
	for _, size := range f {
		bytes += size
	}
	return bytes
}

// diskUse returns the space that a node takes, with the files that it has deleted but holds open.
func (s *server) diskUse() int64 {
	// The deleted come first: a file that is deleted between the two looks must not count twice.
	deleted := files{}
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.PID()))
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if strings.HasPrefix(target, s.dir) && strings.HasSuffix(target, " (deleted)") {
			deleted[target] = allocated(descriptor)
		}
	}
	return deleted.total() + list(s.dir).total()
}

// sample calls look at intervals, and once more when it is stopped. Stop may be called twice.
func sample(look func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for wait.Sleep(ctx, sampleInterval) == nil {
			look()
		}
		look()
	})
	return func() {
		cancel()
		sampler.Wait()
	}
}

// copyTree makes the folders of one tree in another, and has place put each file there.
func copyTree(ctx context.Context, from, to string, place func(from, to string) error) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		target := filepath.Join(to, strings.TrimPrefix(path, from))
		if entry.IsDir() {
			return os.MkdirAll(target, 0o700)
		}
		return place(path, target)
	})
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// cloneFile links an SSTable, which never changes, and copies any other file.
func cloneFile(from, to string) error {
	if isSSTable(from) {
		return os.Link(from, to)
	}
	return copyFile(from, to)
}

// evict syncs a folder's files, and drops them from the page cache. A cgroup does not limit the use
// of pages that another has brought in.
func evict(dir string) error {
	for path := range list(dir) {
		f, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		err = errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
		if err != nil {
			return err
		}
	}
	return nil
}
