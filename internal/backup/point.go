package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// Latest stands for the end of the archive.
var Latest = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// maxSkew is how far the clock that names the archive's pieces may be behind the one that timed a backup.
const maxSkew = time.Minute

// A Point is a moment that can be restored: a backup, and the archived log that leads on from it.
type Point struct {
	Backup *repo.Reader
	Time   time.Time
	State  *metadata.State
	// Warning says what the point may lack.
	Warning string

	cut        cut
	taken      *metadata.State // as of the backup
	repository *repo.Repository
	pieces     []repo.Log
	dropped    map[string]time.Time // when the archive shows each table to have gone
	// settled is the last mark before Time, if it is of several nodes. Their clocks
	// differ, so only there are their logs known to hold no half of a transaction.
	settled   positions
	settledAt time.Time
}

// DoorTime returns the moment that the point shows of a [Door]'s tables.
func (p *Point) DoorTime() time.Time {
	if p.settled != nil {
		return p.settledAt
	}
	return p.Time
}

// At returns the moment of a backup.
func At(b *repo.Reader) (p *Point, err error) {
	p = &Point{Backup: b, Time: b.Time}
	if err := b.Contents(&p.cut); err != nil {
		return nil, err
	}
	p.taken, err = metadata.DecodeState(p.cut.State)
	p.State = p.taken
	return p, err
}

// holds reports whether the backup has the data of some tables. It knows the schema of all.
func (p *Point) holds(tables ...*schema.Table) bool {
	return p.cut.Only == nil || !slices.ContainsFunc(tables, func(t *schema.Table) bool { return !slices.Contains(p.cut.Only, t.Storage) })
}

func (p *Point) snapshotPositions() positions {
	at := positions{}
	for _, sh := range p.cut.Shares {
		at[sh.Node] = sh.Position
	}
	return at
}

// Advance moves the point to a later time, or to [Latest], if the archive reaches it without a gap.
func (p *Point) Advance(ctx context.Context, r *repo.Repository, to time.Time) error {
	if to.Before(p.Time) {
		return fmt.Errorf("backup %s is of %s, which is after the time to restore", p.Backup.ID, formatTime(p.Time))
	}
	logs, err := r.Logs(ctx, p.Backup.Source, p.cut.Started.Add(-maxSkew))
	if err != nil {
		return err
	}
	p.repository, p.dropped = r, map[string]time.Time{}
	if len(p.State.Nodes) > 1 {
		p.settled, p.settledAt = p.snapshotPositions(), p.Time
	}
	if p.Time.Before(to) {
		err = p.follow(ctx, logs, to)
	}
	switch {
	case Lost(err):
		return fmt.Errorf("%w; the latest time that backup %s leads to is %s", err, p.Backup.ID, formatTime(p.Time))
	case err != nil && !errors.Is(err, errArrived):
		return err
	case len(p.pieces) == 0 && p.Time.Before(to):
		return fmt.Errorf("no commit log is archived after backup %s of %s: a node does that with --backup-archive", p.Backup.ID, formatTime(p.Time))
	case p.Time.Before(to) && !to.Equal(Latest):
		return fmt.Errorf("the archive ends at %s: restore --to latest, or to an earlier time", formatTime(p.Time))
	}
	if gap := repo.FindGap(p.pieces); gap != nil && gap.To.After(p.cut.Started) {
		p.Warning = fmt.Sprintf("%v; it held no rows that this restore needs, but may have held a change of the schema or of roles", gap)
	}
	return nil
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

var (
	errGap     = errors.New("the archived commit log has a gap")
	errArrived = errors.New("the time to restore is reached")
)

// Lost reports whether an error means that a repository lacks what a restore needs.
func Lost(err error) bool { return errors.Is(err, errGap) || damaged(err) }

// follow takes in whole rounds of the archive until it fails, with errArrived if all is well.
func (p *Point) follow(ctx context.Context, logs []repo.Log, to time.Time) error {
	have := p.snapshotPositions()
	var round []repo.Log
	return readPieces(ctx, p.repository, "Checking the archive", logs, func(l repo.Log, next *piece) error {
		round = append(round, l)
		if err := have.extend(next.Runs); err != nil || next.Mark == nil {
			return err
		}
		if err := have.reach(next.Mark); err != nil {
			return err
		}
		p.pieces, round = append(p.pieces, round...), nil
		if err := p.pass(next, to); err != nil || p.Time.Before(to) {
			return err
		}
		return errArrived
	})
}

// extend moves the positions over runs. A node that is new to them starts where its first run does.
func (have positions) extend(runs []run) (err error) {
	for _, r := range runs {
		if at, known := have[r.Node]; known && r.From > at {
			err = errGap
		}
		have[r.Node] = max(have[r.Node], r.To)
	}
	return err
}

// reach checks that no piece before a mark is missing.
func (have positions) reach(m *mark) error {
	for node, tail := range m.Tails {
		if at, known := have[node]; known && at < tail {
			return errGap
		}
	}
	return nil
}

// pass takes in the end of a round, as far as it precedes the time to.
func (p *Point) pass(end *piece, to time.Time) error {
	switch m := end.Mark; {
	case m.Time.After(to):
		p.Time = to
	case m.Time.After(p.Backup.Time):
		p.settle(m)
		p.Time = later(p.Time, m.Time)
	}
	for _, record := range end.States {
		if record.Time.After(to) {
			break
		}
		state, err := metadata.DecodeState(record.State)
		if err != nil {
			return err
		}
		if state.Epoch <= p.State.Epoch {
			continue
		}
		for _, t := range p.State.Schema.Tables() {
			if state.Schema.Table(t.Keyspace, t.Name) == nil {
				p.dropped[t.Keyspace+"."+t.Name] = record.Time
			}
		}
		p.State = state
	}
	return nil
}

// settle takes in a mark. A node that is cut off makes marks beside those of the others, so none takes a position back.
func (p *Point) settle(m *mark) {
	if len(m.Tails) < 2 {
		return
	}
	if p.settled == nil {
		p.settled, p.settledAt = positions{}, p.Time
	}
	for node, tail := range m.Tails {
		p.settled[node] = max(p.settled[node], tail)
	}
	if !m.Partial {
		p.settledAt = later(p.settledAt, m.Time)
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// replay applies the archived writes of the stage's tables that arrived by the point's time.
func (p *Point) replay(ctx context.Context, stage *Stage) error {
	if len(p.pieces) == 0 {
		return nil
	}
	applied := p.snapshotPositions()
	return readPieces(ctx, p.repository, "Replaying the archive", p.pieces, func(_ repo.Log, next *piece) error {
		for _, r := range next.Runs {
			err := r.each(func(w storage.Logged) error {
				if w.End <= applied[r.Node] {
					return nil
				}
				return stage.apply(ctx, slices.DeleteFunc(w.Mutation, func(u row.Update) bool {
					t := stage.tables[u.Table]
					if t != nil && p.settled != nil && p.State.Schema.Keyspace(t.Keyspace).Internal {
						return w.End > p.settled[r.Node]
					}
					return t == nil || w.Arrival > p.Time.UnixMicro()
				}))
			})
			if applied[r.Node] = max(applied[r.Node], r.To); err != nil {
				return err
			}
		}
		return nil
	})
}
