package simulation_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	// catchUpTime is how long moves, hints, indexes, streams and expiry have, once the longest
	// fault could have ended.
	catchUpTime = 2 * time.Minute
	// recoveryTime is how long a fault that has been mended still excuses failures.
	recoveryTime = 5 * time.Second

	// Of the requests that no fault excuses, so many may fail, and so large a share besides.
	sparedFailures     = 1
	sparedFailureShare = 0.002
	// minServedShare of all requests must be served in the worst of storms.
	minServedShare = 0.05
)

// A disturbance is the time for which one fault lasted, and what it excuses.
type disturbance struct {
	what string
	// notice is how long the cluster may take to work round it.
	notice time.Duration
	// spares reports whether a request must then succeed, if nothing else is wrong. Nil spares none.
	spares func(request) bool
	// badDisk names the node, if any, whose disk may be behind with its syncs.
	badDisk string
	// stuck names the node, if any, whose goroutines may hang in reads and writes of files.
	stuck string
	// lossy means that any message may be lost, however often it is sent.
	lossy bool

	from time.Duration
	to   atomic.Int64
}

func (d *disturbance) overlaps(from, to time.Duration) bool {
	return d.from <= to && int64(from) <= d.to.Load()
}

// disturb tells of a fault that begins, and returns how to tell that it is mended.
func (s *storm) disturb(d *disturbance) (mended func()) {
	s.Note("%s", d.what)
	d.from = s.now()
	d.to.Store(math.MaxInt64)
	s.record.disturbances.add(d)
	return func() {
		d.to.Store(int64(s.now()))
		s.Note("over: %s", d.what)
	}
}

func everyRequest(request) bool { return true }

// notThrough spares the requests that can do without some nodes: one node, or those of one rack.
func notThrough(nodes ...*simulation.Node) func(request) bool {
	return func(r request) bool {
		return !slices.ContainsFunc(nodes, func(n *simulation.Node) bool {
			// The west has two copies, so a local quorum there needs both.
			return r.node == n.Name || r.local && r.dc == west && dcOf(n) == west
		})
	}
}

// circumstances names what was wrong during a request, unless that excuses its failure.
func (s *storm) circumstances(r request) (what string, excused bool) {
	var during []*disturbance
	for _, d := range s.record.disturbances.all() {
		if d.overlaps(r.call-recoveryTime, r.ret) {
			during = append(during, d)
		}
	}
	if len(during) == 0 {
		return "nothing is wrong", false
	}
	d := during[0]
	spared := len(during) == 1 && d.spares != nil && d.spares(r) && r.call >= d.from+d.notice
	return fmt.Sprintf("%s, from %.3fs", d.what, d.from.Seconds()), !spared
}

// stormRequests returns those that were made while the storm raged.
func (s *storm) stormRequests() []request {
	return slices.DeleteFunc(slices.Clone(s.record.requests.all()), func(r request) bool {
		return r.call < s.began || r.call > s.began+stormLength
	})
}

// checkFloors requires that the cluster served what it could.
func (s *storm) checkFloors() {
	requests := s.stormRequests()
	served := countOf(requests, request.served)
	spared := map[string][]request{}
	for _, r := range requests {
		if what, excused := s.circumstances(r); !excused {
			spared[what] = append(spared[what], r)
		}
	}
	owed := 0
	for what, requests := range spared {
		owed += len(requests)
		failed := slices.DeleteFunc(slices.Clone(requests), request.served)
		if float64(len(failed)) > sparedFailures+sparedFailureShare*float64(len(requests)) {
			s.T.Errorf("%d of %d requests failed that should be served while %s:%s", len(failed), len(requests), what, tell(failed[:min(len(failed), 20)]))
		}
	}
	s.T.Logf("%d of %d requests were served; no fault excused %d; %d were refused, %d of them as overloaded",
		served, len(requests), owed, countOf(requests, request.refused), countOf(requests, request.overloaded))
	if float64(served) <= minServedShare*float64(len(requests)) {
		s.T.Errorf("only %d of %d requests were served", served, len(requests))
	}
}

// checkBounds requires that every request ended in time.
func (s *storm) checkBounds() {
	late := slices.DeleteFunc(slices.Clone(s.record.requests.all()), func(r request) bool {
		stuck := func(d *disturbance) bool { return d.stuck == r.node && d.overlaps(r.call, r.ret) }
		return r.ret-r.call <= r.class.bound || slices.ContainsFunc(s.record.disturbances.all(), stuck)
	})
	if len(late) > 0 {
		s.T.Errorf("%d requests outlasted their bounds:%s", len(late), tell(late[:min(len(late), 20)]))
	}
}

// A follower is a workload with something that catches up in the background.
type follower interface {
	// lag returns what has not caught up, if anything.
	lag() error
}

// await waits, no longer than the deadline for catching up, until attempt succeeds.
func (s *storm) await(what string, interval time.Duration, attempt func() error) bool {
	deadline := s.began + stormLength + longestFault + catchUpTime
	for {
		err := attempt()
		if err == nil {
			return true
		}
		if s.Elapsed() > deadline {
			s.T.Errorf("still waiting for %s at %v: %v", what, s.Elapsed(), err)
			return false
		}
		time.Sleep(interval)
	}
}

// awaitCatchUp waits for all that the cluster owes without being asked for a repair.
func (s *storm) awaitCatchUp() {
	if !s.awaitMoves(0) {
		s.T.FailNow()
	}
	s.Settle()
	s.await("the queues to empty", time.Second, s.queuesLag)
	for _, w := range s.workloads {
		if f, ok := w.(follower); ok {
			s.await("the background to catch up", 5*time.Second, f.lag)
		}
	}
	s.Note("all has caught up")
}

// awaitMoves waits until the metadata has reached an epoch, and has no move left to make.
func (s *storm) awaitMoves(epoch uint64) bool {
	return s.await("moves to end", 250*time.Millisecond, func() error {
		switch state := s.State(); {
		case state == nil || state.Epoch < epoch:
			return errors.New("no running node has heard of the move")
		case !state.Steady():
			return fmt.Errorf("at epoch %d the move is %+v%s", state.Epoch, state.Move, s.troubles())
		}
		return nil
	})
}

// troubles tells what the running nodes say is wrong with them, or with their part of a move.
func (s *storm) troubles() (told string) {
	for _, n := range s.Nodes() {
		r := n.Cluster.OwnReport()
		told += fmt.Sprintf("\n%s, which follows node %d, has streamed %.2f: %s %s %s", n.Name, n.Cluster.Roles().Leader, r.Streamed, r.Trouble, r.GapTrouble, r.Health)
	}
	return told
}

// queuesLag returns an error if any node holds a hint or a logged batch.
func (s *storm) queuesLag() error {
	for _, n := range s.Nodes() {
		// A scrub can uncover entries that were delivered. They lie behind the queue's cursor until the next start.
		if _, scrubbed := s.scrubbed.Load(n); scrubbed {
			continue
		}
		for name, id := range map[string]row.TableID{"hints": n.Replica.HintsTable(), "logged batches": n.Replica.BatchesTable()} {
			held, err := n.Holds(&schema.Table{Storage: id}, ring.Range{Start: math.MinInt64, End: math.MaxInt64})
			if err != nil {
				return err
			}
			if len(held) > 0 {
				return fmt.Errorf("%s holds %d bytes of %s", n.Name, len(held), name)
			}
		}
	}
	return nil
}
