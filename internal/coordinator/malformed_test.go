package coordinator_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

func (w *world) truncatedRow(key string) []byte {
	m := w.put(key, "value")
	m[0].Entries = m[0].Entries[:len(m[0].Entries)-1]
	return row.AppendMutation(nil, m)
}

// The verbs and their payloads are those of docs/formats/replication.md.
func TestAPeersMalformedRowsAreRefused(t *testing.T) {
	simulate(t, 2, 2, func(w *world) {
		bad, to := w.truncatedRow("k"), w.Node("b").Cluster.Self()
		ballot := binary.AppendVarint(append(codec.AppendBytes(slices.Clone(w.table.Storage[:]), keyOf("k")), 0), time.Now().UnixMicro())
		w.Must(w.write("a", All, w.put("k", "v")))
		unbounded := w.query("k")
		unbounded.Slices = []row.Slice{{Start: clusteringOf(0), End: row.Whole.End}}
		for name, m := range map[string]transport.Message{
			"write":     {Verb: 64, Payload: slices.Concat([]byte{0}, bad)},
			"forward":   {Verb: 65, Payload: slices.Concat([]byte{1, 1, byte(to), 0}, bad)},
			"read":      {Verb: 66, Payload: row.AppendQuery([]byte{0, 0}, unbounded)},
			"increment": {Verb: 67, Payload: slices.Concat([]byte{2}, bad)},
			"accept":    {Verb: 69, Payload: slices.Concat(ballot, bad)},
			"log batch": {Verb: 72, Payload: slices.Concat([]byte{2}, bad)},
			"apply":     {Verb: 128, Payload: bad},
			"adopt":     {Verb: 132, Payload: codec.AppendBytes([]byte{0, 1, 2}, bad)},
		} {
			m.To, m.Epoch = to, w.State().Epoch
			if _, err := w.Node("a").Cluster.Transport().Call(w.ctx(), m); err == nil || !strings.Contains(err.Error(), "malformed row") {
				t.Errorf("%s: got %v", name, err)
			}
		}
		w.CutPower("b")
		w.start("b")
		w.mustSwap("b", "k", "v", "w")
	})
}

func TestAPeerCannotWriteToANodesOwnTables(t *testing.T) {
	simulate(t, 2, 2, func(w *world) {
		b := w.Node("b")
		stray := w.put("k", "v")
		stray[0].Table = b.Replica.HintsTable()
		encoded := row.AppendMutation(nil, stray)
		for name, m := range map[string]transport.Message{
			"write":   {Verb: 64, Payload: slices.Concat([]byte{0}, encoded)},
			"forward": {Verb: 65, Payload: slices.Concat([]byte{1, 1, byte(b.Cluster.Self()), 0}, encoded)},
			"apply":   {Verb: 128, Payload: encoded},
		} {
			m.To, m.Epoch = b.Cluster.Self(), w.State().Epoch
			if _, err := w.Node("a").Cluster.Transport().Call(w.ctx(), m); err == nil || !strings.Contains(err.Error(), "keeps for itself") {
				t.Errorf("%s: got %v", name, err)
			}
		}

		// An earlier release would have stored it.
		_, err := b.Replica.Apply(w.ctx(), stray)
		w.Must(err)
		w.Stop("b")
		w.start("b")
		time.Sleep(10 * time.Second)
		w.mustSwap("b", "k", "", "v")
	})
}

func TestAMalformedProposalThatWasAcceptedWritesNothing(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		simulate(t, nodes, nodes, func(w *world) {
			subject, ballot := &replica.Subject{Table: w.table.Storage, Key: keyOf("k")}, replica.Ballot(time.Now().UnixMicro())
			for _, n := range w.Nodes() {
				_, err := n.Replica.Accept(w.ctx(), subject, replica.Proposal{Ballot: ballot, Value: w.truncatedRow("k")})
				w.Must(err)
			}
			w.mustSwap("a", "k", "", "v")
		})
	}
}
