package node_test

import (
	"context"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/backup/plan"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
)

const passphrase = "simulated"

// A cluster is a simulated one whose nodes have their services, and a repository.
type cluster struct {
	*simulation.Cluster
	repository *repo.Repository
	services   sync.Map // by the node's name
}

func simulate(t *testing.T, seed uint64, f func(*cluster)) {
	if err := simulation.WarmUpRepository(t.Context(), repo.Folder{FS: vfs.NewMem(), Dir: "warm"}, passphrase); err != nil {
		t.Fatal(err)
	}
	simulation.Test(t, seed, func(simulated *simulation.Cluster) {
		c := &cluster{Cluster: simulated}
		c.Attach = func(n *simulation.Node) func() {
			s := node.New(node.Config{
				Cluster: n.Cluster, Coordinator: n.Coordinator, Replica: n.Replica, Door: store.Rebuilder{},
				FS: n.FS, Scratch: "scratch", Local: "backups", Now: n.Now, Logger: n.Logger,
			})
			c.services.Store(n.Name, s)
			return s.Close
		}
		var err error
		c.repository, err = repo.Open(c.T.Context(), repo.Folder{FS: vfs.NewMem(), Dir: "repository"}, repo.Options{Passphrase: passphrase, Create: true})
		c.Must(err)
		f(c)
	})
}

func (c *cluster) call(name string) backup.Caller {
	s, _ := c.services.Load(name)
	return s.(*node.Service).Do
}

func (c *cluster) take(options backup.Options) *repo.Backup {
	c.T.Helper()
	time.Sleep(time.Millisecond) // backups are ordered by their times
	b, err := backup.Take(c.T.Context(), c.call(c.Nodes()[0].Name), c.repository, options)
	c.Must(err)
	return b
}

func (c *cluster) open(b *repo.Backup) *repo.Reader {
	reader, err := c.repository.Read(c.T.Context(), b)
	c.Must(err)
	return reader
}

func inScratch() restore.Scratch { return restore.Scratch{FS: vfs.NewMem(), Dir: "scratch"} }

// contents is the live entries of each partition.
type contents map[string]string

// restored returns what a restore of a table writes.
func (c *cluster) restored(b *repo.Backup, table *schema.Table) contents {
	c.T.Helper()
	point, err := restore.At(c.open(b))
	c.Must(err)
	name := schema.QualifiedName{Keyspace: table.Keyspace, Name: table.Name}
	planned, err := point.Plan(store.Rebuilder{}, name, name)
	c.Must(err)
	rows := contents{}
	c.Must(point.EmitBatches(c.T.Context(), inScratch(), []*plan.Copy{planned}, func(batch []byte) error {
		for in := codec.NewReader(batch); in.Len() > 0; {
			u := row.ReadMutation(nil, in)[0]
			rows[string(u.Key)] += string(u.Entries)
		}
		return nil
	}))
	return rows
}

// held merges what the running replicas have of a table, as of a time.
func (c *cluster) held(table *schema.Table, at time.Time) contents {
	var sources []row.Iterator
	for _, n := range c.Nodes() {
		for _, r := range c.State().Placement(table.Keyspace).Held(n.Cluster.Self()) {
			q := &row.Query{Table: table.Storage, Range: replica.Span{First: r.Start + 1, Last: r.End}.Keys()}
			it, err := n.Replica.Store().Read(c.T.Context(), q)
			c.Must(err)
			sources = append(sources, it)
		}
	}
	it := row.Purge(row.Merge(false, sources...), row.PurgeOptions{Now: at.Unix(), Before: math.MaxInt64})
	defer it.Close()
	rows := contents{}
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		rows[string(key)] = string(row.AppendEntries(nil, it))
	}
	c.Must(it.Err())
	return rows
}

// expectAllCopies checks that a backup which was just taken restores to what all the running replicas have.
func (c *cluster) expectAllCopies(b *repo.Backup, table *schema.Table) {
	c.T.Helper()
	got, want := c.restored(b, table), c.held(table, b.Time)
	for _, rows := range []contents{got, want} {
		for key := range rows {
			if got[key] != want[key] {
				c.T.Fatalf("partition %q of %s is restored as\n%x, and the replicas have\n%x", row.Key(key).Raw(), table, got[key], want[key])
			}
		}
	}
}

func (c *cluster) drill(b *repo.Backup) {
	c.T.Helper()
	_, err := c.repository.Drill(c.T.Context(), b, func(ctx context.Context, r *repo.Reader) (repo.Rows, error) {
		return restore.Rehearse(ctx, r, store.Rebuilder{}, inScratch())
	})
	c.Must(err)
}

// apply writes to those running replicas of a key that take it, with no hint for the others.
func (c *cluster) apply(table *schema.Table, key string, b *row.Builder, takes func(*simulation.Node) bool) {
	m := row.Mutation{{Table: table.Storage, Key: row.AppendKey(nil, []byte(key)), Entries: b.Entries()}}
	state := c.State()
	for _, id := range state.Placement(table.Keyspace).For(m.Token()).Write {
		if n := c.Node(state.Node(id).Address); n != nil && takes(n) {
			_, err := n.Replica.Apply(c.T.Context(), m)
			c.Must(err)
		}
	}
}

func everyNode(*simulation.Node) bool { return true }

func only(name string) func(*simulation.Node) bool {
	return func(n *simulation.Node) bool { return n.Name == name }
}

func value(text []byte, timestamp int64) *row.Builder {
	b := new(row.Builder)
	b.Row([]byte{row.At})
	b.Cell(row.Cell{Column: 1, Timestamp: timestamp, Value: text})
	return b
}

func (c *cluster) flush() {
	for _, n := range c.Nodes() {
		c.Must(n.Replica.Store().Flush(c.T.Context()))
	}
}
