package simulation_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// A node takes itself out once its disk has stalled for stallLimit.
	stallLimit = 5 * time.Second
	// selfCheckTime is how long it may take to meet a bad disk, to say so, and to be heard.
	selfCheckTime = 3*time.Second + simnet.DetectionDelay
)

const logSuffix = ".log"

var commitLogDir = filepath.Join(simulation.StorageDir, "log")

func inCommitLog(name string) bool { return strings.HasPrefix(name, commitLogDir) }

func isSync(op vfs.Op, _ string) bool { return op == vfs.OpSync || op == vfs.OpSyncDir }

// canWait leaves out writes to logs. They are made under a mutex, and simulated time stands still
// while a goroutine waits for one.
func canWait(op vfs.Op, name string) bool {
	return op != vfs.OpWrite || !strings.HasSuffix(name, logSuffix)
}

// chances returns a source of numbers below 1 that a disk's callers can share.
func (s *storm) chances() func() float64 {
	var mu sync.Mutex
	rng := s.NewRand()
	return func() float64 {
		mu.Lock()
		defer mu.Unlock()
		return rng.Float64()
	}
}

// slowDisk delays syncs, and other calls less. It leaves the node open to power cuts, which then
// find much that is unsynced.
func (s *storm) slowDisk(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		longest, chance := 10*time.Millisecond<<rng.IntN(7), s.chances()
		what := fmt.Sprintf("%s's disk takes up to %v to sync", n.Name, longest)
		defer s.disturb(&disturbance{what: what, spares: notThrough(n), badDisk: n.Name})()
		n.Disk().Intercept(func(ctx context.Context, op vfs.Op, name string) error {
			delay := time.Duration(chance() * float64(longest))
			if !isSync(op, name) {
				delay /= 100
			}
			if canWait(op, name) {
				_ = wait.Sleep(ctx, delay) // a node that stops gets its answer sooner
			}
			return nil
		})
		s.linger(rng)
		n.Disk().Intercept(nil)
		time.Sleep(longest)
	}, diskOf)
}

// stallDisk holds up syncs, or all calls, until the disk wakes or the power is cut.
func (s *storm) stallDisk(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		d := &disturbance{what: n.Name + "'s syncs stall", notice: stallLimit + selfCheckTime, spares: notThrough(n), badDisk: n.Name}
		stalls := isSync
		if oneIn(rng, 3) {
			d.what = n.Name + "'s disk stalls"
			d.stuck = n.Name
			stalls = canWait
		}
		defer s.disturb(d)()
		awake := make(chan struct{})
		var logStalled atomic.Bool
		n.Disk().Intercept(func(ctx context.Context, op vfs.Op, name string) error {
			if stalls(op, name) {
				logStalled.CompareAndSwap(false, inCommitLog(name))
				select {
				case <-awake:
				case <-ctx.Done():
				}
			}
			return nil
		})
		end := time.Now().Add(oneOf(rng, s.faultLength(rng), longestFault))
		time.Sleep(time.Second)
		if logStalled.Load() && time.Until(end) > d.notice {
			time.Sleep(stallLimit)
			s.checkTakenOut(n)
		}
		time.Sleep(time.Until(end))
		if oneIn(rng, 3) {
			s.cutPower(n.Name)
			defer s.startAgain(n)
		}
		n.Disk().Intercept(nil)
		close(awake)
	}, powerOf, diskOf)
}

// checkTakenOut requires that a node whose disk is sick soon looks down to all its peers, if they can hear it.
func (s *storm) checkTakenOut(sick *simulation.Node) {
	began := s.now()
	var trusting []*simulation.Node
	for deadline := time.Now().Add(selfCheckTime); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		trusting = slices.DeleteFunc(s.Nodes(), func(n *simulation.Node) bool { return n == sick || !n.Cluster.Alive(sick.Cluster.Self()) })
		if len(trusting) == 0 {
			return
		}
	}
	muffled := func(d *disturbance) bool { return d.lossy && d.overlaps(began, s.now()) }
	if slices.ContainsFunc(s.record.disturbances.all(), muffled) {
		return
	}
	s.T.Errorf("at %v the disk of %s is sick, and %v still take it for up", s.Elapsed(), sick.Name, namesOf(trusting))
}

// fillDisk leaves a node no room. It must still coordinate all but changes of metadata. No backup can be taken.
func (s *storm) fillDisk(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		spares := func(r request) bool { return r.what != aBackup && (notThrough(n)(r) || r.class != ddl && !r.local) }
		defer s.disturb(&disturbance{what: n.Name + "'s disk is full", notice: detectionTime, spares: spares})()
		s.hintsLost.Store(true)
		files := n.Disk().Files()
		files.SetCapacity(files.Used() / oneOf[int64](rng, 1, 2))
		s.linger(rng)
		files.SetCapacity(math.MaxInt64)
	}, powerOf, diskOf)
}

// failDisk has some or all calls return an I/O error, until the machine is restarted.
func (s *storm) failDisk(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		share, chance := oneOf(rng, 0.01, 0.1, 1), s.chances()
		onlySyncs := oneIn(rng, 2)
		what := fmt.Sprintf("%s's disk fails %v of its calls (only syncs: %t)", n.Name, share, onlySyncs)
		// A backup needs every node that answers.
		spares := func(r request) bool { return notThrough(n)(r) && r.what != aBackup }
		defer s.disturb(&disturbance{what: what, notice: selfCheckTime, spares: spares, badDisk: n.Name})()
		var syncFailed atomic.Bool
		n.Disk().Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if onlySyncs && !isSync(op, name) || chance() >= share {
				return nil
			}
			syncFailed.CompareAndSwap(false, isSync(op, name) && inCommitLog(name))
			return syscall.EIO
		})
		s.linger(rng)
		n.Disk().Intercept(nil)
		if syncFailed.Load() {
			s.checkTakenOut(n)
		}
		s.reboot(n)
	}, powerOf, diskOf)
}
