package repo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/vfs"
)

func TestKindsHoldWhatChangedSinceTheirParents(t *testing.T) {
	b := newBench(t)
	made := b.days(Incremental, Incremental, Incremental, Differential, Incremental, Full)
	var got []string
	for _, m := range made {
		got = append(got, fmt.Sprintf("%s: %d pages, %d pieces", m.Kind, m.Changed/pageBytes, len(m.Chain())))
	}
	want := []string{
		"full: 8 pages, 1 pieces", "incremental: 1 pages, 2 pieces", "incremental: 1 pages, 3 pieces",
		"differential: 3 pages, 2 pieces", "incremental: 1 pages, 3 pieces", "full: 8 pages, 1 pieces",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	b.restoreAll()
}

func TestFilesThatGrowShrinkAndVanish(t *testing.T) {
	b := newBench(t)
	for range 25 {
		name := fmt.Sprint(b.rng.IntN(3))
		switch data := b.live[name]; b.rng.IntN(6) {
		case 0:
			delete(b.live, name)
		case 1:
			b.live[name] = data[:b.rng.IntN(len(data)+1)]
		case 2, 3:
			b.live[name] = append(data, b.noise(b.rng.IntN(chunkBytes))...)
		default:
			copy(data[b.rng.IntN(len(data)+1):], b.noise(3*pageBytes))
		}
		b.clock = b.clock.Add(time.Hour)
		b.take([]Kind{Full, Differential, Incremental, Incremental, Incremental, Incremental}[b.rng.IntN(6)])
	}
	b.live["large"] = b.noise(2*packBytes + 1)
	b.clock = b.clock.Add(time.Hour)
	if large := b.take(Incremental); len(large.Objects) != 4 {
		t.Errorf("want three packs and an index, got %v", large.Objects)
	}
	b.restoreAll()
	_, err := b.Verify(t.Context())
	b.must(err)
}

func TestAVersionSparesTheRead(t *testing.T) {
	b := newBench(t)
	for _, readable := range []bool{true, false} {
		s := b.snapshot()
		if s.Files[0].Version = "1"; !readable {
			s.Files[0].Read = nil
		}
		made, err := b.Create(t.Context(), Incremental, s)
		b.must(err)
		b.taken[made.ID] = b.live
	}
	b.restoreAll()
}

func TestTextWithoutRepeatsIsCompressed(t *testing.T) {
	b := newBench(t)
	b.live["inventory"] = fmt.Appendf(nil, "%x", b.noise(chunkBytes/2))
	if made := b.take(Full); made.Stored > made.Size*6/10 {
		t.Errorf("%d bytes of hex take %d", made.Size, made.Stored)
	}
}

func TestNothingIsReadable(t *testing.T) {
	b := newBench(t)
	b.days(Full, Incremental)
	for _, name := range b.objects(backupsDir, dataDir) {
		for _, plain := range []string{"inventory", "warehouse", "stocktaking", "full", string(b.live["inventory"][100:116])} {
			if bytes.Contains(append(b.object(name), name...), []byte(plain)) {
				t.Errorf("%s shows %q", name, plain)
			}
		}
	}
}

// The store may take the first key after its request has timed out, and after a retry has created the repository.
func TestAKeyThatArrivesLateHidesNoBackup(t *testing.T) {
	t.Parallel()
	b, stray := newBench(t), newBench(t)
	b.useRealKey()
	b.days(Full)
	stray.master = randomBytes(keyBytes)
	stray.useRealKey()
	b.overwrite(keysDir+"/000000000000", stray.key.data)
	var err error
	b.Repository, err = Open(t.Context(), b.bucket, Options{Passphrase: "secret"})
	b.must(err)
	b.restoreAll()
}

func TestPassphrase(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	open := func(passphrase string, create bool) (err error) {
		r, err := Open(t.Context(), b.bucket, Options{Passphrase: passphrase, Create: create})
		if err == nil {
			b.Repository = r
		}
		return err
	}
	b.must(b.bucket.Delete(t.Context(), b.key.name))
	if err := open("first", false); !errors.Is(err, ErrNoRepository) {
		t.Fatal(err)
	}
	b.must(open("first", true))
	b.days(Full)
	b.must(b.ChangePassphrase(t.Context(), "second"))
	if err := open("first", true); !errors.Is(err, ErrWrongPassphrase) {
		t.Fatal(err)
	}
	b.must(open("second", false))
	b.restoreAll()

	key := b.objects(keysDir)[0]
	if b.flip(key); damageOf(open("second", true)) == nil {
		t.Error("a damaged key must not pass for a wrong passphrase")
	}
	b.must(b.bucket.Delete(t.Context(), key))
	if err := open("second", true); err == nil || !strings.Contains(err.Error(), "has backups but no key") {
		t.Errorf("got %v", err)
	}
}

func TestBadDays(t *testing.T) {
	const damaged, missing = "is damaged: its bytes are not those that were written", "is missing"
	pack := func(m *Backup) string { return packName(m.ID, 0) }
	remove := func(b *bench, name string) { b.must(b.bucket.Delete(b.t.Context(), name)) }
	for name, c := range map[string]struct {
		harm func(b *bench, victim, other *Backup)
		want string
	}{
		"byte of a pack":    {func(b *bench, v, _ *Backup) { b.flip(pack(v)) }, damaged},
		"byte of an index":  {func(b *bench, v, _ *Backup) { b.flip(indexName(v.ID)) }, damaged},
		"byte of a summary": {func(b *bench, v, _ *Backup) { b.flip(summaryName(v.ID)) }, damaged},
		"pack cut short":    {func(b *bench, v, _ *Backup) { b.overwrite(pack(v), b.object(pack(v))[:100]) }, damaged},
		"pack swapped":      {func(b *bench, v, o *Backup) { b.overwrite(pack(v), b.object(pack(o))) }, damaged},
		"summary swapped":   {func(b *bench, v, o *Backup) { b.overwrite(summaryName(v.ID), b.object(summaryName(o.ID))) }, damaged},
		"pack missing":      {func(b *bench, v, _ *Backup) { remove(b, pack(v)) }, missing},
		"link missing":      {func(b *bench, v, _ *Backup) { remove(b, summaryName(v.ID)) }, "a link of the chain, " + missing},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			made := b.days(Full, Incremental, Incremental, Incremental)
			c.harm(b, made[2], made[1])
			_, verifying := b.Verify(t.Context())
			for _, err := range []error{verifying, b.restore(made[3].ID)} {
				loss, ok := errors.AsType[*Loss](err)
				if !ok || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "still restores is "+made[1].ID) {
					t.Fatalf("got %v", err)
				}
				if ids := slices.DeleteFunc(loss.Affected.ids(), func(id string) bool { return id == made[2].ID }); !slices.Equal(ids, made[3:].ids()) {
					t.Errorf("affected: %v", loss.Affected.ids())
				}
			}
			b.must(b.Record(t.Context(), Note{Event: Verification}, verifying))
			if next := b.days(Incremental)[0]; next.Parent() != made[1].ID || b.restore(next.ID) != nil {
				t.Errorf("the next backup builds on %s", next.Parent())
			}
		})
	}
}

