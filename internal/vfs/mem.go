package vfs

import (
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
)

// sectorBytes is the unit in which [Mem.Crash] tears unsynced data.
const sectorBytes = 64

// Mem is a file system in memory that remembers what has been synced.
type Mem struct {
	mu       sync.RWMutex
	dirs     map[string]*memDir
	locks    map[string]bool
	used     int64
	capacity int64
}

type memDir struct {
	files   map[string]*inode
	durable map[string]*inode // the names as of the last SyncDir
}

type inode struct {
	data     []byte // appended to or replaced, so copies of the slice stay valid
	synced   int
	size     int64 // bytes charged against the capacity: written or reserved
	unlinked bool
}

// NewMem returns an empty file system of unlimited size.
func NewMem() *Mem {
	m := &Mem{dirs: map[string]*memDir{}, locks: map[string]bool{}, capacity: math.MaxInt64}
	m.mkdirAll(".")
	m.mkdirAll(string(filepath.Separator))
	return m
}

// SetCapacity makes writes fail as on a full disk once the files hold so many bytes.
func (m *Mem) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// Used returns the size of all files.
func (m *Mem) Used() int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.used
}

// Crash returns what a power cut would leave of m, which is unchanged. With a
// nil rng everything unsynced is lost. Otherwise each unsynced change of a name
// survives or not, and unsynced data is cut short and has holes of zeros.
func (m *Mem) Crash(rng *rand.Rand) *Mem {
	m.mu.RLock()
	defer m.mu.RUnlock()
	after := NewMem()
	for _, path := range slices.Sorted(maps.Keys(m.dirs)) {
		dir, left := m.dirs[path], after.mkdirAll(path)
		names := maps.Clone(dir.durable)
		maps.Copy(names, dir.files)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			node := dir.durable[name]
			if rng != nil && rng.IntN(2) == 0 {
				node = dir.files[name]
			}
			if node != nil {
				after.install(left, name, node.torn(rng))
			}
		}
	}
	return after
}

func (n *inode) torn(rng *rand.Rand) []byte {
	if rng == nil || n.synced == len(n.data) {
		return slices.Clip(n.data[:n.synced])
	}
	data := slices.Clone(n.data[:n.synced+rng.IntN(len(n.data)-n.synced+1)])
	for sector := range slices.Chunk(data[n.synced:], sectorBytes) {
		if rng.IntN(8) == 0 {
			clear(sector)
		}
	}
	return data
}

// Clone returns a copy of m, as a snapshot of the volume would be: it has all that was written.
func (m *Mem) Clone() *Mem {
	clone := NewMem()
	clone.CopyFrom(m, ".")
	clone.CopyFrom(m, string(filepath.Separator))
	return clone
}

// CopyFrom durably replaces a directory, and all below it, with that of another file system.
func (m *Mem) CopyFrom(source *Mem, dir string) {
	m.RemoveAll(dir)
	source.mu.RLock()
	defer source.mu.RUnlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	for path, from := range source.dirs {
		if !within(path, dir) {
			continue
		}
		to := m.mkdirAll(path)
		for name, node := range from.files {
			m.install(to, name, slices.Clip(node.data))
		}
	}
}

// RemoveAll durably deletes a directory and all below it.
func (m *Mem) RemoveAll(dir string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for path, d := range m.dirs {
		if !within(path, dir) {
			continue
		}
		for name := range d.files {
			m.link(d, name, nil)
		}
		delete(m.dirs, path)
	}
	m.mkdirAll(filepath.Dir(dir))
}

func within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// install adds a durable file.
func (m *Mem) install(dir *memDir, name string, data []byte) {
	node := &inode{data: data, synced: len(data), size: int64(len(data))}
	dir.files[name] = node
	dir.durable[name] = node
	m.used += node.size
}

// Damage replaces a file's contents with what change makes of a copy of them, as a bad disk
// would: handles that are open see it too.
func (m *Mem) Damage(name string, change func(data []byte) []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, node := m.lookup(name)
	if node == nil {
		return notExist("damage", name)
	}
	node.data = change(slices.Clone(node.data))
	node.synced = min(node.synced, len(node.data))
	return nil
}

