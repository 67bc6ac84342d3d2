package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	maxSkew  = 2 * time.Second
	maxNodes = 7
	// A kind of fault strikes again, and a fault is mended, within these times.
	maxFaultGap    = 6 * time.Second
	maxFaultLength = 5 * time.Second
)

// A nemesis breaks the cluster in the ways that it is meant to survive.
type nemesis struct {
	*Cluster
	datacenters []string
	added       int  // how many nodes have been named
	lostOne     bool // a second loss could take data that only two nodes had

	// busy holds the nodes that some fault is stopping or starting.
	busy sync.Map
}

// newNemesis builds the first cluster: a lone node, one datacenter or two.
func newNemesis(c *Cluster) *nemesis {
	n, rng := &nemesis{Cluster: c, datacenters: []string{"east"}}, c.NewRand()
	size, replication := 3+rng.IntN(3), schema.Replication{Factor: 3}
	switch rng.IntN(5) {
	case 0:
		size, replication.Factor = 1, 1
	case 1:
		size, n.datacenters = 3, []string{"east", "west"}
		replication = schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{"east": 3, "west": 2}}
	}
	for _, dc := range n.datacenters {
		for range size {
			c.Must(c.Add(n.nextName(), cluster.Config{DC: dc}))
		}
	}
	c.Settle()
	c.Note("replication is %+v", replication)
	c.Must(c.Replicate(replication))
	return n
}

func (n *nemesis) nextName() string {
	n.added++
	return fmt.Sprintf("n%02d", n.added)
}

// rage inflicts every kind of fault, side by side, until the storm ends, and then mends them.
func (n *nemesis) rage(storm context.Context) {
	var faults sync.WaitGroup
	for _, fault := range []func(context.Context, *rand.Rand){n.garble, n.partition, n.skewClock, n.restart, n.compact, n.reshape} {
		rng := n.NewRand()
		faults.Go(func() {
			for pause(storm, rng, maxFaultGap) {
				fault(storm, rng)
			}
		})
	}
	<-storm.Done()
	faults.Wait()
	n.Note("the storm is over")
}

func (n *nemesis) pick(rng *rand.Rand) *Node {
	if nodes := n.Nodes(); len(nodes) > 0 {
		return nodes[rng.IntN(len(nodes))]
	}
	return nil
}

// claim returns a running node that no other fault will stop or start until it is released, or nil.
func (n *nemesis) claim(rng *rand.Rand) *Node {
	node := n.pick(rng)
	if node == nil {
		return nil
	}
	if _, taken := n.busy.LoadOrStore(node.Name, true); taken {
		return nil
	}
	if n.Node(node.Name) != node {
		n.release(node)
		return nil
	}
	return node
}

func (n *nemesis) release(node *Node) { n.busy.Delete(node.Name) }

func (n *nemesis) garble(storm context.Context, rng *rand.Rand) {
	faults := simnet.Faults{
		Drop: rng.Float64() * rng.Float64() / 5, Duplicate: rng.Float64() / 10, Misjudge: rng.Float64() / 50,
		MaxDelay: time.Millisecond << rng.IntN(9),
	}
	n.Note("the network has %+v", faults)
	n.Network.SetFaults(faults)
	pause(storm, rng, maxFaultLength)
	n.Note("the network is sound")
	n.Network.SetFaults(simnet.Faults{MaxDelay: 2 * time.Millisecond})
}

// partition cuts some links of one node: those out, those in, or both.
func (n *nemesis) partition(storm context.Context, rng *rand.Rand) {
	victim, ways := n.pick(rng), 1+rng.IntN(3)
	for _, other := range n.Nodes() {
		if victim == nil || other == victim || rng.IntN(4) == 0 {
			continue
		}
		if ways&1 != 0 {
			n.Note("%s cannot reach %s", victim.Name, other.Name)
			n.Network.Cut(victim.Name, other.Name)
		}
		if ways&2 != 0 {
			n.Note("%s cannot reach %s", other.Name, victim.Name)
			n.Network.Cut(other.Name, victim.Name)
		}
	}
	pause(storm, rng, maxFaultLength)
	n.Note("the partition heals")
	n.Network.Heal()
}