func TestNothingIsWholeWithoutTheKey(t *testing.T) {
	b := newBench(t)
	made := b.days(Full)[0]
	s := b.snapshot()
	s.Contents = func() (any, error) { return nil, b.bucket.Delete(t.Context(), b.key.name) } // before its summary
	_, creating := b.Create(t.Context(), Full, s)
	_, listing := b.List(t.Context())
	_, verifying := b.Verify(t.Context())
	_, drilling := b.Drill(t.Context(), made, func(context.Context, *Reader) (Rows, error) { return nil, nil })
	_, pruning := b.Prune(t.Context(), Policy{}, false)
	for i, err := range []error{creating, listing, verifying, drilling, pruning} {
		if err == nil || !strings.Contains(err.Error(), "has lost its key") {
			t.Errorf("%d: %v", i, err)
		}
	}
	if written := b.objects(backupsDir, notesDir); len(written) != 1 {
		t.Errorf("the repository has %v", written)
	}
}

func TestFramesCannotBeReordered(t *testing.T) {
	b := newBench(t)
	b.live["inventory"] = b.noise(2 * chunkBytes)
	made := b.take(Full)
	data := b.object(packName(made.ID, 0))
	b.overwrite(packName(made.ID, 0), slices.Concat(data[len(data)/2:], data[:len(data)/2]))
	if _, err := b.Verify(t.Context()); damageOf(err) == nil {
		t.Errorf("got %v", err)
	}
}

