package repair

import (
	"cmp"
	"errors"
	"fmt"

	"strings"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/schema"
)

// maxReportedCauses is how many reasons for leaving ranges one error spells out.
const maxReportedCauses = 5

// A Leftover is a part of the ring that the latest repair of some tables has not covered.
type Leftover struct {
	// Table is the first of them, as keyspace.table, and Tables their number.
	Table  string `json:"table"`
	Tables int    `json:"tables"`
	// Share is how much of the ring is left, from 0 to 1.
	Share float64 `json:"share"`
	// Cause says why, if that is known.
	Cause string `json:"cause,omitempty"`
}

func (l Leftover) String() string {
	text := fmt.Sprintf("%.3g%% of %s", 100*l.Share, l.Table)
	if l.Tables > 1 {
		text += fmt.Sprintf(" and of %d more", l.Tables-1)
	}
	if l.Cause != "" {
		text += ": " + l.Cause
	}
	return text
}

// leftovers gathers the tables that are left alike.
type leftovers struct {
	list  []Leftover
	index map[Leftover]int // by share and cause
}

func (all *leftovers) add(table *schema.Table, share float64, cause string) {
	if all.index == nil {
		all.index = map[Leftover]int{}
	}
	kind := Leftover{Share: share, Cause: cause}
	i, ok := all.index[kind]
	if !ok {
		i = len(all.list)
		all.index[kind] = i
		all.list = append(all.list, Leftover{Table: table.String(), Share: share, Cause: cause})
	}
	all.list[i].Tables++
}

// A report is the outcome of a run.
type report struct {
	tables []Progress
	left   leftovers
}

func (r *report) add(b *batch) {
	current := b.cluster.State().Schema
	common := b.left(nil).share()
	for _, t := range b.tables {
		if current.Stored(t.Storage) == nil {
			continue // dropped or truncated meanwhile
		}
		share := common
		if len(t.failed) > 0 {
			share = b.left(t.failed).share()
		}
		progress := *t.progress
		progress.Done = 1 - share
		r.tables = append(r.tables, progress)
		if t.cause != nil && share == 0 {
			share = 1 // all was compared, but no mark says so
		}
		if t.cause != nil {
			r.left.add(t.Table, share, strings.ReplaceAll(t.cause.Error(), "\n", "; "))
		}
	}
}

func (r *report) err() error {
	var lines []string
	for i, left := range r.left.list {
		if i == maxReportedCauses {
			lines = append(lines, "repair has left parts of other tables too: see `anillo status`")
			break
		}
		lines = append(lines, "repair has left "+left.String())
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// Leftovers returns what the latest repair of each table has yet to cover, whichever node has coordinated it.
func (r *Repairer) Leftovers() []Leftover {
	state, now := r.cluster.State(), r.now()
	obstacles := r.obstaclesIn(state)
	var all leftovers
	for _, table := range state.Schema.Tables() {
		m := trustedMark(state, table, now)
		left := m.left(state)
		if len(left) == 0 || state.Placement(table.Keyspace) == nil {
			continue
		}
		var cause string
		if err := obstacles(table, left).first; err != nil {
			cause = err.Error()
		}
		all.add(table, left.share(), cause)
	}
	return all.list
}

// An obstacle is what keeps a repair from some ranges now.
type obstacle struct {
	first error
	total bool // none of them can be covered
}

// obstaclesIn returns a function that finds the obstacle to what is left of a table. It works
// that out once for all tables that are left alike.
func (r *Repairer) obstaclesIn(state *metadata.State) func(*schema.Table, spanSet) obstacle {
	type key struct {
		placement *ring.Placement
		left      setID
	}
	known := map[key]obstacle{}
	return func(table *schema.Table, left spanSet) obstacle {
		k := key{placement: state.Placement(table.Keyspace), left: left.id()}
		o, ok := known[k]
		if !ok {
			o = r.findObstacle(state, k.placement, left)
			known[k] = o
		}
		return o
	}
}

func (r *Repairer) findObstacle(state *metadata.State, placement *ring.Placement, left spanSet) obstacle {
	o := obstacle{total: true}
	for _, replicas := range placement.Ranges() {
		if !left.meets(SpanOf(replicas.Range)) {
			continue
		}
		err := r.checkRange(state, &replicas)
		o.first = cmp.Or(o.first, err)
		if err == nil {
			o.total = false
		}
	}
	return o
}
