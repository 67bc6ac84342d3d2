package paxos

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed of the random interleavings")
	seeds     = flag.Uint64("seeds", 500, "how many to run")
)

var quorums = [][]ring.NodeID{{1, 2}, {1, 3}, {2, 3}}

// No proposer here takes a turn, so they outbid each other far more than in a cluster.
func TestRandomInterleavingsAreLinearizable(t *testing.T) {
	outcomes := map[Status]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w := newWorld(t)
		err := w.interleave(rand.New(rand.NewPCG(seed, 0)))
		w.close()
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, &w.story)
		}
		for _, c := range w.clients {
			outcomes[c.Status()]++
		}
	}
	for _, status := range []Status{Chosen, Recovered, Rejected, NoQuorum, Unknown} {
		if outcomes[status] == 0 && *seeds >= 100 {
			t.Errorf("no round ended as %s", statusNames[status])
		}
	}
}

func (w *world) interleave(rng *rand.Rand) error {
	const steps = 150
	newClients := 3 + rng.IntN(20) // in 100 steps
	faults := rng.IntN(25)
	owed := map[*client][]string{} // the writes that were acknowledged when it began
	var late []*message
	for range steps {
		dice := rng.IntN(100)
		switch {
		case len(w.messages) == 0 || dice < newClients:
			acknowledged := w.acknowledgedWrites()
			owed[w.startRandom(rng)] = acknowledged
		case dice < newClients+faults:
			late = w.inflict(rng, late)
		default:
			m := w.messages[min(rng.IntN(len(w.messages)), rng.IntN(len(w.messages)))]
			if m.answer == nil && rng.IntN(3) == 0 {
				w.handle(m)
			} else {
				w.deliver(m)
			}
		}
		if err := w.checkReaders(); err != nil {
			return err
		}
	}
	w.deliverAll()
	for last := (*client)(nil); last == nil || last.Status() != Chosen; w.deliverAll() {
		last = w.start(fmt.Sprintf("p%03d", len(w.clients)), Plan{Acceptors: all, Ballot: w.highest() + 1})
		last.readOnly = true
	}
	return w.checkHistory(owed)
}

func (w *world) highest() (highest replica.Ballot) {
	for _, c := range w.clients {
		highest = max(highest, c.Ballot(), c.Highest())
	}
	return highest
}

func (w *world) startRandom(rng *rand.Rand) *client {
	plan := Plan{Acceptors: slices.Clone(all), Ballot: max(w.highest()+replica.Ballot(rng.IntN(5))-1, 1)}
	rng.Shuffle(len(all), func(i, j int) { plan.Acceptors[i], plan.Acceptors[j] = plan.Acceptors[j], plan.Acceptors[i] })
	if rng.IntN(4) > 0 {
		plan.Head = plan.Acceptors[0]
		plan.Together = rng.IntN(4) == 0
	}
	c := w.start(fmt.Sprintf("p%03d", len(w.clients)), plan)
	c.readOnly = rng.IntN(5) == 0
	return c
}

// inflict returns the messages that may still arrive, though their senders have given up on them.
func (w *world) inflict(rng *rand.Rand, late []*message) []*message {
	m := w.messages[rng.IntN(len(w.messages))]
	switch rng.IntN(6) {
	case 0:
		w.cutPower(m.to)
	case 1:
		m.from.Slow()
		w.advance(m.from)
	case 2:
		if m.phase != Promise && m.phase != Witness { // replica/rpc drops repeats of those
			late = append(late, new(*m))
		}
	case 3:
		if len(late) > 0 {
			w.handle(late[0])
			late = late[1:]
		}
	default:
		if m.answer == nil && m.phase != Promise {
			late = append(late, new(*m))
		}
		w.lose(m)
	}
	return late
}

func (w *world) acknowledgedWrites() (names []string) {
	for _, c := range w.clients {
		if c.acknowledged() && !c.readOnly {
			names = append(names, c.name)
		}
	}
	return names
}

func lacking(have, wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(have, name) })
}

// checkReaders checks that a quorum read would find every acknowledged write, or wait for it.
func (w *world) checkReaders() error {
	acknowledged := w.acknowledgedWrites()
	for _, pair := range quorums {
		firstWaits, _ := w.holdsUpReaders(pair[0])
		secondWaits, _ := w.holdsUpReaders(pair[1])
		missed := lacking(w.names(unreadRows, pair...), acknowledged)
		if len(missed) > 1 || len(missed) == 1 && !firstWaits && !secondWaits {
			return fmt.Errorf("a read of %v misses %v", pair, missed)
		}
	}
	return nil
}

// checkHistory checks that the writes form one sequence, and that each client has seen a beginning of it.
func (w *world) checkHistory(owed map[*client][]string) error {
	cells := slices.Concat(w.rows(1, readRows), w.rows(2, readRows), w.rows(3, readRows))
	slices.SortFunc(cells, func(a, b row.Cell) int { return cmp.Compare(a.Timestamp, b.Timestamp) })
	var history []string
	for _, cell := range slices.CompactFunc(cells, func(a, b row.Cell) bool { return string(a.Key) == string(b.Key) }) {
		if saw := strings.Fields(string(cell.Value)); !slices.Equal(saw, slices.Sorted(slices.Values(history))) {
			return fmt.Errorf("%s comes after %v, but saw %v", cell.Key, history, saw)
		}
		history = append(history, string(cell.Key))
	}
	for _, pair := range quorums {
		if missed := lacking(w.names(unreadRows, pair...), history); len(missed) > 0 {
			return fmt.Errorf("%v never got to a quorum", missed)
		}
	}
	for _, c := range w.clients {
		written := slices.Contains(history, c.name)
		switch {
		case written && c.Status() != Chosen && c.Status() != Unknown, !written && c.Status() == Chosen && !c.readOnly:
			return fmt.Errorf("%s ended as %s, and the history is %v", c.name, statusNames[c.Status()], history)
		case c.Status() != Chosen:
		case len(c.saw) > len(history) || len(lacking(c.saw, history[:len(c.saw)])) > 0 || len(lacking(c.saw, owed[c])) > 0:
			return fmt.Errorf("%s began after %v and saw %v, of %v", c.name, owed[c], c.saw, history)
		}
	}
	return nil
}
