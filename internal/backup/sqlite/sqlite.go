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
	"strings"
	"time"

	driver "modernc.org/sqlite"

	"github.com/anillodb/anillo/internal/backup/hostfs"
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

func uriOf(path, options string) (string, error) {
	path, err := filepath.Abs(path)
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	return uri.String(), err
}

func open(path, options string) (*sql.DB, error) {
	uri, err := uriOf(path, options)
	if err != nil {
		return nil, err
	}
	return sql.Open("sqlite", uri)
}

// Create backs up the database at path, which others may be writing, as of now.
// It needs room for a copy in the folder scratch.
func Create(ctx context.Context, r *repo.Repository, kind repo.Kind, path, scratch string, now time.Time) (*repo.Backup, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	copied, err := hostfs.NewTemp(scratch)
	if err != nil {
		return nil, err
	}
	defer copied.Close()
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
	pages, err := describe(copied)
	if err != nil {
		return nil, err
	}
	return r.Create(ctx, kind, &repo.Snapshot{Time: now, Engine: Engine, Source: path, Contents: count, Files: []repo.File{pages}})
}

// copyLive fills an empty file, which it unlinks first.
func copyLive(ctx context.Context, from string, to *hostfs.Temp, progress repo.Progress) error {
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
	uri, err := uriOf(to.Name(), "_pragma=journal_mode(off)&_pragma=synchronous(off)")
	if err != nil {
		return err
	}
	return conn.Raw(func(raw any) error {
		backup, err := raw.(interface {
			NewBackup(string) (*driver.Backup, error)
		}).NewBackup(uri)
		if err != nil {
			return err
		}
		to.Unlink()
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

// Rehearse is the drill of a backup. It needs room for the database in the folder scratch.
func Rehearse(ctx context.Context, b *repo.Reader, scratch string) (repo.Rows, error) {
	var recorded contents
	if err := b.Contents(&recorded); err != nil {
		return nil, err
	}
	copied, err := hostfs.NewTemp(scratch)
	if err != nil {
		return nil, err
	}
	defer copied.Close()
	copied.Unlink()
	if err := b.Stream(ctx, fileName, copied); err != nil {
		return nil, err
	}
	b.Progress("Checking the database", 0, 0)
	return inspect(ctx, copied, func(ctx context.Context, db *sql.DB) (repo.Rows, error) {
		return checkDatabase(ctx, db, recorded.Rows)
	})
}

// Restore writes a backup's database to path, or to where that links, in one step. With force
// it takes the place, the owner and the mode of one that is there, which no program may have open.
func Restore(ctx context.Context, b *repo.Reader, path string, force bool) error {
	path, err := hostfs.Resolve(path)
	if err != nil {
		return err
	}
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
	if err := removeAll(staged); err != nil { // a link there would be written through
		return err
	}
	defer os.Remove(staged)
	if err := b.Extract(ctx, vfs.OS, map[string]string{fileName: staged}); err != nil {
		return err
	}
	if err := hostfs.Inherit(staged, path); err != nil {
		return err
	}
	if err := removeAll(journals...); err != nil {
		return err
	}
	if err := os.Rename(staged, path); err != nil {
		return err
	}
	return vfs.OS.SyncDir(dir)
}

func removeAll(names ...string) error {
	for _, name := range names {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
