package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/commitlog"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// recover opens the manifest's files, deletes all others, and replays the log.
func (s *Store) recover() error {
	names, err := s.cfg.FS.List(s.path(tablesDir))
	if err != nil {
		return err
	}
	m, err := readManifest(s.cfg.FS, s.path(manifestName))
	fresh := errors.Is(err, fs.ErrNotExist)
	switch {
	case fresh && len(names) > 0:
		return fmt.Errorf("%s holds SSTables but no manifest", s.cfg.Dir)
	case fresh:
		m = new(manifest)
	case err != nil:
		return err
	}
	if m.version() == journalManifest {
		s.journaled.Store(true)
		s.journal.journalExtent = m.Journal
		m.Tables, err = s.journal.read()
		if err != nil {
			return err
		}
	}
	s.replayFrom = m.ReplayFrom
	s.replayed = m.ReplayFrom
	s.lastFile.Store(m.LastFile)
	live, err := s.openTables(m)
	if err != nil {
		return err
	}
	// A manifest that a dead process had just renamed must be durable before files go by its word.
	if fresh {
		_, err = s.save(manifestChange{})
	} else {
		err = s.cfg.FS.SyncDir(s.cfg.Dir)
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		if !live[name] && strings.HasSuffix(name, fileSuffix) {
			s.deleteObsolete(name)
		}
	}
	if err := s.replay(); err != nil {
		return err
	}
	s.replayed = s.log.End()
	for t := range s.catalog.Load().tables.Values() {
		t.arrivals = t.arrivals.endingBy(s.Tail())
	}
	return s.forgetMissingLog()
}

// forgetMissingLog copes with a log whose end an operator has removed. New writes
// will take the removed positions, and must not pass for flushed ones.
func (s *Store) forgetMissingLog() error {
	missing := false
	for t := range s.catalog.Load().tables.Values() {
		if t.flushed > s.Tail() {
			t.flushed = s.Tail()
			missing = true
		}
	}
	if !missing {
		return nil
	}
	s.cfg.Logger.Warn("the end of the commit log is missing; writes that were not flushed are lost", "dir", s.path(logDir))
	s.journal.close() // so that every table is written afresh
	_, err := s.save(manifestChange{})
	return err
}

// maxOpeners is how many SSTables a start opens at once. Each costs a few reads of a cold disk.
const maxOpeners = 16

// openTables opens the files of the tables that still exist, and returns their names.
func (s *Store) openTables(m *manifest) (live map[string]bool, err error) {
	var openers errgroup.Group
	openers.SetLimit(maxOpeners)
	opened := map[*table][]*file{}
	for _, entry := range m.Tables {
		t := s.recoverTable(row.TableID(entry.ID), entry.Epoch)
		if t == nil {
			continue
		}
		t.flushed = entry.Flushed
		t.arrivals = entry.Arrivals
		if m.version() == listingManifest {
			t.arrivals = arrivals{{UpTo: stillArriving, Oldest: math.MinInt64}}
		}
		files := make([]*file, len(entry.Files))
		opened[t] = files
		for i := range files {
			openers.Go(func() (err error) {
				files[i], err = s.openListed(t, &entry.Files[i])
				return err
			})
		}
	}
	err = openers.Wait()
	live = map[string]bool{}
	for t, files := range opened {
		files = without(files, []*file{nil}) // after an error, the caller closes the rest with their tables
		for _, f := range files {
			live[f.name] = true
		}
		t.view.Store(newView(nil, newVersion(files)))
		s.releaseFiles(files)
		s.fileBytes.Add(bytesOf(files))
		s.updateBacklog(t)
		s.enqueue(t)
	}
	return live, err
}

func (s *Store) openListed(t *table, listing *manifestFile) (*file, error) {
	f, err := s.openFile(listing.ID, listing.Name)
	_, corrupt := errors.AsType[*sstable.CorruptError](err)
	switch {
	case corrupt:
		s.cfg.Logger.Error("reads of a table fail until it is scrubbed", "table", t.schema.Load().String(), "error", err)
		f = newFile(unreadable{err}, listing.ID, listing.Name)
		f.damaged.Store(true)
	case err != nil:
		return nil, fmt.Errorf("open table %s: %w", t.schema.Load(), err)
	case s.journaled.Load():
		f.depth = listing.Depth
	default:
		s.guessDepth(f)
	}
	if len(listing.Keep) > 0 {
		f = f.keeping(listing.keptRanges(), min(listing.Live, f.meta.Size))
	}
	return f, nil
}

// replay rebuilds the memtables, flushing them when they outgrow the budget.
func (s *Store) replay() (err error) {
	var r record
	var flushErr error
	cfg := commitlog.Config{
		FS: s.cfg.FS, Dir: s.path(logDir), From: s.replayFrom,
		SegmentBytes: s.budget.segment, RecordBytes: s.cfg.RecordBytes, SyncTimeout: s.cfg.SyncTimeout,
		Buffered: s.cfg.Sync != SyncPeriodic, // nothing is acknowledged before its sync
	}
	s.log, err = commitlog.Open(cfg, func(end Position, payload []byte) error {
		if err := r.decode(payload); err != nil {
			return err
		}
		if err := r.mutation.Validate(); err != nil {
			// Releases that logged a write before decoding it left these, and refused the write.
			s.cfg.Logger.Error("skipped a commit log record that cannot be applied", "position", end, "error", err)
			r.mutation = r.mutation[:0]
		}
		for _, u := range r.mutation {
			if t := s.recoverTable(u.Table, r.epoch); t != nil && end > t.flushed {
				lock, b := s.shards.For(u.Key), s.activeBuffer(t)
				lock.Lock()
				s.charge(b.Apply(u.Key, u.Entries))
				lock.Unlock()
			}
		}
		// On a full disk the node still starts and serves reads; the flusher reports the error.
		s.replayed = end
		if flushErr == nil && s.memtableBytes.Load() > s.budget.memtables {
			flushErr = s.flush(s.ctx, s.catalog.Load().list())
		}
		return nil
	})
	return err
}
