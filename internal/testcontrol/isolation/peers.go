package isolation

import (
	"context"
	"fmt"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/wait"
)

// The verbs, which belong to feature level 7. A request is JSON. A reply is empty, or the text of a refusal.
const (
	verbSave = transport.Bulk + 52 + iota
	verbStage
	verbRewind
	verbPause
	verbResume
)

// peerTimeout is how long a peer has for its share, during which this node may make no other change of metadata.
const peerTimeout = 5 * time.Second

// serve adapts a node's own share of a control to its peers' requests.
func serve[Request any](s *Service, here func(context.Context, *Request) error) transport.Handler {
	return func(ctx context.Context, message transport.Request, reply []byte) ([]byte, error) {
		inline.Leave(ctx)
		if s.Controls == nil {
			return append(reply, "it was started without --test-controls"...), nil
		}
		request := new(Request)
		if err := codec.UnmarshalStrict(message.Payload, request); err != nil {
			return nil, err
		}
		err := here(ctx, request)
		if testcontrol.IsRefusal(err) {
			return append(reply, err.Error()...), nil
		}
		return reply, err
	}
}

// everywhere has every node of a state do its share, side by side.
func everywhere[Request any](ctx context.Context, s *Service, state *metadata.State, verb transport.Verb, request *Request, here func(context.Context, *Request) error) error {
	if len(state.Nodes) == 1 {
		return here(ctx, request)
	}
	payload, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return wait.Each(ctx, state.Nodes, func(_ int, n *metadata.Node) error {
		if n.ID == s.Cluster.Self() {
			return here(ctx, request)
		}
		ctx, cancel := context.WithTimeout(ctx, peerTimeout)
		defer cancel()
		refusal, err := s.Cluster.Transport().Call(ctx, transport.Message{To: n.ID, Verb: verb, Epoch: state.Epoch, Payload: payload})
		switch {
		case err != nil:
			return fmt.Errorf("%v: %w", n, err)
		case len(refusal) > 0:
			return testcontrol.Refusef("%v: %s", n, refusal)
		}
		return nil
	})
}
