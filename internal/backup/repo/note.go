package repo

import (
	"context"
	"errors"
	"slices"
	"time"
)

// An Event is something done to a repository that leaves a note.
type Event string

// The events.
const (
	Verification Event = "verify"
	Drill        Event = "drill"
	Mirroring    Event = "copy"
)

// A Note records an event, so that a status can be told from the repository alone.
type Note struct {
	Event Event     `json:"event"`
	Time  time.Time `json:"time"`
	// Backup is the one drilled, or the newest one copied.
	Backup string `json:"backup,omitempty"`
	// Source is the database of a drill.
	Source string `json:"source,omitempty"`
	// Failure is empty if all went well, and Damage is what was found. Damage
	// with no Failure is objects whose earlier versions were intact.
	Failure string    `json:"failure,omitempty"`
	Damage  []*Damage `json:"damage,omitempty"`
	// Mirror and LockedUntil describe a copy.
	Mirror      string    `json:"mirror,omitempty"`
	LockedUntil time.Time `json:"locked_until,omitzero"`

	name string
}

// Record stores a note of an event that has just ended with an outcome.
func (r *Repository) Record(ctx context.Context, n Note, outcome error) error {
	if err := r.checkKey(ctx); err != nil {
		return err
	}
	n.Time = r.now()
	if overwrite, ok := errors.AsType[*Overwrite](outcome); ok {
		for _, name := range overwrite.Objects {
			n.Damage = append(n.Damage, &Damage{Object: name})
		}
	} else if outcome != nil {
		n.Failure = outcome.Error()
	}
	if loss, ok := errors.AsType[*Loss](outcome); ok {
		n.Damage = loss.Damage
	}
	return r.putJSON(ctx, notesDir+"/"+timePrefix(n.Time)+"-"+newID(), n)
}

// Notes lists notes, oldest first.
type Notes []*Note

// notes returns the notes that can be read.
func (r *Repository) notes(ctx context.Context) (all Notes, err error) {
	names, err := r.names(ctx, notesDir)
	if err != nil {
		return nil, err
	}
	err = inOrder(ctx, names, func(ctx context.Context, name string) (*Note, error) {
		n := &Note{name: name}
		err := r.readJSON(ctx, notesDir+"/"+name, n)
		if damageOf(err) != nil {
			return nil, nil
		}
		return n, err
	}, func(_ string, n *Note) error {
		if n != nil {
			all = append(all, n)
		}
		return nil
	})
	return all, err
}

func (all Notes) last(match func(*Note) bool) *Note {
	for _, n := range slices.Backward(all) {
		if match(n) {
			return n
		}
	}
	return nil
}

// Last returns the latest note of an event, or nil.
func (all Notes) Last(e Event) *Note { return all.last(func(n *Note) bool { return n.Event == e }) }

// LastGood is like Last, but passes over failures.
func (all Notes) LastGood(e Event) *Note {
	return all.last(func(n *Note) bool { return n.Event == e && n.Failure == "" })
}

// Of returns the notes of a source's drills.
func (all Notes) Of(source string) Notes {
	return slices.DeleteFunc(slices.Clone(all), func(n *Note) bool { return n.Source != source })
}

// findings returns the notes with damage of the last verification and of the drills since.
func (all Notes) findings() (found Notes) {
	for _, n := range slices.Backward(all) {
		if n.Damage != nil {
			found = append(found, n)
		}
		if n.Event == Verification {
			break
		}
	}
	return found
}

// superseded reports whether a later note says all that n does.
func (all Notes) superseded(n *Note) bool {
	return n != all.last(func(other *Note) bool {
		return other.Event == n.Event && other.Source == n.Source && other.Mirror == n.Mirror && (other.Failure == "") == (n.Failure == "")
	})
}

// Survey is List that also heeds the damage which drills and the last verification
// have found. Nothing is built on such a backup, and it displaces no good one.
func (r *Repository) Survey(ctx context.Context) (Backups, Notes, error) {
	all, err := r.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	notes, err := r.notes(ctx)
	for _, n := range notes.findings() {
		for _, d := range n.Damage {
			switch b := all.Find(ownerOf(d.Object)); {
			case b == nil || d.Missing:
			case n.Failure == "":
				b.Overwritten = true
			default:
				b.Broken = d
			}
		}
	}
	all.inheritDamage()
	return all, notes, err
}
