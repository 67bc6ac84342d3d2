package admin

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/insight/advice"
)

// maxUnreadNamed is how many tables a note lists.
const maxUnreadNamed = 10

func (s *Server) advise(r *http.Request) (any, error) {
	reports, unreachable := s.Survey.Tables(r.Context())
	load, _ := s.Survey.Load(r.Context())
	items, unread := s.SampleItems(r.Context())
	state := s.Cluster.State()
	in := advice.Observed(state, reports, load, s.formatKey)
	in.ObserveItems(items, reports)
	report := advice.Check(in)
	for _, node := range unreachable {
		report.Note("No answer came from %s, so its requests and its data are left out.", node)
	}
	if len(state.Nodes) > 1 && !state.Speaks(insight.ReportLevel) {
		report.Note("Until the cluster is at feature level %d, only this node's DynamoDB scans, filters and collections are seen, "+
			"and only its conditional batches and streams of new rows. Ask each node.", insight.ReportLevel)
	}
	if more := len(unread) - maxUnreadNamed; more > 0 {
		unread = append(unread[:maxUnreadNamed], fmt.Sprint("and ", more, " more"))
	}
	if len(unread) > 0 {
		report.Note("Items could not be read in time from %s, so keys there are judged by their names.", strings.Join(unread, ", "))
	}
	return report, nil
}
