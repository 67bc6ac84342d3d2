package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	// minCopyAge is how much a node must have lived after a copy of it for its peers to tell them apart.
	minCopyAge = 4 * time.Second
	// minStoreAge is how long a new node must have run for its metadata to tell that its store was not always empty.
	minStoreAge = 6 * time.Second
	// confessionTime is how long a node that has forgotten, and has started, may take to find that out.
	confessionTime = 10 * time.Second
)

// withExpendable runs a fault that destroys a member's data. There is one such at a time, and
// only while the others have two more copies, and the votes to replace it.
func (s *storm) withExpendable(rng *rand.Rand, fault func(*simulation.Node), also ...part) {
	s.with(func() {
		if s.copies() < 3 {
			return
		}
		s.withNode(rng, func(n *simulation.Node) {
			if slices.Contains(s.serving(), n) && s.quorateWithout(n) {
				s.hintsLost.Store(true)
				fault(n)
			}
		}, powerOf, diskOf)
	}, append(also, theRing)...)
}

// quorateWithout reports whether the metadata can do without a node. Voters are added a moment after a move ends.
func (s *storm) quorateWithout(lost *simulation.Node) bool {
	remains := func(id ring.NodeID) bool { return id != lost.Cluster.Self() }
	return !slices.ContainsFunc(s.Nodes(), func(n *simulation.Node) bool {
		roles := n.Cluster.Roles()
		return len(roles.Voters) > 0 && !roles.Quorate(remains)
	})
}

func (s *storm) disturbBy(n *simulation.Node, what string) (mended func()) {
	return s.disturb(&disturbance{what: n.Name + what, notice: detectionTime, spares: notThrough(n)})
}

// lose destroys a machine, and has it removed or replaced.
func (s *storm) lose(rng *rand.Rand) {
	s.withExpendable(rng, func(n *simulation.Node) {
		defer s.disturbBy(n, " is lost")()
		if s.canSpare(n) && oneIn(rng, 2) {
			s.remove(rng, n)
		} else {
			s.replace(n)
		}
	})
}

func (s *storm) emptyStorage(rng *rand.Rand) {
	s.withExpendable(rng, func(n *simulation.Node) {
		time.Sleep(minStoreAge)
		defer s.disturbBy(n, "'s storage is emptied")()
		s.cutPower(n.Name)
		n.Disk().Empty(simulation.StorageDir)
		s.startForgetful(n)
	})
}

// damageLog flips a bit in a stopped node's commit log, or moves its end or all of it away.
func (s *storm) damageLog(rng *rand.Rand) {
	s.withExpendable(rng, func(n *simulation.Node) {
		defer s.disturbBy(n, "'s commit log is damaged")()
		s.Stop(n.Name)
		segments := n.Disk().Find(commitLogDir, logSuffix)
		switch {
		case len(segments) > 0 && oneIn(rng, 2):
			s.flipBit(rng, n, segments)
		case len(segments) > 0 && oneIn(rng, 2):
			last := segments[len(segments)-1]
			s.Note("%s loses %s: %v", n.Name, last, n.Disk().Files().Remove(last))
		default:
			s.Note("%s loses its commit log", n.Name)
			n.Disk().Empty(commitLogDir)
		}
		// What was damaged may have been flushed already, and then nothing is forgotten.
		s.startDamaged(n)
	})
}

func (s *storm) flipBit(rng *rand.Rand, n *simulation.Node, paths []string) {
	path := oneOf(rng, paths...)
	s.Note("a bit flips in %s of %s: %v", path, n.Name, n.Disk().FlipBit(path, rng.Float64()))
}

