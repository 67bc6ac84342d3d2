package admin

import (
	"context"
	"net/http"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/insight/advice"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/index"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/testcontrol/isolation"
)

// Parts are the layers of the node that the API reports on and commands.
type Parts struct {
	Cluster     *cluster.Cluster
	Coordinator *coordinator.Coordinator
	Replica     *replica.Replica
	Store       *storage.Store
	Backups     *node.Service
	Indexes     *index.Set
	Auth        *auth.Authority // nil on a node without logins
	Survey      *insight.Survey
	// DescribeItems names a partition of a DynamoDB table, and returns "" for any other.
	DescribeItems func(insight.Partition) (table, key string)
	// SampleItems describes the DynamoDB tables for advice, and names those that it could not read.
	SampleItems func(context.Context) (tables []*advice.ItemTable, unread []string)
	// Literal formats a value as CQL does, and Parse reads one from text without quotes.
	Literal func(*schema.Type, []byte) string
	Parse   func(*schema.Type, string) ([]byte, error)

	Meters    map[string]*measure.Meter // by API
	Languages map[string]Runner         // of the console's query page
	Exporter  measure.Exporter          // nil in a program that embeds the node
	Isolation *isolation.Service        // nil without --test-controls
}

// routes lists the whole API, with who may call what.
func (s *Server) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("POST /api/flush", s.superuser(s.answer(s.flush)))
	mux.Handle("POST /api/compact", s.superuser(s.answer(s.compact)))
	mux.Handle("GET /api/cluster", s.loggedIn(s.answer(s.clusterStatus)))
	mux.Handle("GET /api/endpoints", s.superuser(s.answer(s.endpoints)))
	mux.Handle("POST /api/decommission", s.superuser(s.answer(s.decommission)))
	mux.Handle("POST /api/removenode", s.superuser(s.answer(s.removeNode)))
	mux.Handle("POST /api/home", s.superuser(s.answer(s.setHome)))
	mux.Handle("POST /api/recover", s.superuser(s.answer(s.recoverMetadata)))
	mux.Handle("GET /api/keys", s.loggedIn(s.answer(s.listKeys)))
	mux.Handle("POST /api/keys/create", s.loggedIn(s.answer(s.createKey)))
	mux.Handle("POST /api/keys/delete", s.loggedIn(s.answer(s.deleteKey)))
	mux.Handle("POST /api/repair", s.superuser(s.answer(s.repair)))
	mux.Handle("GET /api/repair", s.superuser(s.answer(s.runningRepairs)))
	mux.Handle("POST /api/verify", s.superuser(s.answer(s.verify)))
	mux.Handle("POST /api/scrub", s.superuser(s.answer(s.scrub)))
	mux.Handle("GET /api/tablestats", s.superuser(s.answer(s.tableStats))) // it shows partition keys
	mux.Handle("GET /api/backups", s.superuser(s.answer(s.listBackups)))
	mux.Handle("POST /api/backups/step", s.superuser(http.HandlerFunc(s.backupStep)))
	mux.Handle("GET /api/hot", s.superuser(s.answer(s.hotKeys)))
	mux.Handle("GET /api/advice", s.superuser(s.answer(s.advise)))
	mux.Handle("GET /api/traffic", s.loggedIn(s.answer(s.traffic)))
	mux.Handle("GET /api/ring", s.loggedIn(s.answer(s.ring)))
	mux.Handle("POST /api/query", s.loggedIn(s.answer(s.query))) // with the role's own permissions
	mux.Handle("POST /api/test/reset", testControl(s, s.reset))
	mux.Handle("POST /api/test/save", testControl(s, s.saveState))
	mux.Handle("POST /api/test/restore", testControl(s, s.restoreState))
	mux.Handle("POST /api/test/clock", testControl(s, s.moveClock))
	mux.Handle("POST /api/test/fail", testControl(s, s.injectFault))
	mux.Handle("POST /api/test/failures", testControl(s, s.listFaults))
	mux.Handle("GET "+metricsPath, s.loggedIn(s.metrics()))
	mux.Handle("GET /{$}", s.loggedIn(console()))
	mux.Handle("GET /console/", s.loggedIn(console()))
	return mux
}
