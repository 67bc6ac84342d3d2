// Package commitlog is an append-only log of checksummed records, kept in
// segment files. Callers that wait for durability at the same time share one fsync.
//
// Invariants:
//   - After a crash the log is a prefix of what was appended, and holds all that was synced.
//   - Damage to a record that is known to have been synced is reported, never skipped.
//   - A failed fsync is final: the kernel may have dropped the pages, so the log takes nothing more.
//     So is a failure to write out buffered records, which is part of their sync.
package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	// MaxRecordBytes is the size of the largest record.
	MaxRecordBytes = 128 << 20
	// SyncInterval is how often the log syncs what nobody has asked it to.
	SyncInterval = time.Second

	defaultSegmentBytes = 16 << 20
	firstSegmentBytes   = 256 << 10 // segments double from here, so an idle log stays small
	maxOpenSegments     = 4         // beyond this, appenders wait for the disk to catch up
	maxScratchBytes     = 1 << 20
)

// Errors of a log that takes no more records.
var (
	ErrClosed     = errors.New("commit log is closed")
	ErrSyncFailed = errors.New("commit log could not be synced; check the disk and restart the node")
)

// Position is a byte offset in the log, counted over all segments there ever were.
type Position uint64

// Config says where a log lives.
type Config struct {
	FS  vfs.FS
	Dir string
	// From is where replay starts: a position that Append or End returned and that
	// was synced. Zero means the oldest record that has not been discarded.
	From Position
	// SegmentBytes is the size of a full-grown segment. Zero means 16 MiB.
	SegmentBytes int64
	// RecordBytes is the size of the largest record that Append takes. Zero means MaxRecordBytes.
	RecordBytes int
	// SyncTimeout, if set, is how long one fsync may keep Await, Notify and Append waiting.
	SyncTimeout time.Duration
	// Buffered lets records wait in memory for their sync. Until then they may not survive the process.
	Buffered bool
}

// Log is an open commit log. It is safe for concurrent use.
type Log struct {
	fs           vfs.FS
	dir          string
	segmentBytes int64
	recordBytes  int
	timeout      time.Duration
	buffered     bool

	syncTime, rollTime stopwatch
	slowSyncEnded      atomic.Pointer[time.Time]
	refusal            atomic.Pointer[refusal] // written under mu

	end    atomic.Uint64 // written under mu
	synced atomic.Uint64 // written under mu

	mu         sync.Mutex
	changed    sync.Cond  // a sync, a roll or a discard has ended
	bases      []Position // where each segment on disk starts
	open       []vfs.File // segments not yet wholly synced; the last takes appends
	room       int64      // bytes left in the last segment
	nextBytes  int64
	newNames   bool         // the directory has changed since the last sync
	rolling    *rollAttempt // or nil
	syncing    bool
	discarding bool
	overdue    bool // the sync in progress has outlasted the timeout
	err        error
	scratch    []byte
	waiters    []waiter

	wanted inline.Signal // asks the syncer not to wait for its next turn
	stop   chan struct{}
	syncer sync.WaitGroup
}

// Open passes every record from cfg.From on to replay, in order and with the
// position of its end, then readies the log for appends. A record's bytes are
// valid only during the call. A record is durable by the time it is replayed.
func Open(cfg Config, replay func(end Position, record []byte) error) (*Log, error) {
	if err := cfg.FS.MkdirAll(cfg.Dir); err != nil {
		return nil, err
	}
	bases, end, err := recoverLog(cfg, replay)
	if err != nil {
		return nil, err
	}
	l := &Log{
		fs:           cfg.FS,
		dir:          cfg.Dir,
		segmentBytes: cmp.Or(cfg.SegmentBytes, defaultSegmentBytes),
		recordBytes:  cmp.Or(cfg.RecordBytes, MaxRecordBytes),
		bases:        bases,
		timeout:      cfg.SyncTimeout,
		buffered:     cfg.Buffered,
		wanted:       inline.NewSignal(),
		stop:         make(chan struct{}),
	}
	l.nextBytes = min(firstSegmentBytes, l.segmentBytes)
	l.changed.L = &l.mu
	l.end.Store(uint64(end))
	l.synced.Store(uint64(end))
	l.syncer.Go(l.syncInBackground)
	return l, nil
}

