package anillotest

import (
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/hooks"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/testcontrol/isolation"
	"github.com/anillodb/anillo/internal/vfs"
)

// How often and for how long settle looks at the nodes.
const (
	settlePoll    = 5 * time.Millisecond
	settleTimeout = 2 * time.Minute
)

// A group is the nodes of one cluster.
type group struct {
	controls testcontrol.Controls
	members  []*member
}

// A member is a node, with all that lasts through its restarts.
type member struct {
	group  *group
	config anillo.Config
	files  *vfs.Mem
	saved  isolation.Saved
	link   link

	node      *anillo.Node
	view      *cluster.Cluster
	isolation *isolation.Service
}

// members maps each *anillo.Node of a running test to its *member.
var members sync.Map

func find(t testing.TB, node *anillo.Node) *member {
	t.Helper()
	m, ok := members.Load(node)
	if !ok {
		t.Fatal("anillotest: the node was not started by this package, or its test has ended")
	}
	return m.(*member)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("anillotest: %v", err)
	}
}

// add starts a node that lives as long as t, whichever subtest restarts it.
func (g *group) add(t testing.TB, config anillo.Config) *anillo.Node {
	t.Helper()
	m := &member{group: g, config: config, files: vfs.NewMem()}
	m.start(t)
	g.members = append(g.members, m)
	t.Cleanup(func() {
		m.stop(t)
		for node, owner := range members.Range {
			if owner == m {
				members.Delete(node)
			}
		}
	})
	return m.node
}

func (m *member) start(t testing.TB) {
	t.Helper()
	node, err := anillo.OpenContext(hooks.With(t.Context(), hooks.Hooks{
		Controls: &m.group.controls, Saved: &m.saved, Files: m.files, Peers: m.link.attach,
		Isolation: func(s *isolation.Service) { m.isolation = s },
		Joined:    func(view *cluster.Cluster) { m.view = view },
	}), m.config)
	check(t, err)
	m.node = node
	members.Store(node, m)
	c := &m.config
	c.CQLPort, c.DynamoPort = portOf(node.CQLAddr()), portOf(node.DynamoAddr())
	c.AdminPort, c.PeerPort = portOf(node.AdminAddr()), portOf(node.PeerAddr())
}

// forget frees a saved state on every node.
func (g *group) forget(name string) {
	for _, m := range g.members {
		m.saved.Forget(name)
	}
}

// portOf returns zero for a port that is not open.
func portOf(address string) int {
	_, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	return port
}

func (m *member) stop(t testing.TB) {
	t.Helper()
	if err := m.node.Close(); err != nil {
		t.Errorf("anillotest: %v", err)
	}
}

// settle waits until each running node knows which others it can reach, and has
// the same metadata as those.
func (g *group) settle(t testing.TB) {
	t.Helper()
	for deadline := time.Now().Add(settleTimeout); !g.settled(); time.Sleep(settlePoll) {
		if time.Now().After(deadline) {
			t.Fatalf("anillotest: after %v the nodes still disagree about which of them are up", settleTimeout)
		}
	}
}

func (g *group) settled() bool {
	for _, a := range g.members {
		for _, b := range g.members {
			if a == b || !a.link.isOpen() {
				continue
			}
			reachable := b.link.isOpen() && !a.link.isCut() && !b.link.isCut()
			if a.view.Alive(b.view.Self()) != reachable || reachable && a.view.State().Epoch != b.view.State().Epoch {
				return false
			}
		}
	}
	return true
}
