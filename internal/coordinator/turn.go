package coordinator

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

// A turn is what a proposer needs to give its ticket back.
type turn struct {
	keeper ring.NodeID // zero if there is nothing to end
	id     int64
}

func (c *Coordinator) takeTurn(ctx context.Context, r *route, level Consistency, subject *replica.Subject) turn {
	if r.placement == nil {
		return turn{}
	}
	for _, keeper := range r.Read {
		if !c.alive(keeper) || level != Serial && r.dcOf(keeper) != r.self.DC {
			continue
		}
		t := turn{keeper: keeper, id: c.nextID()}
		payload := binary.BigEndian.AppendUint64(binary.AppendVarint(nil, t.id), subject.Hash())
		asked := time.Now()
		_, err := c.rpc.Call(ctx, transport.Message{To: keeper, Verb: rpc.VerbTakeTurn, Payload: payload}, rpc.TurnPatience)
		// A keeper that stops sends its whole queue away at once. They queue at the next, or they would outbid each other.
		if err == nil || time.Since(asked) >= rpc.TurnPatience/2 {
			return t // it is ended even after a failure: only the reply may have been lost
		}
	}
	return turn{}
}

func (c *Coordinator) endTurn(ctx context.Context, t turn) {
	if t.keeper != 0 {
		c.rpc.Tell(ctx, []ring.NodeID{t.keeper}, transport.Message{Verb: rpc.VerbEndTurn, Payload: binary.AppendVarint(nil, t.id)})
	}
}