// End returns the position after the last record.
func (l *Log) End() Position { return Position(l.end.Load()) }

// Synced returns the position up to which the log is durable.
func (l *Log) Synced() Position { return Position(l.synced.Load()) }

// Append adds a record, which must not be empty, and returns the position of its
// end. The record survives a power cut once synced, and the process at once unless the log is Buffered.
// After an error other than [ErrSyncFailed], such as a full disk, a later call may succeed.
func (l *Log) Append(record []byte) (Position, error) {
	if len(record) == 0 || len(record) > l.recordBytes {
		return 0, fmt.Errorf("a commit log record holds 1 to %d bytes, not %d", l.recordBytes, len(record))
	}
	sum, size := checksum(record), int64(recordHeaderBytes+len(record))
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil && l.room < size {
		if err := l.roll(size); err != nil {
			err = cmp.Or(l.err, err)
			l.noteOutcome(err)
			return 0, err
		}
	}
	if l.err != nil {
		return 0, l.err
	}
	end, err := l.write(record, sum)
	l.noteOutcome(err)
	return end, err
}

// write is the one file call made under mu: it is a copy into a buffer or the page cache.
func (l *Log) write(record []byte, sum uint32) (Position, error) {
	framed := appendRecord(l.scratch[:0], record, sum, l.End(), l.Synced())
	if cap(framed) <= maxScratchBytes {
		l.scratch = framed
	}
	if _, err := l.open[len(l.open)-1].Write(framed); err != nil {
		l.room = 0 // the next segment starts at the old end, which cuts off the fragment
		return 0, err
	}
	l.room -= int64(len(framed))
	return Position(l.end.Add(uint64(len(framed)))), nil
}

// roll takes one step towards a segment with room for size bytes. It releases mu.
func (l *Log) roll(size int64) error {
	if l.rolling == nil && len(l.open) < maxOpenSegments {
		l.rolling, l.room = new(rollAttempt), 0
		go l.addSegment(l.rolling, l.End(), max(l.nextBytes, segmentHeaderBytes+size), len(l.bases) == 0)
	}
	attempt := l.rolling
	switch {
	case attempt == nil && l.overdue, attempt != nil && attempt.overdue:
		return l.errOverdue()
	case attempt == nil:
		l.wanted.Wake()
		l.changed.Wait()
		return nil
	}
	l.changed.Wait()
	return attempt.err
}

// A rollAttempt is the making of one segment, on a goroutine of its own so that appenders can give up on it.
type rollAttempt struct {
	overdue bool
	err     error
}

func (l *Log) addSegment(attempt *rollAttempt, base Position, size int64, first bool) {
	if l.timeout > 0 {
		watchdog := time.AfterFunc(l.timeout, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			attempt.overdue = true
			l.changed.Broadcast()
		})
		defer watchdog.Stop()
	}
	l.rollTime.start()
	f, err := l.createSegment(base, size, first)
	l.rollTime.stop()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.rolling, attempt.err = nil, err
	l.changed.Broadcast()
	if err != nil {
		l.nextBytes = min(firstSegmentBytes, l.segmentBytes) // a nearly full disk may take a small one
		return
	}
	l.bases, l.open = append(l.bases, base), append(l.open, f)
	l.room, l.nextBytes, l.newNames = size-segmentHeaderBytes, min(2*l.nextBytes, l.segmentBytes), !first
	l.end.Add(segmentHeaderBytes)
	if len(l.open) > 1 {
		l.wanted.Wake()
	}
}

