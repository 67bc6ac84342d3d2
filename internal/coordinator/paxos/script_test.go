package paxos

import (
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

// TestScripts plays exact interleavings of proposers and of the acceptors a, b and c. A command
// that names a proposer and acceptors takes the oldest message from the one to each of the others.
//
//	start P ballot=N [head=A] [order=(A,...)] [together] [read]
//	deliver P A...    the message arrives, and so does its answer
//	handle P A...     the message arrives; its answer stays on the way
//	lose P A...       the message, or its answer, is lost
//	fence P A...      the acceptor refuses the message's epoch
//	reroute P
//	slow P
//	crash A...
//	drain             all that is on the way arrives, in order
//	show              what each acceptor has
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := newWorld(t)
		defer w.close()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			w.story.Reset()
			w.play(t, d)
			return w.story.String()
		})
	})
}

func nodeNamed(name string) ring.NodeID { return ring.NodeID(name[0]-'a') + 1 }

func (w *world) play(t *testing.T, d *datadriven.TestData) {
	switch d.Cmd {
	case "start":
		w.start(d.CmdArgs[0].Key, planOf(t, d)).readOnly = d.HasArg("read")
	case "crash":
		for _, arg := range d.CmdArgs {
			w.cutPower(nodeNamed(arg.Key))
		}
	case "drain":
		w.deliverAll()
	case "show":
		w.show()
	default:
		named := func(c *client) bool { return c.name == d.CmdArgs[0].Key }
		w.playProposer(t, d, w.clients[slices.IndexFunc(w.clients, named)])
	}
}

func planOf(t *testing.T, d *datadriven.TestData) Plan {
	var ballot int
	var head string
	order := []string{"a", "b", "c"}
	d.ScanArgs(t, "ballot", &ballot)
	d.MaybeScanArgs(t, "order", &order)
	plan := Plan{Ballot: replica.Ballot(ballot), Together: d.HasArg("together")}
	if d.MaybeScanArgs(t, "head", &head) {
		plan.Head = nodeNamed(head)
	}
	for _, name := range order {
		plan.Acceptors = append(plan.Acceptors, nodeNamed(name))
	}
	return plan
}

func (w *world) playProposer(t *testing.T, d *datadriven.TestData, c *client) {
	switch d.Cmd {
	case "slow":
		c.Slow()
	case "reroute":
		w.messages = slices.DeleteFunc(w.messages, func(m *message) bool { return m.from == c })
		c.Reroute(twoOfThree{}, all)
	}
	actions := map[string]func(*message){
		"deliver": w.deliver, "handle": w.handle, "lose": w.lose,
		"fence": func(m *message) { w.finish(m, rpc.ErrStale) },
	}
	for _, arg := range d.CmdArgs[1:] {
		i := slices.IndexFunc(w.messages, func(m *message) bool { return m.from == c && m.to == nodeNamed(arg.Key) })
		if i < 0 {
			d.Fatalf(t, "%s has no message for %s", c.name, arg.Key)
		}
		actions[d.Cmd](w.messages[i])
	}
	w.advance(c)
}

func (w *world) show() {
	for _, id := range all {
		var remarks []string
		waits, doubts := w.holdsUpReaders(id)
		if waits {
			remarks = append(remarks, ", readers wait")
		}
		if doubts {
			remarks = append(remarks, ", readers read again")
		}
		w.note("%s has %v%s", nodeName(id), w.names(unreadRows, id), strings.Join(remarks, ""))
	}
}

// Acceptors may be found dead between the check of availability and the plan.
func TestAProposerWithTooFewToAskDoesNotWait(t *testing.T) {
	for _, plan := range []Plan{{}, {Acceptors: all[:1], Head: 1}} {
		var p Proposer
		plan.Quorum = twoOfThree{}
		p.Start(plan)
		if p.Status() != NoQuorum || len(p.Sends()) > 0 {
			t.Errorf("%+v: %s", plan, statusNames[p.Status()])
		}
	}
}
