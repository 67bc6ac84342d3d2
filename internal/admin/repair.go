package admin

import (
	"errors"
	"net/http"

	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/storage"
)

// Repairs lists repairs: those that a request has finished, or those that a node is driving now.
type Repairs struct {
	Tables []repair.Progress `json:"tables"`
}

// repair repairs the selected tables, one after another, and answers when all are done.
func (s *Server) repair(r *http.Request) (any, error) {
	selected, err := decode[Tables](r)
	if err != nil {
		return nil, err
	}
	state := s.Cluster.State()
	tables, err := selected.find(state.Schema)
	if err != nil {
		return nil, err
	}
	done := Repairs{Tables: []repair.Progress{}}
	for _, t := range tables {
		if state.Placement(t.Keyspace) == nil {
			continue
		}
		switch progress, err := s.Coordinator.Repair(r.Context(), t); {
		case err == nil:
			done.Tables = append(done.Tables, progress)
		case !errors.Is(err, storage.ErrNoTable): // dropped or truncated meanwhile
			return nil, refuse(http.StatusServiceUnavailable, "%v", err)
		}
	}
	return done, nil
}

func (s *Server) runningRepairs(*http.Request) (any, error) {
	return Repairs{Tables: s.Coordinator.Repairs()}, nil
}
