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
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/stripe"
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

	// These are written under mu.
	buffer  atomic.Pointer[buffer] // the one that takes appends, or nil
	end     atomic.Uint64          // where that buffer starts, or else the log ends
	synced  atomic.Uint64
	overdue atomic.Bool           // the sync in progress has outlasted the timeout
	ended   atomic.Pointer[error] // why the log takes no more records

	mu         sync.Mutex
	changed    sync.Cond  // a sync, a roll or a discard has ended
	bases      []Position // where each segment on disk starts
	open       []vfs.File // segments not yet wholly synced; the last takes appends
	room       int64      // bytes left in the last segment, from end on
	unwritten  []*buffer  // sealed, and waiting for the next sync
	spares     [][]byte
	nextBytes  int64
	newNames   bool         // the directory has changed since the last sync
	rolling    *rollAttempt // or nil
	syncing    bool
	discarding bool
	scratch    []byte

	rooms [stripe.Count]waitingRoom

	wanted            inline.Signal // asks the syncer not to wait for its next turn
	stop              chan struct{}
	syncer, notifiers sync.WaitGroup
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
	for i := range l.rooms {
		l.rooms[i].changed.L = &l.rooms[i].mu
	}
	l.end.Store(uint64(end))
	l.synced.Store(uint64(end))
	l.syncer.Go(l.syncInBackground)
	return l, nil
}

// End returns the position after the last record.
func (l *Log) End() Position {
	if b := l.buffer.Load(); b != nil {
		return b.start + Position(b.length())
	}
	return Position(l.end.Load())
}

// err returns why the log takes no more records, or nil.
func (l *Log) err() error {
	if err := l.ended.Load(); err != nil {
		return *err
	}
	return nil
}

// Synced returns the position up to which the log is durable.
func (l *Log) Synced() Position { return Position(l.synced.Load()) }

// Append adds a record, which must not be empty, and returns the position of its
// end. The record survives a power cut once synced, and the process at once unless the log is Buffered.
// After an error other than [ErrSyncFailed], such as a full disk, a later call may succeed.
func (l *Log) Append(record []byte) (Position, error) {
	if len(record) == 0 || len(record) > l.recordBytes {
		return 0, fmt.Errorf("a commit log record holds 1 to %d bytes, not %d", l.recordBytes, len(record))
	}
	sum := checksum(record)
	if end, ok := l.buffer.Load().append(record, sum, l.Synced()); ok {
		return end, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	end, err := l.appendLocked(record, sum)
	l.noteOutcome(err)
	return end, err
}

// appendLocked is for a record that the open buffer has refused. It may release mu.
func (l *Log) appendLocked(record []byte, sum uint32) (Position, error) {
	size := int64(recordHeaderBytes + len(record))
	for {
		// Another appender may have opened a buffer meanwhile.
		if end, ok := l.buffer.Load().append(record, sum, l.Synced()); ok {
			return end, nil
		}
		l.seal()
		if err := l.err(); err != nil {
			return 0, err
		}
		if l.room >= size {
			break
		}
		if err := l.roll(size); err != nil {
			return 0, cmp.Or(l.err(), err)
		}
	}
	if size <= l.bufferBytes() {
		b := l.newBuffer()
		if end, ok := b.append(record, sum, l.Synced()); ok {
			l.buffer.Store(b)
			return end, nil
		}
	}
	return l.write(record, sum)
}

// write is the one file call made under mu: it is a copy into the page cache. An append that has
// returned from it survives the process only because all before it have, so they take turns.
func (l *Log) write(record []byte, sum uint32) (Position, error) {
	framed := appendRecord(l.scratch[:0], record, sum, l.End(), l.Synced())
	if cap(framed) <= maxScratchBytes {
		l.scratch = framed
	}
	if err := l.writeAt(l.open[len(l.open)-1], framed, l.offset()); err != nil {
		l.room = 0 // the next segment starts at the old end, which cuts off the fragment
		return 0, err
	}
	l.room -= int64(len(framed))
	return Position(l.end.Add(uint64(len(framed)))), nil
}

// writeAt writes at offset, which is the end of all that a segment has been given, in buffers too.
func (l *Log) writeAt(segment vfs.File, data []byte, offset int64) error {
	if reserved := l.reserved(segment); reserved != nil {
		return reserved.WriteReserved(data, offset)
	}
	_, err := segment.Write(data)
	return err
}

// roll takes one step towards a segment with room for size bytes. It releases mu.
func (l *Log) roll(size int64) error {
	if l.rolling == nil && len(l.open) < maxOpenSegments {
		l.rolling, l.room = new(rollAttempt), 0
		go l.addSegment(l.rolling, l.End(), max(l.nextBytes, segmentHeaderBytes+size), len(l.bases) == 0)
	}
	attempt := l.rolling
	switch {
	case attempt == nil && l.overdue.Load(), attempt != nil && attempt.overdue:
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
	err = l.writeAt(f, appendSegmentHeader(nil, base), 0)
	if err == nil && first {
		// Recovery sees the loss of any segment but the oldest, as a gap.
		err = l.syncDir()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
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
	l.seal()
	// What was appended after the sync is left to the kernel.
	if l.err() == nil && writeOut(l.unwritten) == nil && l.room >= recordHeaderBytes {
		// An empty record vouches for the last real ones, so that damage to them
		// is not taken for a crash. Without it the log is as sound.
		_, _ = l.write(nil, checksum(nil))
	}
	files := l.open
	l.open = nil
	l.ended.Store(new(ErrClosed))
	l.changed.Broadcast()
	l.mu.Unlock()
	l.notifyWaiters(nil)
	l.notifiers.Wait()
	for _, f := range files {
		err = errors.Join(err, f.Close())
	}
	return err
}
