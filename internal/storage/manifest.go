package storage

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/vfs"
)

// The bytes on disk are described in docs/formats/store.md.
const (
	manifestMagic       = "ANMF"
	manifestVersion     = 1
	manifestHeaderBytes = 12
)

// A manifest is the durable list of live SSTables.
type manifest struct {
	// ReplayFrom is the log position before which every write is in an SSTable.
	ReplayFrom Position        `json:"replay_from"`
	LastFile   uint64          `json:"last_file"`
	Tables     []manifestTable `json:"tables"`
}

type manifestTable struct {
	ID      uuid.UUID      `json:"id"`
	Epoch   uint64         `json:"epoch"`
	Flushed Position       `json:"flushed"`
	Files   []manifestFile `json:"files"`
}

type manifestFile struct {
	ID    uint64 `json:"id"`
	Name  string `json:"name"`
	Level int    `json:"level"`
}

func (m *manifest) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	data := binary.BigEndian.AppendUint32([]byte(manifestMagic), manifestVersion)
	return append(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(body)), body...), err
}

func readManifest(fs vfs.FS, path string) (*manifest, error) {
	data, err := vfs.ReadFile(fs, path)
	if err != nil {
		return nil, err
	}
	if len(data) < manifestHeaderBytes || string(data[:4]) != manifestMagic {
		return nil, fmt.Errorf("%s is not a manifest", path)
	}
	if v := binary.BigEndian.Uint32(data[4:]); v != manifestVersion {
		return nil, fmt.Errorf("manifest %s has format version %d; this release reads version %d", path, v, manifestVersion)
	}
	m, body := new(manifest), data[manifestHeaderBytes:]
	if binary.BigEndian.Uint32(data[8:]) != crc32.ChecksumIEEE(body) || json.Unmarshal(body, m) != nil {
		return nil, fmt.Errorf("manifest %s is damaged; restore the node from a backup or rebuild it from its peers", path)
	}
	return m, nil
}

// An edit is one atomic change to a table's data.
type edit struct {
	table   *table
	removed []*file
	created []*file // new files, whose first reference the edit owns
	moved   []*file
	level   int // where the moved files go, and those that rewrite adds

	buffers   []*buffer // the memtables that the created files replace
	flushedTo Position
}

func (e *edit) files(before []*file) []*file {
	return append(without(before, e.removed), e.created...)
}

func without[T comparable](all, some []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(x T) bool { return slices.Contains(some, x) })
}

// commit makes edits, each of another table, durable and then visible.
func (s *Store) commit(edits ...*edit) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	var live []*edit
	var created []*file
	for _, e := range edits {
		if e.table.dropped.Load() {
			s.discardFiles(e.created)
		} else {
			live = append(live, e)
			created = append(created, e.created...)
		}
	}
	if err := s.cfg.FS.SyncDir(s.path(tablesDir)); err != nil {
		s.discardFiles(created)
		return err
	}
	if err := s.writeManifest(s.describe(live)); err != nil {
		s.abandon(created)
		return err
	}
	var old []*view
	s.change(func() {
		for _, e := range live {
			old = append(old, s.install(e))
		}
	})
	for _, v := range old {
		s.releaseView(v)
	}
	s.releaseFiles(created)
	s.wakeCompactor.Wake()
	return nil
}

// abandon lets go of the files of a failed commit. The manifest may have been
// replaced all the same, and then it falls to the next start to judge them.
func (s *Store) abandon(created []*file) {
	m, err := vfs.ReadFile(s.cfg.FS, s.path(manifestName))
	if err == nil && len(created) > 0 && !bytes.Contains(m, []byte(created[0].name)) {
		s.discardFiles(created)
	} else {
		s.releaseFiles(created)
	}
}

// install applies a durable edit, under mu, and returns the view that it replaces.
func (s *Store) install(e *edit) *view {
	t, old := e.table, e.table.view.Load()
	for _, f := range e.moved {
		f.level = e.level
	}
	for _, f := range e.removed {
		f.obsolete.Store(true)
	}
	t.flushed = max(t.flushed, e.flushedTo)
	t.view.Store(newView(without(old.buffers, e.buffers), e.files(old.files)))
	t.updateBacklog()
	s.charge(-sizeOf(e.buffers))
	return old
}

// describe returns the manifest as it is after the edits. The caller holds commitMu.
func (s *Store) describe(edits []*edit) *manifest {
	byTable := make(map[*table]*edit, len(edits))
	for _, e := range edits {
		byTable[e.table] = e
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A memtable that is made after this starts no earlier than the log is synced now.
	m := &manifest{ReplayFrom: s.logSynced(), LastFile: s.lastFile.Load()}
	unchanged := new(edit)
	for _, t := range s.catalog.Load().tables {
		e, v := cmp.Or(byTable[t], unchanged), t.view.Load()
		if buffers := without(v.buffers, e.buffers); len(buffers) > 0 {
			m.ReplayFrom = min(m.ReplayFrom, buffers[0].start)
		}
		entry := manifestTable{ID: uuid.UUID(t.id), Epoch: t.since, Flushed: max(t.flushed, e.flushedTo)}
		for _, f := range e.files(v.files) {
			level := f.level
			if slices.Contains(e.moved, f) {
				level = e.level
			}
			entry.Files = append(entry.Files, manifestFile{ID: f.id, Name: f.name, Level: level})
		}
		if len(entry.Files) > 0 || entry.Flushed > s.replayFrom {
			m.Tables = append(m.Tables, entry)
		}
	}
	return m
}

// writeManifest replaces the manifest and deletes the log that it makes needless.
// The caller holds commitMu.
func (s *Store) writeManifest(m *manifest) error {
	data, err := m.encode()
	if err == nil {
		err = vfs.WriteFile(s.cfg.FS, s.path(manifestName), data)
	}
	if err != nil {
		return err
	}
	s.replayFrom = m.ReplayFrom
	if s.log != nil {
		if err := s.log.Discard(s.discardable(m.ReplayFrom)); err != nil {
			s.cfg.Logger.Warn("could not delete flushed commit log; the next flush tries again", "error", err)
		}
	}
	return nil
}
