package simulation_test

// These faults stand for bugs. Each must cost its own request alone, so they excuse no failure.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
)

// These are from docs/formats/replication.md. verbApply carries the rows of repairs, moves and hints.
const (
	verbApply = 128
	statusOK  = 0
)

func bigintKey(k int) row.Key {
	return row.AppendKey(nil, binary.BigEndian.AppendUint64(nil, uint64(k)))
}

// sendMalformedRow hands a node a row that is cut short, as a peer or as a restore would.
func (s *storm) sendMalformedRow(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		state := n.Cluster.State()
		table := state.Schema.Table(simulation.Keyspace, "leases")
		if table == nil {
			return // the node has only just joined
		}
		var b row.Builder
		b.Row([]byte{row.At})
		b.Cell(row.Cell{Column: table.Column("v").ID, Timestamp: 1, Value: make([]byte, 8)})
		whole := b.Entries()
		m := row.Mutation{{Table: table.Storage, Key: bigintKey(0), Entries: whole[:len(whole)-1]}}

		write := func(ctx context.Context) error { return n.Coordinator.Write(ctx, coordinator.Quorum, m) }
		if peers := slices.DeleteFunc(s.Nodes(), func(peer *simulation.Node) bool { return peer == n }); len(peers) > 0 && oneIn(rng, 2) {
			message := transport.Message{To: oneOf(rng, peers...).Cluster.Self(), Verb: verbApply, Epoch: state.Epoch, Payload: row.AppendMutation(nil, m)}
			write = func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				reply, err := n.Cluster.Transport().Call(ctx, message)
				if err == nil && reply[0] != statusOK {
					return fmt.Errorf("turned away with status %d", reply[0])
				}
				return err
			}
		}
		err := n.Do(func(ctx context.Context) error { return panics.Run(func() error { return write(ctx) }) })
		s.Note("%s sends a malformed row: %v", n.Name, err)
		if _, panicked := errors.AsType[*panics.Error](err); panicked || err == nil {
			s.T.Errorf("at %v a malformed row is not refused: %v", s.Elapsed(), err)
		}
	})
}

// panicInCondition has a compare-and-set panic, on a key that clients use.
func (s *storm) panicInCondition(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		table := n.Cluster.State().Schema.Table(simulation.Keyspace, "lists")
		if table == nil {
			return
		}
		// The other list may be decided at LOCAL_SERIAL, which must not be mixed with SERIAL.
		key := bigintKey(1)
		op := coordinator.CAS{
			Table: table.Storage, Key: key, Read: &row.Query{Table: table.Storage, Key: key, Now: n.Now().Unix()},
			Serial: coordinator.Serial, Commit: coordinator.Quorum,
			Decide: func(row.Iterator, int64) (row.Mutation, error) { panic("a bug") },
		}
		err := n.Do(func(ctx context.Context) error {
			return panics.Run(func() error { return n.Coordinator.CAS(ctx, op) })
		})
		s.Note("a condition panics on %s: %v", n.Name, err)
	})
}
