package coordinator

import (
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/storage"
)

// usualReplicas is how many nodes a request can involve before its lists outgrow their own room.
const usualReplicas = 3

// An answer is one node's part in a request.
type answer struct {
	from    ring.NodeID
	awaited bool // the node has been asked, and the rest is not known yet
	body    []byte
	err     error
}

func (a *answer) granted() bool { return !a.awaited && a.err == nil }

// failed reports whether the node answered with an error of its own, as opposed to not at all.
func (a *answer) failed() bool { return a.err != nil && !rpc.Silent(a.err) }

// endsRequest reports whether err holds for the whole request, whatever other nodes answer.
func endsRequest(err error) bool {
	return errors.Is(err, rpc.ErrStale) || errors.Is(err, storage.ErrNoTable) || errors.Is(err, budget.ErrShort)
}

// A tally has the latest answer of each node that was asked.
type tally []answer

// of returns a node's answer, or nil if it was not asked.
func (t tally) of(id ring.NodeID) *answer {
	for i := range t {
		if t[i].from == id {
			return &t[i]
		}
	}
	return nil
}

func (t tally) hasGranted(id ring.NodeID) bool {
	a := t.of(id)
	return a != nil && a.granted()
}

// mayGrant reports whether a node has granted the request, has yet to answer, or can be asked again.
func (t tally) mayGrant(id ring.NodeID) bool {
	a := t.of(id)
	return a != nil && (a.err == nil || errors.Is(a.err, errRelayed))
}

func (t tally) hasFailed(id ring.NodeID) bool {
	a := t.of(id)
	return a != nil && a.failed()
}

// complete reports whether no answer is awaited.
func (t tally) complete() bool {
	return !slices.ContainsFunc(t, func(a answer) bool { return a.awaited })
}

// granted returns the nodes that have granted the request.
func (t tally) granted() (nodes []ring.NodeID) {
	for i := range t {
		if t[i].granted() {
			nodes = append(nodes, t[i].from)
		}
	}
	return nodes
}

// failures returns the answers that are errors of the nodes' own.
func (t tally) failures() []answer {
	return slices.DeleteFunc(slices.Clone(t), func(a answer) bool { return !a.failed() })
}
