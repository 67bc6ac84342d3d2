package dynamo

import (
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

func TestItemsExpireThatTheFirstReplicaHasMissed(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		d := &doors{}
		c.Attach = d.attach
		c.Coordinator.HintWindow = -1
		c.Grow("dc", "a", "b", "c")
		n := c.Node("a")
		c.Must(d.do(n, "CreateTable", nil, `{'TableName':'tab','BillingMode':'PAY_PER_REQUEST',`+simpleKey+`}`))
		c.Must(d.do(n, "UpdateTimeToLive", nil, `{'TableName':'tab','TimeToLiveSpecification':{'Enabled':true,'AttributeName':'e'}}`))
		c.Stop("c")
		for i := range 30 {
			c.Must(d.do(n, "PutItem", nil, `{'TableName':'tab','Item':{'p':{'S':'%d'},'e':{'N':'%d'}}}`, i, time.Now().Add(time.Minute).Unix()))
		}
		c.Must(c.Start("c"))

		time.Sleep(2 * time.Minute)
		var left struct{ Count int }
		c.Must(d.do(n, "Scan", &left, `{'TableName':'tab','ConsistentRead':true}`))
		if left.Count > 0 {
			t.Errorf("%d items have not expired", left.Count)
		}
	})
}
