package admin

import (
	"net/http"
	"time"
)

// testControl is answer for the routes that exist only with --test-controls.
func (s *Server) testControl(f func(*http.Request) (any, error)) http.Handler {
	return s.answer(func(r *http.Request) (any, error) {
		if s.Controls == nil {
			return nil, refuse(http.StatusForbidden, "test controls are off: start the node with --test-controls")
		}
		return f(r)
	})
}

func (s *Server) reset(r *http.Request) (any, error) {
	if _, err := decode[struct{}](r); err != nil {
		return nil, err
	}
	return struct{}{}, clusterError(s.Controls.Reset(r.Context(), s.Cluster))
}

func (s *Server) advanceClock(r *http.Request) (any, error) {
	request, err := decode[struct {
		Advance string `json:"advance"`
	}](r)
	if err != nil {
		return nil, err
	}
	by, err := time.ParseDuration(request.Advance)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, `advance is a duration such as "90s" or "48h", not %q`, request.Advance)
	}
	if err := s.Controls.Advance(by); err != nil {
		return nil, refuse(http.StatusBadRequest, "%v", err)
	}
	return map[string]time.Time{"now": s.Controls.Now().UTC()}, nil
}
