package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

// A selection decides which of a cut's files are stored, and which of those need not be read.
type selection struct {
	*Moment
	layout Layout
	nodes  map[ring.NodeID]*share
	// parentLayout is nil unless the parent backup has one copy.
	parentLayout Layout
}

// A share is a node's snapshot, beside that in the parent backup.
type share struct {
	*NodeSnapshot
	tables map[row.TableID]*TableFiles
	// parent is nil unless the node has proved that it is the one which gave it.
	parent       *NodeSnapshot
	parentTables map[row.TableID]*TableFiles
	// changed has the tables with a file that the parent does not list.
	changed map[row.TableID]bool
}

func (s *NodeSnapshot) tablesByID() map[row.TableID]*TableFiles {
	tables := make(map[row.TableID]*TableFiles, len(s.Tables))
	for _, t := range s.Tables {
		tables[t.ID] = t
	}
	return tables
}

// selectFiles completes the cut, given the contents of the parent backup, if there is one.
func (m *Moment) selectFiles(ctx context.Context, parentContents json.RawMessage) error {
	s := &selection{Moment: m, nodes: map[ring.NodeID]*share{}}
	parent := new(Cut)
	if parentContents != nil {
		if err := json.Unmarshal(parentContents, parent); err != nil {
			return err
		}
	}
	if parent.OneCopy {
		state, err := metadata.DecodeState(parent.State)
		if err != nil {
			return err
		}
		s.parentLayout = parent.Layout(state)
	}
	m.cut.rankNodes(m.State, parent)
	s.layout = m.cut.Layout(m.State)
	for _, snapshot := range m.cut.Snapshots {
		s.nodes[snapshot.Node] = &share{NodeSnapshot: snapshot, tables: snapshot.tablesByID(), changed: map[row.TableID]bool{}}
	}
	for _, earlier := range parent.Snapshots {
		if n := s.nodes[earlier.Node]; n != nil && earlier.Origin != nil {
			n.parent = earlier
		}
	}
	err := wait.Each(ctx, m.cut.Snapshots, func(_ int, snapshot *NodeSnapshot) error { return s.inherit(ctx, s.nodes[snapshot.Node]) })
	if err != nil {
		return err
	}
	tables := slices.DeleteFunc(slices.Clone(m.State.Schema.StoredTables()), func(t *schema.Table) bool {
		return !worthKeeping(t) || !m.cut.Includes(t.Storage)
	})
	return wait.Each(ctx, m.cut.Snapshots, func(_ int, snapshot *NodeSnapshot) error { return s.patch(ctx, s.nodes[snapshot.Node], tables) })
}

// inherit leaves out a node's files that others stand for, and gives those that the parent holds its version and tally.
func (s *selection) inherit(ctx context.Context, n *share) (err error) {
	n.Origin, err = AskWith[*Origin](ctx, s.call, n.request(OpRecall, row.TableID{}), n.parent)
	if err != nil {
		return err
	}
	if n.Origin.Recalled {
		n.parentTables = n.parent.tablesByID()
	} else {
		n.parent = nil
	}
	known := map[string]*File{}
	for _, t := range n.parentTables {
		for i := range t.Files {
			known[t.Files[i].Name] = &t.Files[i]
		}
	}
	wanted := map[string]row.KeyRanges{}
	for keyspace, segments := range s.layout {
		wanted[keyspace] = segments[n.Node].Keys()
	}
	for _, t := range n.Tables {
		keys := wanted[s.State.Schema.Stored(t.ID).Keyspace]
		for i := range t.Files {
			f := &t.Files[i]
			f.Omitted = len(f.Within(keys)) == 0
			if !f.inherit(known[f.Name], n.Session) {
				n.changed[t.ID] = true
			}
		}
	}
	return nil
}

// inherit reports whether the file is one that the parent lists. If not, it gets a version that no
// backup has, so that it is read whatever its name.
func (f *File) inherit(listed *File, session string) bool {
	f.Version += " "
	if listed == nil || listed.Size != f.Size || !strings.HasPrefix(listed.Version, f.Version) {
		f.Version += session
		return false
	}
	f.Version = listed.Version
	if !f.Omitted {
		f.Tally = listed.Tally
	}
	return true
}

// patch has a node compare its segments of each table with their other replicas.
func (s *selection) patch(ctx context.Context, base *share, tables []*schema.Table) error {
	for _, t := range tables {
		c := s.comparison(base, t)
		if c == nil {
			continue
		}
		patch, err := AskWith[*Patch](ctx, s.call, base.request(OpCompare, t.Storage), c)
		if err != nil {
			return fmt.Errorf("compare the replicas of %s: %w", t, err)
		}
		if patch == nil {
			continue
		}
		files := base.tables[t.Storage]
		if files == nil {
			files = &TableFiles{ID: t.Storage}
			base.Tables = append(base.Tables, files)
		}
		files.Patch = patch
	}
	return nil
}

// comparison returns nil if the other replicas cannot have anything that the base lacks.
func (s *selection) comparison(base *share, t *schema.Table) *Comparison {
	segments := s.layout[t.Keyspace][base.Node]
	c := &Comparison{Table: t, Segments: segments, Now: s.cut.Time.Unix()}
	c.Incremental = base.lostNothing() && segments.equal(s.parentLayout[t.Keyspace][base.Node])
	var haveFiles, haveNewFiles bool
	for _, node := range segments.Others() {
		other := s.nodes[node]
		if other.parent == nil || other.Origin.Lineage == "" {
			c.Incremental = false
		}
		if other.tables[t.Storage] != nil {
			haveFiles = true
		}
		if other.changed[t.Storage] {
			haveNewFiles = true
		}
	}
	if earlier := base.parentTables[t.Storage]; earlier != nil && c.Incremental {
		c.Earlier = earlier.Patch
	}
	if !haveFiles || c.Incremental && !haveNewFiles && c.Earlier == nil {
		return nil
	}
	return c
}

func (n *share) lostNothing() bool {
	return n.parent != nil && n.Origin.Lineage != "" && n.Origin.Lineage == n.parent.Origin.Lineage
}
