package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/backup/hostfs"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A ledger is a live database whose entries come in pairs that cancel out.
type ledger struct {
	*sql.DB
	t          *testing.T
	path       string
	repository *repo.Repository
}

func newLedger(t *testing.T, r *repo.Repository, mode string, pageSize int) *ledger {
	l := &ledger{t: t, path: filepath.Join(t.TempDir(), "odd name?#.db"), repository: r}
	var err error
	l.DB, err = open(l.path, "_pragma=busy_timeout(60000)&_pragma=synchronous(off)")
	check(t, err)
	l.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = l.Close() })
	_, err = l.Exec(fmt.Sprintf(`PRAGMA page_size = %d; PRAGMA journal_mode = %s; CREATE TABLE entries (amount INTEGER, memo BLOB);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) INSERT INTO entries SELECT 0, randomblob(500) FROM n`, pageSize, mode))
	check(t, err)
	return l
}

func (l *ledger) book() error {
	_, err := l.Exec("BEGIN IMMEDIATE; UPDATE entries SET amount = amount - 1 WHERE rowid = 1; INSERT INTO entries VALUES (1, randomblob(100)); COMMIT")
	return err
}

func (l *ledger) take(kind repo.Kind) *repo.Reader {
	l.t.Helper()
	b, err := Create(l.t.Context(), l.repository, kind, l.path, l.t.TempDir(), time.Now())
	check(l.t, err)
	reader, err := l.repository.Read(l.t.Context(), b)
	check(l.t, err)
	return reader
}

func audit(t *testing.T, path string) (entries int64) {
	t.Helper()
	db, err := open(path, "")
	check(t, err)
	defer db.Close()
	var sum int
	if check(t, db.QueryRow("SELECT count(*), sum(amount) FROM entries").Scan(&entries, &sum)); sum != 0 {
		t.Errorf("the entries sum to %d", sum)
	}
	return entries
}

func newRepository(t *testing.T) *repo.Repository {
	r, err := repo.Open(t.Context(), repo.Folder{FS: vfs.NewMem(), Dir: "repo"}, repo.Options{Passphrase: "secret", Create: true})
	check(t, err)
	return r
}

func TestRansomwareUnderWrites(t *testing.T) {
	r := newRepository(t)
	for mode, pageSize := range map[string]int{"wal": 4096, "delete": 65536, "truncate": 512, "persist": 1024, "memory": 8192} {
		t.Run(mode, func(t *testing.T) {
			l := newLedger(t, r, mode, pageSize)
			var writer sync.WaitGroup
			var stopped atomic.Bool
			writer.Go(func() {
				for ; !stopped.Load(); time.Sleep(2 * time.Millisecond) {
					if err := l.book(); err != nil {
						t.Error(err)
					}
				}
			})
			stop := func() {
				stopped.Store(true)
				writer.Wait()
			}
			defer stop()
			for _, kind := range []repo.Kind{repo.Full, repo.Incremental, repo.Differential} {
				b, path := l.take(kind), filepath.Join(t.TempDir(), "restored.db")
				rows, err := Rehearse(t.Context(), b, t.TempDir())
				check(t, err)
				if check(t, Restore(t.Context(), b, path, false)); audit(t, path) != rows["entries"] {
					t.Errorf("the drill counted %v", rows)
				}
			}
			stop()
			l.take(repo.Incremental)
			check(t, l.book())
			b, want := l.take(repo.Incremental), audit(t, l.path)
			if pages := b.Changed / int64(pageSize); b.Changed%int64(pageSize) != 0 || pages < 1 || pages > 8 {
				t.Errorf("one transaction changed %d bytes", b.Changed)
			}

			check(t, l.Close())
			for _, suffix := range []string{"", "-wal", "-journal"} {
				check(t, os.WriteFile(l.path+suffix, []byte("pay up"), 0o600))
			}
			if err := Restore(t.Context(), b, l.path, false); err == nil || !strings.Contains(err.Error(), "--force") {
				t.Fatalf("got %v", err)
			}
			if check(t, Restore(t.Context(), b, l.path, true)); audit(t, l.path) != want {
				t.Error("entries are missing")
			}
		})
	}
}

