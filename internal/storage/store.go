// Package storage is a node's log-structured merge tree. It owns the commit log,
// the memtables and SSTables of every table, and the work that moves data from
// one to the next. It knows keys and cells as bytes, and nothing of CQL types.
//
// Invariants:
//   - The manifest alone says which SSTables are live, and changes in one atomic step.
//   - Each table has a log position before which all its writes are in its SSTables, and
//     after which none are. So whatever could be replayed is also in a memtable.
//   - The log is durable up to that position before the manifest names it.
//   - A file holds keys of one shard only. Those in a range that it was trimmed of are never read again.
//   - A tombstone is purged only past its grace, and only if nothing as old for its
//     partition can exist in another SSTable or in a memtable.
//
// Locks are taken in the order flushMu, commitMu, mu, shard. Only the first two
// are held across I/O.
package storage

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/persistent"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/commitlog"
	"github.com/anillodb/anillo/internal/storage/memtable"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

// Errors that callers tell apart. A write refused with one of them was not applied.
var (
	ErrOverloaded = errors.New("writes are arriving faster than the node can store them")
	ErrDiskFull   = errors.New("writes are refused until space is freed")
	ErrNoTable    = errors.New("the table has been dropped or truncated")
	ErrClosed     = errors.New("storage is closed")
)

// Position is a place in the commit log.
type Position = commitlog.Position

// SyncMode says when a write may be acknowledged.
type SyncMode uint8

// The sync modes.
const (
	SyncGroup    SyncMode = iota // after an fsync, shared by all writers then waiting
	SyncPeriodic                 // at once; a power cut loses the last commitlog.SyncInterval
)

// DefaultMemory is the memory budget of a Config that gives none.
const DefaultMemory = 256 << 20

// Config describes a store. Only FS and Dir are required.
type Config struct {
	FS   vfs.FS
	Dir  string
	Sync SyncMode
	// InMemory says that FS is no disk, which changes what is said when it is full.
	InMemory bool
	// Memory is the budget in bytes. Memtables take half and the block cache a
	// quarter; the rest is left for requests and compactions in flight.
	Memory int64
	// Now tells the time that expiry, grace periods and log records go by.
	Now func() time.Time
	// ClockChecked, if set, reports whether Now can be believed. While it cannot, nothing expires.
	ClockChecked func() bool
	// SyncTimeout, if set, is how long an fsync may keep a client's request waiting.
	SyncTimeout time.Duration
	// RecordBytes, if set, lowers the limit on a log record, and so on one mutation.
	RecordBytes int
	// NewFormats, if set, reports whether the formats of feature level 5 may be written. Once true, it stays so.
	NewFormats func() bool
	// MinFileBytes, if set, lowers the size below which SSTables are not cut by token.
	MinFileBytes int64
	// Owner, if set, names the node. A directory that another has written is refused.
	Owner  string
	Logger *slog.Logger
	// Epoch and Tables are the first call of [Store.SetTables].
	Epoch  uint64
	Tables []*schema.Table
	// PurgeBefore, if set, returns a time in seconds from which a table's tombstones
	// are kept even past their grace, because repair has not spread them yet.
	PurgeBefore func(*schema.Table) int64
	// PurgeBeforeByToken, if set, returns that time for each token, or nil unless it is later for some.
	PurgeBeforeByToken func(*schema.Table) func(token int64) int64
}

// Store is an open data directory. It is safe for concurrent use.
type Store struct {
	cfg    Config
	budget budget
	lock   io.Closer
	cache  *sstable.Cache

	log      *commitlog.Log // nil during replay
	replayed Position       // stands for the log's end during replay, and is then where it ended

	catalog       atomic.Pointer[catalog] // written under mu
	gate          wait.Gate               // a write is inside from the log to its memtable
	shards        memtable.Locks
	memtableBytes atomic.Int64
	mergeBytes    atomic.Int64 // of the rows that compactions hold
	delayedBytes  atomic.Int64 // of the writes that wait in admit
	diskFull      atomic.Bool
	freeBytes     atomic.Int64
	diskPressure  atomic.Uint64 // the bits of measurePressure
	fileBytes     atomic.Int64  // of all live SSTables
	lastFile      atomic.Uint64
	keepLog       atomic.Pointer[Position] // for an archiver, if there is one

	flushMu    wait.Mutex
	commitMu   wait.Mutex
	replayFrom Position    // as in the manifest; guarded by commitMu
	journal    journal     // guarded by commitMu
	journaled  atomic.Bool // the manifest was found to be of the new format

	mu        sync.Mutex
	changed   wait.Broadcast                      // notified when a waiter may be able to go on
	unlisted  persistent.Map[row.TableID, *table] // in the catalog, and of a later schema than it
	dropped   []*table                            // whose memory and files have yet to be freed
	trash     []*handle                           // obsolete SSTables that nobody reads any more
	buffers   list.List                           // every memtable, by its start in the log
	compactor compactor
	flushErr  error     // why the latest flush failed
	paceTo    time.Time // when the writes admitted so far have served their delay

	wakeFlusher, wakeCompactor inline.Signal
	ctx                        context.Context //nolint:containedctx // the store's lifetime
	cancel                     context.CancelCauseFunc
	workers                    sync.WaitGroup
}

