package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// loadWriters is how many writes of a restore wait at once, and so share their syncs.
const loadWriters = 256

// A table that is being restored is named restoring/NODE/SESSION/N, which no user's can be.
const hiddenPrefix = "restoring/"

func hidden(name string) bool { return strings.HasPrefix(name, hiddenPrefix) }

func (s *Service) ownHiddenPrefix() string {
	return fmt.Sprintf("%s%d/", hiddenPrefix, s.cfg.Cluster.Self())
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

// beginLoad creates what some copies need, and their tables under hidden names.
func (s *Service) beginLoad(ctx context.Context, req Request) error {
	var copies []*Copy
	if err := json.Unmarshal(req.Data, &copies); err != nil {
		return err
	}
	var tables loading
	var create schema.Change
	for _, c := range copies {
		for _, t := range c.Tables {
			bare := t.Clone()
			bare.Name, bare.Indexes, bare.Extension = fmt.Sprintf("%s%s/%d", s.ownHiddenPrefix(), req.Session, len(tables)), nil, nil
			tables, create.Tables = append(tables, t), append(create.Tables, bare)
		}
	}
	if err := s.sessions.begin(req.Session, sessionLifetime, tables, s.dropAbandoned); err != nil {
		return err
	}
	err := s.cfg.Cluster.Update(ctx, func(state *metadata.State) (change metadata.Change, err error) {
		next := state.Schema
		for _, c := range copies {
			lacking, err := missing(next, c.Needs)
			if err == nil {
				next, err = next.Apply(&lacking)
			}
			if change.Schema = append(change.Schema, lacking); err != nil {
				return change, err
			}
		}
		change.Schema = append(change.Schema, create)
		if next, err = next.Apply(&create); err != nil {
			return change, err
		}
		for _, t := range tables {
			replication := next.Keyspace(t.Keyspace).Replication
			if !slices.ContainsFunc(state.Nodes, func(n *metadata.Node) bool { return reaches(replication, n.DC) }) {
				return change, fmt.Errorf("keyspace %s has no replicas in this cluster's datacenters: first create or alter it so that it has", t.Keyspace)
			}
		}
		return change, tables.checkNames(next)
	})
	if err != nil {
		s.sessions.end(req.Session)
	}
	return err
}

// reaches reports whether a keyspace has replicas in a datacenter.
func reaches(r schema.Replication, dc string) bool {
	return r.Class != schema.NetworkTopologyReplication || r.Datacenters[dc] > 0
}

// dropAbandoned drops the hidden tables of this node's restores that have ended, or that a crash has.
func (s *Service) dropAbandoned() {
	abandoned := func(state *metadata.State) (drop schema.Change) {
		for _, t := range state.Schema.Tables() {
			rest, own := strings.CutPrefix(t.Name, s.ownHiddenPrefix())
			if session, _, _ := strings.Cut(rest, "/"); own && !s.sessions.has(session) {
				drop.DropTables = append(drop.DropTables, schema.QualifiedName{Keyspace: t.Keyspace, Name: t.Name})
			}
		}
		return drop
	}
	if drop := abandoned(s.cfg.Cluster.State()); drop.Empty() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	err := s.cfg.Cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		return metadata.Change{Schema: []schema.Change{abandoned(state)}}, nil
	})
	if err != nil {
		s.cfg.Logger.Warn("could not drop the tables of an unfinished restore; the next start will", "error", err)
	}
}

func (s *Service) load(ctx context.Context, req Request) error {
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
func (s *Service) Fill(ctx context.Context, p *Point, c *Copy) error {
	err := p.fillInBatches(ctx, s.Scratch(), []*Copy{c}, func(batch []byte) error { return s.writeAll(ctx, decodeUpdates(batch)) })
	if err == nil {
		_, err = s.secureRows(ctx)
	}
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
	return each(ctx, shares, func(_ int, share []row.Update) (err error) {
		for i := 0; i < len(share) && err == nil; i++ {
			err = writeBackoff.Retry(ctx, func() error { return s.write(ctx, share[i:i+1]) }, passing)
		}
		return err
	})
}

func passing(err error) bool {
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
	if err := s.cfg.Store.Sync(ctx, s.cfg.Store.Tail()); err != nil {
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
