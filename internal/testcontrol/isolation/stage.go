package isolation

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// A stageRequest has a node give its replica of some tables new storage ids.
type stageRequest struct {
	// Saved is the state to copy from, or zero for the tables as they are.
	Saved uuid.UUID `json:"saved"`
	// From and To pair the old ids with the new.
	From []row.TableID `json:"from"`
	To   []row.TableID `json:"to"`
	// Epoch is the one that is to list the new ids.
	Epoch uint64 `json:"epoch"`
}

// copyOf adds a table to the request, and returns the definition of its copy.
func (r *stageRequest) copyOf(t *schema.Table) *schema.Table {
	copied := t.Truncated(newID)
	r.From = append(r.From, storageOf(t)...)
	r.To = append(r.To, storageOf(copied)...)
	return copied
}

// stage prepares every node for a change of a state. If another change comes first, the copies go by themselves.
func (s *Service) stage(ctx context.Context, state *metadata.State, r *stageRequest) error {
	r.Epoch = state.Epoch + 1
	return everywhere(ctx, s, state, verbStage, r, s.stageHere)
}

func (s *Service) stageHere(ctx context.Context, r *stageRequest) error {
	if len(r.From) != len(r.To) {
		return row.ErrMalformed
	}
	if s.Archives && len(r.To) > 0 {
		return testcontrol.Refusef("tables cannot be restored or copied to a namespace under --backup-archive, which would lack their rows")
	}
	sources, err := s.sourcesOf(ctx, r)
	if err != nil {
		return err
	}
	copies := make(map[row.TableID]storage.Image, len(r.To))
	for i, from := range r.From {
		image, found := sources[from]
		if !found {
			return errSchemaChanged
		}
		copies[r.To[i]] = image
	}
	err = s.Store.Stage(ctx, r.Epoch, copies)
	if errors.Is(err, storage.ErrNoTable) {
		return nil // another change has taken the epoch, so this one will be made again
	}
	return err
}

func (s *Service) sourcesOf(ctx context.Context, r *stageRequest) (map[row.TableID]storage.Image, error) {
	if r.Saved == uuid.Nil {
		if s.Store.ImageBytes(r.From) > s.MaxBytes {
			return nil, testcontrol.Refusef("the tables that a namespace begins with come to over %d MiB: raise --memory", s.MaxBytes>>20)
		}
		return s.capture(ctx, r.From)
	}
	saved, err := s.Saved.byID(r.Saved)
	if err != nil {
		return nil, err
	}
	return saved.images, nil
}
