package anillo

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/defaults"
)

// Config describes a node. Every field is optional, except that one of Dir and
// InMemory says where the data goes.
type Config struct {
	// Dir is the folder that holds the data. It is created if it is missing.
	Dir string
	// InMemory keeps the data in memory instead, until Close.
	InMemory bool
	// PeriodicSync acknowledges a write before it has been synced to disk, as
	// Cassandra does. A power cut may then lose the last seconds of writes.
	PeriodicSync bool
	// Memory is the budget in bytes for memtables, caches, requests and in-memory
	// data; 1 GiB by default. Unlike the command, Open sets no limit on Go's heap.
	Memory int64
	// Init is a file or a folder to load once in the life of the cluster, before Open returns:
	// CQL scripts, which may use cqlsh's commands such as COPY, or DynamoDB tables and their
	// items, from CreateTable JSON, CloudFormation, SAM, serverless.yml or NoSQL Workbench.
	Init string
	// InitPaths are more files and folders like Init, which follow it.
	InitPaths []string
	// InitParameters has values for the parameters and variables of those templates, by name.
	InitParameters map[string]string
	// InitKeyspace is the keyspace in which each script starts. Unless a script creates it, it
	// gets a replica on each node that has joined by then, up to three in a datacenter.
	InitKeyspace string
	// InitKeepGoing logs a statement, table or item of Init that fails and goes on, as cqlsh does.
	InitKeepGoing bool

	// Listen is the IP address of every port; 127.0.0.1 by default. An address
	// that other machines can reach needs Auth or Insecure.
	Listen string
	// The ports. Zero picks a free one.
	CQLPort, DynamoPort, AdminPort, PeerPort int
	// Advertise is the host that peers and drivers are told to connect to, if it
	// is not Listen.
	Advertise string
	// AllowHosts are more names by which clients may address the HTTP ports.
	AllowHosts []string

	// ClusterName is what drivers tell clusters apart by; Anillo by default. A cluster is
	// named once, and then refuses a node that has another name.
	ClusterName string
	// DC and Rack place the node; datacenter1 and rack1 by default.
	DC, Rack string
	// Join lists members of the cluster to join, each as host:port of its peer port.
	Join []string
	// ClusterSecret authenticates and encrypts the traffic between nodes.
	ClusterSecret string
	// Found lets an empty node that has a ClusterSecret start a new cluster.
	Found bool
	// Replace is the host id or address of a lost node whose place this empty node takes.
	Replace string
	// HoldLevel, if set, keeps the cluster's feature level from rising above it, so that
	// the release before an upgrade can still take the folder back.
	HoldLevel int
	// AcceptDataLoss starts a node although its folder is an old copy, or has lost part of
	// itself. Rebuilding it from its peers with Replace is safer.
	AcceptDataLoss bool

	// ReadTimeout and WriteTimeout bound the wait for a replica; 5 s and 2 s by default.
	ReadTimeout, WriteTimeout time.Duration
	// HintWindow is how long a write is kept for a replica that missed it; 3 hours
	// by default. RepairInterval is how often each table is repaired; daily by
	// default. A negative value turns either off.
	HintWindow, RepairInterval time.Duration
	// RepairRate is how many bytes a second a repair reads from each replica; 64 MiB
	// by default.
	RepairRate int64

	// Auth demands a login on every door. On the first start it creates the role
	// Superuser (admin by default) with SuperuserPassword.
	Auth                         bool
	Superuser, SuperuserPassword string
	// Insecure allows other machines to connect although Auth is off.
	Insecure bool
	// TLS, if not nil, is demanded on every client port.
	TLS *tls.Config

	// DynamoThrottle enforces AWS's limits on throughput and item collections.
	DynamoThrottle bool
	// DynamoNamespaces gives each access key its own DynamoDB tables, which begin as a copy of
	// Init's, so that tests can share a node. It does not go with Auth.
	DynamoNamespaces bool
	// DynamoCORS lets any web page call the DynamoDB API although Auth is off.
	DynamoCORS bool
	// DynamoDrain is how long Close goes on serving DynamoDB requests once /health says that the
	// node is stopping, if it is in a cluster and has had any. Unlike the command's, it is 0 by default.
	DynamoDrain time.Duration

	// Backup has the node take backups by itself.
	Backup BackupConfig

	// MaxConnections bounds the clients of each port; 4,096 by default.
	MaxConnections int
	// IdleTimeout closes a client's connection that has sent nothing for so long;
	// 30 minutes by default.
	IdleTimeout time.Duration
	// A CQL read that meets more tombstones than these warns, or fails; 1,000 and
	// 100,000 by default.
	TombstoneWarn, TombstoneFail int

	// SlowQuery is how long a request may take before it is logged; 500 ms by
	// default. A negative value logs none.
	SlowQuery time.Duration
	// TestControls lets the admin port empty, save and restore every table, move the clock and
	// fail requests. Go tests have package anillotest for that.
	TestControls bool

	// Logger receives the node's log. By default it is discarded.
	Logger *slog.Logger
}

