// Package anillotest gives a Go test a database of its own, in one call.
//
// Nodes keep their data in memory, listen on free loopback ports and stop when
// the test ends, so tests may run in parallel. They are the same code as a
// production node.
//
// The functions that take a node control its cluster: its data, its clock and its
// failures. Call them from the test's own goroutine.
package anillotest

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/anillodb/anillo"
)

// An Option changes a node's configuration before it starts.
type Option func(testing.TB, *anillo.Config)

// Init loads a file or a folder before the node is returned: CQL scripts, or DynamoDB
// tables and their items, as [anillo.Config.Init] does. It replaces an earlier Init or CQL.
func Init(path string) Option {
	return Configure(func(c *anillo.Config) { c.Init = path })
}

// InitPaths adds files and folders to that of Init or CQL, such as a template and its seed data.
func InitPaths(paths ...string) Option {
	return Configure(func(c *anillo.Config) { c.InitPaths = append(c.InitPaths, paths...) })
}

// InitParameter gives a value to a parameter of a template, or a variable of a serverless.yml.
func InitParameter(name, value string) Option {
	return Configure(func(c *anillo.Config) {
		parameters := map[string]string{}
		maps.Copy(parameters, c.InitParameters) // tests may share the map that was there
		parameters[name] = value
		c.InitParameters = parameters
	})
}

// InitKeyspace creates a keyspace, unless Init or CQL does, and starts their scripts in it.
func InitKeyspace(name string) Option {
	return Configure(func(c *anillo.Config) { c.InitKeyspace = name })
}

// CQL is like Init, but takes the statements themselves.
func CQL(script string) Option {
	return func(t testing.TB, c *anillo.Config) {
		t.Helper()
		c.Init = filepath.Join(t.TempDir(), "init.cql")
		if err := os.WriteFile(c.Init, []byte(script), 0o600); err != nil {
			t.Fatalf("anillotest: %v", err)
		}
	}
}

// Configure lets change set any field of the configuration.
func Configure(change func(*anillo.Config)) Option {
	return func(_ testing.TB, c *anillo.Config) { change(c) }
}

// New starts a node. Its warnings and errors go to the test's log.
func New(t testing.TB, options ...Option) *anillo.Node {
	t.Helper()
	return new(group).add(t, configure(t, options))
}

// NewCluster starts a cluster of size nodes, and returns when all have joined.
// The last node runs Init, so that its keyspaces have all their replicas.
//
// Some drivers, gocql among them, tell nodes apart by IP address, so each node has
// its own on Linux and Windows. Elsewhere loopback has only one, and such a driver
// may take one node's failure for another's.
func NewCluster(t testing.TB, size int, options ...Option) []*anillo.Node {
	t.Helper()
	g, nodes := new(group), make([]*anillo.Node, size)
	for i := range nodes {
		config := configure(t, options)
		if config.Listen == "" && (runtime.GOOS == "linux" || runtime.GOOS == "windows") {
			config.Listen = fmt.Sprint("127.0.0.", 1+i%254)
		}
		if i > 0 {
			config.Found, config.Join = false, []string{nodes[0].PeerAddr()}
		}
		if i < size-1 {
			config.Init, config.InitPaths, config.InitKeyspace = "", nil, ""
		}
		nodes[i] = g.add(t, config)
	}
	return nodes
}

func configure(t testing.TB, options []Option) anillo.Config {
	t.Helper()
	config := anillo.Config{
		InMemory: true,
		Found:    true,
		Logger:   slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, option := range options {
		option(t, &config)
	}
	return config
}
