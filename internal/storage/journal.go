package storage

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/vfs"
)

const (
	journalPrefix = "manifest-"
	// journalGrowth is how many times its first size a journal reaches before another replaces it.
	journalGrowth = 4
)

// A journalExtent is the part of a journal that a manifest vouches for. What follows it was never committed.
type journalExtent struct {
	Number   uint64 `json:"number"`
	Bytes    int64  `json:"bytes"`
	Checksum uint32 `json:"crc"`
}

func (x journalExtent) name() string { return fmt.Sprintf("%s%06d", journalPrefix, x.Number) }

// A journal lists tables, a line each, and a later line replaces an earlier. So a commit writes only the tables that it changes.
type journal struct {
	fs  vfs.FS
	dir string
	journalExtent
	file       vfs.File // nil if the next commit must start a new journal
	firstBytes int64
	hasOthers  bool // earlier journals may be left
	unnamed    bool // no manifest has named this one yet
}

// read returns the tables in the journal's extent.
func (j *journal) read() ([]manifestTable, error) {
	path := filepath.Join(j.dir, j.name())
	data, err := vfs.ReadFile(j.fs, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if int64(len(data)) < j.Bytes || err != nil || crc32.ChecksumIEEE(data[:j.Bytes]) != j.Checksum {
		return nil, errDamagedManifest(path)
	}
	tables := map[uuid.UUID]manifestTable{}
	for line := range bytes.Lines(data[:j.Bytes]) {
		var t manifestTable
		if json.Unmarshal(line, &t) != nil {
			return nil, errDamagedManifest(path)
		}
		tables[t.ID] = t
		if t.Dropped {
			delete(tables, t.ID)
		}
	}
	return slices.Collect(maps.Values(tables)), nil
}

// canAppend reports whether the next commit may add to this journal.
func (j *journal) canAppend() bool { return j.file != nil && j.Bytes <= journalGrowth*j.firstBytes }

// start begins a new journal with all the tables.
func (j *journal) start(tables []manifestTable) (err error) {
	j.close()
	j.hasOthers = true
	j.unnamed = true
	j.journalExtent = journalExtent{Number: j.Number + 1}
	j.file, err = j.fs.Create(filepath.Join(j.dir, j.name()))
	if err != nil {
		return err
	}
	if err := j.append(tables); err != nil {
		return err
	}
	j.firstBytes = j.Bytes
	return j.fs.SyncDir(j.dir)
}

// append adds tables, durably. After a failure the journal must be closed.
func (j *journal) append(tables []manifestTable) error {
	var lines bytes.Buffer
	out := json.NewEncoder(&lines)
	for i := range tables {
		if err := out.Encode(&tables[i]); err != nil {
			return err
		}
	}
	if _, err := j.file.Write(lines.Bytes()); err != nil {
		return err
	}
	j.Bytes += int64(lines.Len())
	j.Checksum = crc32.Update(j.Checksum, crc32.IEEETable, lines.Bytes())
	return j.file.Sync()
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close() // all that counts of it has been synced
	}
	j.file = nil
}

// abandon closes the journal after a failed commit. It deletes a new one that the manifest
// cannot have named, or each attempt would take more of a full disk.
func (j *journal) abandon(mayBeNamed bool) {
	j.close()
	if j.unnamed && !mayBeNamed {
		_ = j.fs.Remove(filepath.Join(j.dir, j.name())) // if it is left, the next commit deletes it
	}
}

// removeOthers deletes the journals but this one, which a durable manifest must name.
func (j *journal) removeOthers() error {
	if !j.hasOthers {
		return nil
	}
	names, err := j.fs.List(j.dir)
	for _, name := range names {
		if strings.HasPrefix(name, journalPrefix) && name != j.name() {
			err = errors.Join(err, j.fs.Remove(filepath.Join(j.dir, name)))
		}
	}
	j.hasOthers = err != nil
	return err
}
