package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

var errRestoreEnded = errors.New("restores kept ending while the snapshots were taken: back up again")

const (
	// maxSettleWait is how long a backup waits for a move to end.
	maxSettleWait = 30 * time.Second
	// maxCutAttempts is how often snapshots are taken while restores spoil them.
	maxCutAttempts = 8
)

func (s *Service) settledState(ctx context.Context) (*metadata.State, error) {
	ctx, cancel := context.WithTimeout(ctx, maxSettleWait)
	defer cancel()
	state, err := s.cfg.Cluster.Await(ctx, func(state *metadata.State) bool { return state.Move == nil })
	if errors.Is(err, context.DeadlineExceeded) {
		err = backup.ErrMoving
	}
	return state, err
}

// checkCoverage demands so many whole replicas of a keyspace's every range that each write made at QUORUM is on one.
func checkCoverage(state *metadata.State, keyspace *schema.Keyspace, live, damaged []ring.NodeID) error {
	placement := state.Placement(keyspace.Name)
	if placement == nil {
		return nil
	}
	for _, r := range placement.Ranges() {
		var reasons []string
		for _, id := range r.Read {
			switch {
			case !slices.Contains(live, id):
				reasons = append(reasons, fmt.Sprint(state.Node(id), " is down"))
			case slices.Contains(damaged, id) && len(r.Read) > 1: // a sole replica has no gaps: what it loses is gone
				reasons = append(reasons, fmt.Sprint(state.Node(id), " may have lost keys to disk damage"))
			}
		}
		if 2*len(reasons) > len(r.Read) {
			return fmt.Errorf("%s, so a backup could lack data of keyspace %s", strings.Join(reasons, " and "), keyspace.Name)
		}
	}
	return nil
}

// checkSources is checkCoverage of every keyspace. A node that has gaps, or does not say, counts as damaged.
func (s *Service) checkSources(ctx context.Context, state *metadata.State, live []ring.NodeID) error {
	reports := s.cfg.Cluster.Reports(ctx)
	damaged := slices.DeleteFunc(slices.Clone(live), func(id ring.NodeID) bool {
		report, reported := reports[id]
		return reported && report.Gaps == 0
	})
	for _, keyspace := range state.Schema.Keyspaces() {
		if err := checkCoverage(state, keyspace, live, damaged); err != nil {
			return err
		}
	}
	return nil
}

// cut has every live node take a snapshot, which it keeps for a session.
func (s *Service) cut(ctx context.Context) (c *backup.Cut, err error) {
	for range maxCutAttempts {
		c, err = s.tryCut(ctx)
		if !errors.Is(err, errRestoreEnded) {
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
		if old != nil && backup.Hidden(old) && !backup.Hidden(t) {
			return true
		}
		if s.cfg.Door.Filled(t) && (old == nil || !s.cfg.Door.Filled(old)) {
			return true
		}
	}
	return false
}

func (s *Service) tryCut(ctx context.Context) (*backup.Cut, error) {
	before, err := s.settledState(ctx)
	if err != nil {
		return nil, err
	}
	nodes := s.liveNodes(ctx, before)
	if err := s.checkSources(ctx, before, nodes); err != nil {
		return nil, err
	}
	// Flushing first leaves little to do while the gates are shut.
	if len(nodes) > 1 {
		if err := s.tell(ctx, nodes, backup.Request{Op: backup.OpFlush}); err != nil {
			return nil, err
		}
	}
	flushed := s.cfg.Cluster.State()
	c := &backup.Cut{Started: s.cfg.Now(), Snapshots: make([]*backup.NodeSnapshot, len(nodes))}
	session := backup.NewSessionID()
	err = s.withGatesShut(ctx, nodes, func() error {
		return wait.Each(ctx, nodes, func(i int, node ring.NodeID) (err error) {
			c.Snapshots[i], err = backup.Ask[*backup.NodeSnapshot](ctx, s.Do, backup.Request{Op: backup.OpSnapshot, Node: node, Session: session, To: int64(before.Epoch)})
			return err
		})
	})
	// The later schema knows every column that the snapshots hold.
	after := s.cfg.Cluster.State()
	c.Time = s.cfg.Now()
	if err == nil {
		err = s.checkSources(ctx, before, nodes) // a scrub may have come since
	}
	switch {
	case err != nil:
	case after.Move != nil || after.Settled != before.Settled:
		err = backup.ErrMoving
	case s.restoreEnded(flushed, after):
		err = errRestoreEnded
	default:
		c.State, err = after.Encode()
	}
	if err != nil {
		_ = s.tell(context.WithoutCancel(ctx), nodes, backup.Request{Op: backup.OpRelease, Session: session}) // or they expire
		return nil, err
	}
	return c, nil
}
