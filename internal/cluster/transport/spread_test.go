package transport

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

// withCores gives a node so many cores, and counts its dials.
func withCores(cores int, dials *atomic.Int64) func(*Config) {
	return func(cfg *Config) {
		cfg.Cores = cores
		dial := cfg.Dial
		cfg.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			dials.Add(1)
			return dial(ctx, address)
		}
	}
}

func TestCoresDecideHowManyConnectionsCarryRequests(t *testing.T) {
	for cores, want := range map[int]int64{1: 1, 2: 1, 8: 4, 1000: maxRequestConns} {
		var dials atomic.Int64
		caller, _ := pair(t, withCores(cores, &dials))
		for spread := range uint64(3 * maxRequestConns) {
			if err := <-outcome(caller, Message{To: 2, Verb: verbEcho, Spread: spread}, time.Minute); err != nil {
				t.Fatal(err)
			}
		}
		if dials.Load() != want {
			t.Errorf("%d cores dialled %d connections, want %d", cores, dials.Load(), want)
		}
	}
}

func TestMessagesOfOneSpreadStayInOrder(t *testing.T) {
	const spreads, each = 7, 200
	caller, _ := pair(t, withCores(8, new(atomic.Int64)))
	var arrivals [spreads]chan byte
	for i := range arrivals {
		arrivals[i] = make(chan byte, each)
	}
	for n := range byte(each) {
		for spread, arrived := range arrivals {
			m := Message{To: 2, Verb: verbEcho, Spread: uint64(spread), Payload: []byte{n}}
			caller.Go(m, time.Minute, ReceiverFunc(func(_ ring.NodeID, _ []byte, err error) {
				if err != nil {
					t.Error(err)
				}
				arrived <- n
			}))
		}
	}
	for spread, arrived := range arrivals {
		for want := range byte(each) {
			if got := <-arrived; got != want {
				t.Errorf("spread %d: message %d arrived in place of %d", spread, got, want)
			}
		}
	}
}

func TestDisconnectFailsTheCallsOfEveryConnection(t *testing.T) {
	caller, _ := pair(t, withCores(8, new(atomic.Int64)))
	var calls []<-chan error
	for spread := range uint64(4) {
		calls = append(calls, outcome(caller, Message{To: 2, Verb: verbBlock, Spread: spread}, time.Minute))
	}
	caller.Disconnect(2)
	for spread, call := range calls {
		if err := <-call; !errors.Is(err, ErrUnreachable) {
			t.Errorf("spread %d: got %v", spread, err)
		}
	}
}
