package cluster_test

import (
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
)

func named(name string) func(*cluster.Config) { return func(cfg *cluster.Config) { cfg.Name = name } }

func (w *world) expectRefusal(node, words string, options ...func(*cluster.Config)) {
	w.t.Helper()
	if _, err := w.open(node, options...); err == nil || !strings.Contains(err.Error(), words) {
		w.t.Fatalf("starting %s gave %v, want %q", node, err, words)
	}
}

func TestNodeWithAnotherClusterNameIsRefused(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.start("a", named("orders"))
		w.start("b", named("orders"))
		if got := w.start("c").State().Name(); got != "orders" {
			t.Errorf("a node without a name takes %q", got)
		}
		w.settle()
		w.expectRefusal("d", `the cluster is named "orders"`, named("billing"))
		if members := w.nodes["a"].State().Nodes; len(members) != 3 {
			t.Errorf("the members are %v", members)
		}
		w.stop("b")
		w.expectRefusal("b", `the cluster is named "orders"`, named("billing"))
		w.expectRefusal("b", "printable", named("orders\n"))
	})
}

func TestOldClusterIsNamedOnceItSpeaksLevel3(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.start("a", holding)
		w.start("b", holding)
		w.settle()
		w.expectRefusal("c", `the cluster is named "Anillo"`, named("orders"))
		w.stop("a")
		w.expectRefusal("a", "--cluster-name needs feature level 3", holding, named("orders"))
		w.start("a", named("orders"))
		w.expectLevel(metadata.Level1, "while a node holds the level")
		if got := w.nodes["a"].State().GivenName; got != "" {
			t.Errorf("below level 3 the metadata has the name %q", got)
		}
		w.restart("b")
		w.await("the cluster is named", func() bool { return w.nodes["b"].State().Name() == "orders" })
	})
}
