package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/wait"
)

// grow takes a lone node a step towards three nodes with three copies.
func (s *storm) grow(rng *rand.Rand) {
	if s.named.Load() == 1 {
		s.linger(rng)
	}
	s.with(func() {
		size := int(s.named.Load())
		if size >= 3 && s.copies() >= size {
			return
		}
		// A node that takes a range raises its ballot floor, and so refuses the proposals under way.
		defer s.disturb(&disturbance{what: "ranges move, and a quorum needs every replica"})()
		if s.copies() < size {
			s.setFactor(rng, size)
		} else {
			s.mustJoin(cluster.Config{DC: east, Rack: racks[0]})
		}
	}, theRing)
}

// joinAndLeave adds a node and decommissions one, so that ranges leave the others and return. At
// times the one that leaves has been away first, so they return from a node that has missed writes.
func (s *storm) joinAndLeave(rng *rand.Rand) {
	s.with(func() {
		nodes := s.serving()
		if len(nodes) == 0 {
			return
		}
		chosen := oneOf(rng, nodes...)
		away := oneIn(rng, 2) && s.tryNode(chosen, func(n *simulation.Node) { s.outage(rng, []*simulation.Node{n}, notThrough(n)) }, powerOf)
		neighbour := chosen.Cluster.Node()
		mended := s.disturb(&disturbance{what: "a node joins", spares: everyRequest})
		s.mustJoin(cluster.Config{DC: neighbour.DC, Rack: neighbour.Rack})
		mended()
		if !away {
			s.pause(recoveryTime + below(rng, recoveryTime))
		}
		spare := slices.DeleteFunc(s.serving(), func(n *simulation.Node) bool { return !s.canSpare(n) || away && n.Name != chosen.Name })
		if len(spare) > 0 && s.raging.Err() == nil {
			s.decommission(oneOf(rng, spare...))
		}
	}, theRing)
}

// crashInMove is joinAndLeave, with a few power cuts that each come just after some files have been taken in.
func (s *storm) crashInMove(rng *rand.Rand) {
	const maxCrashes = 3
	moving, moved := context.WithCancel(s.raging)
	crashRand := s.NewRand()
	var crashes sync.WaitGroup
	crashes.Go(func() {
		for range maxCrashes {
			target := s.awaitFiles(moving, 1+crashRand.IntN(8))
			if target == nil {
				return
			}
			s.tryNode(oneOf(crashRand, target, oneOf(crashRand, append(s.Nodes(), target)...)), s.reboot, powerOf)
		}
	})
	s.joinAndLeave(rng)
	moved()
	crashes.Wait()
}

// awaitFiles returns a node once it has been seen to take in files so many times, or nil when ctx ends.
func (s *storm) awaitFiles(ctx context.Context, times int) *simulation.Node {
	const interval = 5 * time.Millisecond
	seen := map[*simulation.Node]uint64{}
	for wait.Sleep(ctx, interval) == nil {
		if state := s.State(); state == nil || state.Move == nil {
			continue
		}
		for _, n := range s.Nodes() {
			received := n.Coordinator.Stats().ReceivedFileBytes
			before, known := seen[n]
			seen[n] = received
			if known && received > before {
				times--
			}
			if times == 0 {
				return n
			}
		}
	}
	return nil
}

// canSpare reports whether the cluster keeps its racks, three nodes and all its copies without a node.
func (s *storm) canSpare(n *simulation.Node) bool {
	state, it := s.State(), n.Cluster.Node()
	if state == nil {
		return false
	}
	alike := 0
	for _, other := range state.Nodes {
		if other.ID != it.ID && other.DC == it.DC && other.Rack == it.Rack {
			alike++
		}
	}
	switch s.plan.shape {
	case threeRacks:
		return alike > 0
	case twoDatacenters:
		return alike >= s.plan.replication().Datacenters[it.DC]
	}
	return alike >= max(3, s.copies())
}

// join starts an empty node, and waits until it has its data.
func (s *storm) join(config cluster.Config) error {
	name := s.nextName(config)
	// Nothing may stop it before it has told at which epoch it was admitted.
	release, _ := s.claims.try(part{"power", name})
	err := s.add(name, config)
	if err != nil {
		release()
		s.Note("%s cannot join: %v", name, err)
		s.Retire(name)
		return err
	}
	admitted := s.Node(name).Cluster.State().Epoch
	release()
	s.awaitMoves(admitted)
	return nil
}

func (s *storm) mustJoin(config cluster.Config) {
	if err := s.join(config); err != nil {
		s.T.Errorf("adding a node: %v", err)
	}
}

func (s *storm) decommission(leaver *simulation.Node) {
	defer s.disturb(&disturbance{what: leaver.Name + " leaves", spares: func(r request) bool { return r.node != leaver.Name }})()
	// The only node that runs may be one that has never heard of the leaver.
	member := leaver.Cluster.State().Epoch
	s.await("the decommission of "+leaver.Name, time.Second, func() error {
		state := s.State()
		if state != nil && state.Epoch > member && state.Node(leaver.Cluster.Self()) == nil {
			return nil
		}
		n := s.Node(leaver.Name)
		if n == nil {
			return simulation.ErrStopped
		}
		return errors.Join(n.Do(n.Cluster.Decommission), errors.New("it is still a member"))
	})
	s.await("the power of "+leaver.Name, claimInterval, func() error {
		release, ok := s.claims.try(powerOf(leaver))
		if !ok {
			return errors.New("another fault holds it")
		}
		defer release()
		s.Retire(leaver.Name)
		return nil
	})
	s.awaitMoves(0)
}

// changeReplication goes to another number of copies, and back to three.
func (s *storm) changeReplication(rng *rand.Rand) {
	s.with(func() {
		state := s.State()
		if state == nil {
			return
		}
		factors := slices.DeleteFunc([]int{1, 2, 4, 5}, func(factor int) bool {
			return factor > len(state.Nodes) || factor == 1 && s.plan.periodicSync
		})
		factor := oneOf(rng, factors...)
		defer s.disturb(&disturbance{what: fmt.Sprintf("there are %d copies", factor), spares: everyRequest})()
		s.setFactor(rng, factor)
		s.linger(rng)
		s.setFactor(rng, 3)
	}, theRing)
}

func (s *storm) setFactor(rng *rand.Rand, factor int) {
	keyspace := &schema.Keyspace{Name: simulation.Keyspace, Replication: schema.Replication{Factor: factor}}
	s.changeRing(rng, fmt.Sprint("a replication factor of ", factor), func(ctx context.Context, n *simulation.Node) error {
		return n.Cluster.Update(ctx, func(*metadata.State) (metadata.Change, error) {
			return metadata.Change{Schema: []schema.Change{{Keyspaces: []*schema.Keyspace{keyspace}}}}, nil
		})
	})
}

// changeRing asks any node for a change until one confirms it, and waits for the moves that follow.
// A change whose outcome were left unknown might land in the middle of the next fault.
func (s *storm) changeRing(rng *rand.Rand, what string, change func(context.Context, *simulation.Node) error) {
	var epoch uint64
	s.await(what, time.Second, func() error {
		nodes := s.serving()
		if len(nodes) == 0 {
			return simulation.ErrStopped
		}
		n := oneOf(rng, nodes...)
		err := n.Do(func(ctx context.Context) error { return change(ctx, n) })
		s.Note("%s is asked for %s: %v", n.Name, what, err)
		epoch = n.Cluster.State().Epoch
		return err
	})
	s.awaitMoves(epoch)
}
