package dynamo

import (
	"context"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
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

func TestANodeThatHasMissedANewIndexLeavesNoEntryBehind(t *testing.T) {
	withTable(t, []string{"a", "b", "c"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		const put = `{'TableName':'tab','Item':{'p':{'S':'k'},'v':{'S':%q}}}`
		awake := time.Now().Add(time.Minute)
		c.Disk("c").Intercept(func(ctx context.Context, op vfs.Op, _ string) error {
			if op == vfs.OpSync {
				_ = wait.Sleep(ctx, time.Until(awake)) // a node that stops gets its answer sooner
			}
			return nil
		})
		// Once it is out the backfill waits, and raises no fence that would refuse its requests.
		c.Must(d.do(n, "PutItem", nil, put, "first"))
		c.Await("it is out", func() bool { return !n.Cluster.Alive(c.Node("c").Cluster.Self()) })
		c.Must(d.do(n, "UpdateTable", nil, `{'TableName':'tab','AttributeDefinitions':[{'AttributeName':'v','AttributeType':'S'}],'GlobalSecondaryIndexUpdates':`+
			`[{'Create':{'IndexName':'values','KeySchema':[{'AttributeName':'v','KeyType':'HASH'}],'Projection':{'ProjectionType':'ALL'}}}]}`))
		time.Sleep(10 * time.Second)
		c.Must(d.do(n, "PutItem", nil, put, "old"))
		if err := d.do(c.Node("c"), "PutItem", nil, put, "new"); err != nil && !is(err, "ServiceUnavailable") {
			t.Fatal(err)
		}

		var index struct{ Count int }
		c.Await("the index is built", func() bool { return d.do(n, "Scan", &index, `{'TableName':'tab','IndexName':'values'}`) == nil })
		if index.Count != 1 {
			t.Errorf("the index has %d entries of one item", index.Count)
		}
	})
}
