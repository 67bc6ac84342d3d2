// Command sqlite-backup lives through fourteen days of a SQLite inventory under
// three backup policies, and prints what each stores and what a restore needs.
//
//	go run ./examples/sqlite-backup
//
// It calls the code behind anillo-sqlite directly, so that it can set the date.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/sqlite"
	"github.com/anillodb/anillo/internal/vfs"
)

const (
	day  = 24 * time.Hour
	days = 14
)

// A policy takes a full backup on Sundays, and one of its own kind on other days.
type policy struct {
	name     string
	weekdays repo.Kind

	repository      *repo.Repository
	last            *repo.Backup
	changed, stored int64
}

func (p *policy) backUp(ctx context.Context, path, scratch string, now time.Time) (err error) {
	kind := p.weekdays
	if now.Weekday() == time.Sunday {
		kind = repo.Full
	}
	if p.last, err = sqlite.Create(ctx, p.repository, kind, path, scratch, now); err == nil {
		p.changed, p.stored = p.changed+p.last.Changed, p.stored+p.last.Stored
	}
	return err
}

// report proves the last backup by restoring it, and prints the policy's line.
func (p *policy) report(ctx context.Context, out io.Writer, scratch string) error {
	drill, err := p.repository.Drill(ctx, p.last, func(ctx context.Context, b *repo.Reader) (repo.Rows, error) {
		return sqlite.Rehearse(ctx, b, scratch)
	})
	if err == nil {
		fmt.Fprintf(out, "%-27s %5.2f MB %5.2f MB %7d %10d\n", p.name, float64(p.changed)/1e6, float64(p.stored)/1e6, len(p.last.Chain()), drill.Rows["movements"])
	}
	return err
}

func simulate(ctx context.Context, out io.Writer, dir string) error {
	sunday, path := time.Date(2026, time.March, 1, 23, 0, 0, 0, time.UTC), filepath.Join(dir, "inventory.db")
	db, err := openInventory(path, sunday)
	if err != nil {
		return err
	}
	defer db.Close()
	policies := []*policy{
		{name: "daily full", weekdays: repo.Full},
		{name: "Sunday full + differentials", weekdays: repo.Differential},
		{name: "Sunday full + incrementals", weekdays: repo.Incremental},
	}
	for _, p := range policies {
		folder := repo.Folder{FS: vfs.OS, Dir: filepath.Join(dir, string(p.weekdays))}
		if p.repository, err = repo.Open(ctx, folder, repo.Options{Passphrase: "an example", Create: true}); err != nil {
			return err
		}
	}
	for night := sunday; night.Before(sunday.Add(days * day)); night = night.Add(day) {
		if night.After(sunday) {
			err = db.trade(dailyMovements, night.Add(-day), day)
		}
		for _, p := range policies {
			if err == nil {
				err = p.backUp(ctx, path, dir, night)
			}
		}
	}
	fmt.Fprintf(out, "%-27s %8s %8s %7s %10s\n", "policy", "pages", "stored", "pieces", "movements")
	for _, p := range policies {
		if err == nil {
			err = p.report(ctx, out, dir)
		}
	}
	return err
}

func main() {
	dir, err := os.MkdirTemp("", "sqlite-backup-")
	if err == nil {
		err = errors.Join(simulate(context.Background(), os.Stdout, dir), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}