// killAt runs work on a disk that loses power before its nth change, and reports whether it got that far.
func (b *bench) killAt(n int, work func()) (killed bool) {
	var left *vfs.Mem
	b.use(vfs.Intercept(b.fs, func(op vfs.Op, _ string) error {
		if slices.Contains([]vfs.Op{vfs.OpCreate, vfs.OpWrite, vfs.OpRename, vfs.OpRemove, vfs.OpSyncDir}, op) {
			if n--; n == 0 {
				left = b.fs.Crash(b.rng)
			}
		}
		return nil
	}))
	if work(); left != nil {
		b.fs = left
	}
	b.use(b.fs)
	return left != nil
}

func TestAKilledBackupLeavesTheRepositoryValid(t *testing.T) {
	for n, killed := 1, true; killed; n++ {
		b := newBench(t)
		b.days(Full)
		killed = b.killAt(n, func() { b.days(Incremental) })
		_, err := b.Verify(t.Context())
		b.must(err)
		b.days(Incremental, Incremental, Incremental)
		_, err = b.Prune(t.Context(), DefaultPolicy, false)
		b.must(err)
		b.restoreAll()
		if left := b.objects(dataDir, leasesDir); len(left) != 2*len(b.all()) {
			t.Fatalf("killed at step %d: left %v", n, left)
		}
	}
}

func TestAKilledPruneBreaksNoChain(t *testing.T) {
	for n, killed := 1, true; killed; n++ {
		b := newBench(t)
		b.days(Full, Incremental, Incremental, Full)
		killed = b.killAt(n, func() {
			_, err := b.Prune(t.Context(), Policy{}, false)
			b.must(err)
		})
		b.restoreAll()
	}
}

func TestRetentionOverAYear(t *testing.T) {
	b := newBench(t)
	for range 365 {
		kind := Incremental
		if b.clock.Weekday() == time.Saturday {
			kind = Full
		}
		b.days(kind)
		b.appendLog("warehouse", nil)
		if _, err := b.Prune(t.Context(), DefaultPolicy, false); err != nil || len(b.all().Whole()) != len(b.all()) {
			t.Fatalf("%s: %v", b.clock, err)
		}
	}
	b.restoreAll()
	pruned, err := b.Prune(t.Context(), DefaultPolicy, true)
	b.must(err)
	var got []string
	for _, kept := range b.all() {
		if reason := pruned.Kept[kept.ID]; !strings.HasPrefix(reason, "needed by") {
			got = append(got, kept.Time.Format("Jan 2 ")+reason)
		}
	}
	want := "Aug 31 monthly, Sep 30 monthly, Oct 31 monthly, Nov 30 monthly, Dec 20 weekly, Dec 27 weekly, " +
		"Dec 29 daily, Dec 30 daily, Dec 31 daily, Jan 1 daily, Jan 2 daily, Jan 3 daily, Jan 4 newest"
	if strings.Join(got, ", ") != want || len(b.all()) != 25 || len(b.objects(logsDir)) != 8 {
		t.Errorf("%d kept: %s", len(b.all()), strings.Join(got, ", "))
	}
	before := b.objects(backupsDir, dataDir)
	if pruned, err := b.Prune(t.Context(), Policy{}, true); err != nil || len(pruned.Removed) != 23 || !slices.Equal(before, b.objects(backupsDir, dataDir)) {
		t.Errorf("a dry run gave %+v, %v", pruned, err)
	}
}

func TestOneDatabaseCostsAnotherNoLog(t *testing.T) {
	b := newBench(t)
	s := b.snapshot()
	s.Source = "seldom"
	_, err := b.Create(t.Context(), Full, s)
	b.must(err)
	for range 12 {
		b.days(Full)
		for _, source := range []string{"warehouse", "seldom", "never"} {
			b.appendLog(source, nil)
		}
	}
	_, err = b.Prune(t.Context(), DefaultPolicy, false)
	b.must(err)
	for source, want := range map[string]int{"warehouse": 8, "seldom": 12, "never": 12} {
		if logs, err := b.Logs(t.Context(), source, time.Time{}); len(logs) != want || err != nil {
			t.Errorf("%s has %d logs, %v", source, len(logs), err)
		}
	}
}

