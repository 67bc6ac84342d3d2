package dynamo

import "net/http"

// Drain has the server tell load balancers and clients to go elsewhere, while it goes on
// serving them. It reports whether any client has called the API.
func (s *Server) Drain() (called bool) {
	if !s.draining.Swap(true) {
		close(s.stopping)
	}
	return s.called.Load()
}

// serveHealth answers as AWS's endpoints do, for load balancers that check the port that they send to.
func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) {
	if s.draining.Load() || s.health != nil && s.health() != nil {
		http.Error(w, "unhealthy: the node is stopping, or its disk, data or clock is at fault", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write([]byte("healthy: " + r.Host + " ")) // nobody is left to tell of a failure
}
