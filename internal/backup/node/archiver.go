package node

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// pieceBytes is the size from which a piece of the archive takes no more records.
	pieceBytes = 4 << 20
	// maxHistory is how many changes of the metadata wait to be archived. Older ones are lost.
	maxHistory = 1024
	// lastRoundTimeout bounds the archiving that a node does as it stops.
	lastRoundTimeout = 10 * time.Second
)

// readLog answers with the bounds of a run and its records.
func (s *Service) readLog(ctx context.Context, from, to storage.Position) ([]byte, error) {
	var records []byte
	start, end, err := s.store.ReadLog(ctx, from, to, func(w storage.Logged) bool {
		records = archive.AppendRecord(records, w)
		return len(records) < pieceBytes
	})
	bounds := binary.AppendUvarint(nil, uint64(start))
	bounds = binary.AppendUvarint(bounds, uint64(end))
	return append(bounds, records...), err
}

// A change is a state of the metadata, and when this node learned of it.
type change struct {
	time  time.Time
	state *metadata.State
}

// An archiver copies the logs of all nodes to the repository, a round at a time.
type archiver struct {
	*Service
	roundWanted inline.Signal // has the next round start at once

	mu      sync.Mutex
	history []change // of the metadata, since the last round

	// These belong to run.
	repository *repo.Repository // nil until it is known where its archive ends
	archived   archive.Positions
	last       repo.Log
	gap        time.Time // for the next mark
}

func (a *archiver) remember(_, next *metadata.State) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.history) == maxHistory {
		a.history = a.history[1:]
	}
	a.history = append(a.history, change{time: a.cfg.Now(), state: next})
}

// run archives until ctx ends, and then once more.
func (a *archiver) run(ctx context.Context) {
	for ctx.Err() == nil {
		a.tryRound(ctx)
		_ = wait.SleepOrWake(ctx, a.cfg.Archive, a.roundWanted) // the loop notices Close
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastRoundTimeout)
	defer cancel()
	a.tryRound(ctx)
}

func (a *archiver) tryRound(ctx context.Context) {
	const work = "archive the commit log"
	leads := a.leads(ctx, archives)
	if ctx.Err() != nil {
		return
	}
	a.reporter.noteArchiving(leads)
	if !leads {
		a.repository = nil
		a.reporter.NoteOutcome(work, nil)
		return
	}
	r, err := a.Repository(ctx)
	if err != nil {
		return // Repository has reported it
	}
	err = panics.Survive(a.cfg.Logger, func() error { return a.round(ctx, r) })
	if ctx.Err() == nil {
		a.reporter.NoteOutcome(work, err)
	}
}

func (a *archiver) round(ctx context.Context, r *repo.Repository) error {
	if r != a.repository {
		if err := a.findEnd(ctx, r); err != nil {
			return err
		}
	}
	m, err := a.markTails(ctx, a.liveNodes(ctx, a.cfg.Cluster.State()))
	if err != nil {
		return err
	}
	p := new(archive.Piece)
	size := 0
	for node, tail := range m.Tails {
		for at := a.archived[node]; at < tail; {
			next, err := a.fetch(ctx, node, at, tail)
			if err != nil {
				return err
			}
			at = next.To
			p.Runs = append(p.Runs, next)
			size += len(next.Records)
			if size < pieceBytes {
				continue
			}
			if err := a.store(ctx, r, p); err != nil {
				return err
			}
			p.Runs = nil
			size = 0
		}
	}
	return a.finish(ctx, r, p, m)
}

// findEnd learns where a repository's archive ends.
func (a *archiver) findEnd(ctx context.Context, r *repo.Repository) error {
	logs, err := r.Logs(ctx, a.source(), time.Time{})
	if err != nil {
		return err
	}
	end, err := archive.LastMark(ctx, r, logs, func(*archive.Mark) bool { return true })
	if err != nil {
		return err
	}
	a.repository = r
	a.archived = end.Tails
	a.gap = end.Gap
	a.last = repo.Log{}
	if len(logs) > 0 {
		a.last = logs[len(logs)-1]
	}
	a.reporter.noteArchivedTo(end.Time)
	return nil
}

// markTails also tells each node how much of its log it may now discard.
func (a *archiver) markTails(ctx context.Context, nodes []ring.NodeID) (*archive.Mark, error) {
	m := &archive.Mark{Tails: archive.Positions{}}
	tails := make([]storage.Position, len(nodes))
	err := a.withGatesShut(ctx, nodes, func() error {
		m.Time = a.cfg.Now()
		return wait.Each(ctx, nodes, func(i int, node ring.NodeID) (err error) {
			tails[i], err = backup.Ask[storage.Position](ctx, a.Do, backup.Request{Op: backup.OpTail, Node: node, From: int64(a.archived[node])})
			return err
		})
	})
	for i, node := range nodes {
		m.Tails[node] = tails[i]
	}
	state := a.cfg.Cluster.State()
	for _, keyspace := range state.Schema.Keyspaces() {
		if keyspace.Internal && checkCoverage(state, keyspace, nodes, nil) != nil {
			m.Partial = true
		}
	}
	return m, err
}

func (a *archiver) fetch(ctx context.Context, node ring.NodeID, from, to storage.Position) (archive.Run, error) {
	answer, err := a.Do(ctx, backup.Request{Op: backup.OpLog, Node: node, From: int64(from), To: int64(to)})
	if err != nil {
		return archive.Run{}, err
	}
	in := codec.NewReader(answer)
	r := archive.Run{Node: node, From: storage.Position(in.Uvarint()), To: storage.Position(in.Uvarint()), Records: in.Rest()}
	if r.From > from {
		a.cfg.Logger.Info("a node's log does not reach back to the end of the archive; a backup will bridge the gap", "node", node)
		a.gap = a.cfg.Now()
		a.runner.BridgeGap()
	}
	return r, in.Err()
}

func (a *archiver) store(ctx context.Context, r *repo.Repository, p *archive.Piece) error {
	data, err := p.Encode()
	if err != nil {
		return err
	}
	appended, err := r.AppendLog(ctx, a.source(), a.last, data)
	if err != nil {
		return err
	}
	a.last = appended
	for _, stored := range p.Runs {
		a.archived[stored.Node] = stored.To
	}
	return nil
}

// finish stores the round's last piece, with its mark and the changes of the metadata.
func (a *archiver) finish(ctx context.Context, r *repo.Repository, p *archive.Piece, m *archive.Mark) error {
	a.mu.Lock()
	changes := a.history
	a.mu.Unlock()
	var epoch uint64
	for _, c := range changes {
		encoded, err := c.state.Encode()
		if err != nil {
			return err
		}
		p.States = append(p.States, archive.StateRecord{Time: c.time, State: encoded})
		epoch = c.state.Epoch
	}
	tails := maps.Clone(a.archived) // a node that is down stays where it was
	maps.Copy(tails, m.Tails)
	p.Mark = &archive.Mark{Time: m.Time, Tails: tails}
	if a.cfg.Cluster.State().Speaks(metadata.Level3) {
		p.Mark.Gap = a.gap
		p.Mark.Partial = m.Partial
	}
	if err := a.store(ctx, r, p); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history = slices.DeleteFunc(a.history, func(c change) bool { return c.state.Epoch <= epoch })
	a.reporter.noteArchivedTo(m.Time)
	return nil
}
