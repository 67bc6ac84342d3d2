package isolation

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// Restore returns a scope, on every node, to the state that was saved under a name, and cancels its faults.
func (s *Service) Restore(ctx context.Context, name string, scope testcontrol.Scope) error {
	if err := s.checkNamespace(scope); err != nil {
		return err
	}
	saved := s.Saved.find(label{name, scope})
	if saved == nil {
		return errNotSaved(name, scope)
	}
	if _, err := s.awaitWhole(ctx, "restoring a state"); err != nil {
		return err
	}
	return s.Cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		return s.prepareRestore(ctx, state, saved, scope)
	})
}

// prepareRestore readies every node for the change that it returns.
func (s *Service) prepareRestore(ctx context.Context, state *metadata.State, saved *savedState, scope testcontrol.Scope) (metadata.Change, error) {
	if !slices.Equal(nodeIDs(state), saved.nodes) || !state.Steady() {
		return metadata.Change{}, testcontrol.Refusef("nodes have joined or left since the state was saved: save again")
	}
	stage := &stageRequest{Saved: saved.id}
	change := replaceKeyspaces(state.Schema, saved.schema, scope, stage)
	if err := s.stage(ctx, state, stage); err != nil {
		return metadata.Change{}, err
	}
	// The clock goes back first, or restored items could expire by the one that the test has left.
	err := everywhere(ctx, s, state, verbRewind, &rewindRequest{Saved: saved.id, Scope: scope}, s.rewindHere)
	if err != nil || change.Empty() {
		return metadata.Change{}, err
	}
	records := rewinds(state, slices.Concat(tablesIn(state.Schema, scope), change.Tables))
	records = append(records, revokeDropped(state, saved.schema, scope)...)
	return metadata.Change{Schema: []schema.Change{change}, Records: records}, nil
}

func errNotSaved(name string, scope testcontrol.Scope) error {
	what := "everything"
	if !scope.All() {
		what = "this keyspace or namespace"
	}
	if name == "" {
		return testcontrol.Refusef("no state of %s has been saved without a name: save one first", what)
	}
	return testcontrol.Refusef("no state of %s has been saved as %.200q: save one first", what, name)
}

// replaceKeyspaces returns the change that drops the keyspaces of a scope, and makes those of a saved schema again.
func replaceKeyspaces(current, saved *schema.Snapshot, scope testcontrol.Scope, stage *stageRequest) (change schema.Change) {
	for _, k := range keyspacesIn(current, scope) {
		if k.Name != schema.DynamoKeyspace {
			change.DropKeyspaces = append(change.DropKeyspaces, k.Name)
			continue
		}
		// It has the outbox and the ledger, which every namespace uses.
		for _, t := range slices.DeleteFunc(k.SortedTables(), isBookkeeping) {
			change.DropTables = append(change.DropTables, schema.QualifiedName{Keyspace: k.Name, Name: t.Name})
		}
	}
	for _, k := range keyspacesIn(saved, scope) {
		if k.Name != schema.DynamoKeyspace {
			change.Keyspaces = append(change.Keyspaces, k)
			change.Types = append(change.Types, k.SortedTypes()...)
		}
	}
	for _, t := range tablesIn(saved, scope) {
		change.Tables = append(change.Tables, stage.copyOf(t))
	}
	return change
}

// revokeDropped forgets the permissions on what a restore drops. They go by name, so they would pass to a later table.
func revokeDropped(state *metadata.State, saved *schema.Snapshot, scope testcontrol.Scope) []metadata.Record {
	roles := auth.Load(state)
	for _, k := range keyspacesIn(state.Schema, scope) {
		if saved.Keyspace(k.Name) == nil && k.Name != schema.DynamoKeyspace {
			roles.Forget(auth.Keyspace(k.Name))
		}
	}
	for _, t := range tablesIn(state.Schema, scope) {
		if saved.Table(t.Keyspace, t.Name) == nil {
			roles.Forget(auth.Table(t.Keyspace, t.Name))
		}
	}
	return roles.Changes()
}

type rewindRequest struct {
	Saved uuid.UUID         `json:"saved"`
	Scope testcontrol.Scope `json:"scope"`
}

// rewindHere restores what this node keeps outside its tables.
func (s *Service) rewindHere(_ context.Context, r *rewindRequest) error {
	saved, err := s.Saved.byID(r.Saved)
	if err != nil {
		return err
	}
	s.Controls.ClearFaults(r.Scope)
	s.Controls.SetClock(r.Scope, saved.clock)
	return nil
}
