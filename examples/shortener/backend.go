package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/anillodb/anillo"
)

//go:embed schema.cql
var schema string

// A backend is a session in a keyspace that has the schema.
type backend struct {
	*gocql.Session
	name, keyspace string
	embedded       *anillo.Node
}

// connect uses the database that the environment names, or embeds one if it names none.
func connect(ctx context.Context, env func(string) string) (*backend, error) {
	b := &backend{keyspace: cmp.Or(env("CQL_KEYSPACE"), "shortener")}
	replication, err := strconv.Atoi(cmp.Or(env("CQL_REPLICATION"), "1"))
	if err != nil || replication < 1 {
		return nil, errors.New("CQL_REPLICATION must be a number above 0")
	}
	if !regexp.MustCompile(`^[a-z][a-z0-9_]{0,47}$`).MatchString(b.keyspace) {
		return nil, errors.New("CQL_KEYSPACE must be a lower-case letter and up to 47 more letters, digits or underscores")
	}
	config, err := b.choose(ctx, env)
	if err == nil {
		err = b.open(ctx, config, replication)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s backend: %w", b.name, err), b.close())
	}
	return b, nil
}

// choose takes any one setting of a backend to mean it, so that a missing one is an error and not a fall-back.
func (b *backend) choose(ctx context.Context, env func(string) string) (config *gocql.ClusterConfig, err error) {
	astra := env("ASTRA_BUNDLE")+env("ASTRA_BUNDLE_BASE64")+env("ASTRA_TOKEN") != ""
	cql := env("CQL_HOSTS")+env("CQL_USER")+env("CQL_PASSWORD")+env("CQL_TLS_CA")+env("CQL_REPLICATION") != ""
	switch {
	case astra:
		if b.name = "astra"; cql {
			return nil, errors.New("it takes no CQL_ setting but CQL_KEYSPACE")
		}
		return astraCluster(ctx, env)
	case cql:
		if b.name = "cql"; env("CQL_HOSTS") == "" {
			return nil, errors.New("CQL_HOSTS is not set")
		}
		config = gocql.NewCluster(strings.Fields(strings.ReplaceAll(env("CQL_HOSTS"), ",", " "))...)
		config.Authenticator = gocql.PasswordAuthenticator{Username: env("CQL_USER"), Password: env("CQL_PASSWORD")}
		if ca := env("CQL_TLS_CA"); ca != "" {
			config.SslOpts = &gocql.SslOptions{CaPath: ca, EnableHostVerification: true}
		}
		return config, nil
	}
	b.name = "embedded"
	if b.embedded, err = anillo.OpenContext(ctx, anillo.Config{Dir: cmp.Or(env("DATA_DIR"), "shortener-data")}); err != nil {
		return nil, err
	}
	return gocql.NewCluster(b.embedded.CQLAddr()), nil
}

func (b *backend) open(ctx context.Context, config *gocql.ClusterConfig, replication int) (err error) {
	// With the LOCAL_ levels, two datacenters could each give out the same code.
	config.Consistency, config.SerialConsistency = gocql.Quorum, gocql.Serial
	if b.name != "astra" { // whose keyspaces are made in its console
		if err := createKeyspace(ctx, config, b.keyspace, replication); err != nil {
			return err
		}
	}
	config.Keyspace = b.keyspace
	if b.Session, err = config.CreateSession(); err != nil {
		return err
	}
	for statement := range strings.SplitSeq(strings.TrimSuffix(schema, ";\n"), ";\n") {
		if err := b.Query(statement).ExecContext(ctx); err != nil {
			return err
		}
	}
	return nil
}

// createKeyspace looks first, so that a role which may not create keyspaces can use one that exists.
func createKeyspace(ctx context.Context, config *gocql.ClusterConfig, name string, replication int) error {
	session, err := config.CreateSession()
	if err != nil {
		return err
	}
	defer session.Close()
	if _, err := session.KeyspaceMetadata(name); !errors.Is(err, gocql.ErrKeyspaceDoesNotExist) {
		return err
	}
	return session.Query(fmt.Sprintf(`CREATE KEYSPACE IF NOT EXISTS %s
		WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': %d}`, name, replication)).ExecContext(ctx)
}

func (b *backend) close() error {
	if b.Session != nil {
		b.Close()
	}
	if b.embedded != nil {
		return b.embedded.Close()
	}
	return nil
}
