package backup

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	// pieceBytes is the size from which a piece of the archive takes no more records.
	pieceBytes = 4 << 20
	// maxHistory is how many changes of the metadata wait to be archived. Older ones are lost.
	maxHistory = 1024
	// lastRoundTimeout bounds the archiving that a node does as it stops.
	lastRoundTimeout = 10 * time.Second
)

// positions gives a place in the commit log of each of some nodes.
type positions map[ring.NodeID]storage.Position

// A piece is one object of the archive.
type piece struct {
	States []stateRecord `json:"states,omitzero"`
	Runs   []run         `json:"runs,omitzero"`
	// Mark ends a round: it and the pieces before it hold all writes up to its time.
	Mark *mark `json:"mark,omitzero"`
}

type stateRecord struct {
	Time  time.Time `json:"time"`
	State []byte    `json:"state"`
}

// A run is a stretch of one node's log.
type run struct {
	Node ring.NodeID      `json:"node"`
	From storage.Position `json:"from"`
	To   storage.Position `json:"to"`

	records []byte
}

// A mark is where the nodes' logs ended at one moment, with their gates shut.
type mark struct {
	Time  time.Time `json:"time"`
	Tails positions `json:"tails"`
	// Gap is when a node was last found to have dropped log that was not archived.
	Gap time.Time `json:"gap,omitzero"`
	// Partial is set if so many nodes were out of reach that writes to a [Door]'s tables may be missing.
	Partial bool `json:"partial,omitzero"`
}

func (p *piece) encode() ([]byte, error) {
	header, err := json.Marshal(p)
	data := codec.AppendBytes(nil, header)
	for _, r := range p.Runs {
		data = codec.AppendBytes(data, r.records)
	}
	return data, err
}

func decodePiece(data []byte) (*piece, error) {
	p, in := new(piece), codec.NewReader(data)
	err := json.Unmarshal(in.Bytes(), p)
	for i := range p.Runs {
		p.Runs[i].records = in.Bytes()
	}
	return p, errors.Join(err, in.Err())
}

// readPieces visits pieces in order, until one cannot be read or visit fails.
func readPieces(ctx context.Context, r *repo.Repository, stage string, logs []repo.Log, visit func(repo.Log, *piece) error) error {
	return r.ReadLogs(ctx, stage, logs, func(l repo.Log, data []byte, d *repo.Damage) error {
		if d != nil {
			return d
		}
		p, err := decodePiece(data)
		if err != nil {
			return err
		}
		return visit(l, p)
	})
}

// readLog answers with the bounds of a run and its records.
func (s *Service) readLog(ctx context.Context, from, to storage.Position) ([]byte, error) {
	var records []byte
	start, end, err := s.cfg.Store.ReadLog(ctx, from, to, func(w storage.Logged) bool {
		records = binary.AppendVarint(binary.AppendUvarint(records, uint64(w.End)), w.Arrival)
		records = row.AppendMutation(records, w.Mutation)
		return len(records) < pieceBytes
	})
	return append(binary.AppendUvarint(binary.AppendUvarint(nil, uint64(start)), uint64(end)), records...), err
}

// each visits the run's records.
func (r *run) each(visit func(storage.Logged) error) error {
	var w storage.Logged
	for in := codec.NewReader(r.records); in.Len() > 0; {
		w.End, w.Arrival = storage.Position(in.Uvarint()), in.Varint()
		if w.Mutation = row.ReadMutation(w.Mutation[:0], in); in.Err() != nil {
			return in.Err()
		}
		if w.Mutation.Validate() != nil { // as a store's replay skips it
			continue
		}
		if err := visit(w); err != nil {
			return err
		}
	}
	return nil
}

// A change is a state of the metadata, and when this node learned of it.
type change struct {
	time  time.Time
	state *metadata.State
}

func (s *Service) remember(_, next *metadata.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history = append(s.history[max(0, len(s.history)+1-maxHistory):], change{s.cfg.Now(), next})
}

// An archiver copies the logs of all nodes to the repository, a round at a time.
type archiver struct {
	*Service
	repository *repo.Repository // nil until it is known where its archive ends
	archived   positions
	last       repo.Log
	gap        time.Time // for the next mark
}

