package cluster_test

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// relayed maps the address that a node advertises to the one that it listens on.
var relayed sync.Map

func behindRelay(ip net.IP) net.IP {
	if actual, ok := relayed.Load(ip.String()); ok {
		return net.ParseIP(actual.(string))
	}
	return ip
}

// relay stands in front of a node's peer port. While cut is set, it swallows all that passes between
// the node and callers that give one of the far addresses as their own in the handshake.
func relay(t *testing.T, from, to string, far []string, cut *atomic.Bool) {
	relayed.Store(from, to)
	l, err := net.Listen("tcp", from+":7070")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			caller, err := l.Accept()
			if err != nil {
				return
			}
			callee, err := net.Dial("tcp", to+":7070")
			if err != nil {
				caller.Close()
				continue
			}
			var crosses atomic.Bool
			go pump(caller, callee, func([]byte) bool { return !crosses.Load() || !cut.Load() })
			go pump(callee, caller, func(data []byte) bool {
				for _, ip := range far {
					if bytes.Contains(data, []byte(`"address":"`+ip+":")) {
						crosses.Store(true)
					}
				}
				return !crosses.Load() || !cut.Load()
			})
		}
	}()
}

// pump copies what passes. Once something has not, the stream is broken, and ends with the next that would.
func pump(to, from net.Conn, passes func([]byte) bool) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for broken := false; ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if !passes(buf[:n]) {
			broken = true
		} else if broken {
			return
		} else if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

func TestDatacentersCutApartGoOnAndConverge(t *testing.T) {
	var (
		cut        atomic.Bool
		advertised [2][]string
		nodes      []*process
		seed       *process
	)
	for i := range 6 {
		advertised[i/3] = append(advertised[i/3], loopbackAddress(t))
	}
	for dc, name := range []string{"east", "west"} {
		for _, ip := range advertised[dc] {
			p := newProcess(t, seed, "--dc", name, "--advertise", ip, "--repair-interval=-1s")
			relay(t, ip, p.ip, advertised[1-dc], &cut)
			nodes = append(nodes, p.start())
			seed = nodes[0]
		}
	}
	seed.createTables(`{'class': 'NetworkTopologyStrategy', 'east': 3, 'west': 3}`)
	east, west := newLoad(t).plain(nodes[0].connect(gocql.LocalQuorum)), newLoad(t).plain(nodes[3].connect(gocql.LocalQuorum))
	east.goOn()

	cut.Store(true)
	nodes[0].awaitUp(3)
	nodes[3].awaitUp(3)
	east.goOn()
	west.goOn()
	keys := append(east.stop(), west.stop()...)
	if missing(t, nodes[0].connect(gocql.LocalQuorum), keys) == 0 {
		t.Error("the east has all that the west wrote, so they were not cut apart")
	}

	cut.Store(false)
	for _, p := range nodes {
		alone := p.connect(gocql.LocalOne)
		await(t, p.ip+" has everything", func() bool { return missing(t, alone, keys) == 0 })
	}
}
