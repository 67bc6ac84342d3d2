package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/storage"
)

// An audit follows a cluster's archive, and checks that its pieces decode and that each
// node's runs join up. The numbers of the pieces cannot show that the first ones are
// missing, or those of a release that did not number them.
type audit struct {
	have positions
	// previous is the last piece seen, and reached the time up to which the archive is known.
	previous repo.Log
	reached  time.Time
	// anchor, until the first piece, is the oldest backup that the archive must lead on from.
	anchor   *Point
	warnings []string
}

func newAudit(ctx context.Context, r *repo.Repository, own repo.Backups) (*audit, error) {
	a := &audit{have: positions{}}
	recent := own.Whole().WithLogs()
	if len(recent) == 0 {
		return a, nil
	}
	reader, err := r.Read(ctx, recent[0])
	if damaged(err) {
		return a, nil // which is for others to report
	} else if err != nil {
		return nil, err
	}
	a.anchor, err = At(reader)
	return a, err
}

// visit takes in the next piece, whose data is nil if it cannot be read.
func (a *audit) visit(l repo.Log, data []byte) error {
	if a.anchor != nil && l.Time().After(a.anchor.cut.Started) {
		a.have, a.reached = a.anchor.snapshotPositions(), a.anchor.Time
	}
	previous, from := a.previous, a.reached
	a.anchor, a.previous, a.reached = nil, l, l.Time()
	if data == nil {
		a.have = positions{}
		return nil
	}
	p, err := decodePiece(data)
	if err == nil {
		err = p.check()
	}
	if err != nil {
		return fmt.Errorf("the piece %s of the archive: %w", l.Name, err)
	}
	switch {
	case a.joins(p):
	case l.Follows(previous):
		a.warnings = append(a.warnings, fmt.Sprintf("a node dropped some of its log before it was archived, between %s and %s: later times need a later backup",
			formatTime(from), formatTime(a.reached)))
	default:
		return &repo.Gap{From: from, To: a.reached}
	}
	return nil
}

// joins moves the positions to the end of a piece, and reports whether they met no gap.
func (a *audit) joins(p *piece) bool {
	err := a.have.extend(p.Runs)
	if p.Mark != nil {
		err = cmp.Or(err, a.have.reach(p.Mark))
		for node, tail := range p.Mark.Tails {
			a.have[node] = max(a.have[node], tail)
		}
	}
	return err == nil
}

// check decodes all that a restore would.
func (p *piece) check() (err error) {
	for _, r := range p.Runs {
		err = errors.Join(err, r.each(func(storage.Logged) error { return nil }))
	}
	for _, record := range p.States {
		_, malformed := metadata.DecodeState(record.State)
		err = errors.Join(err, malformed)
	}
	return err
}

// Audits returns an audit, good for one use, of each cluster's archive.
func Audits(ctx context.Context, r *repo.Repository) ([]repo.LogAudit, error) {
	all, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	var audits []repo.LogAudit
	for _, b := range all {
		if b.Engine != Engine || slices.ContainsFunc(audits, func(a repo.LogAudit) bool { return a.Source == b.Source }) {
			continue
		}
		a, err := newAudit(ctx, r, all.Of(b.Source))
		if err != nil {
			return nil, err
		}
		audits = append(audits, a.of(b.Source))
	}
	return audits, nil
}

func (a *audit) of(source string) repo.LogAudit {
	return repo.LogAudit{Source: source, Visit: a.visit, Warnings: func() []string { return a.warnings }}
}

// auditArchive audits the part of the archive that leads on from the point's backup.
func (p *Point) auditArchive(ctx context.Context) error {
	r, source := p.Backup.Repository(), p.Backup.Source
	logs, err := r.Logs(ctx, source, time.Time{})
	if err != nil || len(logs) == 0 {
		return err
	}
	all, err := r.List(ctx)
	if err != nil {
		return err
	}
	a, err := newAudit(ctx, r, all.Of(source))
	if err != nil {
		return err
	}
	if first := slices.IndexFunc(logs, func(l repo.Log) bool { return l.Time().After(p.cut.Started.Add(-maxSkew)) }); first < 0 {
		return nil
	} else if first > 0 {
		logs, a.anchor = logs[first-1:], nil
	}
	return r.ReadLogs(ctx, "Checking the archive", logs, func(l repo.Log, data []byte, d *repo.Damage) error {
		if d != nil && !d.Missing { // a missing one has been pruned meanwhile
			return d
		}
		return a.visit(l, data)
	})
}
