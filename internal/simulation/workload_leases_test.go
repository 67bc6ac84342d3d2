package simulation_test

import (
	"math/rand/v2"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

// leases checks keys that are written once and then left alone, which no later write mends: of two
// IF NOT EXISTS at most one is applied, and a plain DELETE that comes well after them holds.
type leases struct {
	*storm
	leases   []*lease
	readings []map[int]int64
}

type lease struct {
	bids    []request
	winners []int64 // the values of the bids that were applied
	release *request
}

func (w *leases) setUp() []client {
	w.define(`CREATE TABLE leases (k bigint PRIMARY KEY, v bigint)`)
	return []client{{step: w.step, think: 600 * time.Millisecond}}
}

func (w *leases) step(n *simulation.Node, rng *rand.Rand) {
	if len(w.leases) == 0 || oneIn(rng, 3) {
		w.leases = append(w.leases, new(lease))
		w.bid(n, len(w.leases)-1)
		return
	}
	k := rng.IntN(len(w.leases))
	l := w.leases[k]
	// The clocks of the bid's coordinator and of this one may be off in opposite ways.
	ordered := w.now()-l.bids[len(l.bids)-1].ret > 2*w.clockSlack()+time.Second
	switch {
	case l.release != nil:
	case ordered && oneIn(rng, 2):
		_, r := w.cql(n, atQuorum, "DELETE FROM leases WHERE k = %d", k)
		l.release = &r
	default:
		w.bid(n, k)
	}
}

// bid writes its own number, from 1.
func (w *leases) bid(n *simulation.Node, k int) {
	l := w.leases[k]
	value := int64(len(l.bids) + 1)
	rows, r := w.cql(n, atQuorum, "INSERT INTO leases (k, v) VALUES (%d, %d) IF NOT EXISTS", k, value)
	l.bids = append(l.bids, r)
	if r.err == nil && rows[0].applied() {
		l.winners = append(l.winners, value)
	}
}

func (w *leases) observe() {
	values, _ := w.scanValues("leases")
	w.readings = append(w.readings, values)
}

func (w *leases) check() {
	for k, l := range w.leases {
		for _, values := range w.readings {
			if wrong := w.judge(l, values[k]); wrong != "" {
				w.T.Errorf("lease %d %s: it is %d, and bids %v won, after%s\n%v", k, wrong, values[k], l.winners, tell(l.bids), l.release)
				return
			}
		}
	}
}

func (w *leases) judge(l *lease, holder int64) (wrong string) {
	mayBeReleased := l.release != nil && !l.release.refused()
	switch {
	case len(l.winners) > 1:
		return "was granted twice"
	case holder != 0 && l.bids[holder-1].refused():
		return "went to a bid that was refused"
	case len(l.winners) == 0:
		// A bid that timed out may be decided at any time.
		return ""
	case holder != 0 && mayBeReleased && w.durable(*l.release):
		return "outlived its release"
	case holder != l.winners[0] && (holder != 0 || !mayBeReleased):
		return "is not its winner's"
	}
	return ""
}
