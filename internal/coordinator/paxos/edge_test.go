package paxos_test

import (
	"testing"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/paxos"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

type anyTwo struct{}

func (anyTwo) MetBy(nodes []ring.NodeID) bool { return len(nodes) >= 2 }

// Acceptors may be found dead between the check of availability and the plan.
func TestAProposerWithNobodyToAskDoesNotWait(t *testing.T) {
	var p paxos.Proposer
	p.Start(paxos.Plan{Quorum: anyTwo{}, Ballot: 1})
	if p.Status() == paxos.Waiting && len(p.Sends()) == 0 {
		t.Error("a classic round with no acceptor waits for ever")
	}

	p.Start(paxos.Plan{Quorum: anyTwo{}, Acceptors: []ring.NodeID{1}, Head: 1, Ballot: 1})
	if len(p.Sends()) > 0 {
		p.Receive(&paxos.Answer{From: 1, Phase: paxos.Promise, Vote: rpc.Vote{Vote: replica.Vote{Granted: true, Ballot: 1}}})
		p.Propose([]byte{1})
	}
	if p.Status() == paxos.Waiting && len(p.Sends()) == 0 {
		t.Error("a chained round with no witness waits for ever")
	}
}
