package admin

import (
	"net/http"

	"github.com/anillodb/anillo/internal/coordinator/repair"
)

// Repairs lists repairs: those that a request has finished, or those that a node is coordinating now.
type Repairs struct {
	Tables []repair.Progress `json:"tables"`
}

// RepairRequest selects the tables to repair.
type RepairRequest struct {
	Tables
	// Full reads and compares everything, and not only what has changed since the last repair.
	Full bool `json:"full,omitempty"`
}

// repair answers when it has been through all the selected tables. If it has left anything, the error says what.
func (s *Server) repair(r *http.Request) (any, error) {
	request, err := decode[RepairRequest](r)
	if err != nil {
		return nil, err
	}
	tables, err := request.find(s.Cluster.State().Schema)
	if err != nil {
		return nil, err
	}
	done, err := s.Coordinator.Repair(r.Context(), repair.Request{Tables: tables, Full: request.Full})
	if err != nil {
		return nil, refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return Repairs{Tables: append([]repair.Progress{}, done...)}, nil
}

func (s *Server) runningRepairs(*http.Request) (any, error) {
	return Repairs{Tables: s.Coordinator.Repairs()}, nil
}
