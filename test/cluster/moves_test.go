package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/admin"
)

// A move is a change to the ring. It is prepared while the cluster is whole and begun among faults,
// which may stop it from beginning; finish then sees it through.
type move struct{ begin, finish func() }

// moves returns some of every kind, in an order that keeps five nodes between four and six.
func (n *nemesis) moves() []func() move {
	groups := [][]func() move{{n.join, n.decommission}, {n.removeNode, n.join}, {n.replace}}
	n.rng.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
	return slices.Concat(groups...)
}

func (n *nemesis) join() move {
	return move{begin: func() { n.note("join %s", n.add()) }, finish: func() {}}
}

func (n *nemesis) replace() move {
	lost := n.lose()
	return move{
		begin:  func() { n.note("replace %s with %s", lost, n.add("--replace", lost.advertised)) },
		finish: func() {},
	}
}

func (n *nemesis) removeNode() move {
	lost := n.lose()
	via := pick(n.rng, n.nodes)
	return n.departure(lost, via, via, "removenode", lost.advertised)
}

func (n *nemesis) decommission() move {
	nodes := n.shuffled()
	leaver, witness := nodes[0], nodes[1]
	departure := n.departure(leaver, leaver, witness, "decommission")
	return move{
		begin: func() {
			leaver.leaving.Store(true)
			departure.begin()
		},
		finish: func() {
			departure.finish()
			leaver.awaitEnd()
			n.destroy(leaver)
		},
	}
}

// lose destroys a node, and waits until the others have noticed.
func (n *nemesis) lose() *process {
	lost := pick(n.rng, n.nodes)
	n.note("destroy %s", lost)
	n.destroy(lost)
	for _, p := range n.nodes {
		p.awaitUp(len(n.nodes))
	}
	return lost
}

// departure runs a command through via, again if need be, until the witness sees that leaver has left.
func (n *nemesis) departure(leaver, via, witness *process, args ...string) move {
	ctx, cancel := context.WithCancel(n.t.Context())
	begin := func() {
		n.note("%s, through %s", strings.Join(args, " "), via)
		go func() { _, _ = via.try(ctx, args...) }() // the faults may well make it fail
	}
	finish := func() {
		cancel()
		within(n.t, *catchUp, leaver.advertised+" has left", func() error {
			status := witness.status()
			if len(status.Nodes) > 0 && !slices.ContainsFunc(status.Nodes, func(m admin.NodeStatus) bool { return m.Address == leaver.advertised+peerPort }) {
				return nil
			}
			_, err := via.try(n.t.Context(), args...)
			return errors.Join(fmt.Errorf("the status was %+v", status), err)
		})
	}
	return move{begin, finish}
}
