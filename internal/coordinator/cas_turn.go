package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

// A turn is a proposer's place in the queue for a subject, which one of its replicas keeps.
type turn struct {
	id     int64
	keeper ring.NodeID // zero if no replica is alive
	spread uint64      // keeps the subject's messages in order
	// asked means that the keeper may have given the turn, which must then be ended.
	asked bool
}

func (c *Coordinator) newTurn(r *route, subject *replica.Subject) turn {
	return turn{id: c.nextID(), keeper: c.keeperAfter(r, 0), spread: uint64(subject.Key.Token())}
}

// keeperAfter returns the first live replica that counts at the route's level, after a given one if that is not zero.
func (c *Coordinator) keeperAfter(r *route, after ring.NodeID) ring.NodeID {
	for _, id := range r.Read[slices.Index(r.Read, after)+1:] {
		if c.alive(id) && (r.level == Serial || r.dcOf(id) == r.self.DC) {
			return id
		}
	}
	return 0
}

// takeTurn queues with a message of its own, where a chained round does so as it goes. It reports
// whether it has waited long and in vain.
func (c *Coordinator) takeTurn(ctx context.Context, t *turn, r *route, subject *replica.Subject) (inVain bool) {
	for ; t.keeper != 0; t.keeper = c.keeperAfter(r, t.keeper) {
		began := time.Now()
		m := transport.Message{To: t.keeper, Verb: rpc.VerbTakeTurn, Payload: rpc.EncodeTakeTurn(t.id, subject), Spread: t.spread}
		_, err := c.rpc.Call(ctx, m, rpc.TurnPatience)
		// A keeper that stops sends its whole queue away at once. They queue at the next, or they would outbid each other.
		if err == nil || time.Since(began) >= rpc.TurnPatience/2 {
			t.asked = true // even after a failure: only the reply may have been lost
			return err != nil
		}
	}
	return false
}

func (c *Coordinator) endTurn(ctx context.Context, t *turn) {
	if t.asked {
		m := transport.Message{Verb: rpc.VerbEndTurn, Payload: rpc.EncodeEndTurn(t.id), Spread: t.spread}
		c.rpc.Tell(ctx, []ring.NodeID{t.keeper}, m)
	}
}
