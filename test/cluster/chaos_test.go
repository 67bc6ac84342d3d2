package cluster_test

import (
	"flag"
	"testing"
	"time"
)

var (
	chaosTime = flag.Duration("chaos", 0, "run TestChaos for at least this long; also give -timeout 0")
	chaosPace = flag.Duration("pace", 300*time.Millisecond, "the mean time between the requests of each workload in TestChaos")
)

const (
	chaosNodes      = 5
	strikesPerRound = 3
	slowRoundTrip   = 50 * time.Millisecond
	// minSuccessPercent is the floor for each workload, of the requests offered in a round.
	minSuccessPercent = 10
)

// TestChaos loads five nodes through both APIs while it cuts links, kills and pauses processes and
// changes the ring. After each round it heals the cluster, and checks what the clients saw.
func TestChaos(t *testing.T) {
	if *chaosTime == 0 {
		t.Skip("needs -chaos, and Linux")
	}
	rng, end := seededRand(t), time.Now().Add(*chaosTime)
	n := newNemesis(t, rng, chaosNodes)
	load := newTraffic(t, rng, rate{pace: *chaosPace, maxInFlight: 12}, threeCopies, n.clients.all)
	// Even the shortest run makes every kind of move.
	for round := 1; time.Now().Before(end) || round == 1; {
		for _, prepare := range n.moves() {
			load.start()
			n.storm(prepare())
			healed := time.Now()
			load.goOn(2)
			load.stop()
			load.check()
			n.note("round %d caught up in %.1f s: %s", round, time.Since(healed).Seconds(), load.summary())
			wantFloor(t, load)
			for _, p := range n.nodes {
				p.log.check()
			}
			if t.Failed() {
				return
			}
			round++
		}
		n.purge()
	}
}

// storm strikes several times, begins the move during one strike, and ends with the cluster whole.
func (n *nemesis) storm(m move) {
	if n.rng.IntN(3) == 0 {
		n.note("round trips take %v", slowRoundTrip)
		n.links.setRoundTrip(slowRoundTrip)
	}
	moveAt := n.rng.IntN(strikesPerRound)
	for i := range strikesPerRound {
		time.Sleep(n.duration(time.Second, 4*time.Second))
		// A move of so little data is soon over, so a strike must come just before it or just after.
		moveFirst := n.rng.IntN(2) == 0
		if i == moveAt && moveFirst {
			m.begin()
			time.Sleep(n.duration(0, time.Second))
		}
		undo := n.strike()
		if i == moveAt && !moveFirst {
			m.begin()
		}
		// Some strikes end before gossip has noticed them.
		time.Sleep(n.duration(500*time.Millisecond, 8*time.Second))
		undo()
	}
	n.links.setRoundTrip(0)
	m.finish()
	n.awaitWhole()
}

// purge lets the nodes drop their tombstones. It comes after a round's checks, as repair would hide
// what has failed to catch up by itself.
func (n *nemesis) purge() {
	n.note("repair and compact")
	via := pick(n.rng, n.nodes)
	eventually(n.t, "a repair has passed", func() error {
		_, err := via.try(n.t.Context(), "repair")
		return err
	})
	for _, p := range n.nodes {
		p.run("compact")
	}
}

func wantFloor(t *testing.T, load *traffic) {
	for name, counts := range load.tallies {
		if counts.successes()*100 < counts.offered*minSuccessPercent {
			t.Errorf("%s: only %d of %d requests succeeded", name, counts.successes(), counts.offered)
		}
	}
}
