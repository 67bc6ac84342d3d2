package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/storage"
)

// An audit follows a cluster's archive, and checks that its pieces decode and that each
// node's runs join up. The numbers of the pieces cannot show that the first ones are
// missing, or those of a release that did not number them.
type audit struct {
	have Positions
	// previous is the last piece seen, and reached the time up to which the archive is known.
	previous repo.Log
	reached  time.Time
	// anchor, until the first piece, is the oldest backup that the archive must lead on from.
	anchor   *backup.Cut
	warnings []string
}

func newAudit(ctx context.Context, r *repo.Repository, own repo.Backups) (*audit, error) {
	a := &audit{have: Positions{}}
	recent := own.Whole().WithLogs()
	if len(recent) == 0 {
		return a, nil
	}
	reader, err := r.Read(ctx, recent[0])
	if damaged(err) {
		return a, nil // which is for others to report
	}
	if err != nil {
		return nil, err
	}
	a.anchor, _, err = backup.ReadCut(reader)
	return a, err
}

// visit takes in the next piece, whose data is nil if it cannot be read.
func (a *audit) visit(l repo.Log, data []byte) error {
	if a.anchor != nil && l.Time().After(a.anchor.Started) {
		a.have = PositionsOf(a.anchor)
		a.reached = a.anchor.Time
	}
	previous, from := a.previous, a.reached
	a.anchor = nil
	a.previous = l
	a.reached = l.Time()
	if data == nil {
		a.have = Positions{}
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
			backup.FormatTime(from), backup.FormatTime(a.reached)))
	default:
		return &repo.Gap{From: from, To: a.reached}
	}
	return nil
}

// joins moves the positions to the end of a piece, and reports whether they met no gap.
func (a *audit) joins(p *Piece) bool {
	err := a.have.Extend(p.Runs)
	if p.Mark != nil {
		err = cmp.Or(err, a.have.Reach(p.Mark))
		a.have.Advance(p.Mark)
	}
	return err == nil
}

// check decodes all that a restore would.
func (p *Piece) check() (err error) {
	for _, r := range p.Runs {
		err = errors.Join(err, r.Each(func(storage.Logged) error { return nil }))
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
		if b.Engine != backup.Engine || slices.ContainsFunc(audits, func(a repo.LogAudit) bool { return a.Source == b.Source }) {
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

// CheckGaps looks for missing pieces in the archive of the cluster that has some backups.
func CheckGaps(ctx context.Context, r *repo.Repository, source string, backups repo.Backups) error {
	a, err := newAudit(ctx, r, backups)
	if err != nil {
		return err
	}
	return r.CheckLogs(ctx, source, a.of(source))
}

// AuditSince reads and audits the part of a cluster's archive that leads on from a time.
func AuditSince(ctx context.Context, r *repo.Repository, source string, since time.Time) error {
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
	first := slices.IndexFunc(logs, func(l repo.Log) bool { return l.Time().After(since.Add(-MaxSkew)) })
	if first < 0 {
		return nil
	}
	if first > 0 { // the piece before says where the logs stood, so no backup has to
		logs = logs[first-1:]
		a.anchor = nil
	}
	return r.ReadLogs(ctx, "Checking the archive", logs, func(l repo.Log, data []byte, d *repo.Damage) error {
		if d != nil && !d.Missing { // a missing one has been pruned meanwhile
			return d
		}
		return a.visit(l, data)
	})
}
