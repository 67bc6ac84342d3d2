// Package sqlite backs up SQLite databases page by page. Only anillo-sqlite imports it.
//
// A live database is first copied with SQLite's backup API, within one read
// transaction. Unlike VACUUM INTO, that leaves every page where it is,
// so that a page which has not changed has the hash that it had.
package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	driver "modernc.org/sqlite"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/vfs"
)

// Engine marks the backups that this package makes.
const Engine = "sqlite"

const (
	fileName = "database"
	// busyTimeout is how long the copy waits for a writer's lock.
	busyTimeout = time.Minute
	// stepBytes is how much is copied between two looks at the context.
	stepBytes = 256 << 10
)

type contents struct {
	Rows repo.Rows `json:"rows"`
}

func open(path, options string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	return sql.Open("sqlite", uri.String())
}

// Create backs up the database at path, which others may be writing, as of now.
// It needs room for a copy in the folder scratch.
func Create(ctx context.Context, r *repo.Repository, kind repo.Kind, path, scratch string, now time.Time) (*repo.Backup, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	copied := filepath.Join(scratch, fileName)
	defer os.Remove(copied)
	if err := copyLive(ctx, path, copied, r.Progress); err != nil {
		return nil, fmt.Errorf("copy %s: %w", path, err)
	}
	count := func() (any, error) {
		rows, err := inspect(ctx, copied, countRows)
		if err != nil {
			return nil, fmt.Errorf("count the rows of %s: %w", path, err)
		}
		return contents{rows}, nil
	}
	f, err := vfs.OS.Open(copied)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	pages, err := describe(f)
	if err != nil {
		return nil, err
	}
	return r.Create(ctx, kind, &repo.Snapshot{Time: now, Engine: Engine, Source: path, Contents: count, Files: []repo.File{pages}})
}

func copyLive(ctx context.Context, from, to string, progress repo.Progress) error {
	if _, err := os.Stat(from); err != nil {
		return errors.Unwrap(err)
	}
	// Not read-only, so that the journal of a writer that crashed can be rolled back.
	db, err := open(from, fmt.Sprintf("mode=rw&_pragma=busy_timeout(%d)", busyTimeout.Milliseconds()))
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Closing the connection ends the transaction, without which each write would start the copy again.
	var pageSize int64
	if _, err := conn.ExecContext(ctx, "BEGIN; SELECT count(*) FROM sqlite_schema"); err != nil {
		return err
	}
	if err := conn.QueryRowContext(ctx, "PRAGMA page_size").Scan(&pageSize); err != nil {
		return err
	}
	return conn.Raw(func(raw any) error {
		backup, err := raw.(interface {
			NewBackup(string) (*driver.Backup, error)
		}).NewBackup(to)
		if err != nil {
			return err
		}
		for more := true; more && err == nil; err = cmp.Or(err, ctx.Err()) {
			more, err = backup.Step(int32(stepBytes / pageSize))
			pages := int64(backup.PageCount())
			progress("Copying the database", (pages-int64(backup.Remaining()))*pageSize, pages*pageSize)
		}
		return errors.Join(err, backup.Finish())
	})
}

// describe makes a file's pages its blocks.
func describe(f vfs.File) (repo.File, error) {
	read := func(_ context.Context, offset, length int64) ([]byte, error) {
		data := make([]byte, length)
		_, err := f.ReadAt(data, offset)
		return data, err
	}
	const pageSizeOffset, largestPage = 16, 1 << 16
	var field [2]byte
	if _, err := f.ReadAt(field[:], pageSizeOffset); err != nil {
		return repo.File{}, err
	}
	pageSize := int64(binary.BigEndian.Uint16(field[:]))
	if pageSize == 1 { // two bytes cannot hold it
		pageSize = largestPage
	}
	size, err := f.Size()
	return repo.File{Name: fileName, Size: size, BlockSize: pageSize, Read: read}, err
}

