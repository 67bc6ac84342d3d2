package admin

import (
	"net/http"
	"strings"

	"github.com/anillodb/anillo/internal/insight/advice"
)

func (s *Server) advise(r *http.Request) (any, error) {
	reports, unreachable := s.Survey.Tables(r.Context())
	load, _ := s.Survey.Load(r.Context())
	items, unread := s.SampleItems(r.Context())
	in := advice.Observed(s.Cluster.State(), reports, load, s.formatKey)
	in.ObserveItems(items, reports)
	report := advice.Check(in)
	for _, node := range unreachable {
		report.Note("No answer came from %s, so its requests and its data are left out.", node)
	}
	if len(unread) > 0 {
		report.Note("Items could not be read in time from %s, so keys there are judged by their names.", strings.Join(unread, ", "))
	}
	return report, nil
}
