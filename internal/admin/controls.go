package admin

import (
	"net/http"
	"time"

	"github.com/anillodb/anillo/internal/testcontrol"
)

// testControl is answer for the routes that exist only with --test-controls.
func testControl[Request any](s *Server, f func(*http.Request, Request) (any, error)) http.Handler {
	return s.superuser(s.answer(func(r *http.Request) (any, error) {
		if s.Isolation == nil {
			return nil, refuse(http.StatusForbidden, "test controls are off: start the node with --test-controls")
		}
		request, err := decode[Request](r)
		if err != nil {
			return nil, err
		}
		reply, err := f(r, request)
		if testcontrol.IsRefusal(err) {
			return nil, refuse(http.StatusBadRequest, "%v", err)
		}
		return reply, clusterError(err)
	}))
}

func (s *Server) reset(r *http.Request, scope testcontrol.Scope) (any, error) {
	return struct{}{}, s.Isolation.Reset(r.Context(), scope)
}

type stateRequest struct {
	Name string `json:"name"`
	testcontrol.Scope
}

func (s *Server) saveState(r *http.Request, request stateRequest) (any, error) {
	return struct{}{}, s.Isolation.Save(r.Context(), request.Name, request.Scope)
}

func (s *Server) restoreState(r *http.Request, request stateRequest) (any, error) {
	return struct{}{}, s.Isolation.Restore(r.Context(), request.Name, request.Scope)
}

type clockRequest struct {
	Advance string `json:"advance"`
	// Reset returns to real time.
	Reset bool `json:"reset"`
	testcontrol.Scope
}

func (s *Server) moveClock(_ *http.Request, request clockRequest) (any, error) {
	if err := s.Isolation.Check(request.Scope); err != nil {
		return nil, err
	}
	controls := s.Isolation.Controls
	by, err := time.ParseDuration(request.Advance)
	switch {
	case request.Reset && request.Advance != "":
		return nil, refuse(http.StatusBadRequest, "give either advance or reset")
	case request.Reset:
		controls.SetClock(request.Scope, testcontrol.Clock{})
	case err != nil:
		return nil, refuse(http.StatusBadRequest, `advance is a duration such as "90s" or "48h", not %q`, request.Advance)
	default:
		if err := controls.Advance(request.Scope, by); err != nil {
			return nil, err
		}
	}
	return map[string]time.Time{"now": controls.Now(request.Scope).UTC()}, nil
}
