package backup

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

// A cut is a cluster at one moment: a snapshot on each live node, and the metadata.
// It is what a backup stores besides the files.
type cut struct {
	// Started is before every snapshot, and Time after.
	Started time.Time `json:"started"`
	Time    time.Time `json:"time"`
	State   []byte    `json:"state"`
	Shares  []*share  `json:"shares"`
	// Only, if set, lists the tables that a backup is confined to.
	Only []row.TableID `json:"only,omitzero"`
}

// A share is one node's snapshot.
type share struct {
	Node     ring.NodeID      `json:"node"`
	Session  string           `json:"session,omitzero"`
	Position storage.Position `json:"position"`
	Tables   []*heldTable     `json:"tables"`
}

type heldTable struct {
	ID    row.TableID `json:"id"`
	Files []heldFile  `json:"files"`
	// Rows counts what is alive in the files at the cut's time.
	Rows int64 `json:"rows"`
}

type heldFile struct {
	Name    string `json:"name"`
	Size    int64  `json:"size"`
	Level   int    `json:"level"`
	Version string `json:"version"`
}

var (
	errMoving       = errors.New("data is moving between nodes: back up when 'anillo status' shows that it has settled")
	errRestoreEnded = errors.New("restores kept ending while the snapshots were taken: back up again")
)

const (
	// probeTimeout is how long a node that gossip calls dead has to prove otherwise.
	probeTimeout = 2 * time.Second
	// maxSettleWait is how long a backup waits for a move to end.
	maxSettleWait = 30 * time.Second
	// maxCutAttempts is how often snapshots are taken while restores spoil them.
	maxCutAttempts = 8
)

// liveNodes does not go by gossip alone: a node that is wrongly left out would keep its gate open.
func (s *Service) liveNodes(ctx context.Context, state *metadata.State) []ring.NodeID {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	live := make([]ring.NodeID, len(state.Nodes))
	_ = each(ctx, state.Nodes, func(i int, n *metadata.Node) (err error) { // a failure is an answer
		if !s.cfg.Cluster.Alive(n.ID) {
			_, err = s.Do(ctx, Request{Op: opDuties, Node: n.ID})
		}
		if err == nil {
			live[i] = n.ID
		}
		return err
	})
	return slices.DeleteFunc(live, func(id ring.NodeID) bool { return id == 0 })
}

func (s *Service) settledState(ctx context.Context) (*metadata.State, error) {
	ctx, cancel := context.WithTimeout(ctx, maxSettleWait)
	defer cancel()
	state, err := s.cfg.Cluster.Await(ctx, func(state *metadata.State) bool { return state.Move == nil })
	if errors.Is(err, context.DeadlineExceeded) {
		err = errMoving
	}
	return state, err
}

// checkCoverage demands so many replicas of a keyspace's every range that each write made at QUORUM is on one.
func checkCoverage(state *metadata.State, keyspace *schema.Keyspace, live []ring.NodeID) error {
	placement := state.Placement(keyspace.Name)
	if placement == nil {
		return nil
	}
	for _, r := range placement.Ranges() {
		down := slices.DeleteFunc(slices.Clone(r.Read), func(id ring.NodeID) bool { return slices.Contains(live, id) })
		if 2*len(down) > len(r.Read) {
			return fmt.Errorf("%s is down, so a backup could lack data of keyspace %s", state.Node(down[0]), keyspace.Name)
		}
	}
	return nil
}

// cut has every live node take a snapshot, which it keeps for a session.
func (s *Service) cut(ctx context.Context) (c *cut, err error) {
	for range maxCutAttempts {
		if c, err = s.tryCut(ctx); !errors.Is(err, errRestoreEnded) {
			break
		}
	}
	return c, err
}

// restoreEnded reports whether a later state shows a restored table as complete, and an earlier one does not.
// A snapshot from between the two may lack the table's last rows.
func (s *Service) restoreEnded(before, after *metadata.State) bool {
	for _, t := range after.Schema.Tables() {
		old := before.Schema.Stored(t.Storage)
		if old != nil && hidden(old.Name) && !hidden(t.Name) {
			return true
		}
		if s.cfg.Door.Filled(t) && (old == nil || !s.cfg.Door.Filled(old)) {
			return true
		}
	}
	return false
}

