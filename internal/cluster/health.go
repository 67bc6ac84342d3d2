package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/storage/commitlog"
	"github.com/anillodb/anillo/internal/wait"
)

// healthInterval is how often a node with peers looks at its own health.
const healthInterval = 250 * time.Millisecond

// Condition is what a node tells its peers that it cannot do. The zero value is a healthy node.
type Condition uint8

// The flags of a Condition.
const (
	// Out is a node that is no replica for now: it is starting or stopping, its disk has failed
	// or stalled, or it has lost data. Everyone takes it for down.
	Out Condition = 1 << iota
	// Unwritable is a replica that refuses writes, mostly for a full disk. It is the last to be read from.
	Unwritable
	// Skewed is a replica whose wall clock is wrong. It coordinates nothing.
	Skewed
	// opening is a node whose ports for clients are not open yet. It is sent from [metadata.Level3]
	// on, and matters to [Cluster.WatchClientPorts] alone.
	opening
	// slowDisk is what [Cluster.SlowDisk] tells of. It is sent from [metadata.Level4] on.
	slowDisk
)

// Has reports whether any of the flags is set.
func (c Condition) Has(flags Condition) bool { return c&flags != 0 }

// Now returns the node's time, which a wrong wall clock does not move while there are peers to compare with.
func (c *Cluster) Now() time.Time { return c.clock.Now() }

// Clock returns how the node's clock compares with its peers'.
func (c *Cluster) Clock() clock.Status { return c.clock.Status() }

// Condition returns the latest that is known of a node's condition, this one's included.
func (c *Cluster) Condition(id ring.NodeID) Condition { return c.flagsOf(id) &^ (opening | slowDisk) }

// SlowDisk reports whether a node's syncs have lately been slow. It does all its work, but a
// request that needs just some node had better not wait for this one.
func (c *Cluster) SlowDisk(id ring.NodeID) bool { return c.flagsOf(id).Has(slowDisk) }

func (c *Cluster) flagsOf(id ring.NodeID) Condition {
	if id == c.Self() {
		return Condition(c.condition.Load())
	}
	return (*c.standings.Load())[id].condition
}

// ErrClockUnchecked holds back work that would make lasting changes by the time.
var ErrClockUnchecked = errors.New("this node's clock has not been checked against a peer's")

// FitForDuty reports whether a node may do background work that goes by the time.
func (c *Cluster) FitForDuty(id ring.NodeID) bool {
	if id == c.Self() && !c.Clock().Checked {
		return false
	}
	return c.Alive(id) && !c.Condition(id).Has(Skewed)
}

// Health returns all that is wrong with this node, or nil. It does not block.
func (c *Cluster) Health() error {
	_, err := c.diagnose()
	return err
}

func (c *Cluster) diagnose() (condition Condition, err error) {
	if err := c.Err(); err != nil {
		return Out, err
	}
	if !c.started.Load() {
		return 0, nil
	}
	for _, trouble := range []error{c.data.StoreHealth(), c.log.Health()} {
		switch {
		case trouble == nil:
		case errors.Is(trouble, commitlog.ErrSyncFailed), errors.Is(trouble, commitlog.ErrStalled), errors.Is(trouble, metalog.ErrHalted):
			condition |= Out
		default:
			condition |= Unwritable
		}
		err = errors.Join(err, trouble)
	}
	if status := c.clock.Status(); status.Wrong() {
		condition |= Skewed
		err = errors.Join(err, fmt.Errorf("this node's clock is %s, so it coordinates no requests: set it right, and keep it so with NTP", describeSkew(status.Skew)))
	}
	return condition, err
}

func describeSkew(skew time.Duration) string {
	if skew < 0 {
		return fmt.Sprintf("%v behind its peers'", -skew.Round(time.Second))
	}
	return fmt.Sprintf("%v ahead of its peers'", skew.Round(time.Second))
}

// watchHealth runs from when there are peers. A lone node has nobody to leave its work to.
func (c *Cluster) watchHealth() {
	for running := c.awaitPeers(); running; running = wait.Sleep(c.ctx, healthInterval) == nil {
		c.compareClocks()
	}
}

// checkHealth brings the node's condition up to date, and has peers told of a change at once.
func (c *Cluster) checkHealth() {
	c.mu.Lock()
	condition, err := c.diagnose()
	if len(c.State().Nodes) == 1 && c.Err() == nil {
		condition = 0 // there is nobody to stand aside for
	}
	if !c.serving {
		condition |= Out
	}
	if !c.portsOpen && c.State().Speaks(metadata.Level3) {
		condition |= opening
	}
	if c.serving && c.State().Speaks(metadata.Level4) && c.data.SlowToSync() {
		condition |= slowDisk
	}
	changed := Condition(c.condition.Swap(uint32(condition))) != condition
	if changed {
		c.revision++
	}
	wasSick := c.sick
	c.sick = err != nil
	c.mu.Unlock()

	switch {
	case !changed:
		return
	case err != nil && c.Err() == nil:
		c.cfg.Logger.Error("this node is unhealthy", "reason", err)
	case err == nil && wasSick:
		c.cfg.Logger.Info("this node is healthy again")
	}
	c.news.Notify()
	c.changes.Notify()
}

func (c *Cluster) setServing(serving bool) {
	c.mu.Lock()
	c.serving = serving
	c.mu.Unlock()
	c.checkHealth()
}

// PortsOpened tells the peers that this node now takes clients.
func (c *Cluster) PortsOpened() {
	c.mu.Lock()
	c.portsOpen = true
	c.mu.Unlock()
	c.checkHealth()
}
