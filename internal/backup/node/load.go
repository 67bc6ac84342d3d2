package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

// loadWriters is how many writes of a restore wait at once, and so share their syncs.
const loadWriters = 256

func (s *Service) ownHiddenPrefix() string {
	return fmt.Sprintf("%s%d/", backup.HiddenPrefix, s.cfg.Cluster.Self())
}

// loading is the tables of a restore, as they are to be published.
type loading []*schema.Table

// ErrExists refuses a restore to a name that is taken.
var ErrExists = errors.New("already exists")

func (tables loading) checkNames(s *schema.Snapshot) error {
	for i, t := range tables {
		sameName := func(other *schema.Table) bool { return other.String() == t.String() }
		if s.Table(t.Keyspace, t.Name) != nil || slices.ContainsFunc(tables[:i], sameName) {
			return fmt.Errorf("table %s %w: drop it, or restore under another name", t, ErrExists)
		}
		for _, x := range t.Indexes {
			if other, _ := s.Keyspace(t.Keyspace).Index(x.Name); other != nil {
				return fmt.Errorf("index %s %w on %s", x.Name, ErrExists, other)
			}
		}
	}
	return nil
}

func (tables loading) checkReplicas(s *schema.Snapshot, nodes []*metadata.Node) error {
	for _, t := range tables {
		replication := s.Keyspace(t.Keyspace).Replication
		if !slices.ContainsFunc(nodes, func(n *metadata.Node) bool { return replication.Reaches(n.DC) }) {
			return fmt.Errorf("keyspace %s has no replicas in this cluster's datacenters: first create or alter it so that it has", t.Keyspace)
		}
	}
	return nil
}

// beginLoad creates what some copies need, and their tables under hidden names.
func (s *Service) beginLoad(ctx context.Context, req backup.Request) error {
	var copies []*plan.Copy
	if err := json.Unmarshal(req.Data, &copies); err != nil {
		return err
	}
	var tables loading
	var create schema.Change
	for _, c := range copies {
		for _, t := range c.Tables {
			bare := t.Clone()
			bare.Name = fmt.Sprintf("%s%s/%d", s.ownHiddenPrefix(), req.Session, len(tables))
			bare.Indexes = nil
			bare.Extension = nil
			tables = append(tables, t)
			create.Tables = append(create.Tables, bare)
		}
	}
	if err := s.sessions.begin(req.Session, backup.SessionLifetime, tables, s.dropAbandoned); err != nil {
		return err
	}
	err := s.cfg.Cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		changes, next, err := provide(state.Schema, copies)
		if err != nil {
			return metadata.Change{}, err
		}
		next, err = next.Apply(&create)
		if err != nil {
			return metadata.Change{}, err
		}
		if err := tables.checkReplicas(next, state.Nodes); err != nil {
			return metadata.Change{}, err
		}
		return metadata.Change{Schema: append(changes, create)}, tables.checkNames(next)
	})
	if err != nil {
		s.sessions.end(req.Session)
	}
	return err
}

// provide returns the changes that give a schema all that some copies need, and the schema after them.
func provide(s *schema.Snapshot, copies []*plan.Copy) (changes []schema.Change, after *schema.Snapshot, err error) {
	for _, c := range copies {
		lacking, err := missing(s, c.Needs)
		if err != nil {
			return nil, nil, err
		}
		s, err = s.Apply(&lacking)
		if err != nil {
			return nil, nil, err
		}
		changes = append(changes, lacking)
	}
	return changes, s, nil
}

// missing returns the part of a change that a schema lacks.
func missing(s *schema.Snapshot, needs schema.Change) (lacking schema.Change, err error) {
	for _, k := range needs.Keyspaces {
		have := s.Keyspace(k.Name)
		if have == nil {
			lacking.Keyspaces = append(lacking.Keyspaces, k)
		} else if have.Internal != k.Internal {
			return lacking, fmt.Errorf("keyspace %s belongs to the other API", k.Name)
		}
	}
	for _, t := range needs.Types {
		have := s.Type(t.Keyspace, t.Name)
		if have == nil {
			lacking.Types = append(lacking.Types, t)
		} else if have.Class() != t.Class() {
			return lacking, fmt.Errorf("type %s.%s is not as it was in the backup: restore into another keyspace", t.Keyspace, t.Name)
		}
	}
	for _, t := range needs.Tables {
		if s.Table(t.Keyspace, t.Name) == nil {
			lacking.Tables = append(lacking.Tables, t)
		}
	}
	return lacking, nil
}

