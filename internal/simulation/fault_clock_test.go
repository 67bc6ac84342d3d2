package simulation_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

const (
	// All clocks but one are within maxSkew of the true time, and that one within maxClockError.
	maxSkew       = time.Second
	maxClockError = 3 * 24 * time.Hour
	// maxTolerated is how far from the majority a node's clock may be while it coordinates.
	maxTolerated = 3 * time.Second
)

// clockSlack returns how far from the true time a coordinator's clock may be.
func (s *storm) clockSlack() time.Duration {
	var slack time.Duration
	for _, f := range s.plan.faults {
		switch f.name {
		case "skew":
			slack += maxSkew
		case "wrong-clock":
			slack += maxTolerated
		}
	}
	return slack
}

// skewClock leaves a clock a little off.
func (s *storm) skewClock(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		skew := below(rng, 2*maxSkew) - maxSkew
		s.Note("%s's clock is off by %v", n.Name, skew)
		n.Skew(skew)
	}, clockOf)
}

// wrongClock has one clock jump far off, and back. Its node may start while it is wrong.
func (s *storm) wrongClock(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		// Errors of seconds, minutes, hours and days are about equally likely.
		offset := time.Duration(float64(maxSkew) * math.Pow(float64(maxClockError/maxSkew), rng.Float64()))
		offset *= oneOf[time.Duration](rng, 1, -1)
		what := fmt.Sprintf("%s's clock is off by %v", n.Name, offset)
		defer s.disturb(&disturbance{what: what, notice: detectionTime, spares: notThrough(n)})()
		n.Skew(offset)
		if oneIn(rng, 2) {
			s.tryNode(n, s.reboot, powerOf)
		}
		s.linger(rng)
		s.linger(rng)
		n.Skew(0)
	}, clockOf)
}
