package metalog

import (
	"context"
	"maps"
	"slices"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

// Local is what a node keeps about itself. The fields after Cleaned are set from [metadata.Level2] on.
type Local struct {
	HostID uuid.UUID `json:"host_id"`
	// Cleaned is the [metadata.State.Settled] up to which the node has deleted its old copies.
	Cleaned uint64 `json:"cleaned"`
	// Incarnations is the node's latest starts, the oldest first.
	Incarnations []Incarnation `json:"incarnations,omitempty"`
	// Disowned is the id below which incarnations have been given up, or are too old to be kept.
	Disowned uint64 `json:"disowned,omitempty"`
	// Witnessed is the latest that the node has heard of each peer.
	Witnessed map[ring.NodeID]Incarnation `json:"witnessed,omitempty"`
	// Forgotten, once set, says how the node was found to have lost data that it once had.
	Forgotten string `json:"forgotten,omitempty"`
}

// An Incarnation is one run of a node, from a start on.
type Incarnation struct {
	// ID is higher than that of every earlier run on the same data, and differs between runs on copies of it.
	ID uint64 `json:"id"`
	// Synced is how far the node's commit log is known to have been durable in that run.
	Synced uint64 `json:"synced"`
	// Epoch is how far its metadata log is known to have come.
	Epoch uint64 `json:"epoch"`
}

// Reaches reports whether i has come at least as far as other, on both logs.
func (i Incarnation) Reaches(other Incarnation) bool {
	return i.Synced >= other.Synced && i.Epoch >= other.Epoch
}

func (r record) withLocal(local Local) record {
	data, _ := json.Marshal(local) // its fields cannot fail
	return r.with(sectionLocal, data)
}

// Local returns what was last saved. The caller must not change it.
func (l *Log) Local() *Local { return l.local.Load() }

// EditLocal changes what the node keeps about itself, durably. The edit runs on the log's goroutine.
func (l *Log) EditLocal(ctx context.Context, edit func(*Local)) error {
	return l.do(ctx, func() error {
		local := l.journal.local
		local.Incarnations = slices.Clone(local.Incarnations)
		local.Witnessed = maps.Clone(local.Witnessed)
		edit(&local)
		if err := l.journal.append(record{}.withLocal(local)); err != nil {
			return err
		}
		l.journal.local = local
		l.local.Store(&local)
		return nil
	})
}
