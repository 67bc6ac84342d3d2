package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
)

const (
	// handshakeTimeout bounds dialling, and then the handshake.
	handshakeTimeout = 3 * time.Second
	// maxHandshakeBytes is the size of the largest message that a stranger can make a node read.
	maxHandshakeBytes = 2 << 10

	// HandshakeFrames is how many frames each end sends before any message.
	HandshakeFrames = 2
)

// Refusal says why two nodes will not talk to each other. Trying again does not help.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// CheckLevel refuses the node at address if the most that it speaks is below the cluster's level.
func CheckLevel(address string, speaks, level metadata.Level) Refusal {
	if speaks.OrFirst() >= level {
		return ""
	}
	return Refusal(fmt.Sprintf("the cluster is at feature level %d, and the binary of %s speaks levels up to %d: upgrade Anillo there",
		level, address, speaks.OrFirst()))
}

// opening is the first frame each way, and the only one that is never encrypted.
type opening struct {
	Secret bool `json:"secret"`
}

// hello is the second frame each way.
type hello struct {
	Identity
	// Level is the cluster's feature level, as the listener knows it.
	Level metadata.Level `json:"level,omitempty"`
	// Wants is the node that the caller means to reach, or 0 for any.
	Wants ring.NodeID `json:"wants,omitempty"`
	// Stream asks for a plain byte stream in place of messages.
	Stream  bool    `json:"stream,omitempty"`
	Refusal Refusal `json:"refusal,omitempty"`
}

// Ask makes one call, on a connection of its own, to whichever node listens at address. It is how a
// node reaches a cluster whose members it does not know, or knows by old addresses.
func (t *Transport) Ask(ctx context.Context, address string, m Message) ([]byte, error) {
	socket, peer, err := t.dial(ctx, address, hello{})
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	c := t.startDial(peer.Node, func(context.Context) (net.Conn, error) { return socket, nil })
	t.mu.Unlock()
	defer closeNow(socket)
	return await(ctx, m, c.request)
}

// DialStream opens an authenticated byte stream, which the peer receives from [Transport.Streams].
func (t *Transport) DialStream(ctx context.Context, node ring.NodeID) (net.Conn, error) {
	return t.dialNode(ctx, node, true)
}

// Streams delivers the byte streams that peers open. The receiver closes them.
func (t *Transport) Streams() <-chan net.Conn { return t.streams }

func (t *Transport) dialNode(ctx context.Context, node ring.NodeID, stream bool) (net.Conn, error) {
	t.mu.RLock()
	heard := t.heard[node]
	t.mu.RUnlock()
	var socket net.Conn
	err := fmt.Errorf("node %d is not a member of the cluster", node)
	if heard != "" {
		socket, _, err = t.dial(ctx, heard, hello{Wants: node, Stream: stream})
		if err == nil {
			return socket, nil
		}
	}
	if recorded := t.cfg.Directory.Address(node); recorded != "" && recorded != heard {
		socket, _, err = t.dial(ctx, recorded, hello{Wants: node, Stream: stream})
	}
	return socket, err
}

func (t *Transport) dial(ctx context.Context, address string, mine hello) (net.Conn, hello, error) {
	dialCtx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := t.cfg.Dial(dialCtx, address)
	if err != nil {
		return nil, hello{}, err
	}
	socket, peer, err := t.handshake(ctx, raw, func(raw net.Conn) (net.Conn, hello, error) { return t.greet(raw, mine) })
	if err != nil {
		return nil, hello{}, fmt.Errorf("peer %s: %w", address, err)
	}
	return socket, peer, nil
}

// handshake runs one end of the handshake within its time limit, and closes raw if it fails.
func (t *Transport) handshake(ctx context.Context, raw net.Conn, end func(net.Conn) (net.Conn, hello, error)) (net.Conn, hello, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { closeNow(raw) })
	socket, peer, err := end(raw)
	if !stop() {
		err = fmt.Errorf("the handshake did not finish: %w", ctx.Err())
	}
	if err != nil {
		closeNow(raw)
		return nil, hello{}, err
	}
	t.heardFrom(peer.Identity)
	return socket, peer, nil
}

