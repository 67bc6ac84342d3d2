package differential

import (
	"flag"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
)

var secondNode = flag.String("second-node", "", "`program` that takes start, stop or decommission, does that to a second "+
	"Cassandra node, and prints its host:port; with -cassandra, the events about nodes are recorded anew")

// Each step of a node's life is over once its last event has come.
var nodeLife = []struct{ action, last string }{
	{"start", "UP"}, {"stop", "DOWN"}, {"start", "UP"}, {"decommission", "REMOVED_NODE"}, {"stop", ""},
}

func TestEventsAboutNodes(t *testing.T) {
	if *cassandra != "" && *secondNode != "" {
		record(t, "nodes", play(t, *cassandra, followNode(func(action string) string {
			address, err := exec.CommandContext(t.Context(), *secondNode, action).Output()
			if err != nil {
				t.Fatalf("%s %s: %v", *secondNode, action, err)
			}
			return strings.TrimSpace(string(address))
		})))
	}
	first := anillotest.New(t)
	var second *anillo.Node
	compareWithRecord(t, "nodes", play(t, first.CQLAddr(), followNode(func(action string) string {
		switch {
		case second == nil:
			second = anillotest.New(t, anillotest.Configure(func(c *anillo.Config) { c.Found, c.Join = false, []string{first.PeerAddr()} }))
		case action == "start":
			second = anillotest.Restart(t, second)
		case action == "stop":
			anillotest.Stop(t, second)
		default:
			api := admin.NewClient(second.AdminAddr(), nil)
			defer api.Close()
			if err := api.Post(t.Context(), "/api/decommission", struct{}{}, new(struct{})); err != nil {
				t.Fatal(err)
			}
		}
		return second.CQLAddr()
	})))
}

// followNode returns a script that notes the events about another node, on which it acts through act.
func followNode(act func(action string) (address string)) func(*transcript) {
	const pause, patience = 100 * time.Millisecond, time.Minute
	return func(tr *transcript) {
		listen := func() []string {
			events, err := tr.admin.Events(tr.t.Context(), "TOPOLOGY_CHANGE", "STATUS_CHANGE")
			tr.must(err)
			return events
		}
		listen()
		for _, step := range nodeLife {
			address := act(step.action)
			var events []string
			for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
				time.Sleep(pause)
				events = append(events, listen()...)
				if step.last == "" || slices.Contains(events, step.last+" "+address) {
					break
				}
			}
			tr.add("%s: [%s]", step.action, strings.ReplaceAll(strings.Join(events, ", "), address, "second"))
		}
	}
}
