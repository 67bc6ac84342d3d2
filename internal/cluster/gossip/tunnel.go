package gossip

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
)

// maxPackets is how many packets may wait for memberlist. More are dropped, as UDP would drop them.
const maxPackets = 256

// tunnel is memberlist's network. A node's "IP address" in it is its id, which nothing ever dials:
// so gossip is untouched when a node has a name for an address, or comes back at another.
type tunnel struct {
	peers   *transport.Transport
	verb    transport.Verb
	packets chan *memberlist.Packet

	ctx  context.Context
	self ring.NodeID
}

func newTunnel(peers *transport.Transport, verb transport.Verb) *tunnel {
	t := &tunnel{peers: peers, verb: verb, packets: make(chan *memberlist.Packet, maxPackets)}
	peers.Handle(verb, func(_ context.Context, req transport.Request, _ []byte) ([]byte, error) {
		select {
		case t.packets <- &memberlist.Packet{Buf: bytes.Clone(req.Payload), From: net.UDPAddrFromAddrPort(addressOf(req.From)), Timestamp: time.Now()}:
		default:
		}
		return nil, nil
	})
	return t
}

func addressOf(id ring.NodeID) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(id)))), 1)
}

func idOfAddress(address string) (ring.NodeID, error) {
	parsed, err := netip.ParseAddrPort(address)
	ip := parsed.Addr().As16()
	return ring.NodeID(binary.BigEndian.Uint32(ip[12:])), err
}

func (t *tunnel) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	address := addressOf(t.self)
	return address.Addr().AsSlice(), int(address.Port()), nil
}

func (t *tunnel) WriteTo(packet []byte, address string) (time.Time, error) {
	id, err := idOfAddress(address)
	if err == nil {
		// Memberlist takes an error for a fault of its own node, and would suspect nobody.
		_ = t.peers.Send(transport.Message{To: id, Verb: t.verb, Payload: packet})
	}
	return time.Now(), err
}

func (t *tunnel) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	id, err := idOfAddress(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	return t.peers.DialStream(ctx, id)
}

func (t *tunnel) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *tunnel) StreamCh() <-chan net.Conn           { return t.peers.Streams() }
func (t *tunnel) Shutdown() error                     { return nil }