func (m *Mem) mkdirAll(path string) *memDir {
	dir := m.dirs[path]
	if dir == nil {
		dir = &memDir{files: map[string]*inode{}, durable: map[string]*inode{}}
		m.dirs[path] = dir
		m.mkdirAll(filepath.Dir(path))
	}
	return dir
}

// lookup finds a name's directory and file. Either may be nil.
func (m *Mem) lookup(name string) (*memDir, *inode) {
	dir := m.dirs[filepath.Dir(name)]
	if dir == nil {
		return nil, nil
	}
	return dir, dir.files[filepath.Base(name)]
}

// link points a name at node, or removes the name if node is nil.
func (m *Mem) link(dir *memDir, name string, node *inode) {
	base := filepath.Base(name)
	if old := dir.files[base]; old != nil {
		old.unlinked = true
		m.used -= old.size
	}
	delete(dir.files, base)
	if node != nil {
		dir.files[base] = node
	}
}

func notExist(op, name string) error { return &fs.PathError{Op: op, Path: name, Err: fs.ErrNotExist} }

// Create implements [FS].
func (m *Mem) Create(name string) (File, error) { return m.CreateLog(name, 0) }

// CreateLog implements [FS].
func (m *Mem) CreateLog(name string, size int64) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, _ := m.lookup(name)
	if dir == nil {
		return nil, notExist("create", name)
	}
	if size > 0 && size > m.capacity-m.used {
		return nil, &fs.PathError{Op: "allocate", Path: name, Err: syscall.ENOSPC}
	}
	node := &inode{size: size}
	m.used += size
	m.link(dir, name, node)
	f := &memFile{fs: m, name: name, node: node, writable: true}
	if size > 0 {
		return memLog{f}, nil
	}
	return f, nil
}

// Open implements [FS].
func (m *Mem) Open(name string) (File, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, node := m.lookup(name)
	if node == nil {
		return nil, notExist("open", name)
	}
	return &memFile{fs: m, name: name, node: node}, nil
}

// Remove implements [FS].
func (m *Mem) Remove(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if dir, node := m.lookup(name); node != nil {
		m.link(dir, name, nil)
		return nil
	}
	names, err := m.list("remove", name)
	if err != nil {
		return err
	}
	if len(names) > 0 {
		return &fs.PathError{Op: "remove", Path: name, Err: syscall.ENOTEMPTY}
	}
	delete(m.dirs, filepath.Clean(name))
	return nil
}

// Rename implements [FS].
func (m *Mem) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	source, node := m.lookup(from)
	target, _ := m.lookup(to)
	if node == nil || target == nil {
		return notExist("rename", from)
	}
	delete(source.files, filepath.Base(from))
	m.link(target, to, node)
	return nil
}

// MkdirAll implements [FS].
func (m *Mem) MkdirAll(dir string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mkdirAll(filepath.Clean(dir))
	return nil
}

// List implements [FS].
func (m *Mem) List(dir string) ([]string, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.list("list", dir)
}

func (m *Mem) list(op, path string) ([]string, error) {
	path = filepath.Clean(path)
	dir := m.dirs[path]
	if dir == nil {
		return nil, notExist(op, path)
	}
	names := slices.Collect(maps.Keys(dir.files))
	for child := range m.dirs {
		if child != path && filepath.Dir(child) == path {
			names = append(names, filepath.Base(child))
		}
	}
	slices.Sort(names)
	return names, nil
}

// SyncDir implements [FS].
func (m *Mem) SyncDir(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir := m.dirs[filepath.Clean(path)]
	if dir == nil {
		return notExist("sync", path)
	}
	dir.durable = maps.Clone(dir.files)
	return nil
}

// Lock implements [FS].
func (m *Mem) Lock(name string) (io.Closer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name = filepath.Clean(name)
	if m.locks[name] {
		return nil, &fs.PathError{Op: "lock", Path: name, Err: ErrLocked}
	}
	m.locks[name] = true
	return memLock{m, name}, nil
}

// Free implements [FS].
func (m *Mem) Free(string) (int64, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return max(m.capacity-m.used, 0), nil
}

type memLock struct {
	fs   *Mem
	name string
}

func (l memLock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	delete(l.fs.locks, l.name)
	return nil
}
