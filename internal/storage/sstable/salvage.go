package sstable

import (
	"bytes"
	"context"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

// Loss is a gap in what Salvage saved. Entries are missing from the partitions with keys from From
// to To, both included. A nil key stands for that end of the file.
type Loss struct{ From, To row.Key }

// Salvaged is the outcome of Salvage.
type Salvaged struct {
	// Metadata describes the new file. If it is nil, nothing was readable and there is no file.
	Metadata *Metadata
	Damage   []Damage
	// Losses lists where entries are missing. Damage to an index or a filter loses none.
	Losses []Loss
}

// Salvage copies every sound data block of a damaged file to a new one, as Write would write it.
// Range tombstones are cut short at each gap, so that none grows to cover what it did not.
func Salvage(ctx context.Context, fs vfs.FS, from, to string, o Options) (Salvaged, error) {
	w, err := newWriter(fs, to, o)
	if err != nil {
		return Salvaged{}, err
	}
	s := salvager{writer: w}
	damage, err := survey(ctx, fs, from, s.addBlock)
	s.closeRange()
	w.endPartition()
	m, err := w.finish(err)
	if !s.complete {
		s.losses = append(s.losses, Loss{From: bytes.Clone(w.fragment.key)})
	}
	return Salvaged{Metadata: m, Damage: damage, Losses: s.losses}, err
}

type salvager struct {
	*writer
	// held is the latest entry. It is not added until the next shows whether a gap follows.
	held    row.Entry
	holding bool
	losses  []Loss
	// next is the number of the block that should follow, and complete whether none should.
	next     int
	complete bool
}

func (s *salvager) addBlock(b *block) {
	afterGap := b.number != s.next
	s.next, s.complete = b.number+1, b.last
	var f fragmentHead
	var e row.Entry
	for i := range b.fragments {
		b.head(i, &f)
		first := int(b.fragments[i].first)
		gap := afterGap && i == 0
		if gap {
			s.losses = append(s.losses, Loss{bytes.Clone(s.fragment.key), bytes.Clone(f.key)})
		}
		if !bytes.Equal(f.key, s.fragment.key) {
			s.closeRange()
			s.endPartition()
			s.startPartition(f.key)
		} else if gap && bytes.Compare(edge(s.held.Clustering, row.After), edge(b.clustering(first), row.Before)) < 0 {
			s.closeRange()
		}
		for n := range f.entries {
			if b.decode(first+n, &e); !s.holding {
				s.reopenRange(&e, f.open)
			}
			s.hold(&e)
		}
	}
}

// edge returns the nearest place on one side of an entry where a boundary can be.
func edge(clustering []byte, side byte) []byte {
	if row.IsHead(clustering) || row.IsBound(clustering) {
		return clustering
	}
	return row.AppendBound(nil, clustering, side)
}

func (s *salvager) hold(e *row.Entry) {
	s.release()
	s.held.CopyFrom(e)
	s.holding = true
}

func (s *salvager) release() {
	if s.holding && (s.held.Kind() != row.BoundaryEntry || row.DecodeBoundary(s.held.Body) != row.Boundary{}) {
		s.add(&s.held)
	}
	s.holding = false
}

// closeRange adds the held entry, and ends there the range tombstone in force.
func (s *salvager) closeRange() {
	if s.holding && s.held.Kind() == row.BoundaryEntry {
		s.held.Body = row.AppendBoundary(nil, row.Boundary{Before: s.open})
	}
	if s.release(); s.open.Exists() {
		s.add(&row.Entry{Clustering: edge(s.held.Clustering, row.After), Body: row.AppendBoundary(nil, row.Boundary{Before: s.open})})
	}
}

// reopenRange starts at e the range tombstone that was in force before it.
func (s *salvager) reopenRange(e *row.Entry, open row.Deletion) {
	if e.Kind() == row.BoundaryEntry {
		e.Body = row.AppendBoundary(nil, row.Boundary{After: row.DecodeBoundary(e.Body).After})
	} else if open.Exists() {
		s.hold(&row.Entry{Clustering: edge(e.Clustering, row.Before), Body: row.AppendBoundary(nil, row.Boundary{After: open})})
	}
}
