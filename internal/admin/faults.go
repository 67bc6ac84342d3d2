package admin

import (
	"errors"
	"net/http"

	"github.com/anillodb/anillo/internal/testcontrol"
)

func (s *Server) injectFault(r *http.Request) (any, error) {
	fault, err := decode[testcontrol.Fault](r)
	if err != nil {
		return nil, err
	}
	err = s.Controls.Inject(r.Context(), s.Source, fault)
	if _, refused := errors.AsType[testcontrol.Refusal](err); refused {
		return nil, refuse(http.StatusBadRequest, "%v", err)
	}
	return struct{}{}, err
}

// listFaults answers with the faults that were waiting, also when it cancels them.
func (s *Server) listFaults(r *http.Request) (any, error) {
	request, err := decode[struct {
		testcontrol.Scope
		Cancel bool `json:"cancel"`
	}](r)
	if err != nil {
		return nil, err
	}
	waiting := s.Controls.Faults(request.Scope)
	if request.Cancel {
		s.Controls.ClearFaults(request.Scope)
	}
	return map[string][]testcontrol.Progress{"waiting": waiting}, nil
}
