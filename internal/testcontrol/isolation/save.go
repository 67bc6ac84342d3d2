package isolation

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// maxNameBytes bounds the name of a saved state.
const maxNameBytes = 1024

type saveRequest struct {
	label
	ID uuid.UUID `json:"id"`
}

// Save has every node keep the schema, the data and the clock of a scope under a name, which may be empty.
func (s *Service) Save(ctx context.Context, name string, scope testcontrol.Scope) error {
	if len(name) > maxNameBytes {
		return testcontrol.Refusef("the name of a state is at most %d bytes", maxNameBytes)
	}
	if err := s.enter(ctx, scope); err != nil {
		return err
	}
	state, err := s.awaitWhole(ctx, "saving a state")
	if err != nil {
		return err
	}
	return s.whileSettled(ctx, state, scope, func(ctx context.Context) error {
		return everywhere(ctx, s, state, verbSave, &saveRequest{label{name, scope}, uuid.New()}, s.saveHere)
	})
}

func (s *Service) saveHere(ctx context.Context, r *saveRequest) error {
	state := s.Cluster.State()
	ids := storageOf(tablesIn(state.Schema, r.Scope)...)
	saved := &savedState{label: r.label, id: r.ID, nodes: nodeIDs(state), schema: state.Schema, clock: s.Controls.Clock(), bytes: s.Store.ImageBytes(ids)}
	if saved.bytes > s.Saved.room(r.label, s.MaxBytes) {
		return testcontrol.Refusef("the tables do not fit in the %d MiB that all saved states share: raise --memory, or use a state's name again", s.MaxBytes>>20)
	}
	var err error
	if saved.images, err = s.capture(ctx, ids); err != nil {
		return err
	}
	return s.Saved.put(saved)
}

var errSchemaChanged = testcontrol.Refusef("a table was created, dropped or truncated while it was being copied: try again")

func (s *Service) capture(ctx context.Context, ids []row.TableID) (map[row.TableID]storage.Image, error) {
	images, err := s.Store.Capture(ctx, ids)
	if errors.Is(err, storage.ErrNoTable) {
		return nil, errSchemaChanged
	}
	return images, err
}

func nodeIDs(state *metadata.State) []ring.NodeID {
	ids := make([]ring.NodeID, len(state.Nodes))
	for i, n := range state.Nodes {
		ids[i] = n.ID
	}
	return ids
}
