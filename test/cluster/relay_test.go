package cluster_test

import (
	"bytes"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"time"
)

const (
	peerPort = ":7070"
	// maxHeldChunks bounds what a relay holds for one direction of a connection. Then TCP pushes back.
	maxHeldChunks = 256
)

// relayed maps the address that a node advertises to the one that it listens on.
var relayed sync.Map

func behindRelay(ip net.IP) net.IP {
	if actual, ok := relayed.Load(ip.String()); ok {
		return net.ParseIP(actual.(string))
	}
	return ip
}

// A flow is one direction of the connections that one node opens to another.
type flow struct {
	caller, callee string
	replies        bool
}

// sentBy returns the flows that carry a's bytes to b.
func sentBy(a, b *process) []flow {
	return []flow{{a.advertised, b.advertised, false}, {b.advertised, a.advertised, true}}
}

// dialledBy returns the flows of the connections that a opens to b, which is what a firewall blocks.
func dialledBy(a, b *process) []flow {
	return []flow{{a.advertised, b.advertised, false}, {a.advertised, b.advertised, true}}
}

// between returns all flows from one side to the other and back.
func between(left, right []*process) (flows []flow) {
	for _, a := range left {
		for _, b := range right {
			flows = append(flows, sentBy(a, b)...)
			flows = append(flows, sentBy(b, a)...)
		}
	}
	return flows
}

// healing is what becomes of the bytes that a cut has held up.
type healing bool

const (
	deliverHeld healing = true  // they arrive late, as when TCP retransmits
	dropHeld    healing = false // their connections break
)

// A cut holds up its flows, silently, until it is healed.
type cut struct {
	flows   map[flow]bool
	healed  chan struct{}
	healing healing
}

// network is the links between nodes, each of which has a relay in front of its peer port.
type network struct {
	current atomic.Pointer[cut]
	delay   atomic.Int64
}

func (n *network) setRoundTrip(d time.Duration) { n.delay.Store(int64(d / 2)) }

// cut must be followed by heal, before the next.
func (n *network) cut(flows []flow) {
	c := &cut{flows: map[flow]bool{}, healed: make(chan struct{})}
	for _, f := range flows {
		c.flows[f] = true
	}
	n.current.Store(c)
}

func (n *network) heal(how healing) {
	c := n.current.Swap(nil)
	c.healing = how
	close(c.healed)
}

// pass waits while the flow is cut, and reports whether its connection has survived.
func (n *network) pass(f flow) bool {
	c := n.current.Load()
	if c == nil || !c.flows[f] {
		return true
	}
	<-c.healed
	return c.healing == deliverHeld
}

// relay puts a node that has not yet started behind a relay.
func (n *network) relay(p *process) *process {
	p.advertised = loopbackAddress(p.t)
	relayed.Store(p.advertised, p.ip)
	l, err := net.Listen("tcp", p.advertised+peerPort)
	must(p.t, err)
	p.t.Cleanup(func() { l.Close() })
	go func() {
		for {
			caller, err := l.Accept()
			if err != nil {
				return
			}
			go n.connect(caller, p)
		}
	}()
	return p
}

// ownAddress finds the address that a caller gives as its own in the handshake.
var ownAddress = regexp.MustCompile(`"address":"([0-9.]+):`)

func (n *network) connect(caller net.Conn, p *process) {
	callee, err := net.Dial("tcp", p.ip+peerPort)
	if err != nil {
		caller.Close()
		return
	}
	var from atomic.Value
	from.Store("")
	go n.pump(caller, callee, func([]byte) flow { return flow{from.Load().(string), p.advertised, true} })
	n.pump(callee, caller, func(data []byte) flow {
		if from.Load() == "" {
			if match := ownAddress.FindSubmatch(data); match != nil {
				from.Store(string(match[1]))
			}
		}
		return flow{from.Load().(string), p.advertised, false}
	})
}

// A chunk is bytes on their way. One with none is the end of the connection, which a cut hides too.
type chunk struct {
	data []byte
	due  time.Time
}

// pump carries one direction of a connection.
func (n *network) pump(to, from net.Conn, flowOf func(data []byte) flow) {
	chunks := make(chan chunk, maxHeldChunks)
	go n.read(from, chunks)
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if !n.pass(flowOf(c.data)) || len(c.data) == 0 {
			break
		}
		if _, err := to.Write(c.data); err != nil {
			break
		}
	}
	to.Close()
	from.Close()
	for range chunks { // lets the reader end
	}
}

func (n *network) read(from net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buf := make([]byte, 32<<10)
	for {
		size, _ := from.Read(buf) // a socket returns bytes or an error, not both
		chunks <- chunk{bytes.Clone(buf[:size]), time.Now().Add(time.Duration(n.delay.Load()))}
		if size == 0 {
			return
		}
	}
}
