package isolation

import (
	"context"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// maxNamespaces bounds the copies of the default namespace, each of which any new access key brings about.
const maxNamespaces = 2000

// defaultNamespace is where --init puts its tables.
var defaultNamespace = testcontrol.Scope{Keyspace: schema.DynamoKeyspace}

// EnterNamespace starts a namespace that does not exist yet as a copy of the default one. If that
// has no tables, the namespace's first table makes it.
func (s *Service) EnterNamespace(ctx context.Context, namespace string) error {
	if namespace == "" {
		return nil
	}
	const feature = "--dynamo-namespaces"
	keyspace := schema.NamespaceKeyspace(namespace)
	if err := s.Cluster.State().Require(metadata.Level7, feature); err != nil {
		return testcontrol.Refusef("%v", err)
	}
	if len(toCopy(s.Cluster.State(), keyspace)) == 0 {
		return nil
	}
	if err := s.entering.LockContext(ctx); err != nil {
		return err
	}
	defer s.entering.Unlock()
	if len(toCopy(s.Cluster.State(), keyspace)) == 0 {
		return nil // another request has started it meanwhile
	}
	state, err := s.awaitWhole(ctx, "starting a namespace")
	if err != nil {
		return err
	}
	return s.whileSettled(ctx, state, defaultNamespace, func(ctx context.Context) error {
		return s.Cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) { return s.copyDefault(ctx, state, keyspace) })
	})
}

// toCopy returns the tables that a namespace's keyspace has yet to begin with.
func toCopy(state *metadata.State, keyspace string) []*schema.Table {
	if state.Schema.Keyspace(keyspace) != nil {
		return nil
	}
	return tablesIn(state.Schema, defaultNamespace)
}

func (s *Service) copyDefault(ctx context.Context, state *metadata.State, keyspace string) (metadata.Change, error) {
	tables := toCopy(state, keyspace)
	if len(tables) == 0 {
		return metadata.Change{}, nil
	}
	if countNamespaces(state.Schema) >= maxNamespaces {
		return metadata.Change{}, testcontrol.Refusef("%d access keys have namespaces already: use one for each worker, or restore a state from before them", maxNamespaces)
	}
	settings := *state.Schema.Keyspace(schema.DynamoKeyspace)
	settings.Name = keyspace
	change := schema.Change{Keyspaces: []*schema.Keyspace{&settings}}
	stage := new(stageRequest)
	for _, t := range tables {
		copied := stage.copyOf(t)
		copied.Keyspace = keyspace
		copied.ID = copied.Storage
		change.Tables = append(change.Tables, copied)
	}
	return metadata.Change{Schema: []schema.Change{change}}, s.stage(ctx, state, stage)
}

func countNamespaces(snapshot *schema.Snapshot) (count int) {
	for _, k := range snapshot.Keyspaces() {
		if namespace, _ := schema.NamespaceOf(k.Name); namespace != "" {
			count++
		}
	}
	return count
}