// dropAbandoned drops the hidden tables of this node's restores that have ended, or that a crash has.
func (s *Service) dropAbandoned() {
	abandoned := func(state *metadata.State) (drop schema.Change) {
		for _, t := range state.Schema.Tables() {
			rest, own := strings.CutPrefix(t.Name, s.ownHiddenPrefix())
			session, _, _ := strings.Cut(rest, "/")
			if own && !s.sessions.has(session) {
				drop.DropTables = append(drop.DropTables, schema.QualifiedName{Keyspace: t.Keyspace, Name: t.Name})
			}
		}
		return drop
	}
	if drop := abandoned(s.cfg.Cluster.State()); drop.Empty() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), backup.RequestTimeout)
	defer cancel()
	err := s.cfg.Cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		return metadata.Change{Schema: []schema.Change{abandoned(state)}}, nil
	})
	if err != nil {
		s.cfg.Logger.Warn("could not drop the tables of an unfinished restore; the next start will", "error", err)
	}
}

func (s *Service) load(ctx context.Context, req backup.Request) error {
	tables, err := find[loading](&s.sessions, req.Session)
	if err != nil {
		return err
	}
	if err := row.ValidateEncoded(req.Data); err != nil {
		return err
	}
	updates := decodeUpdates(req.Data)
	for _, u := range updates {
		if !slices.ContainsFunc(tables, func(t *schema.Table) bool { return t.Storage == u.Table }) {
			return errors.New("the rows are not of this restore's tables")
		}
	}
	return s.writeAll(ctx, updates)
}

// Fill writes the rows of a copy to tables that the cluster already has. Doing so again changes nothing.
func (s *Service) Fill(ctx context.Context, p *restore.Point, c *plan.Copy) error {
	err := p.EmitBatches(ctx, s.Scratch(), []*plan.Copy{c}, func(batch []byte) error { return s.writeAll(ctx, decodeUpdates(batch)) })
	if err != nil {
		return err
	}
	_, err = s.secureRows(ctx)
	return err
}

func decodeUpdates(batch []byte) (updates []row.Update) {
	for in := codec.NewReader(batch); in.Len() > 0; {
		updates = row.ReadMutation(updates, in)
	}
	return updates
}

func (s *Service) writeAll(ctx context.Context, updates []row.Update) error {
	shares := slices.Collect(slices.Chunk(updates, len(updates)/loadWriters+1))
	return wait.Each(ctx, shares, func(_ int, updates []row.Update) error {
		for m := range slices.Chunk(updates, 1) {
			if err := restore.WriteBackoff.Retry(ctx, func() error { return s.write(ctx, m) }, isTransient); err != nil {
				return err
			}
		}
		return nil
	})
}

func isTransient(err error) bool {
	_, timeout := errors.AsType[*coordinator.Timeout](err)
	_, failure := errors.AsType[*coordinator.Failure](err)
	return timeout || failure || errors.Is(err, storage.ErrOverloaded)
}

// write asks for a quorum, unless the cluster is whole and still too small for the keyspace to have one.
func (s *Service) write(ctx context.Context, m row.Mutation) error {
	err := s.cfg.Coordinator.Write(ctx, coordinator.Quorum, m)
	if _, unavailable := errors.AsType[*coordinator.Unavailable](err); unavailable {
		if state := s.cfg.Cluster.State(); len(s.liveNodes(ctx, state)) == len(state.Nodes) {
			return s.cfg.Coordinator.Write(ctx, coordinator.One, m)
		}
	}
	return err
}

// secureRows syncs a restore's rows, and returns a time from which the archive is to have them all.
// It asks for a round of archiving, or a later restore could find the table complete and its rows not.
func (s *Service) secureRows(ctx context.Context) (time.Time, error) {
	if err := s.store.Sync(ctx, s.store.Tail()); err != nil {
		return time.Time{}, err
	}
	if s.Archives() && s.cfg.Cluster.State().Speaks(metadata.Level3) {
		if at, err := s.ArchiveNow(ctx); err == nil { // a restore must not wait for an archive that is behind
			return at, nil
		}
	}
	return s.cfg.Now(), nil
}

// publish gives a restore's tables their names, definitions and indexes.
func (s *Service) publish(ctx context.Context, session string) error {
	tables, err := find[loading](&s.sessions, session)
	if err != nil {
		return err
	}
	complete, err := s.secureRows(ctx)
	if err != nil {
		return err
	}
	published, err := s.cfg.Door.Publish(tables, complete)
	if err != nil {
		return err
	}
	return s.cfg.Cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		rename := schema.Change{Tables: published}
		for _, t := range tables {
			filled := state.Schema.Stored(t.Storage)
			if filled == nil {
				return metadata.Change{}, fmt.Errorf("the table that was to become %s has been dropped", t)
			}
			rename.DropTables = append(rename.DropTables, schema.QualifiedName{Keyspace: filled.Keyspace, Name: filled.Name})
		}
		return metadata.Change{Schema: []schema.Change{rename}}, tables.checkNames(state.Schema)
	})
}
