package simulation

import (
	"context"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
)

// WarmUpRepository creates a repository with one empty backup. Called before a simulation, it has the
// compressors that all repositories share make their channels outside it, since no other could use them after that.
func WarmUpRepository(ctx context.Context, bucket repo.Bucket, passphrase string) error {
	r, err := repo.Open(ctx, bucket, repo.Options{Passphrase: passphrase, Create: true})
	if err != nil {
		return err
	}
	empty := &repo.Snapshot{Time: time.Now(), Contents: func() (any, error) { return nil, nil }}
	b, err := r.Create(ctx, repo.Full, empty)
	if err != nil {
		return err
	}
	_, err = r.Read(ctx, b)
	return err
}
