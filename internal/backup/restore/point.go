// Package restore brings back a backup, or a later time that the archived commit logs reach.
//
// A restore first lays out the backup's SSTables, and any archived log, as a store of its own: a
// stage. Offline, that becomes the new data folder. Online, its rows are written to hidden
// tables, which take their names in one schema change.
//
// Invariants:
//   - What is restored appears whole or not at all.
//   - A front door's own tables are restored to a mark of the archive, so they show no half of a transaction.
//   - Only those keys of a file come back that counted in it, and that the backup's layout takes from its node.
package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// Latest stands for the end of the archive.
var Latest = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// A Point is a moment that can be restored: a backup, and the archived log that leads on from it.
type Point struct {
	Backup *repo.Reader
	Time   time.Time
	State  *metadata.State
	// Warning says what the point may lack.
	Warning string

	cut        *backup.Cut
	taken      *metadata.State // as of the backup
	repository *repo.Repository
	pieces     []repo.Log
	dropped    map[string]time.Time // when the archive shows each table to have gone
	// settled is the last mark before Time, if it is of several nodes. Their clocks
	// differ, so only there are their logs known to hold no half of a transaction.
	settled   archive.Positions
	settledAt time.Time
}

// DoorTime returns the moment that the point shows of a [plan.Door]'s tables.
func (p *Point) DoorTime() time.Time {
	if p.settled != nil {
		return p.settledAt
	}
	return p.Time
}

// At returns the moment of a backup.
func At(b *repo.Reader) (*Point, error) {
	cut, state, err := backup.ReadCut(b)
	if err != nil {
		return nil, err
	}
	return &Point{Backup: b, Time: b.Time, State: state, cut: cut, taken: state}, nil
}

// Advance moves the point to a later time, or to [Latest], if the archive reaches it without a gap.
func (p *Point) Advance(ctx context.Context, r *repo.Repository, to time.Time) error {
	if to.Before(p.Time) {
		return fmt.Errorf("backup %s is of %s, which is after the time to restore", p.Backup.ID, backup.FormatTime(p.Time))
	}
	logs, err := r.Logs(ctx, p.Backup.Source, p.cut.Started.Add(-archive.MaxSkew))
	if err != nil {
		return err
	}
	p.repository = r
	p.dropped = map[string]time.Time{}
	if len(p.State.Nodes) > 1 {
		p.settled = archive.PositionsOf(p.cut)
		p.settledAt = p.Time
	}
	if p.Time.Before(to) {
		err = p.follow(ctx, logs, to)
	}
	switch {
	case archive.Lost(err):
		return fmt.Errorf("%w; the latest time that backup %s leads to is %s", err, p.Backup.ID, backup.FormatTime(p.Time))
	case err != nil && !errors.Is(err, errArrived):
		return err
	case len(p.pieces) == 0 && p.Time.Before(to):
		return fmt.Errorf("no commit log is archived after backup %s of %s: a node does that with --backup-archive", p.Backup.ID, backup.FormatTime(p.Time))
	case p.Time.Before(to) && !to.Equal(Latest):
		return fmt.Errorf("the archive ends at %s: restore --to latest, or to an earlier time", backup.FormatTime(p.Time))
	}
	if gap := repo.FindGap(p.pieces); gap != nil && gap.To.After(p.cut.Started) {
		p.warn(fmt.Sprintf("%v; it held no rows that this restore needs, but may have held a change of the schema or of roles", gap))
	}
	return nil
}

var errArrived = errors.New("the time to restore is reached")

// follow takes in whole rounds of the archive until it fails, with errArrived if all is well.
func (p *Point) follow(ctx context.Context, logs []repo.Log, to time.Time) error {
	have := archive.PositionsOf(p.cut)
	var round []repo.Log
	return archive.Read(ctx, p.repository, "Checking the archive", logs, func(l repo.Log, next *archive.Piece) error {
		round = append(round, l)
		if err := have.Extend(next.Runs); err != nil {
			return err
		}
		if next.Mark == nil {
			return nil
		}
		if err := have.Reach(next.Mark); err != nil {
			return err
		}
		p.pieces = append(p.pieces, round...)
		round = nil
		if err := p.endRound(next, to); err != nil {
			return err
		}
		if p.Time.Before(to) {
			return nil
		}
		return errArrived
	})
}

// endRound takes in the end of a round, as far as it precedes the time to.
func (p *Point) endRound(end *archive.Piece, to time.Time) error {
	m := end.Mark
	switch {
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
		p.noteUnseenDepartures(state)
		p.State = state
	}
	return nil
}

// noteUnseenDepartures warns of a node that left while nobody archived. The rows that it handed on as files are in no other log.
func (p *Point) noteUnseenDepartures(next *metadata.State) {
	for _, n := range p.State.Nodes {
		seen := p.State.Move != nil && p.State.Move.Leaving == n.ID
		if n.InRing() && next.Node(n.ID) == nil && !seen && next.Speaks(metadata.Level5) {
			p.warn(fmt.Sprintf("%s left the cluster while no log was archived: its last writes may be missing where it had the only copy", n))
		}
	}
}

func (p *Point) warn(text string) { p.Warning = strings.TrimPrefix(p.Warning+"; "+text, "; ") }

// settle takes in a mark. A node that is cut off makes marks beside those of the others, so none takes a position back.
func (p *Point) settle(m *archive.Mark) {
	if len(m.Tails) < 2 {
		return
	}
	if p.settled == nil {
		p.settled = archive.Positions{}
		p.settledAt = p.Time
	}
	p.settled.Advance(m)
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
func (p *Point) replay(ctx context.Context, s *stage) error {
	if len(p.pieces) == 0 {
		return nil
	}
	applied := archive.PositionsOf(p.cut)
	return archive.Read(ctx, p.repository, "Replaying the archive", p.pieces, func(_ repo.Log, next *archive.Piece) error {
		for _, run := range next.Runs {
			err := run.Each(func(w storage.Logged) error {
				if w.End <= applied[run.Node] {
					return nil
				}
				return s.apply(ctx, slices.DeleteFunc(w.Mutation, func(u row.Update) bool {
					t := s.tables[u.Table]
					return t == nil || !p.shows(t, run.Node, w)
				}))
			})
			if err != nil {
				return err
			}
			applied[run.Node] = max(applied[run.Node], run.To)
		}
		return nil
	})
}

// shows reports whether a write that a node logged for a table came before the point.
func (p *Point) shows(t *schema.Table, node ring.NodeID, w storage.Logged) bool {
	if p.settled != nil && p.State.Schema.Keyspace(t.Keyspace).Internal {
		return w.End <= p.settled[node]
	}
	return w.Arrival <= p.Time.UnixMicro()
}