// Open locks a data directory, creating it if need be, and replays its commit log.
func Open(cfg Config) (*Store, error) {
	cfg.Memory = cmp.Or(cfg.Memory, DefaultMemory)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	s := &Store{
		cfg:           cfg,
		budget:        divideMemory(cfg.Memory),
		journal:       journal{fs: cfg.FS, dir: cfg.Dir},
		compactor:     compactor{limit: jobLimit()},
		wakeFlusher:   inline.NewSignal(),
		wakeCompactor: inline.NewSignal(),
	}
	s.cache = sstable.NewCache(s.budget.cache + s.budget.memtables)
	s.catalog.Store(new(catalog))
	err := cfg.FS.MkdirAll(s.path(tablesDir))
	if err == nil {
		s.lock, err = cfg.FS.Lock(s.path(lockName))
	}
	if err != nil {
		return nil, err
	}
	if err := s.claim(); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.SetTables(cfg.Epoch, cfg.Tables)
	if err := s.recover(); err != nil {
		s.cancel(ErrClosed)
		return nil, errors.Join(err, s.release())
	}
	s.wakeFlusher.Wake()
	s.wakeCompactor.Wake()
	s.workers.Go(func() { s.repeat(flushCheckInterval, s.wakeFlusher, s.flushAsNeeded) })
	s.workers.Go(func() { s.repeat(compactionCheckInterval, s.wakeCompactor, s.startCompactions) })
	return s, nil
}

// The names in a data directory.
const (
	lockName     = "lock"
	ownerName    = "owner"
	manifestName = "manifest"
	logDir       = "log"
	tablesDir    = "sstables"
)

func (s *Store) path(names ...string) string {
	return filepath.Join(s.cfg.Dir, filepath.Join(names...))
}

// newFormats reports whether the formats of feature level 5 may be written. After a crash the
// caller may take a moment to learn again that the level has risen.
func (s *Store) newFormats() bool {
	return s.journaled.Load() || s.cfg.NewFormats != nil && s.cfg.NewFormats()
}

// quickReplayBytes is so little log that replaying it is cheaper than flushing it.
const quickReplayBytes = 4 << 20

// Close stops background work and makes every write durable. Open iterators and
// snapshots stay usable; all other calls fail with [ErrClosed].
func (s *Store) Close() error {
	s.mu.Lock()
	closed := s.ctx.Err() != nil
	s.cancel(ErrClosed)
	s.mu.Unlock()
	if closed {
		return nil
	}
	s.workers.Wait()
	s.gate.Pause(func() {}) // writes that began before the cancellation have now ended

	if start, ok := s.oldestUnflushed(); ok && s.log.End()-start > quickReplayBytes {
		if err := s.flush(context.Background(), s.catalog.Load().list()); err != nil {
			s.cfg.Logger.Warn("could not flush before closing; the commit log will be replayed", "error", err)
		}
	}
	return errors.Join(s.retireDropped(), s.log.Sync(s.log.End()), s.release())
}

// release frees what Open acquired.
func (s *Store) release() (err error) {
	s.mu.Lock()
	tables := append(s.catalog.Swap(new(catalog)).list(), s.dropped...)
	s.mu.Unlock()
	for _, t := range tables {
		s.retireView(t.view.Swap(nil))
	}
	s.emptyTrash()
	s.journal.close()
	if s.log != nil {
		err = s.log.Close()
	}
	return errors.Join(err, s.lock.Close())
}

// repeat runs work whenever it is woken, and at least once an interval, until the store closes.
func (s *Store) repeat(interval time.Duration, wake inline.Signal, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-wake:
		case <-ticker.C:
		}
		work()
	}
}

// operate runs a caller's long operation, which Close cancels and waits for.
func (s *Store) operate(ctx context.Context, operation func(context.Context) error) error {
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return ErrClosed
	}
	s.workers.Add(1)
	s.mu.Unlock()
	defer s.workers.Done()

	inline.Leave(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(ErrClosed) })()
	return s.classify(operation(ctx))
}

// await waits until ready, which runs under mu, returns true.
func (s *Store) await(ctx context.Context, ready func() bool) error {
	for {
		changed := s.changed.Next()
		s.mu.Lock()
		done := ready()
		s.mu.Unlock()
		if done {
			return nil
		}
		inline.Leave(ctx)
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.ctx.Done():
			return ErrClosed
		}
	}
}

// change runs edit under mu and has every await look again.
func (s *Store) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	s.changed.Notify()
}

// Health returns why the store takes no writes now, or nil. It never waits for the disk.
func (s *Store) Health() error {
	if err := s.log.Health(); err != nil && !vfs.IsFull(err) || errors.Is(err, commitlog.ErrSyncFailed) {
		return err
	}
	if s.diskFull.Load() {
		return s.errFull()
	}
	return nil
}

// ExpiryTime returns the time, in seconds, up to which data may be taken for expired and dropped for good.
func (s *Store) ExpiryTime() int64 {
	if s.cfg.ClockChecked != nil && !s.cfg.ClockChecked() {
		return 0
	}
	return s.cfg.Now().Unix()
}

// classify marks the errors of a full disk as such.
func (s *Store) classify(err error) error {
	if vfs.IsFull(err) && !errors.Is(err, commitlog.ErrSyncFailed) && !errors.Is(err, ErrDiskFull) {
		return fmt.Errorf("%w (%w)", s.errFull(), err)
	}
	return err
}
