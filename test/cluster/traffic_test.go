package cluster_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	seedFlag = flag.Uint64("seed", 0, "the seed of the faults and requests; 0 picks one")
	catchUp  = flag.Duration("catch-up", 5*time.Minute, "how long after healing a move, index, stream or transaction may lag")
)

// A rate is how hard each workload presses.
type rate struct {
	pace        time.Duration // the mean time between steps, whether or not earlier ones have ended
	maxInFlight int           // a step is skipped while so many wait for an answer
}

func seededRand(t *testing.T) *rand.Rand {
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64N(1e9) + 1
	}
	t.Logf("-seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func forkRand(rng *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(rng.Uint64(), rng.Uint64())) }

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// A workload sends requests, and judges the answers. It fails the test itself when a promise is broken.
// It runs in rounds, and keeps only a bounded amount from one to the next.
type workload interface {
	// create makes its table. It may be repeated.
	create(c *client) error
	// step makes one request. Many run at once.
	step(c *client, rng *rand.Rand) error
	// check judges the round, once its steps have ended and the cluster is whole. It returns an error
	// if a request failed or something has yet to catch up, and is then repeated.
	check(c *client) error
	// nextRound forgets what has been judged.
	nextRound()
}

// A tally counts the steps of one workload in a round.
type tally struct {
	mu       sync.Mutex
	offered  int
	outcomes map[outcome]int
}

func (c *tally) add(o outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outcomes[o]++
}

func (c *tally) successes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outcomes[succeeded]
}

// traffic runs all the workloads together.
type traffic struct {
	t       *testing.T
	rng     *rand.Rand
	clients func() []*client
	rate
	// onFailure, if set, sees every request that fails.
	onFailure func(workload string, err error)

	workloads map[string]workload
	tallies   map[string]*tally
	stopping  chan struct{}
	running   sync.WaitGroup
}

// newTraffic creates the tables.
func newTraffic(t *testing.T, rng *rand.Rand, r rate, replication string, clients func() []*client) *traffic {
	tr := &traffic{t: t, rng: forkRand(rng), rate: r, clients: clients, workloads: map[string]workload{
		"CQL registers":      newRegisters(t, cqlRegisters{}),
		"DynamoDB registers": newRegisters(t, dynamoRegisters{}),
		"lists":              newLists(t),
		"rows":               newRows(t),
		"counters":           newCounters(t),
		"transfers":          newTransfers(t),
		"index and stream":   newChanges(t),
	}}
	eventually(t, "the keyspace is created", func() error {
		return clients()[0].cql.Query(`CREATE KEYSPACE IF NOT EXISTS ks WITH replication = ` + replication).Exec()
	})
	for name, w := range tr.workloads {
		eventually(t, name+" has its table", func() error { return w.create(clients()[0]) })
	}
	t.Cleanup(tr.stop)
	return tr
}

func (tr *traffic) names() []string { return slices.Sorted(maps.Keys(tr.workloads)) }

// start begins a round.
func (tr *traffic) start() {
	tr.stopping = make(chan struct{})
	tr.tallies = map[string]*tally{}
	for _, name := range tr.names() {
		counts, rng := &tally{outcomes: map[outcome]int{}}, forkRand(tr.rng)
		tr.tallies[name] = counts
		tr.workloads[name].nextRound()
		tr.running.Go(func() { tr.offer(name, counts, rng) })
	}
}

func (tr *traffic) offer(name string, counts *tally, rng *rand.Rand) {
	inFlight := make(chan struct{}, tr.maxInFlight)
	for {
		// Uneven gaps make requests overlap.
		select {
		case <-tr.stopping:
			return
		case <-time.After(time.Duration(rng.ExpFloat64() * float64(tr.pace))):
		}
		counts.offered++
		stepRand := forkRand(rng)
		select {
		case inFlight <- struct{}{}:
			tr.running.Go(func() {
				counts.add(tr.step(name, stepRand))
				<-inFlight
			})
		default:
		}
	}
}

func (tr *traffic) step(name string, rng *rand.Rand) outcome {
	clients := tr.clients()
	if len(clients) == 0 {
		return unsent
	}
	c := pick(rng, clients)
	err := tr.workloads[name].step(c, rng)
	result := outcomeOf(err)
	if result == invalid {
		tr.t.Errorf("%s: %s, through %s: %v", clock(time.Now()), name, c.name, err)
	} else if err != nil && tr.onFailure != nil {
		tr.onFailure(name, err)
	}
	return result
}

// goOn waits until every workload has had so many more successes.
func (tr *traffic) goOn(successes int) {
	tr.t.Helper()
	targets := map[string]int{}
	for name, counts := range tr.tallies {
		targets[name] = counts.successes() + successes
	}
	for name, counts := range tr.tallies {
		await(tr.t, name+" goes on", func() bool { return counts.successes() >= targets[name] })
	}
}

func (tr *traffic) stop() {
	if tr.stopping == nil {
		return
	}
	close(tr.stopping)
	tr.running.Wait()
	tr.stopping = nil
}

// check judges the round through every client, since each node may read from other replicas.
// All must have caught up within one deadline.
func (tr *traffic) check() {
	tr.t.Helper()
	var laggard error
	passed := map[string]bool{}
	within(tr.t, *catchUp, "all has caught up", func() error {
		for _, c := range tr.clients() {
			for _, name := range tr.names() {
				what := name + ", through " + c.name
				if passed[what] {
					continue
				}
				if err := tr.workloads[name].check(c); err != nil {
					laggard = fmt.Errorf("%s: %w", what, err)
					return laggard
				}
				if tr.t.Failed() {
					tr.t.Fatalf("stopped after checking %s", what)
				}
				passed[what] = true
			}
		}
		return nil
	})
	if laggard != nil {
		tr.t.Logf("%s the last wait was for %v", clock(time.Now()), laggard)
	}
}

// summary describes a round that has stopped.
func (tr *traffic) summary() string {
	var shares []string
	total := map[outcome]int{}
	for _, name := range tr.names() {
		counts := tr.tallies[name]
		shares = append(shares, fmt.Sprintf("%s %d/%d", name, counts.successes(), counts.offered))
		for o, n := range counts.outcomes {
			total[o] += n
		}
	}
	return fmt.Sprintf("%s; in all %v", strings.Join(shares, ", "), total)
}

// clock writes a time so that it can be found in the nodes' logs.
func clock(at time.Time) string { return at.Format("15:04:05.000") }
