package storage

import (
	"bytes"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/vfs"
)

// errOvertaken ends work on files that something else has replaced meanwhile.
var errOvertaken = errors.New("the files were replaced while they were being read")

// An edit is one atomic change to a table's data.
type edit struct {
	table   *table
	removed []*file
	created []*file // new files, whose first reference the edit owns
	trimmed []*file // some of the removed files again, with fewer keys

	buffers   []*buffer // the memtables that the created files replace
	flushedTo Position
	adopts    bool // the created files come from outside

	// overtaken is set by a commit that leaves the edit out, since one of the removed files was gone already.
	overtaken bool
}

func (e *edit) isOvertaken() bool {
	return slices.ContainsFunc(e.removed, func(f *file) bool { return f.replaced.Load() })
}

func (s *Store) discardEdits(edits []*edit) {
	for _, e := range edits {
		s.discardFiles(e.created)
	}
}

// A tableState is what the manifest says of a table.
type tableState struct {
	files    []*file
	flushed  Position
	arrivals arrivals
}

// state must be called under commitMu.
func (t *table) state() tableState { return tableState{t.view.Load().files, t.flushed, t.arrivals} }

func (e *edit) apply(before tableState) tableState {
	after := tableState{
		files:    slices.Concat(without(before.files, e.removed), e.trimmed, e.created),
		flushed:  max(before.flushed, e.flushedTo),
		arrivals: before.arrivals,
	}
	switch {
	case len(e.created) == 0:
	case e.adopts:
		after.arrivals = after.arrivals.with(arrival{UpTo: stillArriving, Oldest: oldestIn(e.created)})
	case len(e.buffers) > 0:
		after.arrivals = after.arrivals.with(arrival{UpTo: e.flushedTo, Oldest: oldestIn(e.created)})
	}
	return after
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func without[T comparable](all, some []T) []T {
	set := setOf(some)
	return slices.DeleteFunc(slices.Clone(all), func(x T) bool { return set[x] })
}

// commitOne is commit for one edit, which fails if it has been overtaken.
func (s *Store) commitOne(e *edit) error {
	if err := s.commit(e); err != nil || !e.overtaken {
		return err
	}
	return errOvertaken
}

// commit makes edits, each of another table, durable and then visible.
func (s *Store) commit(edits ...*edit) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	var live []*edit
	var created []*file
	change := manifestChange{states: map[*table]tableState{}, flushed: map[*buffer]bool{}}
	for _, e := range edits {
		e.overtaken = e.isOvertaken()
		if e.overtaken || e.table.dropped.Load() {
			s.discardFiles(e.created)
			continue
		}
		live = append(live, e)
		created = append(created, e.created...)
		change.states[e.table] = e.apply(e.table.state())
		for _, b := range e.buffers {
			change.flushed[b] = true
		}
	}
	if len(live) == 0 {
		return nil
	}
	if err := s.cfg.FS.SyncDir(s.path(tablesDir)); err != nil {
		s.discardFiles(created)
		return err
	}
	mayBeStored, err := s.save(change)
	if err != nil && !mayBeStored {
		s.discardFiles(created)
		return err
	}
	if err == nil {
		s.install(live, change.states)
	}
	s.releaseFiles(created) // after a failure it falls to the next start to judge them
	return err
}

// install makes durable edits visible, all at once.
func (s *Store) install(edits []*edit, states map[*table]tableState) {
	versions := make([]*version, len(edits))
	for i, e := range edits {
		versions[i] = newVersion(states[e.table].files)
		e.retireRemoved()
	}
	now := s.cfg.Now().Unix()
	old := make([]*view, len(edits))
	s.change(func() {
		for i, e := range edits {
			t := e.table
			old[i] = t.view.Load()
			t.flushed = states[t].flushed
			t.arrivals = states[t].arrivals
			if e.adopts {
				t.arrivals = t.arrivals.endingBy(s.Tail())
			}
			t.view.Store(newView(without(old[i].buffers, e.buffers), versions[i]))
			if e.adopts || len(e.buffers) > 0 {
				t.lastFlush = now
			}
			if len(e.trimmed) > 0 {
				t.reclaimAfter = 0
			}
			s.fileBytes.Add(versions[i].bytes - old[i].bytes)
			s.forgetBuffers(e.buffers)
			s.consider(t)
		}
	})
	for i, e := range edits {
		s.updateBacklog(e.table)
		s.retireView(old[i])
	}
}

