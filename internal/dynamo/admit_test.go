package dynamo

import (
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/simulation"
)

func TestBodiesShareABudget(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		list := func(size int) error { return d.do(n, "ListTables", nil, "{%s}", strings.Repeat(" ", size-2)) }
		bodies, room := &d.server(n).bodies, 3*bodyStep
		bodies.Take(bodies.Limit - int64(room))
		if err := list(room + 1); err == nil || !strings.HasPrefix(err.Error(), "ThrottlingException") {
			t.Errorf("a body with no room: %v", err)
		}
		// Neither a refused request nor a served one keeps what it took.
		c.Must(list(room))
		c.Must(list(room))
		bodies.Take(int64(room))
		c.Must(list(100))
	})
}
