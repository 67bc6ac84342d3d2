package transport

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
)

const (
	secret = "correct horse battery staple"

	verbEcho = Requests + iota
	verbBlock
	verbFail
	verbLater
)

// peer is a transport on a loopback port, and its directory.
type peer struct {
	*Transport
	other   string
	epoch   atomic.Uint64
	release chan struct{}
	later   chan Responder
}

func (p *peer) Address(ring.NodeID) string { return p.other }
func (p *peer) Level() metadata.Level      { return metadata.Level1 }
func (p *peer) Epoch() uint64              { return p.epoch.Load() }
func (p *peer) CatchUp(_ context.Context, _ ring.NodeID, epoch uint64) error {
	p.epoch.Store(epoch)
	return nil
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func newPeer(t testing.TB, id ring.NodeID, options ...func(*Config)) *peer {
	l, p := listen(t), &peer{release: make(chan struct{}), later: make(chan Responder, 2)}
	cfg := Config{
		Self: Identity{Cluster: uuid.UUID{1}, Node: id, Address: l.Addr().String()}, Directory: p, Secret: secret, Logger: slog.New(slog.DiscardHandler),
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	}
	for _, option := range options {
		option(&cfg)
	}
	var err error
	if p.Transport, err = New(cfg); err != nil {
		t.Fatal(err)
	}
	p.Handle(verbEcho, func(_ context.Context, req Request, reply []byte) ([]byte, error) {
		return append(reply, req.Payload...), nil
	})
	p.Handle(verbFail, func(context.Context, Request, []byte) ([]byte, error) { return nil, errors.New("no such table") })
	p.Handle(verbBlock, func(ctx context.Context, req Request, reply []byte) ([]byte, error) {
		inline.Leave(ctx)
		select {
		case <-p.release:
		case <-ctx.Done():
		}
		return append(reply, req.Payload...), nil
	})
	p.Handle(verbLater, func(_ context.Context, req Request, reply []byte) ([]byte, error) {
		p.later <- req.Responder
		return reply, ErrAnswerLater
	})
	p.Serve(l)
	t.Cleanup(p.Close)
	return p
}

// pair returns nodes 1 and 2. The options are node 1's.
func pair(t testing.TB, options ...func(*Config)) (caller, callee *peer) {
	caller, callee = newPeer(t, 1, options...), newPeer(t, 2)
	caller.other = callee.cfg.Self.Address
	return caller, callee
}

// outcome starts a call, and returns the channel that gets its error.
func outcome(p *peer, m Message, timeout time.Duration) <-chan error {
	done := make(chan error, 1)
	p.Go(m, timeout, ReceiverFunc(func(_ ring.NodeID, reply []byte, err error) {
		if err == nil && !bytes.Equal(reply, m.Payload) {
			err = errors.New("the reply is not the request")
		}
		done <- err
	}))
	return done
}

func TestPayloadsSurviveWhileOthersOvertakeThem(t *testing.T) {
	caller, callee := pair(t)
	var blocked []<-chan error
	for i, size := range []int{0, 1, 100, minBuffer, 3 * minBuffer, maxBuffer + 1, 5 << 20, 7, 7, 7} {
		payload := bytes.Repeat([]byte{byte(i)}, size)
		blocked = append(blocked, outcome(caller, Message{To: 2, Verb: verbBlock, Payload: payload}, time.Minute))
		if err := <-outcome(caller, Message{To: 2, Verb: verbEcho, Payload: bytes.Repeat([]byte{0xff}, size)}, time.Minute); err != nil {
			t.Fatal(err)
		}
	}
	close(callee.release)
	for _, done := range blocked {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
}

func TestHowCallsFail(t *testing.T) {
	caller, callee := pair(t)
	if _, err := caller.Call(t.Context(), Message{To: 2, Verb: verbFail}); !errors.Is(err, RemoteError("no such table")) {
		t.Errorf("a failing handler gave %v", err)
	}
	if _, err := caller.Call(t.Context(), Message{To: 2, Verb: Bulk}); !errors.As(err, new(RemoteError)) {
		t.Errorf("an unknown verb gave %v", err)
	}
	long := outcome(caller, Message{To: 2, Verb: verbBlock}, time.Hour)
	if err := <-outcome(caller, Message{To: 2, Verb: verbBlock}, time.Millisecond); !errors.Is(err, ErrTimeout) {
		t.Errorf("a slow handler gave %v", err)
	}
	caller.Disconnect(2)
	if err := <-long; !errors.Is(err, ErrUnreachable) {
		t.Errorf("a dropped connection gave %v", err)
	}
	callee.Close()
	if _, err := caller.Call(t.Context(), Message{To: 2, Verb: verbEcho}); !errors.Is(err, ErrUnreachable) {
		t.Errorf("a stopped peer gave %v", err)
	}
	caller.Close()
	if _, err := caller.Call(t.Context(), Message{To: 3, Verb: verbEcho}); !errors.Is(err, ErrClosed) {
		t.Errorf("a closed transport gave %v", err)
	}
}

func TestBothEndsReachTheLaterEpoch(t *testing.T) {
	caller, callee := pair(t)
	caller.epoch.Store(5)
	if _, err := caller.Call(t.Context(), Message{To: 2, Verb: verbEcho, Epoch: 5}); err != nil || callee.Epoch() != 5 {
		t.Errorf("the callee is at epoch %d, want 5 (%v)", callee.Epoch(), err)
	}
	callee.epoch.Store(9)
	if _, _ = caller.Call(t.Context(), Message{To: 2, Verb: verbFail, Epoch: 5}); caller.Epoch() != 9 {
		t.Errorf("the caller is at epoch %d, want 9", caller.Epoch())
	}
}

func TestQueuesToASilentPeerAreBounded(t *testing.T) {
	caller := newPeer(t, 1)
	caller.other = listen(t).Addr().String() // which never accepts
	queued := 0
	for payload := make([]byte, 1<<20); caller.Send(Message{To: 2, Verb: Bulk, Payload: payload}) == nil; {
		queued += len(payload)
	}
	if queued != maxQueuedBytes {
		t.Errorf("%d bytes were queued, want %d", queued, maxQueuedBytes)
	}
	for range maxCalls {
		caller.Go(Message{To: 2, Verb: verbEcho}, time.Hour, ReceiverFunc(func(ring.NodeID, []byte, error) {}))
	}
	if err := <-outcome(caller, Message{To: 2, Verb: verbEcho}, time.Hour); !errors.Is(err, ErrOverloaded) {
		t.Errorf("one call too many gave %v", err)
	}
}

func TestDropLetsGoOfRepliesThatAPeerDoesNotRead(t *testing.T) {
	caller, callee := pair(t)
	frozen, thaw := make(chan struct{}), make(chan struct{})
	caller.Go(Message{To: 2, Verb: verbLater}, time.Hour, ReceiverFunc(func(ring.NodeID, []byte, error) {
		close(frozen)
		<-thaw
	}))
	second := outcome(caller, Message{To: 2, Verb: verbLater}, time.Hour)
	(<-callee.later).Answer(nil, nil)
	<-frozen

	responder, gone := <-callee.later, make(chan struct{})
	responder.AnswerLong(make([]byte, maxQueuedBytes), func() { close(gone) })
	responder.Drop()
	<-gone
	close(thaw)
	if err := <-second; !errors.Is(err, ErrUnreachable) {
		t.Errorf("the call ended with %v", err)
	}
}

func TestStrangersAreRefused(t *testing.T) {
	for words, option := range map[string]func(*Config){
		"the cluster secrets differ":      func(cfg *Config) { cfg.Secret = "another secret that is long" },
		"this node has none":              func(cfg *Config) { cfg.Secret = "" },
		"belongs to cluster 02000000":     func(cfg *Config) { cfg.Self.Cluster = uuid.UUID{2} },
		"only members of the cluster may": func(cfg *Config) { cfg.Self = Identity{} },
	} {
		caller, _ := pair(t, option)
		if _, err := caller.Call(t.Context(), Message{To: 2, Verb: verbEcho}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error that says %q", err, words)
		}
	}
	caller, _ := pair(t)
	if _, err := caller.Call(t.Context(), Message{To: 3, Verb: verbEcho}); !errors.As(err, new(Refusal)) {
		t.Errorf("calling one node at the address of another gave %v", err)
	}
	if _, err := New(Config{Secret: "short"}); err == nil {
		t.Error("a short secret was accepted")
	}
}

// The caller normally gives up first. The listener must not rely on that.
func TestListenerChecksTheSecretItself(t *testing.T) {
	caller, _ := pair(t, func(cfg *Config) { cfg.Secret = "another secret that is long" })
	caller.security.config.VerifyConnection = nil
	if _, err := caller.Call(t.Context(), Message{To: 2, Verb: verbEcho}); !errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

type tapped struct {
	net.Conn
	tap io.Writer
}

func (c tapped) Write(p []byte) (int, error) { return io.MultiWriter(c.tap, c.Conn).Write(p) }

func TestTrafficIsEncrypted(t *testing.T) {
	var wire bytes.Buffer
	caller, _ := pair(t, func(cfg *Config) {
		dial := cfg.Dial
		cfg.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			c, err := dial(ctx, address)
			return tapped{c, &wire}, err
		}
	})
	if _, err := caller.Call(t.Context(), Message{To: 2, Verb: verbEcho, Payload: []byte("private matter")}); err != nil {
		t.Fatal(err)
	}
	caller.Close()
	if bytes.Contains(wire.Bytes(), []byte("private")) || bytes.Contains(wire.Bytes(), []byte("127.0.0.1")) {
		t.Errorf("the wire carried %q", wire.Bytes())
	}
}

func TestFrameFormatIsFrozen(t *testing.T) {
	encoded := (&frame{kindRequest, Requests + 1, 2, 3, []byte("hi")}).appendTo(nil)
	if got, want := hex.EncodeToString(encoded), "0000001948a23778010141000000000000000200000000000000036869"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for i := range encoded {
		damaged := bytes.Clone(encoded)
		damaged[i] ^= 0x10
		if _, err := (&frameReader{from: bytes.NewReader(damaged)}).next(); err == nil {
			t.Errorf("damage to byte %d went unnoticed", i)
		}
	}
}

// BenchmarkCall measures both ends of an encrypted call, with 128 in flight.
func BenchmarkCall(b *testing.B) {
	caller, _ := pair(b)
	m := Message{To: 2, Verb: verbEcho, Payload: make([]byte, 150)}
	var inFlight sync.WaitGroup
	done := ReceiverFunc(func(ring.NodeID, []byte, error) { inFlight.Done() })
	b.ReportAllocs()
	for i := 1; b.Loop(); i++ {
		inFlight.Add(1)
		if caller.Go(m, time.Second, done); i%128 == 0 {
			inFlight.Wait()
		}
	}
	inFlight.Wait()
}
