package cluster_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"
)

// A nemesis owns a cluster of processes behind relays, and does it harm.
type nemesis struct {
	t       *testing.T
	rng     *rand.Rand
	links   network
	nodes   []*process
	clients directClients
	// disconnect ends the client of each node.
	disconnect map[*process]context.CancelFunc
}

func newNemesis(t *testing.T, rng *rand.Rand, size int) *nemesis {
	n := &nemesis{t: t, rng: forkRand(rng), disconnect: map[*process]context.CancelFunc{}}
	n.clients.byNode = map[*process]*client{}
	for range size {
		n.add().awaitReady()
	}
	n.awaitWhole()
	return n
}

func (n *nemesis) note(format string, args ...any) {
	n.t.Helper()
	n.t.Logf("%s %s", clock(time.Now()), fmt.Sprintf(format, args...))
}

// add launches a new node.
func (n *nemesis) add(args ...string) *process {
	p := newProcess(n.t, nil, append([]string{"--memory", "32MiB", "--slow-query=-1s"}, args...)...)
	p.seeds = slices.Clone(n.nodes)
	n.links.relay(p).launch()
	n.nodes = append(n.nodes, p)
	ctx, cancel := context.WithCancel(n.t.Context())
	n.disconnect[p] = cancel
	go n.clients.keep(ctx, p)
	return p
}

// destroy ends a node for good.
func (n *nemesis) destroy(p *process) {
	p.kill()
	p.log.check()
	must(n.t, os.RemoveAll(p.data))
	n.disconnect[p]()
	delete(n.disconnect, p)
	n.nodes = slices.DeleteFunc(n.nodes, func(other *process) bool { return other == p })
}

// awaitWhole waits until no move is left, and every node serves and sees all the others.
func (n *nemesis) awaitWhole() {
	n.t.Helper()
	for _, p := range n.nodes {
		within(n.t, *catchUp, "the ring is steady", func() error { return p.checkSteady(len(n.nodes)) })
		p.awaitReady()
		p.awaitUp(len(n.nodes))
	}
	await(n.t, "every node has a client", func() bool { return len(n.clients.all()) == len(n.nodes) })
}

func (n *nemesis) shuffled() []*process {
	nodes := slices.Clone(n.nodes)
	n.rng.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

func (n *nemesis) duration(least, most time.Duration) time.Duration {
	return least + time.Duration(n.rng.Int64N(int64(most-least)))
}

// strike harms the network, some processes or both, and returns what undoes that.
func (n *nemesis) strike() (undo func()) {
	switch n.rng.IntN(5) {
	case 0, 1:
		return n.cutLinks()
	case 2, 3:
		return n.harmProcesses()
	}
	heal, revive := n.cutLinks(), n.harmProcesses()
	return func() {
		revive()
		heal()
	}
}

func (n *nemesis) cutLinks() (undo func()) {
	nodes := n.shuffled()
	var flows []flow
	switch n.rng.IntN(6) {
	case 0:
		n.note("cut the link between %s and %s", nodes[0], nodes[1])
		flows = between(nodes[:1], nodes[1:2])
	case 1:
		deaf := nodes[1 : 2+n.rng.IntN(len(nodes)-1)]
		n.note("cut one way, from %s to %s", nodes[0], deaf)
		for _, p := range deaf {
			flows = append(flows, sentBy(nodes[0], p)...)
		}
	case 2:
		n.note("block the connections that %s open to %s", nodes[1:], nodes[0])
		for _, p := range nodes[1:] {
			flows = append(flows, dialledBy(p, nodes[0])...)
		}
	case 3:
		n.note("partition %s from %s, with %s in touch with both", nodes[1:3], nodes[3:], nodes[0])
		flows = between(nodes[1:3], nodes[3:])
	default:
		side := 1 + n.rng.IntN(2)
		n.note("partition %s from %s", nodes[:side], nodes[side:])
		flows = between(nodes[:side], nodes[side:])
	}
	n.links.cut(flows)
	how := pick(n.rng, []healing{deliverHeld, dropHeld})
	return func() {
		n.note("heal; held bytes are delivered: %v", how)
		n.links.heal(how)
	}
}

func (n *nemesis) harmProcesses() (undo func()) {
	victims := n.shuffled()[:pick(n.rng, []int{1, 1, 1, 1, 1, 2, 2, len(n.nodes)})]
	harm, mend := (*process).pause, (*process).resume
	harmName, mendName := "SIGSTOP", "SIGCONT"
	if n.rng.IntN(5) < 3 {
		harm, mend = (*process).kill, func(p *process) { p.launch() }
		harmName, mendName = "SIGKILL", "restart"
	}
	n.note("%s %s", harmName, victims)
	for _, p := range victims {
		harm(p)
	}
	return func() {
		n.note("%s %s", mendName, victims)
		for _, p := range victims {
			mend(p)
		}
	}
}
