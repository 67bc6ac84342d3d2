package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/backup/sstables"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

// pinned is the value of a session that keeps a snapshot.
type pinned struct {
	*storage.Snapshot
	// state and lineage are from before the snapshot.
	state   *metadata.State
	lineage string
	// fs adds all that is read through it to bytesRead.
	fs        vfs.FS
	bytesRead atomic.Int64
	scratch   restore.Scratch // for the patches
	parent    atomic.Pointer[recalled]

	ctx context.Context //nolint:containedctx // ends with the session
	end context.CancelFunc

	mu      sync.Mutex
	scans   map[string]*scan
	patches map[row.TableID]patchFile
}

// snapshot refuses a node whose metadata, of an epoch if that is not zero, lacks a move that this
// one knows of. That node would leave out the new replicas, and take the old ones for good.
func (s *Service) snapshot(ctx context.Context, session string, epoch uint64) (*backup.NodeSnapshot, error) {
	state := s.cfg.Cluster.State()
	if epoch != 0 && (state.Move != nil || state.Settled > epoch) {
		return nil, backup.ErrMoving
	}
	s.sessions.end(session) // of an attempt that came too late
	p := &pinned{state: state, scratch: s.Scratch(), scans: map[string]*scan{}, patches: map[row.TableID]patchFile{}}
	p.fs = meteredFS{FS: s.cfg.FS, add: func(bytes int64) {
		p.bytesRead.Add(bytes)
		s.bytesRead.Add(bytes)
	}}
	if state.Speaks(metadata.Level5) {
		p.lineage, _ = s.cfg.Replica.Lineage(ctx) // without one, the next backup compares everything
	}
	var err error
	p.Snapshot, err = s.store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	p.ctx, p.end = context.WithCancel(context.WithoutCancel(ctx))
	listed := &backup.NodeSnapshot{Node: s.cfg.Cluster.Self(), Session: session, Position: p.Position}
	for id, files := range p.Files {
		if len(files) > 0 {
			listed.Tables = append(listed.Tables, s.list(id, files, state.Speaks(metadata.Level5)))
		}
	}
	return listed, s.sessions.begin(session, backup.SessionLifetime, p, p.close)
}

func (s *Service) list(id row.TableID, files []storage.FileStats, level5 bool) *backup.TableFiles {
	t := &backup.TableFiles{ID: id}
	for _, f := range files {
		listed := backup.File{
			Name: s.fileName(f.Path), Size: f.Size,
			// A name can come again if a data folder is put back from a copy.
			Version: fmt.Sprint(f.Created, f.MinTimestamp, f.MaxTimestamp, f.Cells),
		}
		if level5 || f.Keep != nil { // the level may have risen since it was looked at
			listed.Keys = append(row.KeyRanges{}, keysOf(f)...)
		}
		if level5 {
			t.Bytes += f.Size
		}
		t.Files = append(t.Files, listed)
	}
	return t
}

// fileName returns what a backup calls a file of this node.
func (s *Service) fileName(path string) string {
	return fmt.Sprintf("%d/%s", s.cfg.Cluster.Self(), filepath.Base(path))
}

// keysOf returns ranges that hold all the keys of a file that count, and no other of its keys.
func keysOf(f storage.FileStats) row.KeyRanges {
	keys := row.KeyRanges{{Start: f.First, End: f.Last.Next()}}
	if f.Keep == nil {
		return keys
	}
	return keys.Intersect(row.Union(f.Keep...))
}

func (p *pinned) close() {
	p.end()
	p.closeScans()
	_ = p.scratch.Remove() // or the next start does
	p.Close()
}

var errNoFile = errors.New("the snapshot has no such file")

// file returns the path and the size of the file that a request names.
func (p *pinned) file(req backup.Request) (path string, size int64, err error) {
	files := p.Files[req.Table]
	if 0 <= req.File && req.File < len(files) {
		return files[req.File].Path, files[req.File].Size, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	patch, found := p.patches[req.Table]
	if !found || req.File != backup.PatchFile {
		return "", 0, errNoFile
	}
	return patch.path, patch.File.Size, nil
}

// maxReadBytes bounds the answer to one read of a file.
const maxReadBytes = 4 << 20

func (p *pinned) readFile(req backup.Request) ([]byte, error) {
	path, size, err := p.file(req)
	if err != nil {
		return nil, err
	}
	if req.From < 0 || req.From > req.To || req.To > size || req.To-req.From > maxReadBytes {
		return nil, errors.New("the snapshot has no such stretch of a file")
	}
	f, err := p.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, req.To-req.From)
	_, err = f.ReadAt(data, req.From)
	return data, err
}

// count counts the rows of a table as of the second req.To. Reading them also proves the checksums of what is being backed up.
func (p *pinned) count(ctx context.Context, req backup.Request) (int64, error) {
	var parts []sstables.Part
	for _, f := range p.Files[req.Table] {
		parts = append(parts, sstables.Part{Path: f.Path, Keys: keysOf(f)})
	}
	return sstables.CountRows(ctx, sstables.Read(ctx, p.fs, parts), req.To)
}

func (p *pinned) tally(ctx context.Context, req backup.Request) (sstables.Tally, error) {
	path, _, err := p.file(req)
	if err != nil {
		return sstables.Tally{}, err
	}
	return sstables.TallyFile(ctx, p.fs, path)
}
