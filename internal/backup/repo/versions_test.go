package repo

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/vfs"
)

// A vault is a remote bucket with versions and locks.
type vault struct {
	mu      sync.Mutex
	objects map[string][]storedVersion
}

// A storedVersion without data is a delete marker.
type storedVersion struct {
	data  []byte
	until time.Time
}

func newVault() *vault { return &vault{objects: map[string][]storedVersion{}} }

func (*vault) String() string { return "s3://vault" }

func (v *vault) Put(_ context.Context, name string, data []byte, until time.Time) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.objects[name] = append(v.objects[name], storedVersion{bytes.Clone(data), until})
	return nil
}

func (v *vault) Delete(ctx context.Context, name string) error {
	return v.Put(ctx, name, nil, time.Time{})
}

func (v *vault) version(name, id string) storedVersion {
	v.mu.Lock()
	defer v.mu.Unlock()
	versions := v.objects[name]
	if i, err := strconv.Atoi(id); err == nil {
		return versions[i]
	} else if len(versions) == 0 {
		return storedVersion{}
	}
	return versions[len(versions)-1]
}

func (v *vault) Get(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	return v.GetVersion(ctx, name, "", offset, length)
}

func (v *vault) GetVersion(_ context.Context, name, id string, offset, length int64) ([]byte, error) {
	data := v.version(name, id).data
	if data == nil {
		return nil, fs.ErrNotExist
	}
	if size := int64(len(data)); length > 0 {
		data = data[min(offset, size):min(offset+length, size)]
	}
	return bytes.Clone(data), nil
}

func (v *vault) LockedUntil(_ context.Context, name string) (time.Time, error) {
	return v.version(name, "").until, nil
}

func (v *vault) List(_ context.Context, dir string) (map[string]int64, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	sizes := map[string]int64{}
	for name, versions := range v.objects {
		current := versions[len(versions)-1].data
		if base, ok := strings.CutPrefix(name, dir+"/"); ok && current != nil {
			sizes[base] = int64(len(current))
		}
	}
	return sizes, nil
}

func (v *vault) Earlier(_ context.Context, prefix string) (map[string][]Version, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	earlier := map[string][]Version{}
	for name, versions := range v.objects {
		for i, version := range versions[:len(versions)-1] {
			if strings.HasPrefix(name, prefix) && version.data != nil {
				earlier[name] = append(earlier[name], Version{strconv.Itoa(i), int64(len(version.data))})
			}
		}
	}
	return earlier, nil
}

// newLockedBench returns a bench in a vault, with three backups in a chain and a piece of log.
func newLockedBench(t *testing.T) (*bench, Backups) {
	b := newBench(t)
	b.bucket, b.options.Retention = newVault(), 30*24*time.Hour
	b.overwrite(b.key.name, b.key.data)
	made := b.days(Full, Incremental, Incremental)
	b.appendLog("warehouse", []byte("a write"))
	return b, made
}

func TestEarlierVersionsRestore(t *testing.T) {
	for name, harm := range map[string]func(b *bench, object string){
		"a changed byte": (*bench).flip,
		"another size":   func(b *bench, object string) { b.overwrite(object, []byte("pay up")) },
		"many versions": func(b *bench, object string) {
			for range 2 * maxVersions {
				b.overwrite(object, []byte("pay up"))
			}
		},
		"deleted": func(b *bench, object string) { b.must(b.bucket.Delete(b.t.Context(), object)) },
	} {
		for kind, object := range map[string]func(id string) string{
			"summary": summaryName, "index": indexName, "pack": func(id string) string { return packName(id, 0) },
		} {
			t.Run(kind+" "+name, func(t *testing.T) {
				b, made := newLockedBench(t)
				harm(b, object(made[1].ID))
				b.restoreAll()
				_, err := b.Verify(t.Context())
				if o, ok := errors.AsType[*Overwrite](err); !ok || !slices.Equal(o.Objects, []string{object(made[1].ID)}) {
					t.Fatalf("verify: %v", err)
				}
				b.must(b.Record(t.Context(), Note{Event: Verification}, err))
				if ids := b.all().Overwritten().ids(); !slices.Equal(ids, made[1:].ids()) || !slices.Contains(b.unmet(), "0 errors") {
					t.Errorf("overwritten: %v; unmet: %v", ids, b.unmet())
				}
				if next := b.days(Incremental)[0]; next.Parent() != made[0].ID {
					t.Errorf("the next backup builds on %s", next.Parent())
				}
				_, err = b.Prune(t.Context(), DefaultPolicy, false)
				b.must(err)
				b.restoreAll()
			})
		}
	}
}

