package admin

import (
	"net/http"

	"github.com/anillodb/anillo/internal/insight/advice"
)

func (s *Server) advise(r *http.Request) (any, error) {
	reports, unreachable := s.Survey.Tables(r.Context())
	load, _ := s.Survey.Load(r.Context())
	report := advice.Check(advice.Observed(s.Cluster.State(), reports, load, s.formatKey))
	for _, node := range unreachable {
		report.Notes = append(report.Notes, "No answer came from "+node+", so its requests and its data are left out.")
	}
	return report, nil
}
