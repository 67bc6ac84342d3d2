package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	backupplan "github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	// maxBackups bounds the cost of a seed.
	maxBackups = 2
	// backupPatience is when a backup is interrupted. Its steps may take hours, and trust the connection
	// to deliver or break, where the simulated network loses single messages.
	backupPatience = time.Minute
)

// A restorable workload has a table whose restored copy it can judge.
type restorable interface {
	backedUp() schema.QualifiedName
	// observeRestored adds a copy to the history, as what the request for its backup read.
	observeRestored(table string, taken request)
}

// backups takes backups during the storm, and afterwards restores each beside the live tables.
type backups struct {
	*storm
	repository *repo.Repository
	taken      []takenBackup
}

type takenBackup struct {
	request
	backup *repo.Backup
}

const passphrase = "simulated"

func newBucket() repo.Bucket { return repo.Folder{FS: vfs.NewMem(), Dir: "repository"} }

func (w *backups) setUp() client {
	var err error
	w.repository, err = repo.Open(w.T.Context(), w.bucket, repo.Options{Passphrase: passphrase, Create: true})
	w.Must(err)
	return client{step: w.step, think: stormLength / maxBackups}
}

func (w *backups) step(n *simulation.Node, _ *rand.Rand) {
	if w.Elapsed() > w.began+time.Duration(len(w.taken))*stormLength/maxBackups {
		_ = w.take(n)
	}
}

const aBackup = "a backup"

func (w *backups) take(n *simulation.Node) error {
	kind := repo.Full
	if len(w.taken) > 0 {
		kind = repo.Incremental
	}
	var b takenBackup
	b.request = w.do(n, request{class: bulk, what: aBackup}, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, backupPatience)
		defer cancel()
		b.backup, err = backup.Take(ctx, w.doorsOf(n).backups.Do, w.repository, backup.Options{Kind: kind})
		return err
	})
	w.Note("%v", b.request)
	if b.err == nil {
		w.taken = append(w.taken, b)
	}
	return b.err
}

// restore has the workloads observe every backup.
func (w *backups) restore() {
	if len(w.taken) == 0 {
		w.finally("a backup", w.take)
	}
	for i, b := range w.taken {
		names := map[restorable]string{}
		for _, other := range w.workloads {
			if r, ok := other.(restorable); ok {
				names[r] = fmt.Sprintf("%s_restored_%d", r.backedUp().Name, i)
			}
		}
		n := w.Nodes()[0]
		if err := n.Do(func(ctx context.Context) error { return w.restoreTables(ctx, n, b.backup, names) }); err != nil {
			w.T.Errorf("a backup cannot be restored: %v\n%v", err, b.request)
			continue
		}
		for r, name := range names {
			r.observeRestored(name, b.request)
		}
	}
}

func (w *backups) restoreTables(ctx context.Context, n *simulation.Node, b *repo.Backup, names map[restorable]string) error {
	reader, err := w.repository.Read(ctx, b)
	if err != nil {
		return err
	}
	if _, err := restore.Rehearse(ctx, reader, store.Rebuilder{}, restore.Scratch{FS: vfs.NewMem(), Dir: "drill"}); err != nil {
		return fmt.Errorf("its drill: %w", err)
	}
	point, err := restore.At(reader)
	if err != nil {
		return err
	}
	var copies []*backupplan.Copy
	for r, name := range names {
		from := r.backedUp()
		c, err := point.Plan(store.Rebuilder{}, from, schema.QualifiedName{Keyspace: from.Keyspace, Name: name})
		if err != nil {
			return err
		}
		copies = append(copies, c)
	}
	return point.RestoreTables(ctx, w.doorsOf(n).backups.Do, restore.Scratch{FS: vfs.NewMem(), Dir: "scratch"}, copies...)
}
