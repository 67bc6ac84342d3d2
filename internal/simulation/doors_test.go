package simulation_test

import (
	"time"

	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/cql"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/system"
	"github.com/anillodb/anillo/internal/dynamo"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/jobs"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/testcontrol/isolation"
)

// doors are what one run of a node has above its coordinator.
type doors struct {
	cql     *cqlPort
	dynamo  *dynamo.Server
	backups *node.Service
	jobs    *jobs.Runner

	// namespaced is the API again, since one with namespaces has no backups.
	namespaced *dynamo.Server
	isolation  *isolation.Service
}

// openDoors wires a node as the root package does.
func (s *storm) openDoors(n *simulation.Node) (closeDoors func()) {
	d := &doors{cql: newCQLPort()}
	d.backups = node.New(node.Config{
		Cluster: n.Cluster, Coordinator: n.Coordinator, Replica: n.Replica, Door: store.Rebuilder{},
		FS: n.FS, Scratch: "scratch", Local: "backups", Bucket: s.bucket, Passphrase: passphrase, Now: n.Now, Logger: n.Logger,
	})

	closeCQL := serveCQL(n, d.cql)

	items := store.Open(store.Config{Cluster: n.Cluster, Coordinator: n.Coordinator, Gate: &d.backups.Gate, Now: n.Now, Logger: n.Logger})
	d.jobs = jobs.New(jobs.Config{Cluster: n.Cluster, Catalog: items.Catalog, Backups: d.backups, Store: items, Buckets: s.files.Named(filesBucket), Logger: n.Logger})
	d.jobs.Start()
	d.dynamo = dynamo.New(dynamo.Config{Store: items, Backups: d.backups, Jobs: d.jobs, Now: n.Now, Logger: n.Logger})

	saved, _ := s.saved.LoadOrStore(n.Name, new(isolation.Saved))
	d.isolation = isolation.New(isolation.Config{
		Source: testcontrol.Source{Cluster: n.Cluster, Coordinator: n.Coordinator, Deliver: items.DeliverPosted},
		Store:  n.Replica.Store(), Controls: new(testcontrol.Controls), Saved: saved.(*isolation.Saved), MaxBytes: 1 << 30, Namespaces: true, Filling: catalog.Filling,
	})
	d.namespaced = dynamo.New(dynamo.Config{Store: items, EnterNamespace: d.isolation.EnterNamespace, Now: n.Now, Logger: n.Logger})

	s.doors.Store(n, d)
	return func() {
		s.work.add(n)
		closeCQL()
		d.jobs.Close()
		items.Close()
		d.backups.Close()
	}
}

func serveCQL(n *simulation.Node, port *cqlPort) (closeServer func()) {
	const plenty = 1 << 20
	env := &statement.Env{
		Coordinator: n.Coordinator, Cluster: n.Cluster, Now: n.Now, TombstoneWarn: plenty, TombstoneFail: plenty,
		Virtual: system.New(system.Config{Cluster: n.Cluster}),
	}
	server := cql.NewServer(cql.Config{Env: env, Logger: n.Logger, Limits: cql.Limits{
		Connections: plenty, InFlight: plenty, PreparedBytes: plenty,
		IdleTimeout: time.Hour, StallTimeout: time.Hour, DrainTimeout: time.Millisecond,
	}})
	server.Serve(port)
	return server.Close
}

func (s *storm) doorsOf(n *simulation.Node) *doors {
	d, _ := s.doors.Load(n)
	return d.(*doors)
}
