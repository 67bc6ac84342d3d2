package anillo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/tools/script"
)

// The progress of Config.Init is a record in the cluster's metadata: the id of
// the node that is running the scripts, and then initDone.
const (
	initRecord = "init"
	initDone   = "done"
)

// initPaths returns Init and InitPaths, but for those that are empty.
func (c *Config) initPaths() []string {
	return slices.DeleteFunc(append([]string{c.Init}, c.InitPaths...), func(path string) bool { return path == "" })
}

// initialize loads the tables and runs the scripts unless that has been done. Of several nodes that
// start together, one runs them and the others wait for it.
func (n *Node) initialize(ctx context.Context) error {
	if len(n.config.initPaths()) == 0 && n.config.InitKeyspace == "" || initProgress(n.cluster.State()) == initDone {
		return nil
	}
	set, err := n.readInit()
	if err != nil {
		return err
	}
	self := fmt.Sprint(n.cluster.Self())
	resumed := initProgress(n.cluster.State()) == self
	if err := n.advanceInit(ctx, "", self); err != nil {
		return err
	}
	if initProgress(n.cluster.State()) != self {
		n.config.Logger.Info("waiting for another node to run the init scripts")
		_, err := n.cluster.Await(ctx, func(s *metadata.State) bool { return initProgress(s) == initDone })
		return err
	}
	defer n.tracker.Forget() // Advice is about the application's requests.
	// Tables come first, so that a script can grant access to them.
	if err := n.loadTables(ctx, set, resumed); err != nil {
		return err
	}
	if err := n.runScripts(ctx, set.Scripts, resumed); err != nil {
		n.cql.Close() // for the requests that it may still be running
		return err
	}
	// In periodic mode the mark could otherwise outlive what the scripts wrote.
	if store := n.replica.Store(); n.config.PeriodicSync {
		if err := store.Sync(ctx, store.Tail()); err != nil {
			return err
		}
	}
	return n.advanceInit(ctx, self, initDone)
}

func initProgress(s *metadata.State) string { return string(s.Record(initRecord, initRecord)) }

// advanceInit sets the progress to next if it is still from.
func (n *Node) advanceInit(ctx context.Context, from, next string) error {
	errOvertaken := errors.New("overtaken")
	err := n.cluster.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		if initProgress(s) != from {
			return metadata.Change{}, errOvertaken
		}
		return metadata.Change{Records: []metadata.Record{{Kind: initRecord, Name: initRecord, Value: []byte(next)}}}, nil
	})
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}

// runScripts passes over what an earlier, unfinished run created if resumed is set,
// so that a script can be mended and the node started again.
func (n *Node) runScripts(ctx context.Context, paths []string, resumed bool) error {
	goOn := func(err error) bool {
		if resumed && alreadyExists(err) {
			return true
		}
		if n.config.InitKeepGoing {
			n.config.Logger.Warn("a statement of an init script failed", "error", err)
		}
		return n.config.InitKeepGoing
	}
	for _, path := range paths {
		session := n.newInitSession()
		err := (&script.Runner{Session: session, GoOn: goOn}).RunFile(ctx, path)
		session.Close()
		if err != nil {
			return err
		}
		n.config.Logger.Info("ran an init script", "path", path)
	}
	session := n.newInitSession()
	defer session.Close()
	return session.enterKeyspace(ctx) // No statement may have needed it.
}

// Only keyspaces and tables have an error code for this; types, indexes, columns
// and roles have Cassandra's words.
func alreadyExists(err error) bool {
	return cqlerr.Is(err, cqlerr.CodeAlreadyExists) || strings.Contains(err.Error(), "already exists")
}
