// Package archive is the format of a cluster's archived commit logs, and checks that they join up.
// docs/formats/backup.md gives the bytes.
//
// Invariant: the archive grows in rounds. A round's last piece has a [Mark], and only
// up to a mark is the archive known to hold every acknowledged write.
package archive

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// MaxSkew is how far the clock that names the pieces may be behind the one that timed a backup.
const MaxSkew = time.Minute

// maxLookBack is how many pieces are searched for the end of the archive. If it
// is not among them, the nodes' logs are archived from their start.
const maxLookBack = 16

// ErrGap means that some of a node's log is not in the archive.
var ErrGap = errors.New("the archived commit log has a gap")

// A Piece is one object of the archive.
type Piece struct {
	States []StateRecord `json:"states,omitzero"`
	Runs   []Run         `json:"runs,omitzero"`
	// Mark ends a round: it and the pieces before it hold all writes up to its time.
	Mark *Mark `json:"mark,omitzero"`
}

// A StateRecord is an encoded state of the metadata, and when the archiving node learned of it.
type StateRecord struct {
	Time  time.Time `json:"time"`
	State []byte    `json:"state"`
}

// A Run is a stretch of one node's log.
type Run struct {
	Node ring.NodeID      `json:"node"`
	From storage.Position `json:"from"`
	To   storage.Position `json:"to"`
	// Records are as [AppendRecord] writes them.
	Records []byte `json:"-"`
}

// A Mark is where the nodes' logs ended at one moment, with their gates shut.
type Mark struct {
	Time  time.Time `json:"time"`
	Tails Positions `json:"tails"`
	// Gap is when a node was last found to have dropped log that was not archived.
	Gap time.Time `json:"gap,omitzero"`
	// Partial is set if so many nodes were out of reach that writes to a front door's own tables may be missing.
	Partial bool `json:"partial,omitzero"`
}

// Encode returns the bytes of the piece's object.
func (p *Piece) Encode() ([]byte, error) {
	header, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	data := codec.AppendBytes(nil, header)
	for _, r := range p.Runs {
		data = codec.AppendBytes(data, r.Records)
	}
	return data, nil
}

func decodePiece(data []byte) (*Piece, error) {
	p := new(Piece)
	in := codec.NewReader(data)
	err := json.Unmarshal(in.Bytes(), p)
	for i := range p.Runs {
		p.Runs[i].Records = in.Bytes()
	}
	return p, errors.Join(err, in.Err())
}

// AppendRecord appends one logged write to the records of a run.
func AppendRecord(records []byte, w storage.Logged) []byte {
	records = binary.AppendUvarint(records, uint64(w.End))
	records = binary.AppendVarint(records, w.Arrival)
	return row.AppendMutation(records, w.Mutation)
}

// Each visits the run's records. A mutation is valid only during the call.
func (r *Run) Each(visit func(storage.Logged) error) error {
	var w storage.Logged
	in := codec.NewReader(r.Records)
	for in.Len() > 0 {
		w.End = storage.Position(in.Uvarint())
		w.Arrival = in.Varint()
		w.Mutation = row.ReadMutation(w.Mutation[:0], in)
		if in.Err() != nil {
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

// Read visits pieces in order, until one cannot be read or visit fails. Its progress is shown under the name stage.
func Read(ctx context.Context, r *repo.Repository, stage string, logs []repo.Log, visit func(repo.Log, *Piece) error) error {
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

// LastMark returns the newest mark that is wanted and can be read among the last pieces, or an empty one.
func LastMark(ctx context.Context, r *repo.Repository, logs []repo.Log, wanted func(*Mark) bool) (*Mark, error) {
	recent := logs[max(0, len(logs)-maxLookBack):]
	for _, l := range slices.Backward(recent) {
		var mark *Mark
		err := Read(ctx, r, "", []repo.Log{l}, func(_ repo.Log, p *Piece) error {
			mark = p.Mark
			return nil
		})
		if err != nil && !damaged(err) {
			return nil, err
		}
		if mark != nil && wanted(mark) {
			return mark, nil
		}
	}
	return &Mark{Tails: Positions{}}, nil
}

// Lost reports whether an error means that a repository lacks what a restore needs.
func Lost(err error) bool { return errors.Is(err, ErrGap) || damaged(err) }

func damaged(err error) bool {
	_, ok := errors.AsType[*repo.Damage](err)
	return ok
}

// Positions gives a place in the commit log of each of some nodes.
type Positions map[ring.NodeID]storage.Position

// PositionsOf returns where the nodes' logs ended at a cut.
func PositionsOf(c *backup.Cut) Positions {
	at := Positions{}
	for _, snapshot := range c.Snapshots {
		at[snapshot.Node] = snapshot.Position
	}
	return at
}

// Extend moves the positions over runs, and returns [ErrGap] if that passed over anything.
// A node that is new to them starts where its first run does.
func (p Positions) Extend(runs []Run) (err error) {
	for _, r := range runs {
		at, known := p[r.Node]
		if known && r.From > at {
			err = ErrGap
		}
		p[r.Node] = max(at, r.To)
	}
	return err
}

// Reach returns [ErrGap] if a piece before a mark is missing.
func (p Positions) Reach(m *Mark) error {
	for node, tail := range m.Tails {
		at, known := p[node]
		if known && at < tail {
			return ErrGap
		}
	}
	return nil
}

// Advance moves the positions up to a mark, and none of them back.
func (p Positions) Advance(m *Mark) {
	for node, tail := range m.Tails {
		p[node] = max(p[node], tail)
	}
}