func TestAPruneIsNoOverwrite(t *testing.T) {
	b, _ := newLockedBench(t)
	b.days(Full, Full, Full)
	_, err := b.Prune(t.Context(), Policy{}, false)
	b.must(err)
	if verified, err := b.Verify(t.Context()); err != nil || verified.Backups != 1 {
		t.Errorf("%+v, %v", verified, err)
	}
	b.Repository = b.withDeleted()
	if b.restoreAll(); len(b.all()) != 6 {
		t.Errorf("with what is deleted, there are %d backups", len(b.all()))
	}
}

func TestAKeyOfALaterFormatHidesNoGoodOne(t *testing.T) {
	t.Parallel()
	b, _ := newLockedBench(t)
	b.useRealKey()
	later := slices.Clone(b.key.data[:len(b.key.data)-sha256.Size])
	later[len(keyMagic)]++
	sum := sha256.Sum256(later)
	for _, name := range []string{b.key.name, keysDir + "/0"} {
		b.overwrite(name, append(later, sum[:]...))
	}
	var err error
	b.Repository, err = Open(t.Context(), b.bucket, b.options)
	b.must(err)
	b.restoreAll()
}

func TestAnIntruderWithThePassphrase(t *testing.T) {
	t.Parallel()
	b, _ := newLockedBench(t)
	b.useRealKey()
	b.must(b.ChangePassphrase(t.Context(), "theirs"))
	if _, err := Open(t.Context(), b.bucket, b.options); !errors.Is(err, ErrWrongPassphrase) {
		t.Fatalf("an old passphrase: %v", err)
	}
	options := b.options
	options.Deleted = true
	var err error
	b.Repository, err = Open(t.Context(), b.bucket, options)
	b.must(err)
	b.restoreAll()
}

func TestNothingIsWrittenOverAWipedRepository(t *testing.T) {
	t.Parallel()
	b, _ := newLockedBench(t)
	b.useRealKey()
	for _, name := range b.objects(keysDir, backupsDir, dataDir, logsDir) {
		b.must(b.bucket.Delete(t.Context(), name))
	}
	options := b.options
	options.Create = true
	var err error
	b.Repository, err = Open(t.Context(), b.bucket, options)
	b.must(err)
	if _, err := b.Create(t.Context(), Full, b.snapshot()); err == nil || !strings.Contains(err.Error(), "copy the repository to a new place") {
		t.Errorf("got %v", err)
	}
	fresh := Folder{vfs.NewMem(), "fresh"}
	_, err = b.Copy(t.Context(), fresh, 0)
	b.must(err)
	b.Repository, err = Open(t.Context(), fresh, Options{Passphrase: "secret"})
	b.must(err)
	if verified, err := b.Verify(t.Context()); err != nil || verified.Backups != 3 || verified.ArchivedTo.IsZero() || b.all().Newest().Overwritten {
		t.Errorf("the copy: %+v, %v", verified, err)
	}
}

func TestImmutableMeansEveryObjectThatARestoreNeeds(t *testing.T) {
	immutable := func(b *bench) bool { return !slices.Contains(b.unmet(), "1 immutable") }
	b, _ := newLockedBench(t)
	for _, name := range b.objects(keysDir, backupsDir, dataDir, logsDir) {
		if !immutable(b) {
			t.Fatal("a locked repository is not immutable")
		}
		data := b.object(name)
		if b.overwrite(name, data); immutable(b) {
			t.Errorf("it is immutable without a lock on %s", name)
		}
		b.must(b.put(t.Context(), name, data))
	}
}
