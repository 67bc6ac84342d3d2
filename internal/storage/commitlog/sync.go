package commitlog

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/anillodb/anillo/internal/vfs"
)

// Sync returns once the log is durable up to the given position.
func (l *Log) Sync(upTo Position) error {
	upTo = min(upTo, l.End())
	if l.Synced() >= upTo {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.Synced() < upTo {
		if err := l.err(); err != nil {
			return err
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
	l.seal()
	end, buffers, files, newNames := l.end.Load(), l.unwritten, l.open, l.newNames
	l.syncing = true
	l.newNames = false
	l.unwritten = nil
	if len(buffers) > 0 {
		l.buffer.Store(l.newBuffer()) // or the appenders would meet at mu
	}
	l.mu.Unlock()
	err := writeOut(buffers)
	err = errors.Join(err, l.syncFiles(files, newNames))
	l.mu.Lock()
	l.syncing = false
	l.open = l.open[len(files)-1:]
	for _, b := range buffers {
		l.recycle(b)
	}
	if err != nil {
		l.fail(err)
	}
	if l.err() == nil {
		l.synced.Store(end)
	}
	l.changed.Broadcast()
}

// fail ends the log after a failed fsync, since the next could succeed without what this one lost. The caller holds mu.
func (l *Log) fail(err error) {
	if l.err() == nil {
		l.seal()
		l.ended.Store(new(fmt.Errorf("%w: %w", ErrSyncFailed, err)))
		l.noteOutcome(l.err())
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
