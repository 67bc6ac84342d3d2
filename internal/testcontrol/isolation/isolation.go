// Package isolation keeps an application's tests apart: it empties tables, saves a state and returns
// to it, and starts a DynamoDB namespace as a copy of the default one.
//
// No table is changed in place. As with TRUNCATE it gets a new storage id, so hints, Paxos state and
// outbox messages from before find nothing. Each node first stages its own replica's files under the
// new ids, and then one change of the metadata shows them all. So the cost follows the number of
// tables and not of rows, and no request sees half of a restore.
package isolation

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/wait"
)

// steadyTimeout is how long a control waits for a change of the ring, or of a keyspace's replication, to end.
const steadyTimeout = 30 * time.Second

// Config is what a Service stands on.
type Config struct {
	testcontrol.Source
	Store *storage.Store
	// Controls is nil on a node that is not for tests, which then only refuses its peers.
	Controls *testcontrol.Controls
	// Saved, if set, holds the states that an earlier run of this node has saved.
	Saved *Saved
	// MaxBytes bounds the files of all saved states together.
	MaxBytes int64
	// Namespaces says that each access key has its own DynamoDB tables.
	Namespaces bool
	// Archives says that the node archives its commit log.
	Archives bool
	// Filling reports whether a table is one that a job is still restoring or importing.
	Filling func(*schema.Table) bool
}

// A Service runs the controls that this node is asked for, and does its share of those of its peers.
type Service struct {
	Config
	// entering lets one request at a time copy a namespace.
	entering wait.Mutex
}

// New must be called before the cluster starts.
func New(c Config) *Service {
	if c.Saved == nil {
		c.Saved = new(Saved)
	}
	s := &Service{Config: c}
	c.Cluster.Transport().Handle(verbSave, serve(s, s.saveHere))
	c.Cluster.Transport().Handle(verbStage, serve(s, s.stageHere))
	c.Cluster.Transport().Handle(verbRewind, serve(s, s.rewindHere))
	c.Cluster.Transport().Handle(verbPause, serve(s, s.pauseHere))
	c.Cluster.Transport().Handle(verbResume, serve(s, s.resumeHere))
	return s
}

// Check refuses a scope that would select nothing, which is most likely a slip of the keyboard.
func (s *Service) Check(scope testcontrol.Scope) error {
	named := scope.Keyspace != "" && scope.Keyspace != schema.DynamoKeyspace // which comes with its first table
	if named && s.Cluster.State().Schema.Keyspace(scope.Keyspace) == nil {
		return testcontrol.Refusef("the keyspace %q does not exist", scope.Keyspace)
	}
	return s.checkNamespace(scope)
}

func (s *Service) checkNamespace(scope testcontrol.Scope) error {
	if scope.Namespace != "" && !s.Namespaces {
		return testcontrol.Refusef("there is no namespace %q: all access keys share their tables unless the node is started with --dynamo-namespaces", scope.Namespace)
	}
	return testcontrol.CheckNamespace(scope.Namespace)
}

// enter checks a scope, and starts its namespace, so that a control finds the tables that the first request would.
func (s *Service) enter(ctx context.Context, scope testcontrol.Scope) error {
	if err := s.Check(scope); err != nil {
		return err
	}
	return s.EnterNamespace(ctx, scope.Namespace)
}

// Inject adds a fault to this node's controls.
func (s *Service) Inject(ctx context.Context, f testcontrol.Fault) error {
	if err := s.enter(ctx, f.Scope); err != nil {
		return err
	}
	return s.Controls.Inject(ctx, s.Source, f)
}

// Reset truncates every table of a scope in one change, and cancels this node's faults for it.
func (s *Service) Reset(ctx context.Context, scope testcontrol.Scope) error {
	if err := s.enter(ctx, scope); err != nil {
		return err
	}
	s.Controls.ClearFaults(scope)
	return s.Cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		var change schema.Change
		for _, t := range tablesIn(state.Schema, scope) {
			change.Tables = append(change.Tables, t.Truncated(newID))
		}
		if change.Empty() {
			return metadata.Change{}, nil
		}
		return metadata.Change{Schema: []schema.Change{change}, Records: rewinds(state, change.Tables)}, nil
	})
}

func newID() row.TableID { return row.TableID(uuid.New()) }

// isBookkeeping reports whether a table is the database's own, which it finds by a fixed id.
func isBookkeeping(t *schema.Table) bool { return t.Storage == schema.FixedID(t.Keyspace, t.Name) }

func keyspacesIn(snapshot *schema.Snapshot, scope testcontrol.Scope) (keyspaces []*schema.Keyspace) {
	if scope.All() {
		return snapshot.Keyspaces()
	}
	for _, name := range scope.Keyspaces() {
		if k := snapshot.Keyspace(name); k != nil {
			keyspaces = append(keyspaces, k)
		}
	}
	return keyspaces
}

// tablesIn returns the application's tables in a scope.
func tablesIn(snapshot *schema.Snapshot, scope testcontrol.Scope) (tables []*schema.Table) {
	for _, k := range keyspacesIn(snapshot, scope) {
		tables = append(tables, k.SortedTables()...)
	}
	return slices.DeleteFunc(tables, isBookkeeping)
}

// storageOf lists the storage ids of tables and of their indexes.
func storageOf(tables ...*schema.Table) (ids []row.TableID) {
	for _, t := range tables {
		ids = append(ids, t.Storage)
		for _, x := range t.AllIndexes() {
			ids = append(ids, x.Storage)
		}
	}
	return ids
}

// rewinds returns the records that tell the DynamoDB API that its tables among these have gone back.
func rewinds(state *metadata.State, tables []*schema.Table) (records []metadata.Record) {
	if !state.Speaks(metadata.Level7) {
		return nil
	}
	done := map[string]bool{}
	for _, t := range tables {
		if _, isDynamo := schema.NamespaceOf(t.Keyspace); isDynamo && !done[t.Keyspace] {
			done[t.Keyspace] = true
			records = append(records, state.Rewind(t.Keyspace))
		}
	}
	return records
}

// awaitWhole returns a state in which no data is moving, unless some node is down.
func (s *Service) awaitWhole(ctx context.Context, feature string) (*metadata.State, error) {
	state := s.Cluster.State()
	if err := state.Require(metadata.Level7, feature); err != nil {
		return nil, testcontrol.Refusef("%v", err)
	}
	for _, n := range state.Nodes {
		if n.ID != s.Cluster.Self() && !s.Cluster.Alive(n.ID) {
			return nil, testcontrol.Refusef("%s needs every node, and %v is down", feature, n)
		}
	}
	if state.Steady() {
		return state, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, steadyTimeout, testcontrol.Refusef("%s must wait until the ring has stopped changing", feature))
	defer cancel()
	state, err := s.Cluster.Await(ctx, (*metadata.State).Steady)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return state, err
}