func TestOtherPeoplesFilesAreLeftAlone(t *testing.T) {
	b := newBench(t)
	b.days(Full)
	dirs := []string{backupsDir, dataDir, leasesDir, logsDir, notesDir}
	for _, dir := range dirs {
		b.overwrite(dir+"/README.txt", []byte("pay up"))
	}
	_, err := b.Prune(t.Context(), Policy{}, false)
	b.must(err)
	_, err = b.Verify(t.Context())
	b.must(err)
	for _, dir := range dirs {
		b.object(dir + "/README.txt")
	}
}

func TestAMirrorMendsBackupsAndLogs(t *testing.T) {
	t.Parallel()
	b, mirror := newBench(t), Folder{vfs.NewMem(), "mirror"}
	b.useRealKey()
	made := b.days(Full, Incremental)
	b.appendLog("warehouse", []byte("a write"))
	if _, err := b.Copy(t.Context(), b.bucket, 0); err == nil {
		t.Error("a repository became its own mirror")
	}
	_, err := b.Copy(t.Context(), mirror, 0)
	b.must(err)
	b.flip(packName(made[0].ID, 0))
	b.flip(b.objects(logsDir)[0])
	_, err = b.Verify(t.Context())
	b.must(b.Record(t.Context(), Note{Event: Verification}, err))

	intact, err := Open(t.Context(), mirror, b.options)
	b.must(err)
	_, err = intact.Copy(t.Context(), b.bucket, 0)
	b.must(err)
	_, err = b.Verify(t.Context())
	b.must(err)
}

func TestPruneBesideARunningBackup(t *testing.T) {
	b := newBench(t)
	b.days(Full, Incremental)
	copy(b.live["inventory"], "changed")
	s, state := b.snapshot(), b.live.clone()
	s.Contents = func() (any, error) { // its packs are stored, its summary is not
		b.days(Full)
		_, err := b.Prune(t.Context(), Policy{}, false)
		return nil, err
	}
	slow, err := b.Create(t.Context(), Incremental, s)
	b.must(err)
	b.taken[slow.ID] = state
	if b.restoreAll(); len(slow.Chain()) != 3 {
		t.Errorf("the chain is %v", slow.Chain())
	}
}

func (b *bench) unmet() (rules []string) {
	checks, err := b.Status(b.t.Context())
	b.must(err)
	for _, c := range checks {
		if !c.Met {
			rules = append(rules, c.Rule)
		}
	}
	return rules
}

func TestMirrorAndStatus(t *testing.T) {
	t.Parallel()
	b, mirror := newBench(t), newVault()
	b.options.OpenMirror = func(string) (Bucket, error) { return mirror, nil }
	made := b.days(Full, Incremental)
	b.appendLog("warehouse", []byte("a write"))
	if unmet := b.unmet(); len(unmet) != 5 {
		t.Errorf("unmet at first: %v", unmet)
	}
	if copied, err := b.Copy(t.Context(), mirror, 30*24*time.Hour); err != nil || copied.Backups != 2 {
		t.Fatalf("%+v, %v", copied, err)
	}
	_, err := b.Drill(t.Context(), made[1], func(context.Context, *Reader) (Rows, error) { return Rows{"t": 1}, nil })
	if b.must(err); b.unmet() != nil {
		t.Errorf("unmet after a copy and a drill: %v", b.unmet())
	}
	b.clock = b.clock.Add(time.Minute)
	_, err = b.Drill(t.Context(), made[1], func(context.Context, *Reader) (Rows, error) { return nil, Rows{"t": 1}.Compare(Rows{"t": 2}) })
	if err == nil || !strings.Contains(err.Error(), "t has 1 rows, and had 2") || !slices.Equal(b.unmet(), []string{"0 errors"}) {
		t.Errorf("after a failed drill: %v, %v", err, b.unmet())
	}

	later := b.days(Incremental, Incremental)
	b.flip(packName(later[1].ID, 0))
	if copied, err := b.Copy(t.Context(), mirror, 0); damageOf(err) == nil || copied.Backups != 1 {
		t.Fatalf("%+v, %v", copied, err)
	}
	b.Repository, err = Open(t.Context(), mirror, Options{Passphrase: "secret"})
	b.must(err)
	if verified, err := b.Verify(t.Context()); err != nil || verified.Backups != 3 || len(b.objects(logsDir)) != 1 {
		t.Errorf("the mirror: %+v, %v", verified, err)
	}
	b.restoreAll()
}
