package anillo

import (
	"context"
	"crypto/tls"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/measure"
)

// openAdmin serves the admin port from the start, so that /health can say "not
// yet" while the node replays its log or joins its cluster.
func (n *Node) openAdmin(context.Context) error {
	config := n.config.TLS
	// A health probe has no client certificate, so the API demands one, not TLS.
	certificates := config != nil && config.ClientAuth == tls.RequireAndVerifyClientCert
	if certificates {
		config = config.Clone()
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	n.admin = admin.NewServer(admin.Config{Hosts: n.hostNames(), ClientCertificates: certificates, Logger: n.config.Logger})
	n.onClose(n.serveHTTP(n.adminPort, n.files.Operators, config, n.admin))
	return nil
}

func (n *Node) attachAdmin() {
	parts := admin.Parts{
		Cluster: n.cluster, Coordinator: n.coordinator, Replica: n.replica, Store: n.replica.Store(), Auth: n.auth,
		Backups: n.backups, Indexes: n.replica.Indexes(), Literal: value.Literal, Parse: value.Parse,
		Survey: n.survey, DescribeItems: n.dynamo.DescribePartition, SampleItems: n.dynamo.SampleTables,
		Meters: map[string]*measure.Meter{"cql": n.cql.Meter, "dynamodb": n.dynamo.Meter}, Exporter: n.hooks.Exporter,
		Languages: map[string]admin.Runner{"cql": n.runCQL, "partiql": n.runPartiQL},
	}
	if n.config.TestControls {
		parts.Isolation = n.isolation
		if !n.hooks.Throwaway {
			n.config.Logger.Warn("test controls are on: the admin port can erase all data")
		}
	}
	n.admin.Attach(parts)
}

func (n *Node) reportReady(context.Context) error {
	n.admin.SetReady(true)
	n.onClose(func() error {
		n.admin.SetReady(false)
		n.beginDrain()
		return nil
	})
	return nil
}