// putBackOldCopy takes a node back in time. A witness hears from it meanwhile, and stays in its reach.
func (s *storm) putBackOldCopy(rng *rand.Rand) {
	s.withExpendable(rng, func(n *simulation.Node) {
		s.withNode(rng, func(witness *simulation.Node) {
			if !slices.Contains(s.serving(), witness) {
				return
			}
			// It lets the links that were cut a moment ago come back first.
			time.Sleep(detectionTime)
			snapshot := n.Disk().Copy()
			s.Note("%s is copied", n.Name)
			if !s.pause(minCopyAge + below(rng, minCopyAge)) {
				return // without clients the copy may lack nothing
			}
			dir := oneOf(rng, simulation.WholeDisk, simulation.StorageDir)
			defer s.disturbBy(n, fmt.Sprintf("'s folder %q is an old copy", dir))()
			oneOf(rng, s.cutPower, s.Stop)(n.Name)
			n.Disk().PutBack(snapshot, dir)
			s.startForgetful(n)
		}, powerOf, diskOf)
	}, theLinks, theWeather)
}

// startDoubtful starts a node, and returns why it refuses to, or soon takes itself out.
func (s *storm) startDoubtful(n *simulation.Node) error {
	if err := s.Start(n.Name); err != nil {
		return err
	}
	started := s.Node(n.Name).Cluster
	select {
	case <-started.Failed():
	case <-time.After(confessionTime):
	}
	return started.Err()
}

// startForgetful requires a node that has lost what it acknowledged not to serve, and replaces it.
func (s *storm) startForgetful(n *simulation.Node) {
	err := s.startDoubtful(n)
	s.Note("%s refuses: %v", n.Name, err)
	if !errors.Is(err, cluster.ErrForgotten) {
		s.T.Errorf("at %v %s has forgotten what it acknowledged, and says: %v", s.Elapsed(), n.Name, err)
	}
	// A node that does not know is left to serve, so that the workloads show what that costs.
	if err != nil {
		s.replace(n)
	}
}

// startDamaged replaces a node if it will not serve, and reports whether it does.
func (s *storm) startDamaged(n *simulation.Node) bool {
	err := s.startDoubtful(n)
	if err != nil {
		s.Note("%s refuses: %v", n.Name, err)
		s.replace(n)
	}
	return err == nil
}

// corrupt flips bits in a running node's SSTables, and some time later scrubs them.
func (s *storm) corrupt(rng *rand.Rand) {
	s.withExpendable(rng, func(n *simulation.Node) {
		files := n.Disk().Find(filepath.Join(simulation.StorageDir, "sstables"), ".sst")
		if len(files) == 0 {
			return
		}
		defer s.disturbBy(n, "'s SSTables are corrupt")()
		for range 1 + rng.IntN(len(files)) {
			s.flipBit(rng, n, files)
		}
		s.pause(below(rng, 3*time.Second))
		s.await("a scrub of "+n.Name, time.Second, func() error { return s.scrub(n) })
		if oneIn(rng, 3) {
			s.cutPower(n.Name)
			if !s.startDamaged(n) {
				return
			}
		}
		s.await(n.Name+" to copy what it lost", 250*time.Millisecond, func() error {
			if gaps := s.Node(n.Name).Replica.Incomplete(); len(gaps) > 0 {
				return fmt.Errorf("it lacks %v", gaps)
			}
			return nil
		})
	})
}

func (s *storm) scrub(n *simulation.Node) error {
	s.Note("%s is scrubbed", n.Name)
	s.scrubbed.Store(n, true)
	return n.Do(func(ctx context.Context) (err error) {
		for _, id := range n.Replica.Store().Tables() {
			_, failure := n.Replica.Scrub(ctx, id)
			err = errors.Join(err, failure)
		}
		return err
	})
}

// retire throws a machine away, and lets its peers notice.
func (s *storm) retire(lost *simulation.Node) {
	s.Retire(lost.Name)
	time.Sleep(simnet.DetectionDelay + time.Second)
}

// remove is refused while a failure detector errs, and so is replace.
func (s *storm) remove(rng *rand.Rand, lost *simulation.Node) {
	s.retire(lost)
	s.changeRing(rng, "the removal of "+lost.Name, func(ctx context.Context, n *simulation.Node) error {
		return n.Cluster.Remove(ctx, lost.Cluster.Self())
	})
}

func (s *storm) replace(lost *simulation.Node) {
	s.retire(lost)
	was := lost.Cluster.Node()
	s.await("a replacement of "+lost.Name, time.Second, func() error {
		return s.join(cluster.Config{DC: was.DC, Rack: was.Rack, Replace: lost.Name})
	})
}