func TestOddDatabases(t *testing.T) {
	r := newRepository(t)
	l := newLedger(t, r, "delete", 4096)
	rehearse := func(ctx context.Context, b *repo.Reader) error {
		_, err := Rehearse(ctx, b, t.TempDir())
		return err
	}
	l.take(repo.Full)
	_, err := l.Exec("PRAGMA page_size = 1024; VACUUM")
	check(t, err)
	check(t, rehearse(t.Context(), l.take(repo.Incremental)))

	// An index that no longer matches its table is copied faithfully, and the drill says so.
	_, err = l.Exec(`CREATE INDEX i ON entries (amount); PRAGMA writable_schema = on;
		UPDATE sqlite_schema SET sql = 'CREATE INDEX i ON entries (memo)' WHERE name = 'i'`)
	check(t, err)
	if err := rehearse(t.Context(), l.take(repo.Incremental)); err == nil || !strings.Contains(err.Error(), "integrity_check") {
		t.Errorf("got %v", err)
	}

	l.path = filepath.Join(t.TempDir(), "other")
	for want, content := range map[string][]byte{"no such file": nil, "not a database": bytes.Repeat([]byte("text"), 500)} {
		if _ = os.Remove(l.path); content != nil {
			check(t, os.WriteFile(l.path, content, 0o600))
		}
		if _, err := Create(t.Context(), r, repo.Full, l.path, t.TempDir(), time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
	check(t, os.WriteFile(l.path, nil, 0o600))
	check(t, rehearse(t.Context(), l.take(repo.Full)))
}

func TestTablesThatNeedTheirApplication(t *testing.T) {
	l := newLedger(t, newRepository(t), "delete", 4096)
	_, err := l.Exec(`CREATE TABLE collated (a TEXT COLLATE nocase PRIMARY KEY) WITHOUT ROWID; INSERT INTO collated VALUES ('a');
		CREATE TABLE derived (a); CREATE INDEX i ON derived (upper(a)); INSERT INTO derived VALUES ('a');
		PRAGMA writable_schema = on; UPDATE sqlite_schema SET sql = replace(replace(sql, 'nocase', 'own'), 'upper', 'own')`)
	check(t, err)
	rows, err := Rehearse(t.Context(), l.take(repo.Full), t.TempDir())
	if err != nil || !maps.Equal(rows, repo.Rows{"entries": 2000, "collated": repo.Unchecked, "derived": repo.Unchecked}) {
		t.Errorf("%v, %v", rows, err)
	}
}

func TestVirtualTablesThatNeedTheirApplication(t *testing.T) {
	l := newLedger(t, newRepository(t), "delete", 4096)
	_, err := l.Exec(`CREATE VIRTUAL TABLE plain USING fts5(body); INSERT INTO plain VALUES ('a word');
		CREATE VIRTUAL TABLE tokenized USING fts5(body, tokenize = 'porter'); INSERT INTO tokenized VALUES ('a word');
		CREATE VIRTUAL TABLE spatial USING rtree(id, low, high); INSERT INTO spatial VALUES (1, 2, 3);
		PRAGMA writable_schema = on; UPDATE sqlite_schema SET sql = replace(replace(sql, 'porter', 'own'), 'USING rtree', 'USING own')`)
	check(t, err)
	rows, err := Rehearse(t.Context(), l.take(repo.Full), t.TempDir())
	if err != nil || rows["tokenized"] != repo.Unchecked || rows["spatial"] != repo.Unchecked || rows["plain"] == repo.Unchecked || rows["tokenized_content"] != 1 {
		t.Errorf("%v, %v", rows, err)
	}

	// What can be checked still is.
	_, err = l.Exec("UPDATE plain_content SET c0 = 'another text'")
	check(t, err)
	if _, err := Rehearse(t.Context(), l.take(repo.Full), t.TempDir()); err == nil || !strings.Contains(err.Error(), "plain") {
		t.Errorf("with an index that does not match its text: %v", err)
	}
}

func TestACopyIsOfOneMomentAndCanBeStopped(t *testing.T) {
	l := newLedger(t, nil, "wal", 4096)
	newCopy := func() *hostfs.Temp {
		copied, err := hostfs.NewTemp(t.TempDir())
		check(t, err)
		t.Cleanup(func() { check(t, copied.Close()) })
		return copied
	}
	copied, steps := newCopy(), 0
	check(t, copyLive(t.Context(), l.path, copied, func(string, int64, int64) {
		if check(t, l.book()); steps > 100 {
			t.Fatal("writes keep restarting the copy")
		}
		steps++
	}))
	if rows, err := inspect(t.Context(), copied, countRows); steps < 2 || rows["entries"] != 2000 {
		t.Errorf("%v in %d steps (%v)", rows, steps, err)
	}
	ctx, stop := context.WithCancel(t.Context())
	if err := copyLive(ctx, l.path, newCopy(), func(string, int64, int64) { stop() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

var freeze = flag.Bool("freeze", false, "rewrite the frozen repository, which a release must never need")

// TestFrozen restores a full and an incremental backup that version 1 wrote.
func TestFrozen(t *testing.T) {
	const place = "testdata/v1"
	if *freeze {
		check(t, os.RemoveAll(place))
	}
	r, err := repo.Open(t.Context(), repo.Folder{FS: vfs.OS, Dir: place}, repo.Options{Passphrase: "secret", Create: *freeze})
	check(t, err)
	if *freeze {
		l := newLedger(t, r, "wal", 1024)
		_, err := l.Exec("DELETE FROM entries WHERE rowid > 5; VACUUM")
		check(t, err)
		l.take(repo.Full)
		check(t, l.book())
		l.take(repo.Incremental)
	}
	all, err := r.List(t.Context())
	if err != nil || len(all) != 2 || all[1].Parent() != all[0].ID {
		t.Fatalf("%v, %v", all, err)
	}
	b, err := r.Read(t.Context(), all[1])
	check(t, err)
	_, err = Rehearse(t.Context(), b, t.TempDir())
	path := filepath.Join(t.TempDir(), "restored.db")
	if check(t, errors.Join(err, Restore(t.Context(), b, path, false))); audit(t, path) != 6 {
		t.Error("entries are missing")
	}
}