func (s *Service) keepArchive(ctx context.Context) {
	a := &archiver{Service: s}
	for ctx.Err() == nil {
		a.tryRound(ctx)
		select {
		case <-ctx.Done():
		case <-s.roundWanted:
		case <-time.After(s.cfg.Archive):
		}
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
	a.setLeading(leads)
	if !leads {
		a.repository = nil
		a.noteOutcome(work, nil)
		return
	}
	r, err := a.Repository(ctx)
	if err != nil {
		return // Repository has reported it
	}
	err = panics.Survive(a.cfg.Logger, func() error { return a.round(ctx, r) })
	if ctx.Err() == nil {
		a.noteOutcome(work, err)
	}
}

func (a *archiver) setLeading(leads bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !leads {
		a.archivingSince, a.report.ArchivedTo = time.Time{}, time.Time{}
	} else if a.archivingSince.IsZero() {
		a.archivingSince = a.cfg.Now()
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
	p, size := new(piece), 0
	for node, tail := range m.Tails {
		for at := a.archived[node]; at < tail; {
			next, err := a.fetch(ctx, node, at, tail)
			if err != nil {
				return err
			}
			p.Runs, at = append(p.Runs, next), next.To
			if size += len(next.records); size >= pieceBytes {
				if err := a.store(ctx, r, p); err != nil {
					return err
				}
				p.Runs, size = nil, 0
			}
		}
	}
	return a.finish(ctx, r, p, m)
}

// maxLookBack is how many pieces are searched for the end of the archive. If it
// is not among them, the nodes' logs are archived from their start.
const maxLookBack = 16

// lastMark returns the newest mark that is wanted and can be read among the last pieces, or an empty one.
func lastMark(ctx context.Context, r *repo.Repository, logs []repo.Log, wanted func(*mark) bool) (*mark, error) {
	var end *mark
	for i := len(logs) - 1; i >= max(0, len(logs)-maxLookBack) && end == nil; i-- {
		err := readPieces(ctx, r, "", logs[i:i+1], func(_ repo.Log, p *piece) error {
			if p.Mark != nil && wanted(p.Mark) {
				end = p.Mark
			}
			return nil
		})
		if err != nil && !damaged(err) {
			return nil, err
		}
	}
	return cmp.Or(end, &mark{Tails: positions{}}), nil
}

// findEnd learns where a repository's archive ends.
func (a *archiver) findEnd(ctx context.Context, r *repo.Repository) error {
	logs, err := r.Logs(ctx, a.source(), time.Time{})
	if err != nil {
		return err
	}
	end, err := lastMark(ctx, r, logs, func(*mark) bool { return true })
	if err != nil {
		return err
	}
	a.repository, a.archived, a.gap, a.last = r, end.Tails, end.Gap, repo.Log{}
	if len(logs) > 0 {
		a.last = logs[len(logs)-1]
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.report.ArchivedTo = end.Time
	return nil
}

func damaged(err error) bool {
	_, ok := errors.AsType[*repo.Damage](err)
	return ok
}

// markTails also tells each node how much of its log it may now discard.
func (a *archiver) markTails(ctx context.Context, nodes []ring.NodeID) (*mark, error) {
	m, tails := &mark{Tails: positions{}}, make([]storage.Position, len(nodes))
	err := a.mark(ctx, nodes, func() error {
		m.Time = a.cfg.Now()
		return each(ctx, nodes, func(i int, node ring.NodeID) (err error) {
			tails[i], err = ask[storage.Position](ctx, a.Do, Request{Op: opTail, Node: node, From: int64(a.archived[node])})
			return err
		})
	})
	for i, node := range nodes {
		m.Tails[node] = tails[i]
	}
	state := a.cfg.Cluster.State()
	for _, keyspace := range state.Schema.Keyspaces() {
		if keyspace.Internal && checkCoverage(state, keyspace, nodes) != nil {
			m.Partial = true
		}
	}
	return m, err
}

func (a *archiver) fetch(ctx context.Context, node ring.NodeID, from, to storage.Position) (run, error) {
	answer, err := a.Do(ctx, Request{Op: opLog, Node: node, From: int64(from), To: int64(to)})
	if err != nil {
		return run{}, err
	}
	in := codec.NewReader(answer)
	r := run{Node: node, From: storage.Position(in.Uvarint()), To: storage.Position(in.Uvarint()), records: in.Rest()}
	if r.From > from {
		a.cfg.Logger.Info("a node's log does not reach back to the end of the archive; a backup will bridge the gap", "node", node)
		a.gap = a.cfg.Now()
		a.wanted.Raise()
	}
	return r, in.Err()
}

func (a *archiver) store(ctx context.Context, r *repo.Repository, p *piece) error {
	data, err := p.encode()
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
func (a *archiver) finish(ctx context.Context, r *repo.Repository, p *piece, m *mark) error {
	a.mu.Lock()
	changes := a.history
	a.mu.Unlock()
	var epoch uint64
	for _, c := range changes {
		encoded, err := c.state.Encode()
		if err != nil {
			return err
		}
		p.States, epoch = append(p.States, stateRecord{c.time, encoded}), c.state.Epoch
	}
	tails := maps.Clone(a.archived) // a node that is down stays where it was
	maps.Copy(tails, m.Tails)
	p.Mark = &mark{Time: m.Time, Tails: tails}
	if a.cfg.Cluster.State().Speaks(metadata.Level3) {
		p.Mark.Gap, p.Mark.Partial = a.gap, m.Partial
	}
	if err := a.store(ctx, r, p); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.history = slices.DeleteFunc(a.history, func(c change) bool { return c.state.Epoch <= epoch })
	a.report.ArchivedTo = m.Time
	return nil
}
