package admin

import (
	"net/http"

	"github.com/anillodb/anillo/internal/testcontrol"
)

func (s *Server) injectFault(r *http.Request, fault testcontrol.Fault) (any, error) {
	return struct{}{}, s.Isolation.Inject(r.Context(), fault)
}

type faultsRequest struct {
	testcontrol.Scope
	Cancel bool `json:"cancel"`
}

// listFaults answers with the faults that were waiting, also when it cancels them.
func (s *Server) listFaults(_ *http.Request, request faultsRequest) (any, error) {
	controls := s.Isolation.Controls
	waiting := controls.Faults(request.Scope)
	if request.Cancel {
		controls.ClearFaults(request.Scope)
	}
	return map[string][]testcontrol.Progress{"waiting": waiting}, nil
}
