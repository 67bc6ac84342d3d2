package node

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/patch"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/wait"
)

type patchFile struct {
	*backup.Patch
	path string
}

// A comparer finds what the other replicas of some segments have in their snapshots, and this node has not in its own.
type comparer struct {
	backup.Comparison
	service *Service
	pinned  *pinned
	session string
}

// compare writes the session's patch of a table. It returns nil if none is needed.
func (s *Service) compare(ctx context.Context, p *pinned, req backup.Request) (*backup.Patch, error) {
	c := &comparer{service: s, pinned: p, session: req.Session}
	if err := json.Unmarshal(req.Data, &c.Comparison); err != nil {
		return nil, err
	}
	if c.Table == nil {
		return nil, errors.New("the comparison names no table")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()

	spec := scanSpec{Keys: row.AllKeys(), Oldest: math.MinInt64, Now: c.Now}
	// Every replica without gaps had the older tombstones before the snapshot. One that has yet to purge them does not differ.
	if t := p.state.Schema.Stored(c.Table.Storage); t != nil && s.lineageOf(ctx, p) != "" {
		spec.PurgeBefore = repair.PurgeBefore(p.state, t, repair.WholeRing, c.Now)
	}
	if c.Incremental {
		if err := c.narrow(ctx, &spec); err != nil {
			return nil, err
		}
	}
	if len(spec.Keys) == 0 {
		return nil, nil
	}
	return c.write(ctx, spec)
}

// narrow confines a spec to what may differ. It compares only the files that are new, and that finds too much: this node
// may have in an older file what it seems to lack, and the others may have deleted it in one.
func (c *comparer) narrow(ctx context.Context, spec *scanSpec) error {
	spec.Oldest = math.MaxInt64
	recent := *spec
	recent.NewFiles = true
	suspects, err := c.difference(ctx, recent)
	if err != nil {
		return err
	}
	defer suspects.Close()
	for suspects.NextPartition() != nil { //nolint:revive // it records the keys
	}
	spec.Keys = suspects.Keys()
	if c.Earlier != nil {
		spec.Keys = row.Union(slices.Concat(spec.Keys, c.Earlier.Keys)...)
		spec.Oldest = min(spec.Oldest, c.Earlier.Oldest)
	}
	return suspects.Err()
}

// difference returns what the others have of a spec, and this node has not.
func (c *comparer) difference(ctx context.Context, spec scanSpec) (*patch.Recorder, error) {
	others := c.Segments.Others()
	theirs := make([]row.Iterator, len(others))
	oldest := make([]int64, len(others))
	shared := make([]row.KeyRanges, len(others))
	err := wait.Each(ctx, others, func(i int, node ring.NodeID) (err error) {
		spec := spec
		spec.Keys = spec.Keys.Intersect(c.Segments.SharedWith(node))
		shared[i] = spec.Keys
		theirs[i], oldest[i], err = c.service.scanPeer(ctx, backup.Request{Node: node, Session: c.session, Table: c.Table.Storage}, spec)
		return err
	})
	from := row.Merge(false, slices.DeleteFunc(theirs, func(it row.Iterator) bool { return it == nil })...)
	if err != nil {
		from.Close()
		return nil, err
	}
	from = row.Purge(from, row.PurgeOptions{Now: spec.Now, Dropped: c.Table.WasDropped})
	spec.Keys = row.Union(slices.Concat(shared...)...)
	spec.Oldest = slices.Min(append(oldest, spec.Oldest))
	return &patch.Recorder{Iterator: patch.Subtract(from, c.service.read(ctx, c.pinned, c.Table.Storage, spec))}, nil
}

func (c *comparer) write(ctx context.Context, spec scanSpec) (*backup.Patch, error) {
	p := c.pinned
	defer func() {
		if p.ctx.Err() != nil {
			_ = p.scratch.Remove() // the session ended first
		}
	}()
	if err := p.fs.MkdirAll(p.scratch.Dir); err != nil {
		return nil, err
	}
	lacking, err := c.difference(ctx, spec)
	if err != nil {
		return nil, err
	}
	defer lacking.Close()
	path := filepath.Join(p.scratch.Dir, backup.NewSessionID())
	options := sstable.OptionsFor(c.Table)
	options.Now = c.Now
	options.NewFormat = true
	written, err := sstable.Write(p.fs, path, lacking, options)
	if written == nil || err != nil {
		return nil, err
	}
	file := backup.File{Name: c.service.fileName(fmt.Sprint("patch-", c.Table.Storage)), Size: written.Size}
	described := &backup.Patch{File: file, Keys: lacking.Keys(), Oldest: written.MinTimestamp}
	return p.keepPatch(c.Table.Storage, patchFile{Patch: described, path: path}), nil
}

// keepPatch returns the table's first patch. If a request comes twice, that may already be being read.
func (p *pinned) keepPatch(table row.TableID, written patchFile) *backup.Patch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.patches[table].Patch == nil {
		p.patches[table] = written
	}
	return p.patches[table].Patch
}