// inspect opens a file that nobody else has, without changing it or making a journal.
func inspect(ctx context.Context, path string, look func(context.Context, *sql.DB) (repo.Rows, error)) (repo.Rows, error) {
	db, err := open(path, "mode=ro&immutable=1")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return look(ctx, db)
}

func column(ctx context.Context, db *sql.DB, query string) (values []string, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var v string
		if err := rows.Scan(&v); err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, rows.Err()
}

// needsApplication reports whether err comes from a collation or a function that the database's own program defines.
func needsApplication(err error) bool {
	return err != nil && slices.ContainsFunc([]string{"no such collation", "unknown function", "no such function", "no query solution"},
		func(cause string) bool { return strings.Contains(err.Error(), cause) })
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// countRows passes over virtual tables, whose modules may be missing; their data is in ordinary ones.
func countRows(ctx context.Context, db *sql.DB) (repo.Rows, error) {
	tables, err := column(ctx, db, `SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite\_%' ESCAPE '\'`)
	counts := repo.Rows{}
	for _, table := range tables {
		var n int64
		if err := db.QueryRowContext(ctx, "SELECT count(*) FROM "+quote(table)+" NOT INDEXED").Scan(&n); needsApplication(err) {
			n = repo.Unchecked
		} else if err != nil {
			return nil, err
		}
		counts[table] = n
	}
	return counts, err
}

// Rehearse is the drill of a backup in the folder scratch.
func Rehearse(ctx context.Context, b *repo.Reader, scratch string) (repo.Rows, error) {
	var recorded contents
	if err := b.Contents(&recorded); err != nil {
		return nil, err
	}
	path := filepath.Join(scratch, fileName)
	defer os.Remove(path)
	if err := b.Extract(ctx, vfs.OS, map[string]string{fileName: path}); err != nil {
		return nil, err
	}
	b.Progress("Checking the database", 0, 0)
	return inspect(ctx, path, func(ctx context.Context, db *sql.DB) (repo.Rows, error) {
		whole := checkIntegrity(ctx, db, "10")
		if whole != nil && !needsApplication(whole) {
			return nil, whole
		}
		rows, err := countRows(ctx, db)
		if err = cmp.Or(err, rows.Compare(recorded.Rows)); err != nil || whole == nil {
			return rows, err
		}
		for table := range rows {
			if err := checkIntegrity(ctx, db, quote(table)); needsApplication(err) {
				rows[table] = repo.Unchecked
			} else if err != nil {
				return nil, err
			}
		}
		return rows, nil
	})
}

// checkIntegrity checks the table that argument names, or all, up to so many findings.
func checkIntegrity(ctx context.Context, db *sql.DB, argument string) error {
	findings, err := column(ctx, db, "PRAGMA integrity_check("+argument+")")
	if text := strings.Join(findings, "; "); err == nil && text != "ok" {
		err = errors.New(text)
	}
	if err != nil {
		return fmt.Errorf("integrity_check: %w", err)
	}
	return nil
}

// Restore writes a backup's database to path, in one step. With force it takes
// the place of one that is there, which no program may have open.
func Restore(ctx context.Context, b *repo.Reader, path string, force bool) error {
	// SQLite would apply a journal that is left to the restored file, and corrupt it.
	journals := []string{path + "-wal", path + "-shm", path + "-journal"}
	for _, name := range append([]string{path}, journals...) {
		if _, err := os.Lstat(name); err == nil && !force {
			return fmt.Errorf("%s exists: restore to another name, or stop its users and add --force", name)
		}
	}
	dir := filepath.Dir(path)
	if err := vfs.OS.MkdirAll(dir); err != nil {
		return err
	}
	staged := path + ".restoring"
	defer os.Remove(staged)
	if err := b.Extract(ctx, vfs.OS, map[string]string{fileName: staged}); err != nil {
		return err
	}
	if old, err := os.Stat(path); err == nil {
		if err := os.Chmod(staged, old.Mode().Perm()); err != nil {
			return err
		}
	}
	for _, name := range journals {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	return vfs.OS.SyncDir(dir)
}