func (s *Service) tryCut(ctx context.Context) (*cut, error) {
	before, err := s.settledState(ctx)
	if err != nil {
		return nil, err
	}
	nodes := s.liveNodes(ctx, before)
	for _, keyspace := range before.Schema.Keyspaces() {
		if err := checkCoverage(before, keyspace, nodes); err != nil {
			return nil, err
		}
	}
	// Flushing first leaves little to do while the gates are shut.
	if len(nodes) > 1 {
		if err := s.tell(ctx, nodes, Request{Op: opFlush}); err != nil {
			return nil, err
		}
	}
	flushed := s.cfg.Cluster.State()
	c, session := &cut{Started: s.cfg.Now(), Shares: make([]*share, len(nodes))}, newSessionID()
	err = s.mark(ctx, nodes, func() error {
		return each(ctx, nodes, func(i int, node ring.NodeID) (err error) {
			c.Shares[i], err = ask[*share](ctx, s.Do, Request{Op: opSnapshot, Node: node, Session: session, To: int64(before.Epoch)})
			return err
		})
	})
	// The later schema knows every column that the snapshots hold.
	after := s.cfg.Cluster.State()
	c.Time = s.cfg.Now()
	switch {
	case err != nil:
	case after.Move != nil || after.Settled != before.Settled:
		err = errMoving
	case s.restoreEnded(flushed, after):
		err = errRestoreEnded
	default:
		c.State, err = after.Encode()
	}
	if err != nil {
		_ = s.tell(context.WithoutCancel(ctx), nodes, Request{Op: opRelease, Session: session}) // or they expire
		return nil, err
	}
	return c, nil
}

// snapshot refuses a node whose metadata, of an epoch if that is not zero, lacks a move that this
// one knows of. That node would leave out the new replicas, and take the old ones for good.
func (s *Service) snapshot(ctx context.Context, session string, epoch uint64) (*share, error) {
	if state := s.cfg.Cluster.State(); epoch != 0 && (state.Move != nil || state.Settled > epoch) {
		return nil, errMoving
	}
	s.sessions.end(session) // of an attempt that came too late
	snapshot, err := s.cfg.Store.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	sh := &share{Node: s.cfg.Cluster.Self(), Session: session, Position: snapshot.Position}
	for id, files := range snapshot.Files {
		t := &heldTable{ID: id}
		for _, f := range files {
			t.Files = append(t.Files, heldFile{
				Name: fmt.Sprintf("%d/%s", sh.Node, filepath.Base(f.Path)), Size: f.Size, Level: f.Level,
				// A name can come again if a data folder is put back from a copy.
				Version: fmt.Sprint(f.Created, f.MinTimestamp, f.MaxTimestamp, f.Cells),
			})
		}
		if len(files) > 0 {
			sh.Tables = append(sh.Tables, t)
		}
	}
	return sh, s.sessions.begin(session, sessionLifetime, snapshot, snapshot.Close)
}

// maxReadBytes bounds the answer to one read of a file.
const maxReadBytes = 4 << 20

func (s *Service) readFile(req Request) ([]byte, error) {
	snapshot, err := find[*storage.Snapshot](&s.sessions, req.Session)
	if err != nil {
		return nil, err
	}
	files := snapshot.Files[req.Table]
	if req.File < 0 || req.File >= len(files) || req.From < 0 || req.From > req.To || req.To > files[req.File].Size || req.To-req.From > maxReadBytes {
		return nil, errors.New("the snapshot has no such stretch of a file")
	}
	f, err := s.cfg.FS.Open(files[req.File].Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, req.To-req.From)
	_, err = f.ReadAt(data, req.From)
	return data, err
}

// count counts the rows of a snapshot's table as of the second req.To. Reading
// them also proves the checksums of what is being backed up.
func (s *Service) count(ctx context.Context, req Request) (int64, error) {
	snapshot, err := find[*storage.Snapshot](&s.sessions, req.Session)
	if err != nil {
		return 0, err
	}
	var paths []string
	for _, f := range snapshot.Files[req.Table] {
		paths = append(paths, f.Path)
	}
	return countFiles(ctx, s.cfg.FS, paths, req.To)
}

const countCacheBytes = 1 << 20

func countFiles(ctx context.Context, fs vfs.FS, paths []string, now int64) (int64, error) {
	cache := sstable.NewCache(countCacheBytes)
	var files []*sstable.Reader
	for _, path := range paths {
		f, err := sstable.Open(fs, path, cache)
		if err != nil {
			return 0, err
		}
		defer f.Close()
		files = append(files, f)
	}
	sources := make([]row.Iterator, len(files))
	for i, f := range files {
		sources[i] = f.Stream(row.KeyRange{})
	}
	return countRows(ctx, row.Merge(false, sources...), now)
}

// countRows counts live rows as SELECT does, and closes the iterator.
func countRows(ctx context.Context, it row.Iterator, now int64) (n int64, err error) {
	defer it.Close()
	var rows row.Reader
	rows.Reset(it, row.ReadOptions{Now: now, Wanted: func(row.ColumnID, []byte) bool { return false }})
	for ctx.Err() == nil && rows.NextPartition() != nil {
		before := n
		for rows.Next() != nil {
			n++
		}
		if n == before && rows.Static() != nil {
			n++
		}
	}
	return n, errors.Join(rows.Err(), ctx.Err())
}

// worthKeeping reports whether a table's data belongs in a backup. An index rebuilds
// itself. A table that is being restored does belong: the archive may see it finished.
func worthKeeping(t *schema.Table) bool { return t != nil && !t.Local }

func worthRestoring(t *schema.Table) bool { return worthKeeping(t) && !hidden(t.Name) }