func (n *nemesis) skewClock(_ context.Context, rng *rand.Rand) {
	if node := n.pick(rng); node != nil {
		skew := time.Duration(rng.Int64N(int64(2*maxSkew))) - maxSkew
		n.Note("%s's clock is off by %v", node.Name, skew)
		node.Skew(skew)
	}
}

// restart takes down one node, or now and then as many as it can, mostly by cutting the power.
func (n *nemesis) restart(storm context.Context, rng *rand.Rand) {
	tries := 1
	if rng.IntN(5) == 0 {
		tries = 2 * maxNodes
	}
	var victims []*Node
	for range tries {
		switch node := n.claim(rng); {
		case node == nil:
		case rng.IntN(4) == 0:
			victims = append(victims, node)
			n.Stop(node.Name)
		default:
			victims = append(victims, node)
			n.CutPower(node.Name)
		}
	}
	pause(storm, rng, maxFaultLength)
	for _, node := range victims {
		if err := n.Start(node.Name); err != nil && node.Cluster.Node().Status != metadata.Leaving {
			n.T.Errorf("restarting %s: %v", node.Name, err)
		}
		n.release(node)
	}
}

func (n *nemesis) compact(_ context.Context, rng *rand.Rand) {
	if node := n.pick(rng); node != nil {
		n.Note("%s compacts: %v", node.Name, node.Compact())
	}
}

// reshape begins a change of the ring, unless one is under way.
func (n *nemesis) reshape(_ context.Context, rng *rand.Rand) {
	state := n.State()
	if state == nil || !state.Steady() {
		return
	}
	size, factor := len(state.Nodes), state.Schema.Keyspace(Keyspace).Replication.Factor
	switch choice := rng.IntN(5); {
	case size < 3 && factor == size, choice == 0 && size < maxNodes:
		n.join(cluster.Config{DC: n.datacenters[rng.IntN(len(n.datacenters))]})
	case len(n.datacenters) > 1:
	case choice == 1 && size > max(factor, 3):
		n.decommission(rng)
	case choice == 2 && factor >= 3 && !n.lostOne:
		n.lose(rng, size > factor && rng.IntN(2) == 0)
	default:
		factor = 1 + rng.IntN(min(size, 5))
		n.Note("replication goes to %d: %v", factor, n.Replicate(schema.Replication{Factor: factor}))
	}
}

func (n *nemesis) join(config cluster.Config) {
	if err := n.Add(n.nextName(), config); err != nil {
		n.T.Errorf("adding a node: %v", err)
	}
}

func (n *nemesis) decommission(rng *rand.Rand) {
	if node := n.pick(rng); node != nil {
		n.Note("%s is decommissioned: %v", node.Name, node.Do(node.Cluster.Decommission))
	}
}

// lose destroys a node, and then removes it or has a new one replace it.
func (n *nemesis) lose(rng *rand.Rand, remove bool) {
	lost := n.claim(rng)
	if lost == nil {
		return
	}
	defer n.release(lost)
	if n.State().Node(lost.Cluster.Self()) == nil {
		return
	}
	n.lostOne = true
	n.Retire(lost.Name)
	n.Note("%s is lost for good", lost.Name)
	time.Sleep(2 * simnet.DetectionDelay)
	// Either is refused while a failure detector errs.
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		var err error
		if remove {
			err = n.remove(rng, lost)
		} else {
			err = n.replace(lost)
		}
		if err == nil {
			return
		}
		n.Note("giving up %s: %v", lost.Name, err)
	}
}

func (n *nemesis) remove(rng *rand.Rand, lost *Node) error {
	node := n.pick(rng)
	switch {
	case node == nil:
		return ErrStopped
	case node.Cluster.State().Node(lost.Cluster.Self()) == nil:
		return nil
	}
	return node.Do(func(ctx context.Context) error { return node.Cluster.Remove(ctx, lost.Cluster.Self()) })
}

func (n *nemesis) replace(lost *Node) error {
	name := n.nextName()
	err := n.Add(name, cluster.Config{DC: n.datacenters[0], Replace: lost.Name})
	if err != nil {
		n.Retire(name)
	}
	return err
}
