package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Rows counts the rows of each table.
type Rows map[string]int64

// Unchecked is the count of a table that only its own application can read.
const Unchecked = -1

// Compare returns an error that names each table whose count is not the recorded one.
func (got Rows) Compare(recorded Rows) error {
	tables := Rows{}
	maps.Copy(tables, recorded)
	maps.Copy(tables, got)
	var differences []string
	for _, table := range slices.Sorted(maps.Keys(tables)) {
		if got[table] != recorded[table] {
			differences = append(differences, fmt.Sprintf("%s has %d rows, and had %d when it was backed up", table, got[table], recorded[table]))
		}
	}
	if differences != nil {
		return errors.New(strings.Join(differences, "; "))
	}
	return nil
}

// A DrillReport describes a drill that has passed.
type DrillReport struct {
	Backup  *Backup `json:"backup"`
	Rows    Rows    `json:"rows"`
	Seconds float64 `json:"seconds"`
}

// A Rehearsal restores a backup in a scratch place, checks it, and returns its row counts.
type Rehearsal func(context.Context, *Reader) (Rows, error)

// Drill rehearses the restore of a backup, checks that its database's log lacks no piece, and
// records the outcome. If only the recording fails, it returns both the report and that error.
func (r *Repository) Drill(ctx context.Context, b *Backup, rehearse Rehearsal) (*DrillReport, error) {
	r, seen := r.tracking()
	started := r.now()
	rows, err := r.rehearse(ctx, b, rehearse)
	var report *DrillReport
	var outcome error
	if err != nil {
		err = fmt.Errorf("the drill of backup %s failed: %w", b.ID, r.Explain(ctx, err))
		outcome = err
	} else {
		report = &DrillReport{Backup: b, Rows: rows, Seconds: r.now().Sub(started).Seconds()}
		if names := seen.sorted(); len(names) > 0 {
			outcome = &Overwrite{names}
		}
	}
	if ctx.Err() != nil {
		return report, err
	}
	return report, errors.Join(err, r.Record(ctx, Note{Event: Drill, Backup: b.ID, Source: b.Source}, outcome))
}

func (r *Repository) rehearse(ctx context.Context, b *Backup, rehearse Rehearsal) (Rows, error) {
	reader, err := r.Read(ctx, b)
	if err != nil {
		return nil, err
	}
	rows, err := rehearse(ctx, reader)
	if err != nil {
		return nil, err
	}
	if err := r.CheckLogs(ctx, b.Source); err != nil {
		return nil, err
	}
	return rows, r.checkKey(ctx)
}
