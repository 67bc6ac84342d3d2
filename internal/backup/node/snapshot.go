package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/storage"
)

// snapshot refuses a node whose metadata, of an epoch if that is not zero, lacks a move that this
// one knows of. That node would leave out the new replicas, and take the old ones for good.
func (s *Service) snapshot(ctx context.Context, session string, epoch uint64) (*backup.NodeSnapshot, error) {
	state := s.cfg.Cluster.State()
	if epoch != 0 && (state.Move != nil || state.Settled > epoch) {
		return nil, backup.ErrMoving
	}
	s.sessions.end(session) // of an attempt that came too late
	snapshot, err := s.cfg.Store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	listed := &backup.NodeSnapshot{Node: s.cfg.Cluster.Self(), Session: session, Position: snapshot.Position}
	for id, files := range snapshot.Files {
		t := &backup.TableFiles{ID: id}
		for _, f := range files {
			t.Files = append(t.Files, backup.File{
				Name: fmt.Sprintf("%d/%s", listed.Node, filepath.Base(f.Path)), Size: f.Size, Level: f.Level,
				// A name can come again if a data folder is put back from a copy.
				Version: fmt.Sprint(f.Created, f.MinTimestamp, f.MaxTimestamp, f.Cells),
			})
		}
		if len(files) > 0 {
			listed.Tables = append(listed.Tables, t)
		}
	}
	return listed, s.sessions.begin(session, backup.SessionLifetime, snapshot, snapshot.Close)
}

// maxReadBytes bounds the answer to one read of a file.
const maxReadBytes = 4 << 20

func (s *Service) readFile(req backup.Request) ([]byte, error) {
	snapshot, err := find[*storage.Snapshot](&s.sessions, req.Session)
	if err != nil {
		return nil, err
	}
	files := snapshot.Files[req.Table]
	inFile := 0 <= req.File && req.File < len(files) && 0 <= req.From && req.From <= req.To && req.To <= files[req.File].Size
	if !inFile || req.To-req.From > maxReadBytes {
		return nil, errors.New("the snapshot has no such stretch of a file")
	}
	f, err := s.cfg.FS.Open(files[req.File].Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, req.To-req.From)
	_, err = f.ReadAt(data, req.From)
	return data, err
}

// count counts the rows of a snapshot's table as of the second req.To. Reading
// them also proves the checksums of what is being backed up.
func (s *Service) count(ctx context.Context, req backup.Request) (int64, error) {
	snapshot, err := find[*storage.Snapshot](&s.sessions, req.Session)
	if err != nil {
		return 0, err
	}
	var paths []string
	for _, f := range snapshot.Files[req.Table] {
		paths = append(paths, f.Path)
	}
	return backup.CountFiles(ctx, s.cfg.FS, paths, req.To)
}