func (l *Log) createSegment(base Position, size int64, first bool) (vfs.File, error) {
	f, err := l.fs.CreateLog(segmentPath(l.dir, base), size)
	if err != nil {
		return nil, err
	}
	if l.buffered {
		f = buffered(f)
	}
	_, err = f.Write(appendSegmentHeader(nil, base))
	if err == nil && first {
		// Recovery sees the loss of any segment but the oldest, as a gap.
		err = l.syncDir()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Sync returns once the log is durable up to the given position.
func (l *Log) Sync(upTo Position) error {
	upTo = min(upTo, l.End())
	if l.Synced() >= upTo {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.Synced() < upTo {
		if l.err != nil {
			return l.err
		}
		l.syncStep()
	}
	return nil
}

// syncStep waits for the sync in progress, or else syncs all that has been appended. It releases mu.
func (l *Log) syncStep() {
	if l.syncing {
		l.changed.Wait()
		return
	}
	end, files, newNames := l.end.Load(), l.open, l.newNames
	l.syncing, l.newNames = true, false
	l.mu.Unlock()
	err := l.syncFiles(files, newNames)
	l.mu.Lock()
	l.syncing = false
	l.open = l.open[len(files)-1:]
	if err != nil {
		l.fail(err)
	}
	if l.err == nil {
		l.synced.Store(end)
	}
	l.changed.Broadcast()
}

// fail ends the log after a failed fsync, since the next could succeed without what this one lost. The caller holds mu.
func (l *Log) fail(err error) {
	if l.err == nil {
		l.err = fmt.Errorf("%w: %w", ErrSyncFailed, err)
		l.noteOutcome(l.err)
	}
}

// syncDir is for the changes of names that are not synced along with records. It takes mu.
func (l *Log) syncDir() error {
	err := l.fs.SyncDir(l.dir)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.fail(err)
	}
	return err
}

// syncFiles syncs the segments, and closes all but the last.
func (l *Log) syncFiles(files []vfs.File, newNames bool) (err error) {
	for i, f := range files {
		err = errors.Join(err, f.Sync())
		if i < len(files)-1 {
			err = errors.Join(err, f.Close())
		}
	}
	if newNames {
		err = errors.Join(err, l.fs.SyncDir(l.dir))
	}
	return err
}

func (l *Log) syncInBackground() {
	ticker := time.NewTicker(SyncInterval)
	defer ticker.Stop()
	var scratch []waiter
	for {
		select {
		case <-ticker.C:
		case <-l.wanted:
			runtime.Gosched() // whoever else is ready to run may have a record for the same sync
		case <-l.stop:
			return
		}
		l.syncWatched()
		scratch = l.notifyWaiters(scratch)
	}
}

// Discard deletes the synced segments that hold nothing after the given position.
// It always keeps the last one.
func (l *Log) Discard(upTo Position) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.discarding {
		l.changed.Wait()
	}
	l.discarding = true
	defer l.changed.Broadcast()
	var err error
	for err == nil && len(l.bases) > 1 && l.bases[1] <= upTo && l.bases[1] < l.Synced() {
		path := segmentPath(l.dir, l.bases[0])
		l.mu.Unlock()
		err = removeSegment(l.fs, path, l.syncDir)
		l.mu.Lock()
		if err == nil {
			l.bases = slices.Delete(l.bases, 0, 1)
		}
	}
	l.discarding = false
	return err
}

// Close syncs and closes the log. It must be called once.
func (l *Log) Close() error {
	close(l.stop)
	l.syncer.Wait()
	err := l.Sync(l.End())
	l.mu.Lock()
	for l.rolling != nil || l.syncing {
		l.changed.Wait()
	}
	if l.err == nil && l.room >= recordHeaderBytes {
		// An empty record vouches for the last real ones, so that damage to them
		// is not taken for a crash. Without it the log is as sound.
		_, _ = l.write(nil, checksum(nil))
	}
	files := l.open
	l.open, l.err = nil, ErrClosed
	l.changed.Broadcast()
	l.mu.Unlock()
	l.notifyWaiters(nil)
	for _, f := range files {
		err = errors.Join(err, f.Close())
	}
	return err
}
