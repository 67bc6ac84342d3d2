package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/hooks"
	"github.com/anillodb/anillo/internal/measure/prometheus"
)

// serveFlags is a node's configuration as the command line gives it.
type serveFlags struct {
	anillo.Config
	hooks                        hooks.Hooks
	sync, logLevel, logFormat    string
	memory, repairRate           kit.ByteSize
	secretFile, passwordFile     string
	tlsCert, tlsKey, tlsClientCA string
	passphraseFile               string
}

func newServe() *cobra.Command {
	f := &serveFlags{repairRate: coordinator.DefaultRepairRate}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long:  "Run a node until SIGINT or SIGTERM, then finish the requests in flight and exit.",
		Example: `  anillo serve
  anillo serve --in-memory --init schema.cql
  anillo serve --data node2 --listen 127.0.0.2 --join 127.0.0.1
  ANILLO_SUPERUSER_PASSWORD=... anillo serve --listen 0.0.0.0 --auth`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.serve(cmd, func(node *anillo.Node) { f.printAddresses(cmd.OutOrStdout(), node) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.addStorage(flags)
	f.addNetwork(flags)
	f.addSecurity(flags)
	f.addBackups(flags)
	f.addBuckets(flags)
	f.addLimits(flags)
	return cmd
}

func (f *serveFlags) addStorage(flags *pflag.FlagSet) {
	flags.StringVar(&f.Dir, "data", "./anillo-data", "keep data in `DIR`")
	flags.BoolVar(&f.InMemory, "in-memory", false, "keep data in memory, and lose it on exit")
	flags.StringVar(&f.sync, "sync", "group", "`MODE` group acknowledges a write after its fsync; periodic, before")
	flags.Var(&f.memory, "memory", "the `SIZE` of memtables, caches, requests and in-memory data together")
	flags.Lookup("memory").DefValue = "half of a container's limit, or else 1GiB"
	flags.BoolVar(&f.AcceptDataLoss, "accept-data-loss", false, "start although the data folder is an old copy, or has lost part of itself")
	addInitFlags(flags, &f.Config)
}

func (f *serveFlags) addNetwork(flags *pflag.FlagSet) {
	flags.StringVar(&f.Listen, "listen", defaults.Listen, "the `IP` address of every port")
	flags.IntVar(&f.CQLPort, "cql-port", defaultCQLPort, "the CQL `PORT`; 0 picks a free one")
	flags.IntVar(&f.DynamoPort, "dynamo-port", defaultDynamoPort, "the `PORT` of the DynamoDB API")
	flags.IntVar(&f.AdminPort, "admin-port", defaultAdminPort, "the `PORT` of the console, /health, /metrics and the admin API")
	flags.IntVar(&f.PeerPort, "peer-port", defaultPeerPort, "the `PORT` for other nodes")
	flags.StringVar(&f.Advertise, "advertise", "", "the `HOST` that peers and drivers are told, if not --listen")
	flags.StringVar(&f.ClusterName, "cluster-name", "", "the cluster's `NAME`, which is set once; a node with another is refused (default Anillo)")
	flags.StringSliceVar(&f.Join, "join", nil, "join the cluster of these `HOST[:PORT],...`")
	flags.BoolVar(&f.Found, "found", false, "start a new cluster, if this node is empty and has a cluster secret")
	flags.StringVar(&f.Replace, "replace", "", "take the place of the lost node with this `HOST_ID` or address")
	flags.IntVar(&f.HoldLevel, "hold-level", 0, "keep the cluster's feature level from rising above `N`, so that an upgrade can be rolled back")
	flags.StringVar(&f.DC, "dc", "", "the `NAME` of this node's datacenter (default datacenter1)")
	flags.StringVar(&f.Rack, "rack", "", "the `NAME` of this node's rack (default rack1)")
}

func (f *serveFlags) addSecurity(flags *pflag.FlagSet) {
	flags.BoolVar(&f.Auth, "auth", false, "demand a login, and enforce permissions")
	flags.StringVar(&f.Superuser, "superuser", defaults.Superuser, "the first superuser's `NAME`")
	flags.StringVar(&f.passwordFile, "superuser-password-file", "", "read the first superuser's password from `FILE`, not ANILLO_SUPERUSER_PASSWORD")
	flags.StringVar(&f.secretFile, "cluster-secret-file", "", "read the secret that nodes share from `FILE`, not ANILLO_CLUSTER_SECRET")
	flags.BoolVar(&f.Insecure, "insecure", false, "allow listening off loopback without --auth")
	flags.BoolVar(&f.TestControls, "test-controls", false, "let the admin port erase all data, move the clock and fail requests")
	flags.BoolVar(&f.DynamoNamespaces, "dynamo-namespaces", false, "give each access key its own DynamoDB tables, which begin as a copy of --init's")
	flags.BoolVar(&f.DynamoCORS, "dynamo-cors", false, "let any web page call the DynamoDB API without --auth")
	flags.StringSliceVar(&f.AllowHosts, "allow-host", nil, "more `NAME`s by which HTTP clients may address this node")
	flags.StringVar(&f.tlsCert, "tls-cert", "", "demand TLS on every client port, with the certificate in `FILE`")
	flags.StringVar(&f.tlsKey, "tls-key", "", "the private key of --tls-cert, in `FILE`")
	flags.StringVar(&f.tlsClientCA, "tls-client-ca", "", "demand client certificates signed by one in `FILE`")
}

func (f *serveFlags) addLimits(flags *pflag.FlagSet) {
	flags.IntVar(&f.MaxConnections, "max-connections", defaults.MaxConnections, "serve at most `N` connections on each port")
	flags.DurationVar(&f.IdleTimeout, "idle-timeout", defaults.IdleTimeout, "close a connection that is silent for this `DURATION`")
	flags.DurationVar(&f.ReadTimeout, "read-timeout", coordinator.DefaultReadTimeout, "wait this `DURATION` for a replica to answer a read")
	flags.DurationVar(&f.WriteTimeout, "write-timeout", coordinator.DefaultWriteTimeout, "wait this `DURATION` for a replica to take a write")
	flags.DurationVar(&f.HintWindow, "hint-window", coordinator.DefaultHintWindow, "keep writes for a replica that is down for this `DURATION`; -1s keeps none")
	flags.DurationVar(&f.RepairInterval, "repair-interval", coordinator.DefaultRepairInterval, "repair each table once in this `DURATION`; -1s never does")
	flags.Var(&f.repairRate, "repair-rate", "repairs read this `SIZE` a second on each node")
	flags.IntVar(&f.TombstoneWarn, "tombstone-warn", defaults.TombstoneWarn, "warn of a read that meets more than `N` tombstones")
	flags.IntVar(&f.TombstoneFail, "tombstone-fail", defaults.TombstoneFail, "fail a read that meets more than `N` tombstones")
	flags.BoolVar(&f.DynamoThrottle, "dynamo-throttle", false, "enforce AWS's limits on DynamoDB throughput and item collections")
	flags.DurationVar(&f.DynamoDrain, "dynamo-drain", defaults.DynamoDrain, "when a node of a cluster stops, serve DynamoDB for this `DURATION` more, while /health says so")
	flags.DurationVar(&f.SlowQuery, "slow-query", defaults.SlowQuery, "log requests that take longer than this `DURATION`; -1s logs none")
	flags.StringVar(&f.logLevel, "log-level", "info", "log from this `LEVEL` up: debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "the log's `FORMAT`: text or json")
}

// serve runs the node, and calls ready once it accepts requests.
func (f *serveFlags) serve(cmd *cobra.Command, ready func(*anillo.Node)) error {
	if f.InMemory && !cmd.Flags().Changed("data") {
		f.Dir = ""
	}
	if err := f.complete(cmd.ErrOrStderr()); err != nil {
		return err
	}
	var memorySource string
	f.Memory, memorySource = chooseMemory(f.memory, cgroupLimit)
	limitHeap(f.Memory)
	ctx := cmd.Context()
	var membership *cluster.Cluster
	f.hooks.Joined = func(c *cluster.Cluster) { membership = c }
	node, err := openNode(ctx, f.Config, f.hooks)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil
		}
		return err
	}
	f.Logger.Info("memory", "size", kit.Size(f.Memory), "from", memorySource)
	ready(node)
	select {
	case <-ctx.Done():
		f.Logger.Info("stopping")
	case <-node.Removed():
		f.Logger.Info("stopping: this node is no longer a member of its cluster")
	case <-membership.Failed():
	}
	return errors.Join(membership.Err(), node.Close())
}

// openNode starts a node that serves /metrics.
func openNode(ctx context.Context, config anillo.Config, h hooks.Hooks) (*anillo.Node, error) {
	h.Exporter = prometheus.Handler
	return anillo.OpenContext(hooks.With(ctx, h), config)
}

// complete fills in the fields of Config that no flag sets directly.
func (f *serveFlags) complete(log io.Writer) (err error) {
	if f.sync != "group" && f.sync != "periodic" {
		return fmt.Errorf("--sync is group or periodic, not %q", f.sync)
	}
	f.PeriodicSync, f.RepairRate = f.sync == "periodic", int64(f.repairRate)
	for i, host := range f.Join {
		f.Join[i] = withPort(host, defaultPeerPort)
	}
	if f.SuperuserPassword, err = kit.Secret(f.passwordFile, "ANILLO_SUPERUSER_PASSWORD"); err != nil {
		return err
	}
	if f.ClusterSecret, err = kit.Secret(f.secretFile, "ANILLO_CLUSTER_SECRET"); err != nil {
		return err
	}
	if err := f.completeBackups(); err != nil {
		return err
	}
	if f.TLS, err = serverTLS(f.tlsCert, f.tlsKey, f.tlsClientCA); err != nil {
		return err
	}
	f.Logger, err = newLogger(log, f.logLevel, f.logFormat)
	return err
}

func newLogger(w io.Writer, levelName, format string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return nil, fmt.Errorf("--log-level is debug, info, warn or error, not %q", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	default:
		return nil, fmt.Errorf("--log-format is text or json, not %q", format)
	}
}

func (f *serveFlags) printAddresses(w io.Writer, node *anillo.Node) {
	scheme, data := "http", f.Dir
	if f.TLS != nil {
		scheme = "https"
	}
	if f.InMemory {
		data = "in memory"
	}
	fmt.Fprintf(w, "Anillo is ready.\n")
	fmt.Fprintf(w, "  CQL       %s\n", node.CQLAddr())
	fmt.Fprintf(w, "  DynamoDB  %s://%s\n", scheme, node.DynamoAddr())
	fmt.Fprintf(w, "  Admin     %s://%s\n", scheme, node.AdminAddr())
	if peer := node.PeerAddr(); peer != "" {
		fmt.Fprintf(w, "  Peers     %s\n", peer)
	}
	fmt.Fprintf(w, "  Data      %s\n", data)
}
