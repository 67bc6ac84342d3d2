package isolation

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/testcontrol"
)

var errSlowCopy = testcontrol.Refusef("the tables could not be copied within the %v for which their writes may wait", testcontrol.MaxPause)

type pauseRequest struct {
	ID    uuid.UUID         `json:"id"`
	Scope testcontrol.Scope `json:"scope"`
}

// whileSettled runs f while no write to a scope is under way, and every replica has all that came before.
func (s *Service) whileSettled(ctx context.Context, state *metadata.State, scope testcontrol.Scope, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, testcontrol.MaxPause, errSlowCopy)
	defer cancel()
	pause := &pauseRequest{uuid.New(), scope}
	defer func() {
		// A node that does not hear of it goes on by itself.
		_ = everywhere(context.WithoutCancel(ctx), s, state, verbResume, pause, s.resumeHere)
	}()
	err := everywhere(ctx, s, state, verbPause, pause, s.pauseHere)
	if err == nil {
		err = s.settle(ctx, scope)
	}
	if err == nil {
		err = f(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *Service) pauseHere(ctx context.Context, r *pauseRequest) error {
	return s.Controls.Pause(ctx, r.ID, r.Scope)
}

func (s *Service) resumeHere(_ context.Context, r *pauseRequest) error {
	s.Controls.Resume(r.ID)
	return nil
}

// settle returns once every replica has every acknowledged write to a scope. A copy has
// new ids, so what is still on its way would never reach it.
func (s *Service) settle(ctx context.Context, scope testcontrol.Scope) error {
	state := s.Cluster.State()
	tables := tablesIn(state.Schema, scope)
	if i := slices.IndexFunc(tables, s.Filling); i >= 0 {
		return testcontrol.Refusef("the table %s is still being restored or imported", tables[i].Name)
	}
	if err := s.Deliver(ctx); err != nil {
		return err
	}
	if len(state.Nodes) == 1 || len(tables) == 0 {
		return nil
	}
	_, err := s.Coordinator.Repair(ctx, repair.Request{Tables: tables})
	return err
}
