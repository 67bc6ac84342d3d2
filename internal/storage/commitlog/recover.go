package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/anillodb/anillo/internal/vfs"
)

// CorruptError reports that a record which had been synced is damaged or missing.
type CorruptError struct {
	Path   string
	Offset int64
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("commit log %s is damaged or missing at byte %d, before records that were synced; "+
		"restore the node from a backup, or rebuild it from its peers", e.Path, e.Offset)
}

// recovery reads a log's segments in order.
type recovery struct {
	Config
	bases []Position
	at    Position // the end of the last good record
}

// recoverLog replays the log and cuts off a torn tail. It returns the segments
// that remain and the position at which the next one starts.
func recoverLog(cfg Config, replay func(Position, []byte) error) ([]Position, Position, error) {
	names, err := cfg.FS.List(cfg.Dir)
	if err != nil {
		return nil, 0, err
	}
	r := recovery{Config: cfg, at: cfg.From}
	for _, name := range names {
		if base, ok := parseSegmentName(name); ok {
			r.bases = append(r.bases, base)
		}
	}
	if len(r.bases) == 0 {
		return nil, r.at, nil
	}
	// After the death of a process the log may be in the page cache only, so it is synced as it is read.
	if err := r.syncDir(); err != nil {
		return nil, 0, err
	}
	if r.at == 0 {
		r.at = r.bases[0]
	}
	for i, base := range r.bases {
		if base > r.at {
			break
		}
		if i+1 < len(r.bases) && r.bases[i+1] <= r.at {
			continue
		}
		if err := r.replaySegment(i, replay); err != nil {
			return nil, 0, err
		}
	}
	err = r.dropTail()
	return r.bases, r.at, err
}

func (r *recovery) syncDir() error { return r.FS.SyncDir(r.Dir) }

// read returns the part of segment i that precedes the next segment.
func (r *recovery) read(i int) ([]byte, error) {
	data, err := vfs.ReadFile(r.FS, segmentPath(r.Dir, r.bases[i]))
	if i+1 < len(r.bases) {
		data = data[:min(Position(len(data)), r.bases[i+1]-r.bases[i])]
	}
	return data, err
}

// replaySegment advances r.at over the good records of segment i, then checks what follows them.
func (r *recovery) replaySegment(i int, replay func(Position, []byte) error) error {
	base, path := r.bases[i], segmentPath(r.Dir, r.bases[i])
	data, err := r.read(i)
	if err != nil {
		return err
	}
	if err := syncFile(r.FS, path); err != nil {
		return err
	}
	v, ok := segmentVersion(data, base)
	if ok && v != version {
		return fmt.Errorf("commit log %s has format version %d; this release reads version %d", path, v, version)
	}
	if ok {
		r.at = max(r.at, base+segmentHeaderBytes)
	}
	for r.at > base && r.at < base+Position(len(data)) {
		record, _, ok := parseRecord(data[r.at-base:], r.at)
		if !ok {
			break
		}
		r.at += Position(recordHeaderBytes + len(record))
		if len(record) == 0 {
			continue
		}
		if err := replay(r.at, record); err != nil {
			return fmt.Errorf("replay %s before byte %d: %w", path, r.at-base, err)
		}
	}
	if r.vouchedFor(data, base) {
		return r.corrupt()
	}
	return nil
}

func syncFile(files vfs.FS, path string) error {
	f, err := files.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// vouchedFor reports whether a record in data says that the log was durable beyond r.at.
// A good record after a bad one proves nothing alone: unsynced pages reach the disk in any order.
func (r *recovery) vouchedFor(data []byte, base Position) bool {
	for offset := max(r.at, base) - base; offset+recordHeaderBytes <= Position(len(data)); offset++ {
		if data[offset+recordHeaderBytes-1] == 0 {
			continue // most of a tail is reserved space
		}
		if _, synced, ok := parseRecord(data[offset:], base+offset); ok && synced > r.at {
			return true
		}
	}
	return false
}

// dropTail removes the segments that start at or after the last good record.
func (r *recovery) dropTail() error {
	keep, _ := slices.BinarySearch(r.bases, r.at)
	for i := keep; i < len(r.bases); i++ {
		data, err := r.read(i)
		if err != nil {
			return err
		}
		if r.vouchedFor(data, r.bases[i]) {
			return r.corrupt()
		}
	}
	for _, base := range slices.Backward(r.bases[keep:]) {
		if err := removeSegment(r.FS, segmentPath(r.Dir, base), r.syncDir); err != nil {
			return err
		}
	}
	r.bases = r.bases[:keep]
	return nil
}

func (r *recovery) corrupt() error {
	base := r.at
	if i, found := slices.BinarySearch(r.bases, r.at); !found && i > 0 {
		base = r.bases[i-1]
	}
	return &CorruptError{Path: segmentPath(r.Dir, base), Offset: int64(r.at - base)}
}

// removeSegment syncs each removal, so that a crash cannot leave a gap between segments.
func removeSegment(files vfs.FS, path string, syncDir func() error) error {
	if err := files.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return syncDir()
}
