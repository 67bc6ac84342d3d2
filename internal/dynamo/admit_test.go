package dynamo

import (
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

func TestBodiesShareABudget(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		list := func(size int) error { return d.do(n, "ListTables", nil, "{%s}", strings.Repeat(" ", size-2)) }
		share := d.server(n).share
		large := share.Hold(share.Largest())
		err := list(5 << 20)
		if err == nil || !strings.HasPrefix(err.Error(), "ThrottlingException") || !strings.Contains(err.Error(), "needs 10 MiB") {
			t.Errorf("a body with no room: %v", err)
		}
		c.Must(list(100))
		c.Must(list(100 << 10))
		time.AfterFunc(memoryPatience/2, large.Release)
		c.Must(list(5 << 20))
	})
}