// greet is the caller's end of the handshake.
func (t *Transport) greet(raw net.Conn, mine hello) (socket net.Conn, peer hello, err error) {
	if socket, err = t.open(raw, tls.Client); err != nil {
		return nil, peer, err
	}
	mine.Identity = t.cfg.Self
	err = writeHandshake(socket, mine)
	if err == nil {
		err = readHandshake(socket, &peer)
	}
	if err == nil && peer.Refusal != "" {
		err = peer.Refusal
	}
	if t.cfg.TooOld != nil && peer.Cluster == mine.Cluster && peer.Level > mine.MaxLevel.OrFirst() {
		t.cfg.TooOld(err)
	}
	return socket, peer, err
}

// answer is the listener's end of the handshake.
func (t *Transport) answer(raw net.Conn) (socket net.Conn, peer hello, err error) {
	if socket, err = t.open(raw, tls.Server); err != nil {
		return nil, peer, err
	}
	if err = readHandshake(socket, &peer); err != nil {
		return nil, peer, err
	}
	mine := hello{Identity: t.cfg.Self, Level: t.cfg.Directory.Level()}
	guest := peer.Node == 0 && !peer.Stream
	switch {
	case !guest && peer.Cluster != mine.Cluster:
		mine.Refusal = Refusal(fmt.Sprintf("%s belongs to cluster %s and %s to cluster %s: a node can change cluster only with an empty data folder",
			peer.Address, peer.Cluster, mine.Address, mine.Cluster))
	case peer.Wants != 0 && peer.Wants != mine.Node:
		mine.Refusal = Refusal(fmt.Sprintf("%s is now the address of node %d, not of node %d", mine.Address, mine.Node, peer.Wants))
	default:
		mine.Refusal = CheckLevel(peer.Address, peer.MaxLevel, mine.Level)
	}
	err = writeHandshake(socket, mine)
	if mine.Refusal != "" {
		err = mine.Refusal
	}
	return socket, peer, err
}

// open exchanges openings, and secures the connection if both ends have a secret.
func (t *Transport) open(raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	var theirs opening
	mine := opening{Secret: t.security != nil}
	if err := writeHandshake(raw, mine); err != nil {
		return nil, err
	}
	err := readHandshake(raw, &theirs)
	switch {
	case err != nil:
		return nil, err
	case theirs.Secret && !mine.Secret:
		return nil, Refusal("it has a cluster secret and this node has none: give both the same")
	case mine.Secret && !theirs.Secret:
		return nil, Refusal("this node has a cluster secret and it has none: give both the same")
	case mine.Secret:
		return t.security.secure(raw, side)
	default:
		return raw, nil
	}
}

// heardFrom notes a peer's address, and that it is worth dialling again at once.
func (t *Transport) heardFrom(peer Identity) {
	if peer.Node == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.heard[peer.Node] = peer.Address
	for _, to := range t.links(peer.Node) {
		if c := t.outbound.Load().Get(to); c != nil && c.failedAt.Load() != nil {
			t.setOutbound(to, nil)
		}
	}
}

func writeHandshake(w io.Writer, message any) error {
	payload, err := json.Marshal(message)
	if err == nil {
		_, err = w.Write((&frame{kind: kindHandshake, payload: payload}).appendTo(nil))
	}
	return err
}

// readHandshake reads one frame and not a byte more, since what follows may be TLS.
func readHandshake(r io.Reader, message any) error {
	buf := make([]byte, headerBytes+maxHandshakeBytes)
	if _, err := io.ReadFull(r, buf[:lengthBytes]); err != nil {
		return err
	}
	size, err := frameSize(buf, maxHandshakeBytes)
	if err != nil {
		return Refusal(err.Error())
	}
	if _, err := io.ReadFull(r, buf[lengthBytes:size]); err != nil {
		return err
	}
	f, err := parseFrame(buf[:size])
	if err != nil {
		return Refusal(err.Error())
	}
	return json.Unmarshal(f.payload, message)
}

// closeNow closes a socket without TLS's farewell, which could wait on a peer that does not read.
func closeNow(socket net.Conn) {
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	_ = socket.Close() // what was unsent is lost either way, and callers allow for that
}