func (e *edit) retireRemoved() {
	staying := map[*handle]bool{}
	for _, f := range e.trimmed {
		staying[f.handle] = true
	}
	for _, f := range e.removed {
		f.replaced.Store(true)
		f.obsolete.Store(!staying[f.handle])
	}
}

// A manifestChange is what the next manifest has that the store has not yet.
type manifestChange struct {
	states  map[*table]tableState
	flushed map[*buffer]bool
	dropped []*table
}

// save replaces the manifest and deletes the log that it makes needless. After an error it says
// whether the manifest may have been replaced all the same. The caller holds commitMu.
func (s *Store) save(change manifestChange) (mayBeStored bool, err error) {
	m := &manifest{ReplayFrom: s.replayStart(change.flushed), LastFile: s.lastFile.Load()}
	switch {
	case !s.newFormats():
		m.Tables = s.listTables(change, (*table).listForLevel1)
	case s.journal.canAppend():
		err = s.journal.append(listChange(change))
	default:
		err = s.journal.start(s.listTables(change, (*table).list))
	}
	m.Journal = s.journal.journalExtent
	if err == nil {
		mayBeStored, err = s.writeManifest(m)
	}
	if err != nil {
		s.journal.abandon(mayBeStored)
		return mayBeStored, err
	}
	s.journal.unnamed = false
	s.replayFrom = m.ReplayFrom
	err = s.journal.removeOthers()
	if s.log != nil {
		err = errors.Join(err, s.log.Discard(s.discardable(m.ReplayFrom)))
	}
	if err != nil {
		s.cfg.Logger.Warn("could not delete a flushed commit log or an old manifest; the next flush tries again", "error", err)
	}
	return true, nil
}

func (s *Store) writeManifest(m *manifest) (mayBeStored bool, err error) {
	data, err := m.encode()
	if err != nil {
		return false, err
	}
	err = vfs.WriteFile(s.cfg.FS, s.path(manifestName), data)
	if err == nil {
		return true, nil
	}
	stored, readErr := vfs.ReadFile(s.cfg.FS, s.path(manifestName))
	return readErr != nil || bytes.Equal(stored, data), err
}

// replayStart returns the log position before which every write is in an SSTable, once some memtables are.
func (s *Store) replayStart(flushed map[*buffer]bool) Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A memtable that is made after this starts no earlier than the log is synced now.
	start := s.logSynced()
	for b := range s.eachBuffer {
		if !flushed[b] && !b.table.dropped.Load() {
			return min(start, b.start)
		}
	}
	return start
}

// listTables lists every table that has something to remember, as it is after a change.
func (s *Store) listTables(change manifestChange, list func(*table, tableState) manifestTable) []manifestTable {
	tables := []manifestTable{}
	for t := range s.catalog.Load().tables.Values() {
		state, changed := change.states[t]
		if !changed {
			state = t.state()
		}
		if len(state.files) > 0 || state.flushed > s.replayFrom {
			tables = append(tables, list(t, state))
		}
	}
	return tables
}

func listChange(change manifestChange) (tables []manifestTable) {
	for t, state := range change.states {
		tables = append(tables, t.list(state))
	}
	for _, t := range change.dropped {
		tables = append(tables, manifestTable{ID: uuid.UUID(t.id), Dropped: true})
	}
	return tables
}

func (t *table) list(state tableState) manifestTable {
	entry := manifestTable{ID: uuid.UUID(t.id), Epoch: t.since, Flushed: state.flushed, Arrivals: state.arrivals}
	for _, f := range state.files {
		listing := manifestFile{ID: f.id, Name: f.name, Depth: f.depth}
		if f.keep != nil {
			listing.Keep = listRanges(f.keep)
			listing.Live = f.live
		}
		entry.Files = append(entry.Files, listing)
	}
	return entry
}

// maxListedLevels keeps level 0 small for the first release, which stops writers if it finds many files there.
const maxListedLevels = 8

func (t *table) listForLevel1(state tableState) manifestTable {
	entry := manifestTable{ID: uuid.UUID(t.id), Epoch: t.since, Flushed: state.flushed}
	levels := t.levels(state.files, maxListedLevels)
	for _, f := range state.files {
		entry.Files = append(entry.Files, manifestFile{ID: f.id, Name: f.name, Level: levels[f.id]})
	}
	return entry
}

// levels is [compaction.Levels] for a leveled table. All files of another are in level 0.
func (t *table) levels(files []*file, most int) map[uint64]int {
	if t.schema.Load().Options.Compaction.Strategy != schema.Leveled {
		return nil
	}
	return compaction.Levels(planned(files), most)
}
