package repo

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/vfs"
)

const pageBytes = 4096

// A database is files by name.
type database map[string][]byte

func (d database) clone() database {
	c := database{}
	for name, data := range d {
		c[name] = bytes.Clone(data)
	}
	return c
}

// A bench is a repository in memory, a database, and a clock that starts on a Sunday.
type bench struct {
	*Repository
	t     *testing.T
	fs    *vfs.Mem
	rng   *rand.Rand
	clock time.Time
	live  database
	taken map[string]database // by backup
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, fs: vfs.NewMem(), rng: rand.New(rand.NewPCG(1, 2)), taken: map[string]database{}}
	b.clock = time.Date(2026, time.January, 4, 2, 0, 0, 0, time.UTC)
	b.live = database{"inventory": b.noise(8 * pageBytes)}
	b.use(b.fs)
	b.overwrite(b.key.name, b.key.data)
	return b
}

// use moves the repository to a file system. Its key is a stand-in, since a real one is slow by design.
func (b *bench) use(fs vfs.FS) {
	b.Repository = newRepository(Folder{fs, "repo"}, Options{Passphrase: "secret", Now: func() time.Time { return b.clock }})
	b.master, b.key = make([]byte, keyBytes), keyObject{name: keysDir + "/0123456789ab", data: []byte("stand-in")}
}

// useRealKey lets the repository be opened with its passphrase.
func (b *bench) useRealKey() {
	b.must(b.bucket.Delete(b.t.Context(), b.key.name))
	b.must(b.addKey(b.t.Context(), "secret"))
}

func (b *bench) appendLog(source string, data []byte) Log {
	b.t.Helper()
	logs, err := b.Logs(b.t.Context(), source, time.Time{})
	b.must(err)
	logs = slices.Insert(logs, 0, Log{})
	appended, err := b.AppendLog(b.t.Context(), source, logs[len(logs)-1], data)
	b.must(err)
	return appended
}

func (b *bench) noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(b.rng.Int()), byte(b.rng.Int()), byte(b.rng.Int())}).Read(data)
	return data
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) snapshot() *Snapshot {
	s := &Snapshot{Time: b.clock, Engine: "test", Source: "warehouse", Contents: func() (any, error) { return "stocktaking", nil }}
	for name, data := range b.live.clone() {
		s.Files = append(s.Files, File{Name: name, Size: int64(len(data)), BlockSize: pageBytes,
			Read: func(_ context.Context, offset, length int64) ([]byte, error) {
				return bytes.Clone(data[offset:][:length]), nil
			}})
	}
	return s
}

func (b *bench) take(kind Kind) *Backup {
	b.t.Helper()
	made, err := b.Create(b.t.Context(), kind, b.snapshot())
	b.must(err)
	b.taken[made.ID] = b.live.clone()
	return made
}

// days changes one page and takes a backup, on a day for each kind.
func (b *bench) days(kinds ...Kind) (made Backups) {
	b.t.Helper()
	for _, kind := range kinds {
		b.clock = b.clock.AddDate(0, 0, 1)
		copy(b.live["inventory"][len(b.taken)%8*pageBytes:], b.noise(16))
		made = append(made, b.take(kind))
	}
	return made
}

func (b *bench) all() Backups {
	b.t.Helper()
	all, _, err := b.Survey(b.t.Context())
	b.must(err)
	return all
}

// restore fails the test if a restore succeeds with anything but what was backed up.
func (b *bench) restore(id string) error {
	b.t.Helper()
	listed, err := b.List(b.t.Context())
	b.must(err)
	out, paths := vfs.NewMem(), map[string]string{}
	for name := range b.taken[id] {
		paths[name] = name
	}
	reader, err := b.Read(b.t.Context(), listed.Find(id))
	if err == nil {
		err = reader.Extract(b.t.Context(), out, paths)
	}
	if err != nil {
		return b.Explain(b.t.Context(), err)
	}
	for name, want := range b.taken[id] {
		if got, err := vfs.ReadFile(out, name); err != nil || !bytes.Equal(got, want) {
			b.t.Fatalf("backup %s restored %d other bytes of %s (%v)", id, len(got), name, err)
		}
	}
	return nil
}

func (b *bench) restoreAll() {
	b.t.Helper()
	for _, listed := range b.all() {
		b.must(b.restore(listed.ID))
	}
}

func (b *bench) object(name string) []byte {
	data, err := b.bucket.Get(b.t.Context(), name, 0, 0)
	b.must(err)
	return data
}

func (b *bench) overwrite(name string, data []byte) {
	b.must(b.bucket.Put(b.t.Context(), name, data, time.Time{}))
}

func (b *bench) flip(name string) {
	data := b.object(name)
	data[len(data)/2] ^= 1
	b.overwrite(name, data)
}

func (b *bench) objects(dirs ...string) (names []string) {
	for _, dir := range dirs {
		sizes, err := b.list(b.t.Context(), dir)
		b.must(err)
		for _, base := range slices.Sorted(maps.Keys(sizes)) {
			names = append(names, dir+"/"+base)
		}
	}
	return names
}
