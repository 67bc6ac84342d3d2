package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/vfs"
)

// ErrNoRepository refuses what needs a repository that all nodes share.
var ErrNoRepository = errors.New("a cluster needs a backup repository that all its nodes reach: start them with --backup-repo")

const (
	// localPassphrase is no secret: the folder that it guards lies beside the data in the clear.
	localPassphrase = "anillo"
	// placeFile, in the folder Local, names the place where the node last found a repository.
	placeFile = "last-repository"
)

// Repository returns the node's repository, once it has seen that the key is still there.
// It creates one only at a place where the node has never had one.
func (s *Service) Repository(ctx context.Context) (*repo.Repository, error) {
	bucket, passphrase := s.cfg.Bucket, s.cfg.Passphrase
	if bucket == nil {
		if len(s.cfg.Cluster.State().Nodes) > 1 {
			return nil, ErrNoRepository
		}
		bucket = repo.Folder{FS: s.cfg.FS, Dir: s.cfg.Local}
		passphrase = localPassphrase
	}
	if err := s.opening.LockContext(ctx); err != nil {
		return nil, err
	}
	defer s.opening.Unlock()
	err := s.checkOpened(ctx)
	if err == nil && s.opened == nil {
		err = s.open(ctx, bucket, passphrase)
	}
	if s.cfg.Bucket != nil && !errors.Is(ctx.Err(), context.Canceled) {
		s.reporter.NoteOutcome("open the backup repository", err)
	}
	if err != nil {
		return nil, err
	}
	return s.opened, nil
}

// checkOpened forgets the open repository if its key is gone.
func (s *Service) checkOpened(ctx context.Context) error {
	if s.opened == nil {
		return nil
	}
	err := s.opened.CheckWritable(ctx)
	lost, ok := errors.AsType[*repo.Damage](err)
	if !ok {
		return err
	}
	s.reporter.noteLostKey(lost, s.opened)
	s.opened = nil
	return nil
}

func (s *Service) open(ctx context.Context, bucket repo.Bucket, passphrase string) error {
	path := filepath.Join(s.cfg.Local, placeFile)
	last, err := vfs.ReadFile(s.cfg.FS, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	known := string(last) == bucket.String()
	r, err := repo.Open(ctx, bucket, repo.Options{Passphrase: passphrase, Create: !known, Retention: s.cfg.Retention, Now: s.cfg.Now})
	switch {
	case errors.Is(err, repo.ErrNoRepository):
		return fmt.Errorf("%w, where this node has had one: put it back, or start a new one with 'anillo backup create'", err)
	case errors.Is(err, repo.ErrWrongPassphrase) && known:
		return fmt.Errorf("%w; if it was changed, start the node with the new one", err)
	case err != nil:
		return err
	}
	if err := r.CheckWritable(ctx); err != nil {
		return err
	}
	if !known {
		if err := errors.Join(s.cfg.FS.MkdirAll(s.cfg.Local), vfs.WriteFile(s.cfg.FS, path, []byte(bucket.String()))); err != nil {
			return err
		}
	}
	s.opened = r
	s.runner.Recheck()
	return nil
}
