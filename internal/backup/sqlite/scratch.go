package sqlite

import (
	"context"
	"database/sql"
	"io"
	"io/fs"
	"math"

	sqlitevfs "modernc.org/sqlite/vfs"

	"github.com/anillodb/anillo/internal/backup/hostfs"
	"github.com/anillodb/anillo/internal/backup/repo"
)

// inspect opens the database in a scratch file, without changing it or making a journal.
func inspect(ctx context.Context, file *hostfs.Temp, look func(context.Context, *sql.DB) (repo.Rows, error)) (repo.Rows, error) {
	name, registered, err := sqlitevfs.New(namedFile{file})
	if err != nil {
		return nil, err
	}
	defer registered.Close()
	db, err := sql.Open("sqlite", "file:"+fileName+"?mode=ro&immutable=1&_pragma=temp_store(memory)&vfs="+name)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return look(ctx, db)
}

// A namedFile is a file system with one file, since SQLite opens files only by name.
type namedFile struct{ file *hostfs.Temp }

func (n namedFile) Open(name string) (fs.File, error) {
	if name != fileName {
		return nil, fs.ErrNotExist
	}
	return openedFile{io.NewSectionReader(n.file, 0, math.MaxInt64), n.file}, nil
}

type openedFile struct {
	io.ReadSeeker
	file *hostfs.Temp
}

func (f openedFile) Stat() (fs.FileInfo, error) { return f.file.Stat() }

func (openedFile) Close() error { return nil }