// withDefaults returns c with every optional field filled in.
func (c Config) withDefaults() Config {
	c.Memory = cmp.Or(c.Memory, defaults.Memory)
	c.Listen = cmp.Or(c.Listen, defaults.Listen)
	c.Superuser = cmp.Or(c.Superuser, defaults.Superuser)
	c.MaxConnections = cmp.Or(c.MaxConnections, defaults.MaxConnections)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, defaults.IdleTimeout)
	c.TombstoneWarn, c.TombstoneFail = cmp.Or(c.TombstoneWarn, defaults.TombstoneWarn), cmp.Or(c.TombstoneFail, defaults.TombstoneFail)
	c.ReadTimeout = cmp.Or(c.ReadTimeout, coordinator.DefaultReadTimeout)
	c.WriteTimeout = cmp.Or(c.WriteTimeout, coordinator.DefaultWriteTimeout)
	c.HintWindow = cmp.Or(c.HintWindow, coordinator.DefaultHintWindow)
	c.RepairInterval = cmp.Or(c.RepairInterval, coordinator.DefaultRepairInterval)
	c.RepairRate = cmp.Or(c.RepairRate, coordinator.DefaultRepairRate)
	c.SlowQuery = cmp.Or(c.SlowQuery, defaults.SlowQuery)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}

// check names fields by their flags, which most who see its errors have used.
func (c *Config) check() error {
	ip := net.ParseIP(c.Listen)
	switch {
	case c.InMemory == (c.Dir != ""):
		return errors.New("give either a data folder (--data) or --in-memory")
	case c.Memory < defaults.MinMemory:
		return fmt.Errorf("--memory must be at least %dMiB", defaults.MinMemory>>20)
	case ip == nil:
		return fmt.Errorf("--listen takes an IP address such as 0.0.0.0, not %q; --advertise takes a name", c.Listen)
	case !ip.IsLoopback() && !c.Auth && !c.Insecure:
		return fmt.Errorf("listening on %s would let anyone who can reach it read and change all data: add --auth, or --insecure to accept that", c.Listen)
	case len(c.Join) > 0 && !c.takesPeers():
		return errors.New("with --auth, or off loopback, nodes need a secret to trust each other: give them all the same ANILLO_CLUSTER_SECRET")
	case ip.IsUnspecified() && c.takesPeers() && c.Advertise == "":
		return fmt.Errorf("peers cannot connect to %s: say with --advertise which address they should use", c.Listen)
	case c.SuperuserPassword != "" && !c.Auth:
		return errors.New("a superuser's password was given, but logins are off: add --auth")
	case c.DynamoNamespaces && c.Auth:
		return errors.New("--dynamo-namespaces does not go with --auth, under which an access key is a login")
	case min(c.MaxConnections, c.TombstoneWarn, c.TombstoneFail) < 0 || c.RepairRate < 0 || min(c.IdleTimeout, c.ReadTimeout, c.WriteTimeout, c.DynamoDrain) < 0:
		return errors.New("a timeout or a limit cannot be negative")
	}
	return nil
}

// takesPeers reports whether the peer port opens. A peer may read and change
// everything, so without a secret it opens only where anyone could anyway.
func (c *Config) takesPeers() bool {
	return c.ClusterSecret != "" || net.ParseIP(c.Listen).IsLoopback() && !c.Auth
}
